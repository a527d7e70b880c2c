//! Entering a step, in this order: barrier, `if`, `once`, batch, splay, slots, lock, and room under the cap.

use std::time::Duration;

use sortie_plan::HostId;

use super::Scheduler;
use super::failure::Obstacle;
use crate::backlog::QueuedWork;
use crate::barriers::Barrier;
use crate::busy_monitor::POLL_INTERVAL;
use crate::frame::{
    AttemptState, EntryState, Failure, Frame, FrameBody, FrameKind, Phase, Problems,
};
use crate::frame_id::FrameId;
use crate::graph_info::{HostRole, is_limited};
use crate::history::RecordId;
use crate::protocol::{Answer, Cause, Query, Reason, SchedulerEvent, Status, TaskId};

impl Scheduler {
    pub(super) fn spawn(
        &mut self,
        task: TaskId,
        parent: Option<FrameId>,
        role: HostRole,
        past: Option<RecordId>,
    ) -> FrameId {
        let (host, node) = (task.host, &self.graph[task.step]);
        let outer = parent.map(|parent| &self.frames[parent]);
        let is_item = outer.is_some_and(|outer| outer.kind == FrameKind::Loop);
        let kind = match role {
            HostRole::PassThrough => FrameKind::PassThrough,
            _ if node.foreach.is_some() && !is_item => FrameKind::Loop,
            _ if node.group.is_some() => FrameKind::Group,
            _ => FrameKind::Action,
        };
        let id = self.frames.insert(Frame {
            task,
            parent,
            kind,
            is_item,
            phase: Phase::New,
            sent: false,
            timer: None,
            past,
            summary: self.history.summary(past),
            frozen: outer.is_some_and(|outer| outer.frozen || outer.body.draining),
            protected: outer.is_some_and(|outer| outer.protected || outer.in_handlers()),
            begun: false,
            entry: EntryState {
                gated: parent.is_none() && role == HostRole::Member,
                ..EntryState::default()
            },
            tries: AttemptState::default(),
            problems: Problems::default(),
            body: FrameBody::default(),
        });
        if kind == FrameKind::Loop {
            self.list_items(id, &[]);
        }
        self.hosts[host].frames.push(id);
        self.to_wake.push_back(id);
        id
    }

    /// Whether a frame that is entering its step must stop.
    pub(super) fn is_denied_entry(&self, id: FrameId) -> bool {
        let frame = &self.frames[id];
        let summary = frame.summary;
        if frame.tries.queued || frame.kind == FrameKind::PassThrough {
            return false;
        }
        if frame.frozen && (summary.running || summary.unknown) {
            return self.stops.halted;
        }
        match self.obstacle(id) {
            Some(Obstacle::Freeze) => true,
            Some(Obstacle::Kill) if summary.must_resume => {
                matches!(frame.phase, Phase::Slot | Phase::LockWait)
            }
            Some(_) => !summary.must_resume,
            None => {
                frame.entry.gated && self.stops.winding_down && !frame.protected && !summary.resumed
            }
        }
    }

    /// Ends a frame that could not enter its step. If a task inside is still running, the frame enters only to
    /// reattach.
    pub(super) fn give_up(&mut self, id: FrameId) {
        let frame = &mut self.frames[id];
        if frame.summary.running && !self.stops.halted {
            frame.frozen = true;
            match frame.phase {
                // The engine needs a loop's items to reattach to a task in the loop.
                Phase::New => self.try_barrier(id),
                Phase::Asking(Query::Decide) => {}
                _ => {
                    self.leave_queues(id);
                    self.begin(id);
                }
            }
            return;
        }
        let status = if frame.problems.failure.is_some() { Status::Failed } else { Status::NotRun };
        if frame.summary.unknown {
            self.mark_unknown(id);
        }
        self.end(id, status);
    }

    /// Fails a frame that is entering its step.
    pub(super) fn fail_entry(&mut self, id: FrameId, answer: &Answer, cause: Option<Cause>) {
        self.leave_queues(id);
        self.frames[id].phase = Phase::Turn;
        self.frames[id].problems.cause = cause;
        self.question_failed(id, answer);
        self.give_up(id);
    }

    /// Handles a query that could not be answered: fails the frame with no retry, or skips its host.
    pub(super) fn question_failed(&mut self, id: FrameId, answer: &Answer) {
        if matches!(answer, Answer::Unreachable { first_contact: true })
            && self.skip_host(self.frames[id].task.host)
        {
            return;
        }
        self.frames[id].tries.last = true;
        self.fail(
            id,
            Failure {
                unreachable: matches!(answer, Answer::Unreachable { .. }),
                ..Failure::at(self.task(id))
            },
        );
    }

