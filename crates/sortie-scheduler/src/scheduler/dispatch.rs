//! Hands work to the engine as the cap allows, and lets hosts through gates.

use sortie_plan::StepId;

use super::{Scheduler, Timer};
use crate::backlog::QueuedWork;
use crate::batches::BatchEvent;
use crate::frame::Phase;
use crate::frame_id::FrameId;
use crate::protocol::{Effect, Query, SchedulerEvent};

impl Scheduler {
    pub(super) fn ask(&mut self, id: FrameId, query: Query) {
        self.set_phase(id, Phase::Asking(query));
        self.cap.push(&mut self.hosts, self.frames[id].task.host, QueuedWork::Frame(id));
    }

    /// Does one piece of work, if there is room for any.
    pub(super) fn dispatch(&mut self) -> bool {
        let Some((host, work)) = self.cap.pop(&mut self.hosts) else { return false };
        match work {
            QueuedWork::Turn(id) => self.begin(id),
            QueuedWork::Poll(step) => self.send_poll(step, host),
            QueuedWork::Keys(task) => self.send_early_keys(task),
            QueuedWork::Frame(id) => {
                self.frames[id].sent = true;
                self.cap.sent(&mut self.hosts, host);
                match self.frames[id].phase {
                    Phase::Asking(query) => {
                        self.effects.push_back(Effect::Ask { task: self.task(id), query })
                    }
                    _ => self.send_attempt(id),
                }
            }
        }
        true
    }

    /// Starts a step's next batch and grants its slots, if possible.
    pub(super) fn serve(&mut self, step: StepId) {
        match self.limits[step.index()]
            .batches
            .as_mut()
            .and_then(|batches| batches.advance(self.now))
        {
            Some(BatchEvent::Pause { until }) => {
                self.timers.insert((until, Timer::Gate(step)));
                self.emit(SchedulerEvent::Paused { step, duration: until - self.now });
            }
            Some(BatchEvent::Start { number, of, members }) => {
                let hosts = members.iter().map(|&(host, _)| host).collect();
                self.emit(SchedulerEvent::BatchStarted { step, number, of, hosts });
                for (_, id) in members {
                    self.frames[id].entry.in_batch = true;
                    self.splay(id);
                }
            }
            None => {}
        }

        let limits = &mut self.limits[step.index()];
        let Some(slots) = &mut limits.slots else { return };
        let served = slots.serve(self.now, limits.monitor.as_deref());
        if let Some(monitor) = limits.monitor.as_ref().filter(|_| served.blocked_by_busy) {
            self.timers.insert((monitor.valid_until(), Timer::Gate(step)));
        }
        for id in served.granted {
            self.frames[id].entry.ticket = None;
            self.took_slot(id);
        }
        for id in served.starved {
            if let Some(batches) = &mut self.limits[step.index()].batches {
                batches.starve(self.frames[id].task.host);
            }
            self.give_up(id);
        }
        if served.wants_poll {
            self.poll(step);
        }
    }

    /// Resolves a deadlock, which slots reserved for a host that is itself waiting can cause. When nothing else can
    /// move, waiters are stopped one at a time, which never breaks a limit.
    pub(super) fn break_stall(&mut self) -> bool {
        if self.unended == 0 || !self.cap.is_idle() || !self.timers.is_empty() {
            return false;
        }
        // After an edit to the plan, a step may wait for an unknown task that now comes after it.
        if let Some((host, _)) = self.unknowns.pop_first() {
            self.to_wake.extend(&self.hosts[host].frames);
            return true;
        }
        let mut innermost = None;
        for (step, limits) in self.graph.ids().zip(&mut self.limits) {
            let Some(slots) = &mut limits.slots else { continue };
            let Some(waiter) = slots.last_waiter() else { continue };
            if slots.abandon_claims() {
                self.to_serve.insert(step);
                return true;
            }
            innermost = Some(waiter);
        }
        self.stop_a_once_waiter() || innermost.map(|id| self.give_up(id)).is_some()
    }
}
