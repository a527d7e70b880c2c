//! A compiled step: its templates, and everything else that the graph leaves out.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use sortie_syntax::{Data, Diagnostic, Expr, Reference, Script, Span, Text, Value, value};

use crate::arg::{expected, list_items, map_entries, quoted_list};
use crate::model::vars::VarView;
use crate::{Action, Arg, Env, ScopeId, Sudo, local_path};

#[derive(Clone, Debug)]
pub struct Step {
    /// Unique in the program: its id, after those of the steps that include it (`x/fetch`). It is
    /// "" for the plan, "finally" for that root, and `x/` for the top level of an included plan
    /// that has keys of its own. A generated id has a `-`, which a written one can't, and survives
    /// edits to other steps and to this step's limits and retry.
    pub key: String,
    pub name: Option<String>,
    /// One line for people to read: the step's name, or else its written id, or else a short form of the action.
    pub title: String,
    /// A `{{ }}` in the title is filled in where its value is known before the run.
    pub(crate) title_is_template: bool,
    pub tags: Vec<String>,
    /// The step's lines. A group has only its first line.
    pub span: Span,
    /// A hash of what decides the step's effect. It ignores layout, comments and key order, and leaves out the step's
    /// children, name, tags, limits, retry and timeout.
    pub fingerprint: String,
    /// The scope in which the step's own templates are evaluated.
    pub scope: ScopeId,
    /// The step's index in that scope's file.
    pub(crate) written: usize,
    /// The absolute folder that the step's local paths are relative to.
    pub folder: Arc<Path>,
    pub(crate) vars: VarView,
    pub action: Action,
    /// Set for a group that is not written as one.
    pub implied: Option<Implied>,
    /// Set for each step of an [`Implied::Choice`].
    pub candidate: Option<Candidate>,
    pub condition: Option<Expr>,
    pub foreach: Option<Foreach>,
    pub guards: Guards,
    /// The expression of each `per` window, in order.
    pub per: Vec<Expr>,
    /// The `per` of `batches`.
    pub batch_per: Option<Expr>,
    pub busy: Option<Script>,
    pub lock: Option<Lock>,
    pub retry_if: Option<Expr>,
    pub until: Option<Expr>,
    /// An action's timeout. A group's timeout is in the graph.
    pub timeout: Option<Duration>,
    /// The settings that are written on this step. An inherited setting is evaluated in the context of its own step.
    pub settings: Settings,
    /// This is written on the step or an enclosing group, or it is true of the action.
    pub idempotent: bool,
    /// This is written on the step or an enclosing group.
    pub sensitive: bool,
    /// Some template reads `steps.ID`, or might read it.
    pub result_is_read: bool,
    /// The steps of the same file that read this step's output, each with whether it reads the output of all hosts.
    pub(crate) output_reads: Vec<(usize, bool)>,
    /// The step's `if` reads the step's own item, so it is evaluated for each item.
    pub(crate) condition_per_item: bool,
}

