//! A run's line in the list of runs.

use std::collections::BTreeMap;
use std::path::PathBuf;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::event::{GitState, HostStatus, RunInfo, RunKind, RunStatus};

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
    /// How it stands.
    pub status: RunStatus,
    /// Nothing was changed.
    pub dry_run: bool,
    /// It is a dry run that found drift.
    #[serde(default)]
    pub drift: bool,
    /// Somebody cancelled it, and has not resumed it since.
    pub cancelled: bool,
    /// When it first started.
    pub started_at: Timestamp,
    /// When it last ended. None while it runs, and if its controller died.
    pub finished_at: Option<Timestamp>,
    /// The firing that started it, if a schedule did.
    pub scheduled_at: Option<Timestamp>,
    /// Who last started it.
    pub user: String,
    /// Where it was started.
    pub folder: PathBuf,
    /// The repository that holds the plan.
    pub git: Option<GitState>,
    /// How many hosts ended in each way. Empty until it has finished.
    pub hosts: BTreeMap<HostStatus, usize>,
}

impl RunSummary {
    pub(crate) fn running(info: &RunInfo, started_at: Timestamp) -> Self {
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
