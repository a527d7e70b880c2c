//! The definitions of "finished" and "in flight". Every reader of events uses these.

use crate::event::{FailureKind, StepInfo, TaskResult, TaskStatus};

/// Whether `result` finishes its task: the task succeeded, was skipped, or failed under its own
/// `allow_failure`. `step` is the step as it was when the task ran. A resume does not run a finished
/// task again, unless it restarts an enclosing group.
pub fn finishes_task(result: &TaskResult, step: Option<&StepInfo>) -> bool {
    match result.status {
        TaskStatus::Ok | TaskStatus::Skipped => true,
        TaskStatus::Failed => step.is_some_and(|step| step.allow_failure),
        TaskStatus::NotRun | TaskStatus::Running | TaskStatus::Unknown => false,
    }
}

/// Whether `result` says how the task's command ended. A command is in flight from when it is sent
/// until such a result is journalled, or until it is known never to have started.
pub fn ends_command(result: &TaskResult) -> bool {
    match result.status {
        TaskStatus::Ok | TaskStatus::Skipped | TaskStatus::Failed => true,
        // A killed task with `allow_failure` is recorded as not run, so that a resume tries it again.
        TaskStatus::NotRun => {
            result.failure.as_ref().is_some_and(|failure| failure.kind == FailureKind::Killed)
        }
        TaskStatus::Running | TaskStatus::Unknown => false,
    }
}
