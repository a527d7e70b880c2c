//! Polls a step's hosts with its `busy` command, to find work from outside this run.

use sortie_plan::{HostId, StepId};

use super::Scheduler;
use crate::backlog::QueuedWork;
use crate::busy_monitor::{PollResult, RoundProgress};
use crate::frame::Phase;
use crate::frame_id::FrameId;
use crate::protocol::{Answer, Cause, Effect, Query, Reason, SchedulerEvent, TaskId};

impl Scheduler {
    /// Begins a round of polls, unless one is under way.
    pub(super) fn poll(&mut self, step: StepId) {
        let Some(mut monitor) = self.limits[step.index()].monitor.take() else { return };
        let hosts =
            monitor.begin(self.now, &self.graph[step].hosts, |host| self.is_polled(step, host));
        self.limits[step.index()].monitor = Some(monitor);
        if let Some(hosts) = hosts {
            self.queue_polls(step, hosts);
            self.follow_round(step);
        }
    }

    pub(super) fn send_poll(&mut self, step: StepId, host: HostId) {
        if self.limits[step.index()].slots.as_ref().and_then(|slots| slots.last_waiter()).is_none()
        {
            return self.record_poll(step, host, PollResult::Dropped);
        }
        let waiter = self.waiting_at(step, host);
        let task = match waiter {
            Some(id) => self.task(id),
            None => TaskId { host, step, items: Vec::new() },
        };
        self.cap.sent(&mut self.hosts, host);
        self.hosts[host].polls.push(task.clone());
        let query = Query::Busy { at_step: waiter.is_some() };
        self.effects.push_back(Effect::Ask { task, query });
    }

    pub(super) fn polled(&mut self, task: &TaskId, at_step: bool, answer: Answer) {
        let TaskId { host, step, .. } = *task;
        if !self.hosts.contains(host)
            || self.hosts[host].polls.extract_if(.., |poll| poll == task).next().is_none()
        {
            return;
        }
        self.cap.answered(&mut self.hosts, host);
        let info = &self.info[step];
        // If no enclosing group has a limit, the hosts that wait at this step cannot block this host.
        let on_its_way =
            info.reached_once && !info.inside_limit && !self.barriers.is_done(step, host);
        let waiter =
            self.waiting_at(step, host).filter(|&id| at_step && self.frames[id].task == *task);
        let result = match &answer {
            Answer::No => PollResult::Idle,
            Answer::Busy { keys } => PollResult::Busy(keys.clone()),
            Answer::Unreachable { .. } => PollResult::Unreachable,
            _ if waiter.is_none() && on_its_way => PollResult::Unready,
            _ => PollResult::Error,
        };
        if !matches!(result, PollResult::Idle | PollResult::Busy(_)) {
            match waiter {
                Some(id) => self.fail_entry(id, &answer, None),
                // The host may have arrived since the poll was sent. It must then be polled again as a host at the
                // step.
                None if self.waiting_at(step, host).is_some() => {
                    self.limits[step.index()]
                        .monitor
                        .iter_mut()
                        .for_each(|monitor| monitor.mark_stale(host));
                    return self.record_poll(step, host, PollResult::Error);
                }
                None => {}
            }
        }
        self.record_poll(step, host, result);
    }

    fn record_poll(&mut self, step: StepId, host: HostId, result: PollResult) {
        if let Some(monitor) = &mut self.limits[step.index()].monitor {
            monitor.record_poll(self.now, host, result);
        }
        self.follow_round(step);
        self.try_end_host(host);
    }

    fn follow_round(&mut self, step: StepId) {
        let Some(mut monitor) = self.limits[step.index()].monitor.take() else { return };
        let progress = monitor.progress(self.now, |host| self.is_polled(step, host));
        let stuck = match (&progress, &mut self.limits[step.index()].slots) {
            (&RoundProgress::AllAnswered { consecutive }, Some(slots)) => {
                slots.stuck(self.now, &monitor, consecutive)
            }
            _ => Vec::new(),
        };
        self.limits[step.index()].monitor = Some(monitor);
        match progress {
            RoundProgress::Waiting => {}
            RoundProgress::AskAgain(hosts) => self.queue_polls(step, hosts),
            RoundProgress::AllAnswered { .. } | RoundProgress::Over => {
                self.to_serve.insert(step);
            }
        }
        for waiter in stuck {
            if waiter.is_new {
                self.emit(SchedulerEvent::Waiting {
                    task: self.task(waiter.frame),
                    reason: Reason::Busy,
                });
            }
            // An earlier waiter's failure may have wound the run down. This host is then stopped, not failed.
            if self.now - waiter.since >= self.graph[step].limits.patience
                && !self.is_denied_entry(waiter.frame)
            {
                self.fail_entry(waiter.frame, &Answer::Failed, Some(Cause::BusyTooLong));
            }
        }
    }

    fn queue_polls(&mut self, step: StepId, hosts: Vec<HostId>) {
        for host in hosts {
            self.cap.push(&mut self.hosts, host, QueuedWork::Poll(step));
        }
    }

    fn is_polled(&self, step: StepId, host: HostId) -> bool {
        let state = &self.hosts[host];
        let holds_slot =
            |&id: &FrameId| self.frames[id].task.step == step && self.frames[id].entry.has_slot;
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
            frame.task.step == step
                && matches!(frame.phase, Phase::Batch | Phase::Splay | Phase::Slot)
        })
    }
}
