//! A plan file, checked as far as is possible without params or hosts.

use std::borrow::Cow;
use std::collections::HashSet;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use indexmap::IndexMap;
use sortie_inventory::{DefaultsSource, InventorySource};
use sortie_syntax::yaml::Node;
use sortie_syntax::{Data, Diagnostics, Source, Span, Value};

use crate::arg::invalid;
use crate::model::vars::Var;
use crate::model::written::{Written, WrittenSecret};
use crate::params::bind_given;
use crate::{Arg, Given, Notify, Occasion, Param, Params, Recipient, Schedule};

/// A plan file, with the plans that it includes.
#[derive(Debug)]
pub struct Plan {
    pub source: Arc<Source>,
    /// The file's absolute path, or `std:NAME`.
    pub path: PathBuf,
    /// The absolute folder that the plan's local paths are relative to.
    pub folder: Arc<Path>,
    pub description: Option<String>,
    pub params: IndexMap<String, Param>,
    pub schedule: Vec<Schedule>,
    pub warnings: Diagnostics,
    /// Errors that keep a new run from starting. A stored run or a saved plan ignores them.
    pub ambiguities: Diagnostics,
    /// The folders of the libraries that it includes from.
    pub libraries: Vec<PathBuf>,
    /// The vars of the plan and of its steps, by [`var_key`](crate::model::vars::var_key).
    pub(crate) vars: IndexMap<String, Var>,
    /// Each with its absolute path if it is a file, lowest precedence first.
    pub(crate) defaults: Vec<(Option<PathBuf>, DefaultsSource)>,
    pub(crate) secrets: IndexMap<String, (Span, Option<WrittenSecret>)>,
    pub(crate) inventory: Option<WrittenInventory>,
    pub(crate) skip_unreachable: bool,
    pub(crate) outputs: IndexMap<String, Data>,
    pub(crate) notify: Vec<Notify>,
    pub(crate) templates: Vec<(PathBuf, Arc<Source>)>,
    /// The plan itself is first, and a group comes before its steps.
    pub(crate) steps: Vec<Written>,
    pub(crate) finally: Option<usize>,
    pub(crate) ids: IndexMap<String, usize>,
    /// The first key that makes a barrier, here or in an included plan.
    pub(crate) first_barrier: Option<Span>,
    /// How many steps the plan has and how deep they nest, counting included plans.
    pub(crate) size: usize,
    pub(crate) depth: usize,
}

#[derive(Debug)]
pub(crate) enum WrittenInventory {
    Paths(Arg<Vec<String>>),
    Inline(Node),
}

impl Plan {
    /// Checks the given params, converts them to their types, and fills in defaults.
    pub fn bind(&self, given: &[(String, Given)]) -> Result<Params, Diagnostics> {
        let mut problems = Diagnostics::new();
        let params = bind_given(&self.params, given, &mut problems);
        for (name, param) in &self.params {
            if param.default.is_none() && !given.iter().any(|(given, _)| given == name) {
                let help = format!("add `{name}=<{}>` after the plan's path", param.kind);
                problems.push(param.missing(name).at(&param.span, "it has no default").help(help));
            }
        }
        if problems.has_errors() { Err(problems) } else { Ok(params) }
    }

    /// Like [`Plan::bind`], but a required param that is not given is left out.
    pub fn bind_partly(&self, given: &[(String, Given)]) -> Result<Params, Diagnostics> {
        let mut problems = Diagnostics::new();
        let params = bind_given(&self.params, given, &mut problems);
        if problems.has_errors() { Err(problems) } else { Ok(params) }
    }

    /// The header's `inventory`, if it has one.
    pub fn inventory(&self, params: &Params) -> Result<Option<Vec<InventorySource>>, Diagnostics> {
        let paths = match &self.inventory {
            None => return Ok(None),
            Some(WrittenInventory::Inline(node)) => {
                return Ok(Some(vec![InventorySource::Inline(node.clone())]));
            }
            Some(WrittenInventory::Paths(paths)) => paths,
        };
        let context = Value::from_pairs([("params", Value::from_pairs(params.clone()))]);
        let source = |text: &String| match InventorySource::from_argument(text) {
            InventorySource::Path(path) => InventorySource::Path(absolute(&self.folder.join(path))),
            other => other,
        };
        let written = paths.get(&context)?;
        // An empty path would mean the plan's folder, and an empty list would mean the default inventory.
        if written.is_empty() || written.iter().any(|path| path.trim().is_empty()) {
            return Err(invalid("the inventory's path is empty").at(paths.span(), "").into());
        }
        Ok(Some(written.iter().map(source).collect()))
    }

