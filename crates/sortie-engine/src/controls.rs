//! The handle through which an operator stops a run or answers it.

use std::collections::HashMap;
use std::sync::Arc;

use sortie_scheduler::Stop;
use tokio::sync::watch;

/// Stops a run or answers its questions, from any thread.
#[derive(Clone, Debug, Default)]
pub struct Controls {
    stop: watch::Sender<Option<Stop>>,
    /// A kill that was asked for since `finally` began.
    later: watch::Sender<Option<Stop>>,
    answers: watch::Sender<HashMap<Arc<str>, Approval>>,
}

#[derive(Clone, Debug)]
pub(crate) struct Approval {
    pub approved: bool,
    pub by: String,
}

impl Controls {
    /// Starts no new step, except that a host inside a group with `concurrency`, `batches` or `lock` finishes it.
    pub fn interrupt(&self) {
        self.stop(Stop::Interrupt);
    }

    /// Kills the running steps, and runs the handlers.
    pub fn kill(&self) {
        self.stop(Stop::Kill);
    }

    /// Answers the `approve` step with this key. Only its first answer counts.
    pub fn answer(&self, step: &str, approved: bool) {
        self.answer_as(step, Approval { approved, by: crate::identity::operator() });
    }

    pub(crate) fn answer_as(&self, step: &str, approval: Approval) {
        self.answers.send_modify(|answers| _ = answers.entry(step.into()).or_insert(approval));
    }

    /// Interrupts, or kills if that was done already.
    pub(crate) fn escalate(&self) {
        let interrupted = self.stopped().is_some();
        self.stop(if interrupted { Stop::Kill } else { Stop::Interrupt });
    }

    pub(crate) fn stop(&self, stop: Stop) {
        raise(&self.stop, stop);
        if stop == Stop::Kill {
            raise(&self.later, stop);
        }
    }

    pub(crate) fn stopped(&self) -> Option<Stop> {
        *self.stop.borrow()
    }

    pub(crate) fn stops(&self) -> watch::Receiver<Option<Stop>> {
        self.stop.subscribe()
    }

    /// For `finally`: only a kill that is asked for from now on.
    pub(crate) fn later_stops(&self) -> watch::Receiver<Option<Stop>> {
        self.later.send_replace(None);
        self.later.subscribe()
    }

    pub(crate) async fn approval(&self, step: &str) -> Approval {
        let mut answers = self.answers.subscribe();
        loop {
            if let Some(approval) = answers.borrow_and_update().get(step) {
                return approval.clone();
            }
            // `self` holds the sender, so this can't fail.
            _ = answers.changed().await;
        }
    }
}

/// A stop only ever escalates.
pub(crate) fn raise(level: &watch::Sender<Option<Stop>>, stop: Stop) {
    level.send_if_modified(|level| {
        let higher = Some(stop) > *level;
        *level = (*level).max(Some(stop));
        higher
    });
}
