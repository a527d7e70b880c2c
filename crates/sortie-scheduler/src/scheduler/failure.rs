//! How a failure spreads and is charged to a budget, and what keeps a frame from starting anything.

use sortie_plan::{HostId, Section, StepId};

use super::Scheduler;
use crate::frame::{Failure, FrameKind};
use crate::frame_id::FrameId;
use crate::protocol::{Cause, SchedulerEvent, Stop, TaskId, WindDown};

/// Why nothing new may start. A wind-down is not an obstacle, because it only closes gates.
#[derive(Debug, PartialEq)]
pub(super) enum Obstacle<'a> {
    /// Nothing starts, not even handlers.
    Freeze,
    Failure(&'a TaskId),
    Kill,
    Interrupt,
}

impl Scheduler {
    pub(super) fn obstacle(&self, id: FrameId) -> Option<Obstacle<'_>> {
        let own = &self.frames[id];
        let host = &self.hosts[own.task.host];
        if self.stops.halted || host.unknown || host.skipped || own.frozen || own.body.draining {
            return Some(Obstacle::Freeze);
        }
        for frame in self.frames.lineage(id) {
            if let Some(failure) =
                frame.problems.failure.as_ref().filter(|_| frame.problems.blocks_rest)
            {
                return Some(Obstacle::Failure(&failure.task));
            }
            if frame.in_handlers() {
                return None;
            }
        }
        match &host.failure {
            Some(failure) => Some(Obstacle::Failure(&failure.task)),
            None if self.stops.killed => Some(Obstacle::Kill),
            None => (self.stops.interrupted && !own.protected).then_some(Obstacle::Interrupt),
        }
    }

    pub(super) fn is_frozen(&self, id: FrameId) -> bool {
        self.obstacle(id) == Some(Obstacle::Freeze)
    }

    /// A handler is not killed by the timeout or the Ctrl-C that made it run.
    pub(super) fn is_to_be_killed(&self, id: FrameId) -> bool {
        let decisive =
            self.frames.lineage(id).find(|frame| frame.in_handlers() || frame.problems.timed_out);
        decisive.map_or(self.stops.killed, |frame| !frame.in_handlers())
    }

    /// Fails the frame and its enclosing frames, up to the first that allows the failure or may be retried. If there is
    /// no such frame, the host has failed. It is charged at once, before any slot is freed.
    pub(super) fn fail(&mut self, id: FrameId, mut failure: Failure) {
        let host = self.frames[id].task.host;
        self.to_wake.extend(&self.hosts[host].frames);
        let mut next = Some(id);
        while let Some(id) = next {
            let frame = &mut self.frames[id];
            frame.problems.blocks_rest = true;
            frame.problems.aborted |= failure.killed && frame.problems.failure.is_none();
            // A group whose handler has failed is not safe to try again.
            frame.tries.last |= frame.body.section != Section::Steps && !frame.body.draining;
            failure = frame.problems.failure.get_or_insert(failure).clone();
            next = frame.parent;
            let (draining, kind) = (frame.body.draining, frame.kind);
            if draining
                || self.node(id).allow_failure
                || (kind == FrameKind::Group && self.has_attempts_left(id))
            {
                return;
            }
        }
        self.fail_host(host, failure);
    }

    pub(super) fn fail_host(&mut self, host: HostId, failure: Failure) {
        self.charge(host, failure.task.step);
        self.hosts[host].failure.get_or_insert(failure);
    }

    /// Records that a task at or inside the frame has an unknown outcome.
    pub(super) fn mark_unknown(&mut self, id: FrameId) {
        let (host, step) = self.host_and_step(id);
        self.frames[id].problems.unknown = true;
        self.hosts[host].unknown = true;
        self.to_wake.extend(&self.hosts[host].frames);
        self.charge(host, step);
    }

    /// Skips a host that is unreachable at first contact, if the plan allows that and no earlier session worked on the
    /// host.
    pub(super) fn skip_host(&mut self, host: HostId) -> bool {
        let past = self.history.root(host, self.info.order[0]);
        let skipped = self.options.skip_unreachable && !self.history.summary(past).worked;
        if skipped {
            self.hosts[host].skipped = true;
            self.to_wake.extend(&self.hosts[host].frames);
        }
        skipped
    }

    /// Handles a closed barrier. If an enclosing group allows failure, the host skips the rest of that group and
    /// continues.
    pub(super) fn allow_skipping_rest(&mut self, id: FrameId) {
        let allows =
            |&id: &FrameId| self.frames[id].phase.is_in_steps() && self.node(id).allow_failure;
        if let Some(group) =
            std::iter::successors(Some(id), |&id| self.frames[id].parent).find(allows)
        {
            self.frames[group].problems.may_skip_rest = true;
        }
    }

    pub(super) fn time_out(&mut self, id: FrameId) {
        let problems = &mut self.frames[id].problems;
        problems.timed_out = true;
        problems.cause = Some(Cause::TimedOut);
        self.fail(id, Failure::at(self.task(id)));
    }

    /// Charges a host's first failure to the nearest budget.
    pub(super) fn charge(&mut self, host: HostId, step: StepId) {
        if std::mem::replace(&mut self.hosts[host].charged, true) {
            return;
        }
        let nearest =
            self.graph.lineage(step).find(|&step| self.graph[step].limits.max_failures.is_some());
        let step = nearest.unwrap_or(self.info.order[0]);
        let node = &self.graph[step];
        let allowed = node.limits.max_failures.map_or(0, |budget| budget.of(node.hosts.len()));
        let limits = &mut self.limits[step.index()];
        limits.failed += 1;
        let failed = limits.failed;
        if failed > allowed {
            self.wind_down(WindDown::Budget { step, failed, allowed });
        }
    }

    pub(super) fn wind_down(&mut self, reason: WindDown) {
        if !self.stops.winding_down {
            self.emit(SchedulerEvent::WindingDown(reason));
            self.stop(Stop::WindDown);
        }
    }
}
