//! What is recorded of a firing.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::event::HostStatus;

/// The state of a firing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FiringStatus {
    /// It waits for its jitter to pass.
    Waiting,
    /// It waits for the previous run, or for a daemon with room.
    Queued,
    /// Its run is in progress, or will be resumed.
    Running,
    /// No host failed.
    Ok,
    /// A host failed.
    Failed,
    /// Its run was cancelled or replaced, or its process died.
    Interrupted,
    /// Its dry run found drift.
    Drift,
    /// It failed before any step.
    Invalid,
    /// It did not run, because of `overlap`.
    Skipped,
    /// No daemon was running at its time.
    Missed,
}

impl std::fmt::Display for FiringStatus {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

/// One time at which a schedule called for a run, and the result.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Firing {
    /// The time in the schedule, without jitter.
    pub scheduled_at: Timestamp,
    pub status: FiringStatus,
    pub dry_run: bool,
    /// How many firings this stands for. It is more than 1 where several in a row were missed.
    pub count: u64,
    /// Its run's id.
    pub run: Option<String>,
    /// The commit that it ran, under `--git`.
    pub commit: Option<String>,
    /// Why it did not run or did not finish, or where it found drift.
    pub reason: Option<String>,
    pub finished_at: Option<Timestamp>,
    pub duration_s: Option<f64>,
    /// How many hosts ended with each status.
    pub counts: BTreeMap<HostStatus, usize>,
}

/// A firing, with the keys that it is stored under.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FiringRow {
    pub key: i64,
    pub plan: String,
    /// A hash of the schedule entry's params and `dry_run`.
    pub series: String,
    /// The entry's `cron` or `every`, and its time zone.
    pub timetable: String,
    /// The scheduled time, with its jitter.
    pub start_at: Timestamp,
    pub firing: Firing,
}
