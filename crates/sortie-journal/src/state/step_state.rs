//! The state of one step on one host, in the terms that people are shown.

use crate::event::{FailureKind, Preview, TaskResult, TaskStatus};

/// The state of one step on one host. Of a loop's iterations, the one that is last in this order counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum StepState {
    /// The host is not one of the step's.
    Absent,
    Pending,
    /// The host will never reach the step.
    Missed,
    Skipped,
    Ok,
    Changed,
    Undecided,
    WouldRun,
    WouldChange,
    Allowed,
    Unreachable,
    Failed,
    Unknown,
}

impl StepState {
    pub const COUNT: usize = Self::Unknown as usize + 1;

    pub fn word(self) -> &'static str {
        match self {
            Self::Absent | Self::Missed => "not run",
            Self::Pending => "to go",
            Self::Skipped => "skipped",
            Self::Ok => "ok",
            Self::Changed => "changed",
            Self::Undecided => "decided at run time",
            Self::WouldRun => "would run",
            Self::WouldChange => "would change",
            Self::Allowed => "failed (allowed)",
            Self::Unreachable => "unreachable",
            Self::Failed => "failed",
            Self::Unknown => "unknown",
        }
    }

    /// Whether the step is shown as finished: it succeeded, was skipped, or was allowed to fail.
    pub fn is_finished(self) -> bool {
        matches!(self, Self::Skipped | Self::Ok | Self::Changed | Self::Allowed)
    }

    /// `allowed` says that the step or an enclosing group has `allow_failure`.
    pub fn of(result: &TaskResult, allowed: bool) -> Self {
        let kind = result.failure.as_ref().map(|failure| failure.kind);
        match (result.status, result.preview) {
            (TaskStatus::Unknown, _) => Self::Unknown,
            (TaskStatus::Failed, _) if result.is_unreachable() => Self::Unreachable,
            (TaskStatus::Failed, _) if allowed && kind != Some(FailureKind::Killed) => {
                Self::Allowed
            }
            (TaskStatus::Failed, _) => Self::Failed,
            (_, Some(Preview::WouldRun)) => Self::WouldRun,
            (_, Some(Preview::WouldChange)) => Self::WouldChange,
            (_, Some(_)) => Self::Undecided,
            (TaskStatus::Ok, _) if result.changed => Self::Changed,
            (TaskStatus::Ok, _) => Self::Ok,
            (TaskStatus::Skipped, _) => Self::Skipped,
            (TaskStatus::Running, _) => Self::Pending,
            _ => Self::Missed,
        }
    }
}
