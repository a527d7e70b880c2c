//! What a run is about to do, in enough detail to report on it without the plan.

use std::path::PathBuf;
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::construct::struct_with_twin;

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
        /// Nothing is changed.
        pub dry_run: bool,
        /// Who started it, as `user@machine`.
        pub user: String,
        /// Where it was started.
        pub folder: PathBuf,
        /// The repository that holds the plan, if one does.
        pub git: Option<GitState>,
        /// The firing that started it, if a schedule did.
        pub scheduled_at: Option<Timestamp>,
        /// The plan itself (its key is empty), then its steps as written, a group before what it holds.
        pub steps: Vec<StepInfo>,
        /// Every host of any step, in inventory order.
        pub hosts: Vec<Arc<str>>,
        /// Those of `hosts` that could not be asked for the facts that select them.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        pub undecided: Vec<Arc<str>>,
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
    /// The work tree differs from it.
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
        /// Its id, after those of the steps that include it: `x/fetch`.
        pub key: Arc<str>,
        /// What to call it for people.
        pub title: String,
        /// Its action's key: `run`, `copy`, `steps` and so on.
        pub action: String,
        /// It holds other steps.
        pub group: bool,
        /// The key of its group. None for the plan and for `finally`.
        pub parent: Option<Arc<str>>,
        /// The list that holds it.
        pub section: Section,
        /// It is the plan's `finally`, or inside it.
        pub finally: bool,
        /// The steps that it waits for on each host.
        pub needs: Vec<Arc<str>>,
        /// The steps that it waits for on every host.
        pub barriers: Vec<Arc<str>>,
        /// Its hosts, where they are not its group's.
        pub targets: Option<Vec<Arc<str>>>,
        /// How many hosts it runs on.
        pub host_count: usize,
        /// How many groups round it have a `foreach`. A [`TaskRef`](super::TaskRef) with more items is one of its own iterations.
        pub loops: usize,
        /// It has `allow_failure`.
        #[serde(default)]
        pub allow_failure: bool,
        /// It has `retry`.
        #[serde(default)]
        pub retries: bool,
        /// The file that it is written in.
        pub file: String,
        /// Its first line there, from 1.
        pub line: usize,
        /// Its lines.
        pub source: String,
        /// A hash of what it does, to tell whether it was edited.
        #[doc(hidden)]
        pub fingerprint: String,
        /// The same for its own `targets`, if it has any.
        #[doc(hidden)]
        #[serde(default)]
        pub selector_hash: Option<String>,
    }
}

impl StepInfo {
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
