//! What a store must do for runs.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::error::JournalError;
use crate::event::{Event, GitState, HostStatus, RunInfo, RunKind, RunStatus};

/// Keeps runs and their events. Every method blocks, and takes a run's whole id.
pub trait RunStore {
    /// Lists runs. A run that never finished, and whose lease nobody holds, is `Interrupted`.
    fn runs(&self, query: RunQuery) -> Result<Vec<RunSummary>, JournalError>;

    /// Calls `observer` with each of a run's events so far, in order.
    fn read_events(&self, run: &str, observer: &mut dyn FnMut(Event)) -> Result<(), JournalError>;

    /// The recipe of a run's latest session. The store may have added fields of its own.
    fn recipe_json(&self, run: &str) -> Result<serde_json::Value, JournalError>;

    /// How a run's latest session started.
    fn latest_start(&self, run: &str) -> Result<Arc<RunInfo>, JournalError>;

    /// Takes the lease on a run, which need not exist yet. The error is `Alive` if the lease is held.
    fn acquire(&self, run: &str) -> Result<Box<dyn RunLease>, JournalError>;

    /// Queues requests for the holder of a run's lease. A `Cancel` also marks the run as cancelled.
    fn send(&self, run: &str, requests: &[Request]) -> Result<(), JournalError>;

    /// The runs of a plan that may be at work on their hosts, oldest first: each is live, lost its
    /// controller, or lost touch with a command. Dry runs, idle runs and damaged runs are left out.
    fn unfinished(&self, plan: PlanKey) -> Result<Vec<UnfinishedRun>, JournalError>;

    /// Notes that none of a run's commands is running, if the run still has exactly this many events.
    fn mark_idle(&self, run: &str, events: usize) -> Result<(), JournalError>;

    /// The runs that `retention` does not keep, oldest first. Runs that left spools come last.
    fn expired(&self, retention: &Retention, limit: usize)
    -> Result<Vec<ExpiredRun>, JournalError>;
}

/// The sole right to write a run. It ends when it is dropped or its process dies, and every write
/// fails with `LeaseLost` once another process has taken it.
pub trait RunLease: Send + Sync {
    /// Adds the run, or reopens it for a resume. This clears its requests, and its marks as
    /// cancelled or idle.
    ///
    /// `admit` is given the plan's [unfinished](RunStore::unfinished) runs while no other run of
    /// the plan can begin. If it returns false, so does this, and nothing is written.
    fn begin(&mut self, session: &Session, admit: Option<Admit>) -> Result<bool, JournalError>;

    /// Appends events, and records the end of the session, in one commit that survives a power cut.
    fn append(&mut self, events: &[Event], end: Option<&SessionEnd>) -> Result<(), JournalError>;

    /// Removes the run's queued requests and returns them, oldest first.
    fn take_requests(&mut self) -> Result<Vec<Request>, JournalError>;

    /// Deletes the run and its events.
    fn delete(self: Box<Self>) -> Result<(), JournalError>;
}

/// Decides whether a run may begin beside the given runs. It must not call the store.
pub type Admit<'a> = &'a mut dyn FnMut(Vec<UnfinishedRun>) -> bool;

pub fn new_run_id() -> String {
    format!("{:012x}", fastrand::u64(..1 << 48))
}

/// Which runs to list. The newest comes first.
#[derive(Clone, Copy, Debug)]
pub enum RunQuery<'a> {
    Id(&'a str),
    /// The runs whose ids start with `prefix`. An empty prefix matches none.
    IdPrefix {
        prefix: &'a str,
        limit: usize,
    },
    Latest {
        limit: usize,
    },
    OfPlan {
        path: &'a Path,
        limit: usize,
    },
    /// The plans and commands that were started by hand in `folder` and have not succeeded.
    /// Dry runs are left out.
    Resumable {
        folder: &'a Path,
    },
    /// The runs of the same plan that were started or resumed after `run` last was. Dry runs are left out.
    Later {
        run: &'a str,
    },
}

/// Names a plan. A run belongs to the plan if its path matches, or if a schedule started it and
/// its id matches, because a plan from git has another path in each commit.
#[derive(Clone, Copy, Debug)]
pub struct PlanKey<'a> {
    pub path: Option<&'a Path>,
    /// The id that a daemon gives the plan.
    pub id: &'a str,
}

/// One start or resume of a run.
pub struct Session<'a> {
    pub summary: &'a RunSummary,
    /// The [`PlanKey::id`] of the run's plan.
    pub plan_id: &'a str,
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
    Cancel { kill: bool },
    Answer { approved: bool, by: String, number: u32 },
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
}

impl Default for Retention {
    fn default() -> Self {
        Self { older_than: Duration::from_hours(90 * 24), keep: 100 }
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
    pub fn running(info: &RunInfo, started_at: Timestamp) -> Self {
        Self {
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
            folder: info.folder.clone(),
            git: info.git.clone(),
            hosts: BTreeMap::new(),
        }
    }
}
