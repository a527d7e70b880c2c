//! What a store must do for daemons: keep their plans, their progress, and each firing's result.

use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;
use std::process::Stdio;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::error::JournalError;
use crate::event::HostStatus;

/// How many of a plan's newest firings [`PlanLock::prune_firings`] keeps.
pub const KEPT_FIRINGS: u32 = 1000;

/// The path and text of each of a plan's files and templates. The plan's own file comes first.
pub type Sources = Vec<(PathBuf, String)>;

/// Keeps schedules and their firings. Every method blocks, and a `plan` is the id that a daemon gives it.
pub trait ScheduleStore {
    /// The last version of a plan that was saved.
    fn sources(&self, plan: &str) -> Result<Option<Sources>, JournalError>;

    /// The plans that were last saved by this owner.
    fn plans_of(&self, owner: &str) -> Result<Vec<String>, JournalError>;

    fn firings(&self, query: FiringQuery) -> Result<Vec<FiringRow>, JournalError>;

    /// Waits until no other process can change these plans or their firings. While the lock is
    /// held, its thread may read the store and take leases, but must write only through the lock.
    fn lock_plans(&self, plans: &[&str]) -> Result<Box<dyn PlanLock + '_>, JournalError>;

    /// Takes the lease on a firing, or returns None if it is held.
    fn acquire_firing(&self, key: i64) -> Result<Option<Box<dyn FiringLease>>, JournalError>;

    fn is_firing_leased(&self, key: i64) -> Result<bool, JournalError>;

    /// Deletes the firings of deleted plans, once the default retention has passed for them.
    fn prune_retired_firings(&self, now: Timestamp) -> Result<(), JournalError>;

    /// Records whether a plan's run failed, and returns whether its previous run did.
    fn swap_verdict(&self, plan: &str, dry_run: bool, failed: bool) -> Result<bool, JournalError>;
}

/// Reads and changes the plans that were locked. Dropping it without a commit undoes the changes.
pub trait PlanLock {
    /// Lists firings, with the changes made so far.
    fn firings(&self, query: FiringQuery) -> Result<Vec<FiringRow>, JournalError>;

    /// Adds a firing and sets its key. Returns false if its series already has one at that time.
    fn add_firing(&self, row: &mut FiringRow) -> Result<bool, JournalError>;

    /// Replaces the stored [`FiringRow::firing`].
    fn update_firing(&self, row: &FiringRow) -> Result<(), JournalError>;

    /// Deletes a plan's older firings, except the open ones and the latest with each kind of result.
    fn prune_firings(&self, plan: &str) -> Result<(), JournalError>;

    /// Saves a version of a plan, and deletes the cursor of every timetable that is not listed.
    fn save_plan(
        &self,
        plan: &str,
        owner: &str,
        sources: &Sources,
        timetables: &[&str],
    ) -> Result<(), JournalError>;

    /// Deletes a plan and its cursors. Its firings stay.
    fn delete_plan(&self, plan: &str) -> Result<(), JournalError>;

    /// The time up to which a timetable's firings have been recorded.
    fn cursor(&self, plan: &str, timetable: &str) -> Result<Option<Timestamp>, JournalError>;

    /// Returns false if the plan is not saved, as when another daemon has deleted it.
    fn set_cursor(&self, plan: &str, timetable: &str, at: Timestamp) -> Result<bool, JournalError>;

    /// Cancels a run, and asks it to kill its steps. Returns false if it is over or has not begun.
    fn kill_run(&self, run: &str) -> Result<bool, JournalError>;

    fn commit(self: Box<Self>) -> Result<(), JournalError>;
}

/// The sole right to act on a firing. It ends when it is dropped or its process dies.
pub trait FiringLease: Send + Sync {
    /// Makes the standard input of a child process. The child reads `input` from it. If this
    /// process dies, the lease lasts long enough for the child to notice that and exit.
    fn share(&self, input: &[u8]) -> io::Result<Stdio>;

    /// Ends the lease on a firing that is over, which nobody will lease again.
    fn finish(self: Box<Self>);
}

/// Which firings to list. A firing is open while it is waiting, queued or running.
#[derive(Clone, Copy, Debug)]
pub enum FiringQuery<'a> {
    Key(i64),
    /// The open firings of every plan, oldest first, except those that wait until after `now`.
    Pending {
        now: Timestamp,
    },
    /// A plan's open firings, oldest first.
    Open {
        plan: &'a str,
    },
    /// A plan's firings, newest first.
    Latest {
        plan: &'a str,
        limit: u32,
    },
    /// Any one firing of the same plan and series that is scheduled later.
    After(&'a FiringRow),
    /// The latest firing that has a result, or that has this result. Skipped and missed firings have none.
    LastResult {
        plan: &'a str,
        dry_run: bool,
        status: Option<FiringStatus>,
    },
    /// Any one firing of this commit that is running, or that is its plan's last and can be resumed.
    NeedingCommit(&'a str),
}

/// The state of a firing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FiringStatus {
    /// It waits for its jitter to pass.
    Waiting,
    /// It waits for the previous run.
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
