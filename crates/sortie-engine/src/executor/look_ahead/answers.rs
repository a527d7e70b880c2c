//! The answers that a host gave ahead of their steps, for as long as they hold.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use sortie_actions::{Answer, Probe};
use sortie_journal::event::TaskRef;
use tokio::time::Instant;

use crate::executor::Settings;

/// How many probes may be sent ahead at once.
const WIDEST: usize = 128;
const GROWTH: usize = 8;
/// A controller may be suspended, or too busy to reach a step soon.
const LIFETIME: Duration = Duration::from_secs(5);

/// The settings of a step that can change what its probe finds.
#[derive(Clone, PartialEq)]
pub(super) struct Viewpoint {
    sudo: Option<String>,
    env: Vec<(String, String)>,
    cwd: Option<String>,
}

impl From<&Settings> for Viewpoint {
    fn from(Settings { sudo, env, cwd, .. }: &Settings) -> Self {
        Self { sudo: sudo.clone(), env: env.clone(), cwd: cwd.clone() }
    }
}

pub(super) struct Asked {
    pub task: TaskRef,
    pub probe: Probe,
}

struct Held {
    probe: Probe,
    viewpoint: Arc<Viewpoint>,
    /// A probe that failed is held too, so that it is not sent ahead again.
    answer: Option<Answer>,
    since: Instant,
}

/// One host's early answers.
pub(crate) struct Answers(Mutex<State>);

struct State {
    held: HashMap<TaskRef, Held>,
    /// How many pieces of work may be changing the host.
    disturbances: usize,
    /// This grows whenever a disturbance begins.
    epoch: u64,
    /// The latest probes were not sent in vain, so more may be sent next time.
    may_grow: bool,
    /// How many probes to send ahead. A host where every step changes something would answer many for nothing.
    width: usize,
}

/// While this lives, something may be changing the host.
pub(crate) struct Disturbance(Arc<Answers>);

/// Stands for the state of a host at the time that probes are sent to it.
pub(super) struct Ticket {
    epoch: u64,
    pub width: usize,
}

impl Default for Answers {
    fn default() -> Self {
        let held = HashMap::new();
        Self(Mutex::new(State { held, disturbances: 0, epoch: 0, may_grow: false, width: WIDEST }))
    }
}

impl Answers {
    /// Drops the answers, and keeps out all that are asked for before the result is dropped.
    pub fn disturb(self: &Arc<Self>) -> Disturbance {
        let mut state = self.0.lock();
        if !state.held.is_empty() {
            state.start_over();
        }
        state.may_grow = false;
        (state.disturbances, state.epoch) = (state.disturbances + 1, state.epoch + 1);
        Disturbance(self.clone())
    }

    /// Returns `None` if no answer would hold. The probes follow the work of `behind` on its lane, so that does not count.
    pub(super) fn ticket(&self, behind: Option<&Disturbance>) -> Option<Ticket> {
        let mut state = self.0.lock();
        if state.disturbances > usize::from(behind.is_some()) {
            return None;
        }
        if std::mem::take(&mut state.may_grow) {
            state.width = WIDEST.min(state.width * GROWTH);
        }
        (state.width > 0).then_some(Ticket { epoch: state.epoch, width: state.width })
    }

    /// Notes that the latest ticket reached no probe, so the next one should look further.
    pub(super) fn widen(&self) {
        self.0.lock().may_grow = true;
    }

    pub(super) fn holds(&self, task: &TaskRef) -> bool {
        self.0.lock().held.contains_key(task)
    }

    /// The host began on the answers at the time `since`.
    pub(super) fn keep(
        &self,
        ticket: Ticket,
        viewpoint: Viewpoint,
        since: Instant,
        answers: impl Iterator<Item = (Asked, Option<Answer>)>,
    ) {
        let (mut state, viewpoint) = (self.0.lock(), Arc::new(viewpoint));
        if state.epoch == ticket.epoch {
            state.held.extend(answers.map(|(Asked { task, probe }, answer)| {
                (task, Held { probe, viewpoint: viewpoint.clone(), answer, since })
            }));
        }
    }

    /// Sends no more probes ahead, since one of them hung or printed without end.
    pub(super) fn give_up(&self) {
        self.0.lock().width = 0;
    }

    /// Returns the answer that was kept for `task`, if the guess about its probe was right.
    pub(super) fn take(&self, task: &TaskRef, probe: &Probe, from: &Viewpoint) -> Option<Answer> {
        let mut state = self.0.lock();
        let held = state.held.remove(task)?;
        let holds =
            held.probe == *probe && *held.viewpoint == *from && held.since.elapsed() < LIFETIME;
        state.may_grow = holds;
        if !holds {
            state.start_over();
        }
        held.answer.filter(|_| holds)
    }
}

impl State {
    fn start_over(&mut self) {
        (self.held, self.width) = (HashMap::new(), self.width.min(1));
    }
}

impl Drop for Disturbance {
    fn drop(&mut self) {
        self.0.0.lock().disturbances -= 1;
    }
}
