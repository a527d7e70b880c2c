//! Steps with `once`: the first host to arrive claims the step, and the others share its result.

use std::collections::{BTreeMap, BTreeSet};

use sortie_plan::{HostId, StepId};

use super::Scheduler;
use crate::barriers::Ending;
use crate::frame::Phase;
use crate::frame_id::FrameId;
use crate::history::{RecordId, RecordState};
use crate::protocol::{Answer, Query, Status};

/// By step, and by the items of its enclosing loops.
pub(super) type Claims = BTreeMap<(StepId, Vec<u32>), Claim>;

#[derive(Debug)]
pub(super) struct Claim {
    host: HostId,
    /// An attempt has reached the host, so no other host may start the step.
    has_worked: bool,
    ended: Option<Status>,
    waiting: Vec<FrameId>,
    /// The hosts that have had the failure. One that comes again is retrying a group, and so tries the step itself.
    failed: BTreeSet<HostId>,
}

impl Claim {
    fn new(host: HostId, has_worked: bool, ended: Option<Status>) -> Self {
        Self { host, has_worked, ended, waiting: Vec::new(), failed: BTreeSet::new() }
    }
}

impl Scheduler {
    /// Returns whether the frame is to run the step. Otherwise it waits, or takes the result.
    pub(super) fn claim_once(&mut self, id: FrameId) -> bool {
        let task = self.task(id);
        let own = || Claim::new(task.host, false, None);
        let claim = self.once.entry((task.step, task.items)).or_insert_with(own);
        if claim.ended == Some(Status::Failed) && !claim.failed.insert(task.host) {
            *claim = own();
        }
        match claim.ended {
            None if claim.host == task.host => return true,
            None => {
                claim.waiting.push(id);
                self.frames[id].phase = Phase::Once;
            }
            Some(Status::NotRun | Status::Unknown) => self.give_up(id),
            Some(status) => {
                let from = claim.host;
                self.ask(id, Query::Share { from, status });
            }
        }
        false
    }

    pub(super) fn shared(&mut self, id: FrameId, status: Status) {
        let (host, step) = self.host_and_step(id);
        if status == Status::Failed {
            self.question_failed(id, &Answer::Failed);
        } else {
            self.mark_inner_done(step, host, Ending::Skipped);
        }
        self.end(id, status);
    }

    /// Notes that an attempt has reached its host.
    pub(super) fn note_work(&mut self, id: FrameId) {
        for frame in self.frames.lineage(id).filter(|it| self.graph[it.task.step].once) {
            let key = (frame.task.step, frame.task.items.clone());
            self.once.entry(key).and_modify(|claim| claim.has_worked = true);
        }
    }

    /// Gives the result to the hosts that wait. If the frame's host could not even start, the next host takes over.
    pub(super) fn end_once(&mut self, id: FrameId, status: Status) {
        let task = self.task(id);
        let key = (task.step, task.items);
        let Some(claim) = self.once.get_mut(&key) else { return };
        claim.waiting.retain(|&waiter| waiter != id);
        if claim.host != task.host || claim.ended.is_some() {
            return;
        }
        let waiting = std::mem::take(&mut claim.waiting);
        if claim.has_worked || matches!(status, Status::Ok | Status::Skipped) {
            (claim.ended, claim.failed) = (Some(status), [task.host].into());
        } else {
            self.once.remove(&key);
        }
        for waiter in waiting {
            self.set_phase(waiter, Phase::OnceEnded);
        }
    }

    /// Stops one host that waits for a host which will never come.
    pub(super) fn stop_a_once_waiter(&mut self) -> bool {
        let waiter = self.once.values_mut().find_map(|claim| claim.waiting.pop());
        waiter.map(|id| self.give_up(id)).is_some()
    }

    /// Takes over what a host has run or begun in earlier sessions. What a restart of a group undoes does not count.
    pub(super) fn restore_claims(&mut self, host: HostId, id: RecordId) {
        let record = &self.history[id];
        if !self.graph[record.step].once {
            if !record.restarts() || self.is_over(id) || record.summary.must_resume {
                record.children.clone().into_iter().for_each(|it| self.restore_claims(host, it));
            }
            return;
        }
        let ended = match record.state {
            RecordState::Ended(status) if self.is_over(id) => Some(status),
            _ => None,
        };
        // What a departed host has left unfinished starts again elsewhere, unless it may still be running.
        let goes_on = match self.hosts[host].departed {
            true => record.summary.running || record.summary.unknown,
            false => record.summary.begun || record.summary.resumed,
        };
        let key = (record.step, self.history.task(host, id).items);
        let is_first = !self.once.contains_key(&key);
        if goes_on || ended.is_some() && is_first {
            self.once.insert(key, Claim::new(host, true, ended));
        }
    }
}
