//! Leaving a step: reports its end, releases its lock and slots, and wakes whatever waited for it.

use sortie_plan::{HostId, Section, StepId};

use super::Scheduler;
use crate::barriers::Ending;
use crate::frame::{FrameKind, Phase};
use crate::frame_id::FrameId;
use crate::graph_info::list;
use crate::protocol::{Cause, Effect, SchedulerEvent, Status, WindDown};

impl Scheduler {
    pub(super) fn end(&mut self, id: FrameId, status: Status) {
        let (host, step) = self.host_and_step(id);
        let (problems, allowed) = (&self.frames[id].problems, self.graph[step].allow_failure);
        let status = match status {
            _ if problems.unknown => Status::Unknown,
            Status::Failed if allowed && problems.aborted => Status::NotRun,
            status => status,
        };
        let ending = match status {
            Status::Ok => Ending::Passed,
            Status::Failed if allowed => Ending::Passed,
            Status::Skipped => Ending::Skipped,
            Status::Failed | Status::Unknown => Ending::Failed,
            Status::NotRun => Ending::Unreached,
        };
        let passed = matches!(ending, Ending::Passed | Ending::Skipped);

        self.leave_queues(id);
        self.report(id, status);
        self.release(id, status);
        if !self.frames[id].is_item {
            if self.graph[step].once {
                self.end_once(id, status);
            }
            self.mark_done(step, host, ending);
            if status != Status::Ok {
                self.mark_inner_done(
                    step,
                    host,
                    if status == Status::Skipped { ending } else { Ending::Unreached },
                );
            }
        }

        self.frames.remove(id);
        self.hosts[host].frames.retain(|&other| other != id);
        let frame = &mut self.frames[id];
        let (begun, is_item, failure) = (frame.begun, frame.is_item, frame.problems.failure.take());
        let Some(parent) = frame.parent else {
            self.hosts[host].finished = Some(passed);
            return self.try_end_host(host);
        };
        let outer = &mut self.frames[parent];
        outer.body.active -= 1;
        outer.problems.unknown |= status == Status::Unknown;
        if is_item {
            outer.begun |= begun;
            outer.body.any_ok |= status == Status::Ok;
            outer.problems.incomplete |= !passed;
            // An allowed failure still shows in the loop's result.
            outer.problems.failure =
                outer.problems.failure.take().or(failure.filter(|_| status == Status::Failed));
        } else {
            self.step_ended(parent, step, passed);
        }
        self.to_wake.push_back(parent);
    }

    fn report(&mut self, id: FrameId, status: Status) {
        let frame = &self.frames[id];
        let never_reached = status == Status::NotRun && !frame.begun && !frame.summary.resumed;
        // After a halt, an earlier session's task may still be running, and the journal must keep saying so.
        let left_running = self.stops.halted
            && frame.summary.running
            && !matches!(status, Status::Ok | Status::Skipped)
            && !(frame.kind == FrameKind::Action && frame.begun);
        // A pass-through group is not reported, unless it allowed the host's failure, which a resume must know.
        let allowed = status == Status::Failed && self.node(id).allow_failure;
        if (frame.kind == FrameKind::PassThrough && !allowed) || never_reached || left_running {
            return;
        }
        let cause = frame.problems.failure.as_ref().filter(|_| status == Status::Failed).and_then(
            |failure| {
                if failure.task == frame.task {
                    frame.problems.cause.clone()
                } else {
                    Some(Cause::Inner(failure.task.clone()))
                }
            },
        );
        self.emit(SchedulerEvent::Ended { task: self.task(id), status, cause });
    }

    fn release(&mut self, id: FrameId, status: Status) {
        let (host, step) = self.host_and_step(id);
        if self.frames[id].entry.has_lock {
            self.effects.push_back(Effect::Unlock(self.task(id)));
            // This run's hosts may share the lock, so the first waiter tries at once.
            if let Some(&(_, next)) = self.limits[step.index()].locked_out.first()
                && self.frames[next].phase == Phase::LockWait
            {
                self.cancel_timer(next);
                self.to_wake.push_back(next);
            }
        }

        let (frame, limits, state) =
            (&self.frames[id], &mut self.limits[step.index()], &self.hosts[host]);
        if let Some(slots) = limits.slots.as_mut().filter(|_| frame.entry.has_slot) {
            let failed = match status {
                Status::Ok | Status::Skipped => false,
                Status::Unknown => true,
                Status::Failed => !self.info[step].may_fail,
                // A failed host that is stopped before it can try again still counts as failed.
                Status::NotRun if frame.entry.returned && !self.info[step].may_fail => true,
                Status::NotRun => frame.begun && (state.failure.is_some() || state.unknown),
            };
            slots.release(host, &frame.entry.keys, failed);
            limits.monitor.iter_mut().for_each(|monitor| monitor.mark_stale(host));
            self.to_serve.insert(step);
        }
        if let Some(batches) = limits.batches.as_mut().filter(|_| frame.entry.in_batch) {
            batches.leave();
        }
    }

    /// Records that a host has left a step and every step inside it, or will never reach them.
    pub(super) fn mark_all_done(&mut self, step: StepId, host: HostId, ending: Ending) {
        self.mark_done(step, host, ending);
        self.mark_inner_done(step, host, ending);
    }

    pub(super) fn mark_inner_done(&mut self, step: StepId, host: HostId, ending: Ending) {
        for position in 0..list(&self.graph[step], Section::Steps).len() {
            let inner = list(&self.graph[step], Section::Steps)[position];
            if self.info[inner].reached_once {
                self.mark_all_done(inner, host, ending);
            }
        }
    }

    pub(super) fn mark_done(&mut self, step: StepId, host: HostId, ending: Ending) {
        let state = &self.hosts[host];
        let ending =
            if state.skipped && ending == Ending::Unreached { Ending::Absent } else { ending };
        let passed = !matches!(ending, Ending::Failed | Ending::Unreached);
        let failed = !passed && (state.failure.is_some() || state.unknown);
        if !self.info.is_member(&self.graph, step, host)
            || !self.barriers.mark_done(&self.graph, &self.info, step, host, ending)
        {
            return;
        }
        if let Some(batches) = &mut self.limits[step.index()].batches {
            self.to_serve.insert(step);
            if let Some(number) = batches.mark_done(host, failed) {
                self.wind_down(WindDown::BatchFailed { step, number });
            }
        }
        for limited in self.info[step].limited_steps.clone() {
            let limits = &mut self.limits[limited.index()];
            if let Some(slots) = limits.slots.as_mut().filter(|slots| slots.has_claim(host)) {
                slots.close_claims(host, passed);
                self.to_serve.insert(limited);
            }
            if limits.monitor.is_some() && self.barriers.all_done(step) {
                for &polled in self.graph[limited].hosts.clone().iter() {
                    self.hosts[polled].polling_steps -= 1;
                    self.try_end_host(polled);
                }
            }
        }
    }

    pub(super) fn try_end_host(&mut self, host: HostId) {
        let state = &mut self.hosts[host];
        let may_be_polled = state.polling_steps > 0 && !state.is_out_of_reach();
        if state.finished.is_some() && !state.ended && !may_be_polled && state.backlog.is_idle() {
            state.ended = true;
            let status = state.status();
            self.unended -= 1;
            self.emit(SchedulerEvent::HostEnded { host, status });
        }
    }
}
