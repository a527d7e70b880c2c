//! Reads YAML into a [`Plan`].

mod actions;
mod choice;
mod header;
mod include;
mod library;
mod limits;
mod load;
mod on_change;
mod schedule;
mod state_action;
mod step;
mod tags;
mod title;
mod vars;

pub(crate) use header::as_given;
pub use library::{FindLibrary, in_library, is_library_name, split_library};
pub use load::{MAX_PLAN_BYTES, PlanFiles, list_among, list_on_disk};

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use indexmap::IndexMap;
use sortie_syntax::yaml::{self, Node};
use sortie_syntax::{Diagnostic, Diagnostics, Source, Span};

use crate::keys::header::FORMAT;
use crate::reader::{self, Reader, first_line};
use crate::resolve::{MAX_STEPS, resolve, too_many_steps};
use crate::{Actions, Plan, step_ids};

/// Reads a plan and its included plans, each file once.
struct Loader<'a> {
    actions: &'a Actions,
    files: PlanFiles<'a>,
    /// The files being read, outermost first: their real paths and their names.
    open: Vec<(PathBuf, String)>,
    /// The folder of the library that the innermost open file is in.
    library: Option<PathBuf>,
    /// The folders of all the libraries that were read.
    libraries: Vec<PathBuf>,
    /// How many nested lists of steps are being read, across all open files.
    depth: usize,
    /// How many steps the files have. Each file is counted once.
    steps: usize,
    /// The entry is `None` for a file that is not even shaped like a plan.
    loaded: HashMap<PathBuf, Option<Arc<Plan>>>,
    problems: Diagnostics,
    ambiguities: Diagnostics,
}

/// Builds the plan of one file.
struct Parser<'l, 'a> {
    loader: &'l mut Loader<'a>,
    reader: Reader,
    plan: Plan,
    keys: step_ids::Generator,
}

impl<'a> Loader<'a> {
    fn new(actions: &'a Actions, files: PlanFiles<'a>) -> Loader<'a> {
        Loader {
            actions,
            files,
            open: Vec::new(),
            library: None,
            libraries: Vec::new(),
            depth: 0,
            steps: 0,
            loaded: HashMap::new(),
            problems: Diagnostics::new(),
            ambiguities: Diagnostics::new(),
        }
    }

    /// Returns the outermost plan with its warnings, or else every error.
    fn finish(self, plan: Option<Plan>) -> Result<Arc<Plan>, Diagnostics> {
        let problems = in_reading_order(self.problems);
        match plan {
            Some(mut plan) if !problems.has_errors() => {
                plan.warnings = problems;
                plan.libraries = self.libraries;
                plan.ambiguities = in_reading_order(self.ambiguities);
                Ok(Arc::new(plan))
            }
            _ => Err(problems.into_iter().filter(Diagnostic::is_error).collect()),
        }
    }

    fn file(&mut self, source: Arc<Source>, path: &Path, folder: &Path) -> Option<Plan> {
        let root = yaml::parse(&source, &mut self.problems)?;
        self.tree(source, root, path, folder)
    }

    /// Returns a plan even after errors, so that its caller's `with` can still be checked.
    fn tree(
        &mut self,
        source: Arc<Source>,
        root: Node,
        path: &Path,
        folder: &Path,
    ) -> Option<Plan> {
        if let Err(problem) = check_top_level(&root, &source) {
            self.problems.push(problem);
            return None;
        }
        let steps = count_steps(&root);
        self.steps += steps;
        if self.steps > MAX_STEPS {
            if self.steps - steps <= MAX_STEPS {
                self.problems.push(too_many_steps(&first_line(&root.span)));
            }
            return None;
        }
        let root = tags::apply(&root).map_err(|problems| self.problems.extend(problems)).ok()?;
        self.open.push((real_path(path), source.name().to_owned()));
        let plan = Plan {
            source,
            path: path.to_owned(),
            folder: folder.into(),
            description: None,
            params: IndexMap::new(),
            schedule: Vec::new(),
            warnings: Diagnostics::new(),
            ambiguities: Diagnostics::new(),
            libraries: Vec::new(),
            vars: IndexMap::new(),
            defaults: Vec::new(),
            secrets: IndexMap::new(),
            inventory: None,
            skip_unreachable: false,
            outputs: IndexMap::new(),
            notify: Vec::new(),
            templates: Vec::new(),
            steps: Vec::with_capacity(steps + 1),
            finally: None,
            ids: IndexMap::new(),
            first_barrier: None,
            size: 0,
            depth: 0,
        };
        let reader = Reader::new(self.actions.step);
        let mut parser = Parser { loader: self, reader, plan, keys: Default::default() };
        let parsed = parser.root(&root);
        let Parser { reader, mut plan, .. } = parser;
        self.open.pop();
        self.problems.extend(reader.problems);
        parsed?;
        resolve(&mut plan, &mut self.problems, &mut self.ambiguities);
        Some(plan)
    }
}

fn real_path(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.to_owned())
}

/// Refuses a file that is not a map, or whose format this release can't read.
fn check_top_level(root: &Node, source: &Arc<Source>) -> Result<(), Diagnostic> {
    if root.as_map().is_none() {
        let playbook = reader::several(Some(root)).iter().any(|play| play.get("hosts").is_some());
        let help = if playbook {
            "this looks like an Ansible playbook: drop the leading `-`, and write `targets` for \
             `hosts` and `steps` for `tasks`"
        } else {
            "a plan has `targets`, which names its hosts, and a list of `steps`"
        };
        let message =
            format!("a plan must be a map, but {} holds {}", source.name(), root.describe());
        let span = if root.is_null() { Span::whole(source) } else { root.span.clone() };
        return Err(Diagnostic::error("plan::not_a_plan", message)
            .at(&first_line(&span), "")
            .help(help));
    }
    let Some(format) = root.get("format") else { return Ok(()) };
    let is_plain = |text: &&str| text.starts_with(|first| matches!(first, '1'..='9'));
    match format.as_str().filter(is_plain).and_then(|text| text.parse::<u64>().ok()) {
        Some(number) if number > u64::from(FORMAT) => Err(Diagnostic::error(
            "plan::newer_format",
            format!("the plan has format {number}, and this sortie reads up to {FORMAT}"),
        )
        .at(&format.span, "")
        .help("upgrade sortie")),
        Some(1..) => Ok(()),
        _ => Err(crate::arg::invalid(format!("`format` must be {FORMAT}")).at(&format.span, "")),
    }
}

fn count_steps(group: &Node) -> usize {
    let keys = ["steps", "on_change", "on_failure", "always", "finally"];
    let lists = keys.map(|key| reader::several(group.get(key)));
    1 + lists.into_iter().flatten().map(count_steps).sum::<usize>()
}

/// Sorts problems by file and position, and drops the repeats that come from aliases and shared vars.
pub(crate) fn in_reading_order(problems: Diagnostics) -> Diagnostics {
    let place = |problem: &Diagnostic| {
        problem.labels.first().map(|label| (label.file.clone(), label.line, label.column))
    };
    let mut seen = HashSet::new();
    let mut problems: Vec<_> = (problems.into_iter())
        .filter(|problem| seen.insert((place(problem), problem.message.clone())))
        .collect();
    problems.sort_by_cached_key(place);
    problems.into_iter().map(sortie_inventory::hide_inline_passwords).collect()
}