    pub(super) fn try_barrier(&mut self, id: FrameId) {
        let (host, step) = self.host_and_step(id);
        let frame = &self.frames[id];
        if !frame.summary.must_resume && !frame.tries.queued && self.awaits_unknown(id) {
            return;
        }
        let frame = &mut self.frames[id];
        if frame.is_item || frame.kind == FrameKind::PassThrough {
            return self.begin(id);
        }
        if let Some(barrier) = self.barriers.entry(step).filter(|_| !frame.summary.resumed) {
            frame.entry.gated = true;
            match barrier {
                Barrier::Skip => return self.end(id, Status::Skipped),
                Barrier::Closed => {
                    self.allow_skipping_rest(id);
                    return self.give_up(id);
                }
                _ if self.is_denied_entry(id) => return self.give_up(id),
                Barrier::Waiting => {
                    if std::mem::replace(&mut self.frames[id].phase, Phase::Barrier) == Phase::New {
                        self.barriers.wait_at_entry(step, host, id);
                    }
                    return;
                }
                Barrier::Open => {}
            }
        }

        let node = &self.graph[step];
        if node.excluded && !self.frames[id].summary.must_resume {
            self.end(id, Status::Skipped);
        } else if node.decided {
            if node.limits.batches.is_empty() && self.splay_of(id).is_zero() {
                let slots = self.limits[step.index()].slots.as_mut();
                self.frames[id].entry.ticket = slots.map(|slots| slots.hold_position(host, id));
            }
            self.ask(id, Query::Decide);
        } else {
            self.seek_batch(id);
        }
    }

    pub(super) fn answered(&mut self, id: FrameId, query: Query, answer: Answer) {
        let frame = &self.frames[id];
        match (query, answer) {
            (Query::Again { .. } | Query::Mark, answer) => self.group_answered(id, query, &answer),
            (Query::Decide | Query::Keys, Answer::Run { items, mut keys }) => {
                if query == Query::Decide && frame.kind == FrameKind::Loop {
                    self.list_items(id, &items);
                }
                let windows = self.node(id).limits.concurrency.iter().filter(|it| it.per).count();
                self.frames[id].entry.batch_key =
                    (keys.len() > windows).then(|| keys.pop()).flatten();
                self.frames[id].entry.keys = keys;
                self.seek_batch(id);
            }
            (Query::Decide, Answer::No) if frame.summary.begun => {
                if self.node(id).limits.concurrency.iter().any(|window| window.per) && !frame.frozen
                {
                    self.ask(id, Query::Keys);
                } else {
                    self.seek_batch(id);
                }
            }
            (Query::Decide | Query::Guard, Answer::No) => self.end(id, Status::Skipped),
            (Query::Guard, Answer::Yes) => {
                self.frames[id].phase = Phase::Turn;
                if self.is_denied_entry(id) { self.give_up(id) } else { self.enter(id) }
            }
            (Query::Lock, Answer::Yes) => {
                self.leave_queues(id);
                self.frames[id].entry.has_lock = true;
                self.seek_turn(id);
            }
            (Query::Share { status, .. }, Answer::Yes) => self.shared(id, status),
            (Query::Lock, Answer::No) => self.locked_out(id),
            (_, answer) => self.fail_entry(id, &answer, None),
        }
    }

    pub(super) fn seek_batch(&mut self, id: FrameId) {
        let (host, step) = self.host_and_step(id);
        self.leave_queues(id);
        let gated = is_limited(self.node(id)) || !self.splay_of(id).is_zero();
        let frame = &mut self.frames[id];
        frame.phase = Phase::Turn;
        if frame.kind == FrameKind::Loop && frame.body.children.iter().all(|item| item.blocked) {
            // A loop with no item to run takes no slot.
            return self.begin(id);
        }
        frame.entry.gated |= gated;
        if self.is_denied_entry(id) {
            return self.give_up(id);
        }
        if self.graph[step].once && !self.claim_once(id) {
            return;
        }
        let frame = &mut self.frames[id];
        match &mut self.limits[step.index()].batches {
            Some(batches) if frame.summary.resumed => {
                batches.readmit(host);
                frame.entry.in_batch = true;
            }
            Some(batches) => {
                batches.join(host, id, frame.entry.batch_key);
                frame.phase = Phase::Batch;
                self.to_serve.insert(step);
                return;
            }
            None => {}
        }
        if frame.frozen { self.begin(id) } else { self.splay(id) }
    }

