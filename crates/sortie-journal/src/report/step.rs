//! One step's part of a host's report.

use std::sync::{Arc, LazyLock};

use jiff::Timestamp;
use serde::Serialize;

use crate::event::{FailureKind, TaskResult, TaskStatus};

/// What happened to one step, or one iteration, on one host.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct StepReport {
    /// Its latest result.
    #[serde(flatten)]
    pub result: Arc<TaskResult>,
    /// When its latest attempt began.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub started_at: Option<Timestamp>,
    /// The iterations of the step's own `foreach`, or of the outermost enclosing one.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub items: Vec<StepReport>,
    /// The attempts before the latest, oldest first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub earlier: Vec<Arc<TaskResult>>,
}

#[doc(hidden)]
impl Default for StepReport {
    fn default() -> Self {
        static NOT_RUN: LazyLock<Arc<TaskResult>> =
            LazyLock::new(|| Arc::new(TaskResult::new(TaskStatus::NotRun)));
        Self { result: NOT_RUN.clone(), started_at: None, items: Vec::new(), earlier: Vec::new() }
    }
}

impl StepReport {
    /// Whether a dry run found drift in it, or in one of its iterations.
    #[doc(hidden)]
    pub fn has_drift(&self) -> bool {
        self.result.drift || self.items.iter().any(Self::has_drift)
    }

    /// Finds the result, of the step or of an iteration, that holds its own failure.
    #[doc(hidden)]
    pub fn failed_result(&self) -> Option<&TaskResult> {
        let is_own =
            self.result.failure.as_ref().is_some_and(|failure| failure.kind != FailureKind::Inner);
        if is_own { Some(&self.result) } else { self.items.iter().find_map(Self::failed_result) }
    }

    pub(crate) fn item_mut(&mut self, path: &[u32]) -> &mut Self {
        path.iter().fold(self, |report, &index| {
            let index = index as usize;
            if report.items.len() <= index {
                report.items.resize_with(index + 1, Self::default);
            }
            &mut report.items[index]
        })
    }

    pub(crate) fn start(&mut self, attempt: u32, at: Timestamp) {
        let mut running = TaskResult::new(TaskStatus::Running);
        running.attempts = attempt;
        self.replace(Arc::new(running));
        self.started_at = Some(at);
    }

    /// Marks the step or its iterations as skipped wherever the enclosing `group` was skipped.
    pub(crate) fn skip_with(&mut self, group: &Self) {
        static SKIPPED: LazyLock<Arc<TaskResult>> =
            LazyLock::new(|| Arc::new(TaskResult::new(TaskStatus::Skipped)));
        if group.result.status == TaskStatus::Skipped
            && self.result.status == TaskStatus::NotRun
            && self.items.is_empty()
        {
            self.result = SKIPPED.clone();
        }
        for (index, iteration) in (0..).zip(&group.items).filter(|(_, item)| item.has_skips()) {
            self.item_mut(&[index]).skip_with(iteration);
        }
    }

    fn has_skips(&self) -> bool {
        self.result.status == TaskStatus::Skipped || self.items.iter().any(Self::has_skips)
    }

    pub(crate) fn reset(&mut self) {
        self.replace(Self::default().result);
        self.items.iter_mut().for_each(Self::reset);
    }

    pub(crate) fn replace(&mut self, result: Arc<TaskResult>) {
        let old = std::mem::replace(&mut self.result, result);
        // An attempt keeps its number when a resume reattaches to it, or when a stop ends the wait to retry it.
        let same_attempt = old.attempts == self.result.attempts;
        if old.attempts > 0 && !same_attempt && old.status != TaskStatus::Running {
            self.earlier.push(old);
        }
    }

    /// Gives the step its final status. `loops` counts the enclosing loops, whose iterations no event sums up.
    pub(crate) fn finalize(&mut self, loops: usize, group: bool, alive: bool) {
        for item in &mut self.items {
            item.finalize(loops.saturating_sub(1), group, alive);
        }
        let unsummed = loops > 0 || self.result.status == TaskStatus::NotRun;
        if let Some(worst) =
            self.items.iter().map(|item| item.result.status).max().filter(|_| unsummed)
        {
            // A loop that stopped partway counts as not run, even if its first items succeeded.
            let mut sum =
                TaskResult::new(if loops > 0 { worst } else { worst.max(TaskStatus::NotRun) });
            sum.changed = self.items.iter().any(|item| item.result.changed);
            sum.duration_s = self.items.iter().map(|item| item.result.duration_s).sum();
            self.result = Arc::new(sum);
        }
        if !alive && self.result.status == TaskStatus::Running {
            Arc::make_mut(&mut self.result).status =
                if group { TaskStatus::NotRun } else { TaskStatus::Unknown };
        }
    }
}