    /// The file's own name, which is the same in every checkout.
    pub fn file_name(&self) -> Cow<'_, str> {
        self.path.file_name().unwrap_or_default().to_string_lossy()
    }

    /// Whether the plan ships inside sortie, and so has no file.
    pub fn is_built_in(&self) -> bool {
        self.path.is_relative()
    }

    /// Every plan file that was read, this one first, and the files of their `defaults`.
    pub fn sources(&self) -> Vec<(PathBuf, Arc<Source>)> {
        let plans = self.with_included();
        let defaults = plans.iter().flat_map(|plan| &plan.defaults).filter_map(|it| match it {
            (Some(path), DefaultsSource::File(source)) => Some((path, source)),
            _ => None,
        });
        let all: IndexMap<_, _> =
            plans.iter().map(|plan| (&plan.path, &plan.source)).chain(defaults).collect();
        all.into_iter().map(|(path, source)| (path.clone(), Arc::clone(source))).collect()
    }

    /// Every template file that was read along with the plan files.
    pub fn templates(&self) -> Vec<(PathBuf, Arc<Source>)> {
        self.with_included().into_iter().flat_map(|plan| plan.templates.clone()).collect()
    }

    fn with_included(&self) -> Vec<&Plan> {
        let mut seen = HashSet::from([&self.path]);
        let mut pending = vec![self];
        let mut plans = Vec::new();
        while let Some(plan) = pending.pop() {
            plans.push(plan);
            let included = plan.steps.iter().filter_map(Written::included);
            pending.extend(included.filter(|plan| !plan.is_built_in() && seen.insert(&plan.path)));
        }
        plans
    }

    /// Distinguishes plans, even broken ones, from the other YAML files in a folder.
    pub fn looks_like_plan(root: &Node) -> bool {
        let has = |key| root.get(key).is_some();
        root.get("steps").is_some_and(|steps| steps.as_list().is_some())
            || has("targets")
                && ["steps", "step", "tasks", "params", "schedule"].into_iter().any(has)
    }

    /// Whether the plan names its own hosts. If it does not, it can only be included.
    pub fn has_targets(&self) -> bool {
        self.steps[0].targets.is_some()
    }

    /// The webhooks of which the plan's own text has the URL, or a part of it.
    pub fn written_webhooks(&self) -> impl Iterator<Item = &str> {
        self.notify.iter().filter_map(|notify| match &notify.to {
            Recipient::Webhook(url) => Some(url.source()).filter(|url| url.contains('/')),
            Recipient::Run(_) => None,
        })
    }

    /// Whether somebody is told on this occasion.
    pub fn notifies(&self, occasion: Occasion) -> bool {
        self.notify.iter().any(|notify| notify.when.contains(&occasion))
    }

    /// Yields a step, then its enclosing groups, innermost first.
    pub(crate) fn lineage(&self, step: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(step), |&step| self.steps[step].parent)
    }
}

/// An absolute path with no `.`, and no `..` where dropping it keeps the meaning.
pub fn absolute(path: &Path) -> PathBuf {
    let path = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
    let mut clean = PathBuf::new();
    for part in path.components() {
        if part == Component::ParentDir && clean.file_name().is_some() && !clean.is_symlink() {
            clean.pop();
        } else {
            clean.push(part);
        }
    }
    clean
}

/// Resolves a path that is written in a plan. It is relative to `folder`, or to the home folder after `~/`.
pub fn local_path(folder: &Path, written: &str) -> PathBuf {
    match (written.strip_prefix("~/"), std::env::home_dir()) {
        (Some(rest), Some(home)) => home.join(rest),
        _ => absolute(&folder.join(written)),
    }
}
