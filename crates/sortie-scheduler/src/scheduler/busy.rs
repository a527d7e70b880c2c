//! Polls a step's hosts for work that is someone else's.

use sortie_plan::{HostId, StepId};

use super::Scheduler;
use crate::backlog::Work;
use crate::frame::Phase;
use crate::frame_id::FrameId;
use crate::protocol::{Answer, Cause, Effect, Question, Reason, SchedulerEvent, TaskId};
use crate::watch::{Heard, Progress};

impl Scheduler {
    /// Begins a round of polls, unless one is under way.
    pub(super) fn poll(&mut self, step: StepId) {
        let Some(mut watch) = self.limits[step.index()].watch.take() else { return };
        let hosts =
            watch.begin(self.now, &self.graph[step].hosts, |host| self.is_polled(step, host));
        self.limits[step.index()].watch = Some(watch);
        if let Some(hosts) = hosts {
            self.queue_polls(step, hosts);
            self.follow_round(step);
        }
    }

    pub(super) fn send_poll(&mut self, step: StepId, host: HostId) {
        if self.limits[step.index()].slots.as_ref().and_then(|slots| slots.last_waiter()).is_none()
        {
            return self.hear(step, host, Heard::Nothing);
        }
        let waiter = self.waiting_at(step, host);
        let place = match waiter {
            Some(id) => self.place(id),
            None => TaskId { host, step, items: Vec::new() },
        };
        self.cap.sent(&mut self.hosts, host);
        self.hosts[host].polls.push(place.clone());
        let question = Question::Busy { at_step: waiter.is_some() };
        self.effects.push_back(Effect::Ask { place, question });
    }

    pub(super) fn polled(&mut self, place: &TaskId, at_step: bool, answer: Answer) {
        let TaskId { host, step, .. } = *place;
        if !self.hosts.contains(host)
            || self.hosts[host].polls.extract_if(.., |poll| poll == place).next().is_none()
        {
            return;
        }
        self.cap.answered(&mut self.hosts, host);
        let shape = &self.shape[step];
        // With no limit round the step, nothing that waits here can be in this host's way.
        let on_its_way =
            shape.once && !shape.inside_limit && !self.barriers.has_settled(step, host);
        let waiter =
            self.waiting_at(step, host).filter(|&id| at_step && self.frames[id].place == *place);
        let heard = match &answer {
            Answer::No => Heard::Idle,
            Answer::Busy { keys } => Heard::Busy(keys.clone()),
            Answer::Unreachable { .. } => Heard::Unreachable,
            _ if waiter.is_none() && on_its_way => Heard::Unready,
            _ => Heard::Error,
        };
        if !matches!(heard, Heard::Idle | Heard::Busy(_)) {
            match waiter {
                Some(id) => self.refuse(id, &answer, None),
                // It may have arrived since it was asked, and must then be asked as itself.
                None if self.waiting_at(step, host).is_some() => {
                    self.limits[step.index()].watch.iter_mut().for_each(|watch| watch.doubt(host));
                    return self.hear(step, host, Heard::Error);
                }
                None => {}
            }
        }
        self.hear(step, host, heard);
    }

    fn hear(&mut self, step: StepId, host: HostId, heard: Heard) {
        if let Some(watch) = &mut self.limits[step.index()].watch {
            watch.hear(self.now, host, heard);
        }
        self.follow_round(step);
        self.try_end_host(host);
    }

    fn follow_round(&mut self, step: StepId) {
        let Some(mut watch) = self.limits[step.index()].watch.take() else { return };
        let progress = watch.progress(self.now, |host| self.is_polled(step, host));
        let stuck = match (&progress, &mut self.limits[step.index()].slots) {
            (&Progress::AllHeard { unbroken }, Some(slots)) => {
                slots.stuck(self.now, &watch, unbroken)
            }
            _ => Vec::new(),
        };
        self.limits[step.index()].watch = Some(watch);
        match progress {
            Progress::Waiting => {}
            Progress::AskAgain(hosts) => self.queue_polls(step, hosts),
            Progress::AllHeard { .. } | Progress::Over => drop(self.unserved.insert(step)),
        }
        for waiter in stuck {
            if waiter.is_news {
                self.note(SchedulerEvent::Waiting {
                    place: self.place(waiter.frame),
                    reason: Reason::Busy,
                });
            }
            // A failure just before may have wound the run down, and then this host is only stopped.
            if self.now - waiter.since >= self.graph[step].limits.patience
                && !self.is_turned_away(waiter.frame)
            {
                self.refuse(waiter.frame, &Answer::Failed, Some(Cause::BusyTooLong));
            }
        }
    }

    fn queue_polls(&mut self, step: StepId, hosts: Vec<HostId>) {
        for host in hosts {
            self.cap.push(&mut self.hosts, host, Work::Poll(step));
        }
    }

    fn is_polled(&self, step: StepId, host: HostId) -> bool {
        let state = &self.hosts[host];
        let holds_slot =
            |&id: &FrameId| self.frames[id].place.step == step && self.frames[id].entry.has_slot;
        !(state.ended
            || state.is_out_of_reach()
            || state.frames.iter().any(holds_slot)
            || self.limits[step.index()]
                .slots
                .as_ref()
                .is_some_and(|slots| slots.is_reserved(host)))
    }

    /// The host's frame that has reached the step and wants a slot.
    fn waiting_at(&self, step: StepId, host: HostId) -> Option<FrameId> {
        self.hosts[host].frames.iter().copied().find(|&id| {
            let frame = &self.frames[id];
            frame.place.step == step
                && matches!(frame.phase, Phase::Batch | Phase::Splay | Phase::Slot)
        })
    }
}
