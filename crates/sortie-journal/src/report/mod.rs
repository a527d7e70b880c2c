//! A run's result document.

mod drift;
pub mod filter;
mod name_map;
mod step;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use jiff::Timestamp;
use serde::Serialize;

pub use drift::Drift;
pub use name_map::NameMap;
pub use step::StepReport;

use crate::event::{
    Failure, HostStatus, KeyChanges, Operator, RunInfo, RunStatus, StepInfo, TaskResult,
};

/// What happened in a run, by host and step. Its JSON is what `--json` prints.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct RunReport {
    /// The document's version, 1.
    pub format: u32,
    /// The run's id.
    pub run: String,
    /// How it ended.
    pub status: RunStatus,
    /// The plan's file.
    pub plan: Option<PathBuf>,
    /// Nothing was changed.
    pub dry_run: bool,
    /// When it first started.
    pub started_at: Timestamp,
    /// How long it has run, over all its resumes.
    pub duration_s: f64,
    /// A task changed a host.
    pub changed: bool,
    /// A dry run found drift.
    pub drift: bool,
    /// A fault of the controller, such as a full disk.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    /// Every host, in inventory order.
    pub hosts: NameMap<HostReport>,
    /// The plan's `finally` steps, if it has any.
    #[serde(skip_serializing_if = "NameMap::is_empty")]
    pub finally: NameMap<StepReport>,
    /// How it was last started.
    #[serde(skip)]
    pub info: Arc<RunInfo>,
    /// When each session began, by whom, and in which folder.
    #[serde(skip)]
    #[doc(hidden)]
    pub sessions: Vec<(Timestamp, Operator, PathBuf)>,
    /// Every step by key, including the steps of plans that were included during the run.
    #[serde(skip)]
    pub steps: NameMap<StepInfo>,
    /// For each session, how it changed the steps' keys.
    #[serde(skip)]
    #[doc(hidden)]
    pub key_changes: Vec<KeyChanges>,
}

/// What happened on one host.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct HostReport {
    /// How it ended.
    pub status: HostStatus,
    /// The plan's outputs.
    pub outputs: serde_json::Map<String, serde_json::Value>,
    /// Why the host failed, if no step says why.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failure: Option<Box<Failure>>,
    /// Its steps by key, in the plan's order.
    pub steps: NameMap<StepReport>,
}

impl RunReport {
    /// Whether this process lost the run to another, which now decides how it ends.
    #[doc(hidden)]
    pub fn was_taken_over(&self) -> bool {
        self.error
            .as_ref()
            .is_some_and(|error| *error == crate::error::JournalError::LeaseLost.to_string())
    }

    /// How many hosts ended in each way.
    pub fn counts(&self) -> BTreeMap<HostStatus, usize> {
        let mut counts = BTreeMap::new();
        for host in self.hosts.values() {
            *counts.entry(host.status).or_default() += 1;
        }
        counts
    }

    /// Returns the key and result of the step that made `host` fail. That is the first step that was not allowed to
    /// fail, because a later failure is in a handler or was killed as a result.
    #[doc(hidden)]
    pub fn failed_step<'a>(&self, host: &'a HostReport) -> Option<(&'a str, &'a TaskResult)> {
        let is_allowed = |key: &str| self.steps.lineage(key).any(|step| step.allow_failure);
        let failed =
            || host.steps.iter().filter_map(|(key, step)| Some((&**key, step.failed_result()?)));
        // `allow_failure` doesn't cover everything, such as an unknown outcome.
        let last = || failed().next_back().filter(|_| host.failure.is_none());
        failed().find(|(key, _)| !is_allowed(key)).or_else(last)
    }
}