    /// The host's stable share of the step's splay.
    fn splay_of(&self, id: FrameId) -> Duration {
        let (frame, splay) = (&self.frames[id], self.node(id).limits.splay);
        if splay.is_zero() || self.options.dry_run || self.options.no_splay || frame.summary.resumed
        {
            return Duration::ZERO;
        }
        let millis = splay.as_millis().min(u64::MAX.into());
        Duration::from_millis(((millis * u128::from(self.share(frame.task.host))) >> 64) as u64)
    }

    /// The host's share, as a fraction of 2^64. The hash is mixed again, because similar names may have similar hashes.
    fn share(&self, host: HostId) -> u64 {
        let hash = self.options.host_hashes.get(host.index()).copied().unwrap_or(host.0.into());
        let hash = hash.wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        (hash ^ (hash >> 32)).wrapping_mul(0x9e37_79b9_7f4a_7c15)
    }

    pub(super) fn splay(&mut self, id: FrameId) {
        let wait = self.splay_of(id);
        if wait.is_zero() {
            return self.seek_slot(id);
        }
        self.frames[id].phase = Phase::Splay;
        self.set_timer(id, wait);
        self.emit(SchedulerEvent::Waiting { task: self.task(id), reason: Reason::Splay(wait) });
    }

    pub(super) fn seek_slot(&mut self, id: FrameId) {
        let (host, step) = self.host_and_step(id);
        let (frame, limits) = (&mut self.frames[id], &mut self.limits[step.index()]);
        let Some(slots) = &mut limits.slots else { return self.seek_lock(id) };
        frame.phase = Phase::Slot;
        frame.entry.returned = slots.has_claim(host);
        frame.entry.ticket = slots.join(host, id, &frame.task.items, &frame.entry.keys);
        if let Some(monitor) = &mut limits.monitor {
            monitor.arrived(host);
        }
        self.to_serve.insert(step);
        if frame.entry.ticket.is_none() { self.took_slot(id) } else { self.to_wake.push_back(id) }
    }

    pub(super) fn took_slot(&mut self, id: FrameId) {
        self.frames[id].entry.has_slot = true;
        self.seek_lock(id);
    }

    fn seek_lock(&mut self, id: FrameId) {
        let step = self.frames[id].task.step;
        if self.graph[step].limits.lock && !self.info[step].inside_lock && !self.options.dry_run {
            self.ask(id, Query::Lock);
        } else {
            self.seek_turn(id);
        }
    }

    fn locked_out(&mut self, id: FrameId) {
        let (host, step) = self.host_and_step(id);
        let since = self.frames[id].entry.locked_out_since;
        if since.is_none() {
            self.frames[id].entry.locked_out_since = Some(self.now);
            self.limits[step.index()].locked_out.insert((host, id));
            self.emit(SchedulerEvent::Waiting { task: self.task(id), reason: Reason::Lock });
        }
        let left =
            self.node(id).limits.patience.saturating_sub(self.now - since.unwrap_or(self.now));
        if left.is_zero() {
            return self.fail_entry(id, &Answer::Failed, Some(Cause::LockedTooLong));
        }
        self.set_timer(id, left.min(POLL_INTERVAL));
        self.set_phase(id, Phase::LockWait);
    }

    fn seek_turn(&mut self, id: FrameId) {
        let frame = &self.frames[id];
        if !frame.entry.gated || frame.summary.resumed {
            return self.begin(id);
        }
        self.cap.push(&mut self.hosts, frame.task.host, QueuedWork::Turn(id));
        self.set_phase(id, Phase::Turn);
    }

    pub(super) fn begin(&mut self, id: FrameId) {
        self.frames[id].phase = Phase::Turn;
        if self.is_denied_entry(id) {
            return self.give_up(id);
        }
        match self.frames[id].kind {
            FrameKind::Action => self.begin_action(id),
            FrameKind::Group | FrameKind::PassThrough => self.begin_group(id),
            FrameKind::Loop => self.begin_items(id),
        }
    }

    /// Removes a frame from every queue that it waits in, and cancels its timer.
    pub(super) fn leave_queues(&mut self, id: FrameId) {
        let (host, step) = self.host_and_step(id);
        self.cancel_timer(id);
        self.hosts[host].backlog.withdraw(id);
        let (frame, limits) = (&mut self.frames[id], &mut self.limits[step.index()]);
        if let (Some(ticket), Some(slots)) = (frame.entry.ticket.take(), &mut limits.slots) {
            slots.leave(ticket);
            self.to_serve.insert(step);
        }
        if let (Phase::Batch, Some(batches)) = (frame.phase, &mut limits.batches) {
            batches.withdraw(host);
        }
        limits.locked_out.remove(&(host, id));
    }
}
