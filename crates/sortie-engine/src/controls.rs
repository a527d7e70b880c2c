//! The handle through which an operator stops a run or answers it.

use std::sync::Arc;
use std::thread::{self, ThreadId};

use parking_lot::{Mutex, MutexGuard};
use sortie_journal::Request;
use sortie_journal::event::{EventKind, Operator};
use sortie_scheduler::Stop;
use tokio::sync::watch;

use crate::approvals::Approvals;
use crate::recorder::Observer;

/// Stops a run or answers its questions, from any thread.
#[derive(Clone, Default)]
pub struct Controls {
    stop: watch::Sender<Option<Stop>>,
    /// Holds a kill that was requested after `finally` began.
    later: watch::Sender<Option<Stop>>,
    cancelled_by: Arc<Mutex<Option<String>>>,
    approvals: Arc<Mutex<Approvals>>,
    answered: watch::Sender<()>,
    /// The observer's thread, and the number of the question that the observer is handling.
    shown: Arc<Mutex<Option<(ThreadId, u32)>>>,
}

/// A question may hold a secret, so this prints no questions.
impl std::fmt::Debug for Controls {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Controls").field("stop", &self.stopped()).finish_non_exhaustive()
    }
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

    /// Answers a question of the `approve` step with this key. Inside [`Job::on_event`](crate::Job::on_event) it
    /// answers the question being shown, and elsewhere the step's only question. If the step has asked several, the run
    /// warns and keeps waiting: use [`Controls::answer_question`].
    pub fn answer(&self, step: &str, approved: bool) {
        let shown = self.shown.lock().filter(|(observer, _)| *observer == thread::current().id());
        self.approvals().answer_step(step, shown.map(|(_, number)| number), approved);
        self.answered.send_replace(());
    }

    /// Answers the question with this number. Only its first answer counts.
    pub fn answer_question(&self, number: u32, approved: bool) {
        self.answer_as(number, approved, None);
    }

    /// Acts on a request from another process.
    pub(crate) fn apply(&self, request: Request) {
        match request {
            Request::Cancel { kill, by } => {
                *self.cancelled_by.lock() = by;
                if kill { self.kill() } else { self.escalate() }
            }
            Request::Answer { number, approved, by, role } => {
                self.answer_as(number, approved, Some(&Operator { user: by, role }))
            }
        }
    }

    fn answer_as(&self, number: u32, approved: bool, by: Option<&Operator>) {
        self.approvals().answer(number, approved, by);
        self.answered.send_replace(());
    }

    /// Lets `observer` answer the question that it is shown by naming only the step.
    pub(crate) fn track_shown_question(&self, mut observer: Observer) -> Observer {
        let shown = self.shown.clone();
        Box::new(move |event| {
            if let EventKind::ApprovalRequested { number, .. } = event.kind {
                *shown.lock() = Some((thread::current().id(), number));
            }
            observer(event);
            *shown.lock() = None;
        })
    }

    pub(crate) fn approvals(&self) -> MutexGuard<'_, Approvals> {
        self.approvals.lock()
    }

    /// Returns a receiver that wakes at each answer.
    pub(crate) fn answers(&self) -> watch::Receiver<()> {
        self.answered.subscribe()
    }

    /// Interrupts the run, or kills it if it was already interrupted.
    fn escalate(&self) {
        let interrupted = self.stopped().is_some();
        self.stop(if interrupted { Stop::Kill } else { Stop::Interrupt });
    }

    pub(crate) fn stop(&self, stop: Stop) {
        raise(&self.stop, stop);
        if stop == Stop::Kill {
            raise(&self.later, stop);
        }
    }

    pub(crate) fn cancelled_by(&self) -> Option<String> {
        self.cancelled_by.lock().clone()
    }

    pub(crate) fn stopped(&self) -> Option<Stop> {
        *self.stop.borrow()
    }

    pub(crate) fn stops(&self) -> watch::Receiver<Option<Stop>> {
        self.stop.subscribe()
    }

    /// Returns a receiver for `finally`, which sees only a kill that is requested from now on.
    pub(crate) fn later_stops(&self) -> watch::Receiver<Option<Stop>> {
        self.later.send_replace(None);
        self.later.subscribe()
    }
}

/// Raises `level` to `stop`. A stop is never lowered.
pub(crate) fn raise(level: &watch::Sender<Option<Stop>>, stop: Stop) {
    level.send_if_modified(|level| {
        let higher = Some(stop) > *level;
        *level = (*level).max(Some(stop));
        higher
    });
}
