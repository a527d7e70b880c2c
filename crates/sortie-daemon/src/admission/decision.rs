//! Decides whether a firing starts, waits or is dropped. The decision is a pure function.

use std::fmt;

use jiff::Timestamp;
use sortie_journal::{FiringRow, FiringStatus, RunSummary};
use sortie_plan::{CatchUp, Overlap};

use super::due::{GRACE, MISSED, time_between};
use crate::catalog::{Entry, PlanVersion};

/// A waiting or queued firing whose start time has come, with everything that the decision depends on.
pub(super) struct Candidate<'a> {
    pub row: &'a FiringRow,
    pub version: &'a PlanVersion,
    /// The plan's waiting, queued and running firings.
    pub open: &'a [FiringRow],
    /// The plan's live runs, whoever started them.
    pub runs: &'a [RunSummary],
    /// Whether the store has a later firing of the same series.
    pub has_later_firing: bool,
    /// Whether this daemon may start another run.
    pub has_room: bool,
}

pub(super) enum Decision<'a> {
    Start,
    Drop(DropReason<'a>),
    Queue {
        behind: Obstacle<'a>,
        /// Older queued firings, which are dropped.
        supersedes: Vec<&'a FiringRow>,
        /// Running firings, whose runs are killed.
        replaces: Vec<&'a FiringRow>,
    },
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Obstacle<'a> {
    Run(&'a str),
    MaxRuns,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum DropReason<'a> {
    #[error("its entry has left the schedule")]
    EntryRemoved,
    #[error("{MISSED}")]
    Missed,
    #[error("run {0} is still going")]
    Overlap(&'a str),
    #[error("another firing already waits for {0}")]
    QueueFull(Obstacle<'a>),
    #[error("a later firing took its place")]
    Superseded,
}

impl<'a> Candidate<'a> {
    pub fn decide(&self, now: Timestamp) -> Decision<'a> {
        let Self { row, version, .. } = *self;
        let Some(entry) = version.entry_of(row).map(|index| &version.entries[index]) else {
            return Decision::Drop(DropReason::EntryRemoved);
        };
        let is_new = row.firing.status == FiringStatus::Waiting;
        let catches_up = entry.schedule.catch_up == CatchUp::Last && !self.has_later_firing;
        if is_new && time_between(row.start_at, now) > GRACE && !catches_up {
            return Decision::Drop(DropReason::Missed);
        }
        let mut running = self.overlapping(entry, FiringStatus::Running);
        let mut queued = self.overlapping(entry, FiringStatus::Queued);
        let scheduled_run = running.iter().find_map(|other| other.firing.run.as_deref());
        let behind = match scheduled_run.or_else(|| self.manual_run(entry)) {
            Some(run) if entry.schedule.overlap == Overlap::Skip => {
                return Decision::Drop(DropReason::Overlap(run));
            }
            Some(run) => Obstacle::Run(run),
            None if self.has_room => return Decision::Start,
            None => Obstacle::MaxRuns,
        };
        match entry.schedule.overlap {
            Overlap::Skip | Overlap::Queue if is_new && !queued.is_empty() => {
                Decision::Drop(DropReason::QueueFull(behind))
            }
            Overlap::Skip | Overlap::Queue => {
                Decision::Queue { behind, supersedes: Vec::new(), replaces: Vec::new() }
            }
            Overlap::Replace => {
                queued.retain(|other| other.key < row.key);
                // A running firing has a reason only once it has been replaced.
                running.retain(|other| other.firing.reason.is_none());
                Decision::Queue { behind, supersedes: queued, replaces: running }
            }
        }
    }

    /// The other firings with this status that `overlap` applies to. Entries with different params run side by side. A
    /// firing whose params no entry has any more overlaps with all entries, so that an edit starts no second run.
    fn overlapping(&self, entry: &Entry, status: FiringStatus) -> Vec<&'a FiringRow> {
        let overlaps = |other: &&FiringRow| {
            let is_current = self.version.entries.iter().any(|entry| entry.series == other.series);
            other.series == entry.series
                || (!is_current && other.firing.dry_run == entry.schedule.dry_run)
        };
        let others =
            self.open.iter().filter(|it| it.key != self.row.key && it.firing.status == status);
        others.filter(overlaps).collect()
    }

    /// The id of a live run that somebody started or resumed by hand.
    fn manual_run(&self, entry: &Entry) -> Option<&'a str> {
        let is_manual = |run: &&RunSummary| {
            run.dry_run == entry.schedule.dry_run
                && self.open.iter().all(|row| row.firing.run.as_ref() != Some(&run.id))
        };
        self.runs.iter().find(is_manual).map(|run| run.id.as_str())
    }
}

impl DropReason<'_> {
    pub fn status(&self) -> FiringStatus {
        if matches!(self, Self::Missed) { FiringStatus::Missed } else { FiringStatus::Skipped }
    }
}

impl fmt::Display for Obstacle<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Run(run) => write!(f, "run {run}"),
            Self::MaxRuns => f.write_str("room under `--max-runs`"),
        }
    }
}

impl fmt::Display for Decision<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Start => f.write_str("starts, since no run overlaps with it"),
            Self::Drop(reason) => write!(f, "does not start: {reason}"),
            Self::Queue { behind, .. } => write!(f, "waits for {behind}"),
        }
    }
}
