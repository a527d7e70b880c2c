//! What is stored of runs.

pub(crate) mod events;
mod format_1;
mod lease;
mod query;
pub(crate) mod tails;
pub(crate) mod terms;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

pub use events::Position;
pub(crate) use format_1::index_format_1;
use jiff::Timestamp;
pub use lease::RunLease;
pub(crate) use lease::add_request;
pub use query::{RunFilter, RunQuery};
pub(crate) use query::{expired, latest_start, list, recipe, unfinished};
use serde::{Deserialize, Serialize};
pub use tails::Tail;

use crate::event::{Event, GitState, HostStatus, Operator, Project, RunInfo, RunKind, RunStatus};

/// Decides whether a run may begin beside the given runs. It must not call the store.
pub type Admit<'a> = &'a mut dyn FnMut(Vec<UnfinishedRun>) -> bool;

pub fn new_run_id() -> String {
    format!("{:012x}", fastrand::u64(..1 << 48))
}

/// One start or resume of a run.
pub struct Session<'a> {
    pub summary: &'a RunSummary,
    /// The names of the run's plan, such as its path and its name in its project. Runs that share one are of the same plan.
    pub plan_names: &'a [String],
    pub is_resume: bool,
    /// What the server that began the session watches. Any such server resumes the run if it is interrupted.
    pub server: Option<&'a str>,
    /// The request that the session answers.
    pub audit: Option<&'a crate::AuditEntry>,
    /// A JSON object from which the engine can compile the run again.
    pub recipe: serde_json::Value,
    /// The session's `RunStarted` event.
    pub start: &'a Event,
    /// These are stored in the same commit, so that a crash can't leave an edit accepted and its warning lost.
    pub warnings: &'a [Event],
}

/// How a session ended.
pub struct SessionEnd {
    pub summary: RunSummary,
    /// The run may have left spools on its hosts.
    pub has_spools: bool,
}

/// What another process asks of a live run.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Request {
    Cancel {
        kill: bool,
        /// Who asks, unless a daemon does.
        #[serde(default)]
        by: Option<String>,
    },
    Answer {
        approved: bool,
        by: String,
        #[serde(default)]
        role: Option<String>,
        number: u32,
    },
}

pub struct UnfinishedRun {
    pub summary: RunSummary,
    pub recipe: serde_json::Value,
    /// How its latest session started.
    pub info: Arc<RunInfo>,
}

pub struct ExpiredRun {
    pub id: String,
    /// The run may have left spools on its hosts.
    pub has_spools: bool,
}

/// Which runs the journal keeps: the recent ones, and the newest few however old they are.
#[derive(Clone, Debug)]
pub struct Retention {
    /// A run that started longer ago may be pruned.
    pub older_than: Duration,
    /// This many of the newest runs stay.
    pub keep: usize,
    /// In a shared journal, this applies only to the runs of this project, or to those that have none.
    pub project: Option<String>,
}

impl Default for Retention {
    fn default() -> Self {
        Self { older_than: Duration::from_hours(90 * 24), keep: 100, project: None }
    }
}

/// A run, without its hosts and steps.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct RunSummary {
    /// The run's id.
    pub id: String,
    /// The command that started it.
    pub kind: RunKind,
    /// The plan's file.
    pub plan: Option<PathBuf>,
    /// The plan's description, or the command of an `exec`.
    pub description: Option<String>,
    /// Its status.
    pub status: RunStatus,
    /// It is a dry run, so it changed nothing.
    pub dry_run: bool,
    /// It is a dry run that found drift.
    #[serde(default)]
    pub drift: bool,
    /// Somebody cancelled it, and has not resumed it since.
    pub cancelled: bool,
    /// When it first started.
    pub started_at: Timestamp,
    /// When it last ended. This is None while it runs, and if its controller died.
    pub finished_at: Option<Timestamp>,
    /// The time of the firing that started it, if a schedule did.
    pub scheduled_at: Option<Timestamp>,
    /// Who last started it.
    pub user: String,
    /// Their role in a shared journal.
    #[serde(default)]
    pub role: Option<String>,
    /// Who first started it, by role or else as `account@machine`, if somebody else has resumed it.
    #[serde(default)]
    pub first_user: Option<String>,
    /// Every param, with defaults filled in.
    #[serde(default)]
    pub params: serde_json::Map<String, serde_json::Value>,
    /// The project that it belongs to.
    #[serde(default)]
    pub project: Option<Project>,
    /// Where it was started.
    pub folder: PathBuf,
    /// The repository that holds the plan.
    pub git: Option<GitState>,
    /// How many hosts ended with each status. It is empty until the run has finished.
    pub hosts: BTreeMap<HostStatus, usize>,
}

impl RunSummary {
    /// The run succeeded or failed, so there is nothing to cancel.
    pub(crate) fn is_over(&self) -> bool {
        matches!(self.status, RunStatus::Ok | RunStatus::Failed)
    }

    #[doc(hidden)]
    pub fn operator(&self) -> Operator {
        Operator { user: self.user.clone(), role: self.role.clone() }
    }

    #[doc(hidden)]
    pub fn running(info: &RunInfo, started_at: Timestamp) -> Self {
        Self {
            first_user: None,
            id: info.run.clone(),
            kind: info.kind,
            plan: info.plan.clone(),
            description: info.description.clone(),
            status: RunStatus::Running,
            dry_run: info.dry_run,
            drift: false,
            cancelled: false,
            started_at,
            finished_at: None,
            scheduled_at: info.scheduled_at,
            user: info.user.clone(),
            role: info.role.clone(),
            params: info.params.clone(),
            project: info.project.clone(),
            folder: info.folder.clone(),
            git: info.git.clone(),
            hosts: BTreeMap::new(),
        }
    }
}
