//! What the debug log says about tasks. It names a task by its host and step key, and never holds a template's value.

use std::collections::HashSet;
use std::time::Duration;

use sortie_scheduler::{Scheduler, TaskId};
use tokio::time::Instant;
use tracing::{Level, Span, debug, debug_span, field};

use super::Execution;

/// Finding the blocked tasks takes a pass over all tasks, so it is done only this often.
const INTERVAL: Duration = Duration::from_secs(1);

impl Execution {
    pub(super) fn span(&self, task: &TaskId) -> Span {
        debug_span!(
            "task",
            host = %self.connections.name(task.host),
            step = %self.key(task.step),
            items = (!task.items.is_empty()).then(|| field::debug(&task.items))
        )
    }
}

/// Logs what each blocked task waits for, once for each wait.
pub(super) struct WaitLog {
    next: Instant,
    logged: HashSet<(TaskId, &'static str)>,
}

impl WaitLog {
    pub fn new() -> Self {
        Self { next: Instant::now() + INTERVAL, logged: HashSet::new() }
    }

    /// Returns when it is time for [`Self::update`], which is never if the log is off.
    pub async fn due(&self) {
        if !tracing::enabled!(Level::DEBUG) {
            return std::future::pending().await;
        }
        tokio::time::sleep_until(self.next).await;
    }

    pub fn update(&mut self, execution: &Execution, scheduler: &Scheduler) {
        let blocked: HashSet<_> = scheduler.blocked().collect();
        for (task, awaited) in blocked.difference(&self.logged) {
            debug!(parent: &execution.span(task), "waiting for {awaited}");
        }
        *self = Self { logged: blocked, ..Self::new() };
    }
}
