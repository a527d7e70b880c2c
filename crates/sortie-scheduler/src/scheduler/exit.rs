//! The way out of a step: its note, its lock and slots, and what its end lets others do.

use sortie_plan::{HostId, Section, StepId};

use super::Scheduler;
use crate::barriers::Mark;
use crate::frame::{Kind, Phase};
use crate::frame_id::FrameId;
use crate::protocol::{Cause, Effect, SchedulerEvent, Status, WindDown};
use crate::shape::list;

impl Scheduler {
    pub(super) fn end(&mut self, id: FrameId, status: Status) {
        let (host, step) = self.host_and_step(id);
        let (trouble, allowed) = (&self.frames[id].trouble, self.graph[step].allow_failure);
        let status = match status {
            _ if trouble.unknown => Status::Unknown,
            Status::Failed if allowed && trouble.spoiled => Status::NotRun,
            status => status,
        };
        let mark = match status {
            Status::Ok => Mark::Passed,
            Status::Failed if allowed => Mark::Passed,
            Status::Skipped => Mark::Skipped,
            Status::Failed | Status::Unknown => Mark::Failed,
            Status::NotRun => Mark::Unreached,
        };
        let passed = matches!(mark, Mark::Passed | Mark::Skipped);

        self.leave_lines(id);
        self.report(id, status);
        self.release(id, status);
        if !self.frames[id].is_item {
            self.settle(step, host, mark);
            if status != Status::Ok {
                self.settle_inside(
                    step,
                    host,
                    if status == Status::Skipped { mark } else { Mark::Unreached },
                );
            }
        }

        self.frames.remove(id);
        self.hosts[host].frames.retain(|&other| other != id);
        let frame = &mut self.frames[id];
        let (begun, is_item, failure) = (frame.begun, frame.is_item, frame.trouble.failure.take());
        let Some(parent) = frame.parent else {
            self.hosts[host].finished = Some(passed);
            return self.try_end_host(host);
        };
        let outer = &mut self.frames[parent];
        outer.body.active -= 1;
        outer.trouble.unknown |= status == Status::Unknown;
        if is_item {
            outer.begun |= begun;
            outer.body.any_ok |= status == Status::Ok;
            outer.trouble.incomplete |= !passed;
            // A failure that is allowed still shows in the loop's result.
            outer.trouble.failure =
                outer.trouble.failure.take().or(failure.filter(|_| status == Status::Failed));
        } else {
            self.step_ended(parent, step, passed);
        }
        self.agenda.push_back(parent);
    }

    fn report(&mut self, id: FrameId, status: Status) {
        let frame = &self.frames[id];
        let never_reached = status == Status::NotRun && !frame.begun && !frame.summary.resumed;
        // After a halt, an earlier session's task may run on, and the journal must go on saying so.
        let left_running = self.stops.halted
            && frame.summary.running
            && !matches!(status, Status::Ok | Status::Skipped)
            && !(frame.kind == Kind::Action && frame.begun);
        // A group is no step of a guest's, but a resume must know that it allowed the guest's failure.
        let allowed = status == Status::Failed && self.node(id).allow_failure;
        if (frame.kind == Kind::Guest && !allowed) || never_reached || left_running {
            return;
        }
        let cause = frame.trouble.failure.as_ref().filter(|_| status == Status::Failed).and_then(
            |failure| {
                if failure.place == frame.place {
                    frame.trouble.cause.clone()
                } else {
                    Some(Cause::Inner(failure.place.clone()))
                }
            },
        );
        self.note(SchedulerEvent::Ended { place: self.place(id), status, cause });
    }

    fn release(&mut self, id: FrameId, status: Status) {
        let (host, step) = self.host_and_step(id);
        if self.frames[id].entry.has_lock {
            self.effects.push_back(Effect::Unlock(self.place(id)));
            // The lock may be one that our own hosts share, so the first in line tries at once.
            if let Some(&(_, next)) = self.limits[step.index()].locked_out.first()
                && self.frames[next].phase == Phase::LockWait
            {
                self.cancel_timer(next);
                self.agenda.push_back(next);
            }
        }

        let (frame, limits, state) =
            (&self.frames[id], &mut self.limits[step.index()], &self.hosts[host]);
        if let Some(slots) = limits.slots.as_mut().filter(|_| frame.entry.has_slot) {
            let failed = match status {
                Status::Ok | Status::Skipped => false,
                Status::Unknown => true,
                Status::Failed => !self.shape[step].may_fail,
                // A host that is stopped on its way back is no better than it was.
                Status::NotRun if frame.entry.returned && !self.shape[step].may_fail => true,
                Status::NotRun => frame.begun && (state.failure.is_some() || state.unknown),
            };
            slots.release(host, &frame.entry.keys, failed);
            limits.watch.iter_mut().for_each(|watch| watch.doubt(host));
            self.unserved.insert(step);
        }
        if let Some(batches) = limits.batches.as_mut().filter(|_| frame.entry.in_batch) {
            batches.leave();
        }
    }

    /// Records that a host is done with a step and all inside it, or will never come to it.
    pub(super) fn settle_all(&mut self, step: StepId, host: HostId, mark: Mark) {
        self.settle(step, host, mark);
        self.settle_inside(step, host, mark);
    }

    fn settle_inside(&mut self, step: StepId, host: HostId, mark: Mark) {
        for position in 0..list(&self.graph[step], Section::Steps).len() {
            let inner = list(&self.graph[step], Section::Steps)[position];
            if self.shape[inner].once {
                self.settle_all(inner, host, mark);
            }
        }
    }

    pub(super) fn settle(&mut self, step: StepId, host: HostId, mark: Mark) {
        let state = &self.hosts[host];
        let mark = if state.skipped && mark == Mark::Unreached { Mark::Absent } else { mark };
        let passed = !matches!(mark, Mark::Failed | Mark::Unreached);
        let failed = !passed && (state.failure.is_some() || state.unknown);
        if !self.shape.is_member(&self.graph, step, host)
            || !self.barriers.settle(&self.graph, &self.shape, step, host, mark)
        {
            return;
        }
        if let Some(batches) = &mut self.limits[step.index()].batches {
            self.unserved.insert(step);
            if let Some(number) = batches.settle(host, failed) {
                self.wind_down(WindDown::BatchFailed { step, number });
            }
        }
        for limited in self.shape[step].anchored.clone() {
            let limits = &mut self.limits[limited.index()];
            if let Some(slots) = limits.slots.as_mut().filter(|slots| slots.has_claim(host)) {
                slots.close_claims(host, passed);
                self.unserved.insert(limited);
            }
            if limits.watch.is_some() && self.barriers.all_settled(step) {
                for &watched in self.graph[limited].hosts.clone().iter() {
                    self.hosts[watched].watchers -= 1;
                    self.try_end_host(watched);
                }
            }
        }
    }

    pub(super) fn try_end_host(&mut self, host: HostId) {
        let state = &mut self.hosts[host];
        let may_be_polled = state.watchers > 0 && !state.is_out_of_reach();
        if state.finished.is_some() && !state.ended && !may_be_polled && state.backlog.is_idle() {
            state.ended = true;
            let status = state.status();
            self.unended -= 1;
            self.note(SchedulerEvent::HostEnded { host, status });
        }
    }
}