impl Step {
    /// The key that its action is written with.
    pub fn action_name(&self) -> &'static str {
        if self.implied == Some(Implied::Choice) { "plan" } else { self.action.name() }
    }

    /// A group with no keys.
    pub(crate) fn bare(span: Span, folder: Arc<Path>) -> Step {
        Step {
            key: String::new(),
            name: None,
            title: String::new(),
            title_is_template: false,
            tags: Vec::new(),
            span,
            fingerprint: String::new(),
            scope: ScopeId::ROOT,
            written: 0,
            folder,
            vars: VarView::default(),
            action: Action::Group,
            implied: None,
            candidate: None,
            condition: None,
            foreach: None,
            guards: Guards::default(),
            per: Vec::new(),
            batch_per: None,
            busy: None,
            lock: None,
            retry_if: None,
            until: None,
            timeout: None,
            settings: Settings::default(),
            idempotent: false,
            sensitive: false,
            result_is_read: false,
            output_reads: Vec::new(),
            condition_per_item: false,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Implied {
    /// Holds a step, and then that step's `on_change`.
    Wrapper,
    /// Holds the steps of `on_change`. It is the last of its group's steps, and is skipped unless it is due.
    OnChange,
    /// Holds a step for each file that a templated `plan` may name.
    Choice,
}

/// One of the files that a templated `plan` may name.
#[derive(Clone, Debug)]
pub struct Candidate {
    pub path: Text,
    pub(crate) file: PathBuf,
    pub(crate) all: Arc<[PathBuf]>,
}

impl Candidate {
    /// Fails if the path names none of the files. It is relative to `folder`.
    pub fn is_chosen(&self, folder: &Path, context: &Value) -> Result<bool, Diagnostic> {
        let written = self.path.render(context)?;
        let named = local_path(folder, &written);
        if !self.all.contains(&named) {
            let names = self.all.iter().map(|it| it.strip_prefix(folder).unwrap_or(it));
            let names: Vec<_> = names.filter_map(Path::to_str).collect();
            return Err(no_such_plan(&written, self.path.span(), &names));
        }
        Ok(named == self.file)
    }
}

pub(crate) fn no_such_plan(written: &str, span: &Span, known: &[&str]) -> Diagnostic {
    let rule =
        "a value stands for part of one name, and the file must have `steps` and no `targets`";
    let help = match known {
        [] => rule.to_owned(),
        _ => format!("this path can name {}; {rule}", quoted_list(known.iter().copied())),
    };
    Diagnostic::error(
        "plan::no_such_plan",
        format!("no plan that can be included is called `{written}`"),
    )
    .at(span, "")
    .help(help)
}

#[derive(Clone, Debug, Default)]
pub struct Settings {
    pub sudo: Option<Arg<Sudo>>,
    pub env: Option<Arg<Env>>,
    pub cwd: Option<Text>,
    pub shell: Option<Text>,
    pub max_output: Option<usize>,
    pub delegate: Option<Text>,
    pub diff: Option<bool>,
}

impl Settings {
    /// What the template of the setting `key` reads.
    pub(crate) fn references(&self, key: &str) -> &[Reference] {
        let references = match key {
            "sudo" => self.sudo.as_ref().map(|arg| arg.data.references()),
            "env" => self.env.as_ref().map(|arg| arg.data.references()),
            "cwd" => self.cwd.as_ref().map(Text::references),
            "shell" => self.shell.as_ref().map(Text::references),
            "delegate" => self.delegate.as_ref().map(Text::references),
            _ => None,
        };
        references.unwrap_or_default()
    }
}

#[derive(Clone, Debug, Default)]
pub struct Guards {
    pub creates: Option<Text>,
    pub unless: Option<Script>,
    pub only_if: Option<Script>,
    pub marker: Option<Text>,
}

impl Guards {
    pub fn is_empty(&self) -> bool {
        self.creates.is_none()
            && self.unless.is_none()
            && self.only_if.is_none()
            && self.marker.is_none()
    }
}

#[derive(Clone, Debug)]
pub struct Lock {
    pub name: Text,
    pub host: Option<Text>,
    /// The lock is written as a bare name.
    pub(crate) is_short: bool,
}

impl Lock {
    /// Returns `None` if the template of `lock` itself gives none.
    pub fn name_if_set(&self, context: &Value) -> Result<Option<String>, Diagnostic> {
        match self.is_short {
            true => self.name.render_unless_none(context),
            false => self.name.render(context).map(Some),
        }
    }
}

#[derive(Clone, Debug)]
pub struct Foreach {
    pub(crate) over: Over,
    /// What templates call the item.
    pub name: String,
}

#[derive(Clone, Debug)]
pub(crate) enum Over {
    Data(Data),
    Expr(Expr),
}

impl Foreach {
    /// A map gives `{key, value}` for each entry.
    pub fn items(&self, context: &Value) -> Result<Vec<Value>, Diagnostic> {
        let value = match &self.over {
            Over::Data(data) => data.evaluate(context)?,
            Over::Expr(expression) => expression.evaluate(context)?,
        };
        let entry = |(key, value)| Value::from_pairs([("key", key), ("value", value)]);
        list_items(&value)
            .or_else(|| Some(map_entries(&value)?.into_iter().map(entry).collect()))
            .ok_or_else(|| {
                expected("a list or a map to loop over", &value)
                    .at(self.span(), "")
                    .help("a command's output becomes a list with `parse: lines`, as its `value`")
            })
    }

    pub fn written(&self) -> String {
        match &self.over {
            Over::Data(data) => value::display(&data.as_written()),
            Over::Expr(expression) => expression.source().to_owned(),
        }
    }

    pub fn references(&self) -> &[Reference] {
        match &self.over {
            Over::Data(data) => data.references(),
            Over::Expr(expression) => expression.references(),
        }
    }

    /// What the item is called in templates.
    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn span(&self) -> &Span {
        match &self.over {
            Over::Data(data) => data.span(),
            Over::Expr(expression) => expression.span(),
        }
    }
}
