//! What a run is about to do, in enough detail to report on it without the plan.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::construct::struct_with_twin;
use super::{Baseline, Operator};

struct_with_twin! {
    NewRunInfo;
    /// A run, as it starts or is resumed.
    #[derive(Clone, Debug, Serialize, Deserialize)]
    #[non_exhaustive]
    pub struct RunInfo {
        /// The run's id.
        pub run: String,
        /// The command that started it.
        pub kind: RunKind,
        /// This is a resume: earlier events belong to the same run.
        pub resumed: bool,
        /// The plan's file, for [`RunKind::Plan`].
        pub plan: Option<PathBuf>,
        /// The plan's description, or the command of an `exec`.
        pub description: Option<String>,
        /// Every param, with defaults filled in.
        pub params: serde_json::Map<String, serde_json::Value>,
        /// The run changes nothing.
        pub dry_run: bool,
        /// Who started the run, as `user@machine`.
        pub user: String,
        /// Their role in a shared journal.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub role: Option<String>,
        /// The project that the run belongs to.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub project: Option<Project>,
        /// The folder in which the run was started.
        pub folder: PathBuf,
        /// The repository that holds the plan, if one does.
        pub git: Option<GitState>,
        /// The time of the firing, if a schedule started the run.
        pub scheduled_at: Option<Timestamp>,
        /// The plan itself, whose key is empty, then its steps as written. A group comes before its steps.
        pub steps: Vec<StepInfo>,
        /// Every host of any step, in inventory order.
        pub hosts: Vec<Arc<str>>,
        /// The hosts that could not be asked for the facts that would select them.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        pub undecided: Vec<Arc<str>>,
        #[doc(hidden)]
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub baseline: Option<Arc<Baseline>>,
    }
}

impl RunInfo {
    #[doc(hidden)]
    pub fn operator(&self) -> Operator {
        Operator { user: self.user.clone(), role: self.role.clone() }
    }
}

/// One checkout of a project.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Project {
    /// `project` in its `sortie.toml`.
    pub name: String,
    /// The folder of that file.
    pub folder: PathBuf,
}

impl Project {
    #[doc(hidden)]
    pub fn new(name: String, folder: PathBuf) -> Self {
        Self { name, folder }
    }

    /// Names an absolute path in the same way in every checkout, as `PROJECT:plans/a.yaml`.
    #[doc(hidden)]
    pub fn name_of(&self, path: &Path) -> String {
        format!("{}:{}", self.name, path.strip_prefix(&self.folder).unwrap_or(path).display())
    }
}

/// The command that started a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum RunKind {
    /// A plan file.
    Plan,
    /// One command; its step is `exec`.
    Exec,
    /// A test of the connection; its step is `ping`.
    Ping,
    /// Facts; they are the `value` of the step `facts`.
    Facts,
}

/// The state of the repository that holds a plan.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct GitState {
    /// The commit checked out.
    pub commit: String,
    /// The work tree differs from the commit.
    pub dirty: bool,
}

impl GitState {
    #[doc(hidden)]
    pub fn new(commit: String, dirty: bool) -> Self {
        Self { commit, dirty }
    }
}

struct_with_twin! {
    NewStepInfo;
    /// One step of a compiled plan.
    #[derive(Clone, Debug, Serialize, Deserialize)]
    #[non_exhaustive]
    pub struct StepInfo {
        /// The step's id, after the ids of the steps that include it: `x/fetch`.
        pub key: Arc<str>,
        /// The name that people are shown.
        pub title: String,
        /// Its action's key: `run`, `copy`, `steps` and so on.
        pub action: String,
        /// The step holds other steps.
        pub group: bool,
        /// The key of its group. None for the plan and for `finally`.
        pub parent: Option<Arc<str>>,
        /// The list that holds it.
        pub section: Section,
        /// The step is the plan's `finally`, or is inside it.
        pub finally: bool,
        /// The steps that it waits for on each host.
        pub needs: Vec<Arc<str>>,
        /// The steps that it waits for on every host.
        pub barriers: Vec<Arc<str>>,
        /// The step's hosts, unless it inherits them from its group.
        pub targets: Option<Vec<Arc<str>>>,
        /// How many hosts it runs on.
        pub host_count: usize,
        /// How many enclosing groups have a `foreach`. A [`TaskRef`](super::TaskRef) with more items is an iteration of
        /// the step itself.
        pub loops: usize,
        /// The step has `allow_failure`.
        #[serde(default)]
        pub allow_failure: bool,
        /// The step has `retry`.
        #[serde(default)]
        pub retries: bool,
        /// The file that it is written in.
        pub file: String,
        /// The step's first line in that file, counting from 1.
        pub line: usize,
        /// The step's text in that file.
        pub source: String,
        /// A hash of what it does, to tell whether it was edited.
        #[doc(hidden)]
        pub fingerprint: String,
        /// A hash of the step's own `targets`, if it has any.
        #[doc(hidden)]
        #[serde(default)]
        pub selector_hash: Option<String>,
    }
}

impl StepInfo {
    /// Whether the step includes a plan during the run, with its own inventory. Any other `plan` step is a group.
    #[doc(hidden)]
    pub fn includes_a_plan(&self) -> bool {
        self.action == "plan" && !self.group
    }

    /// The key of the step's group. For the top of a plan with its own inventory, it is the key of
    /// the step that includes the plan.
    #[doc(hidden)]
    pub fn outer_key(&self) -> Option<&str> {
        self.parent.as_deref().or_else(|| self.key.strip_suffix('/'))
    }
}

/// One of a group's lists of steps.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Section {
    /// `steps`.
    Steps,
    /// `on_failure`.
    OnFailure,
    /// `always`.
    Always,
}
