//! Starts the steps of a group's section as their needs end, and the items of a loop.

use sortie_plan::{Section, StepId};

use super::Scheduler;
use crate::barriers::Ending;
use crate::frame::{Child, FrameKind, Phase};
use crate::frame_id::FrameId;
use crate::graph_info::{HostRole, is_limited, list};
use crate::history::{RecordId, RecordState};
use crate::protocol::{SchedulerEvent, Status, TaskId};

impl Scheduler {
    pub(super) fn open_section(&mut self, id: FrameId, section: Section) {
        let frame = &mut self.frames[id];
        frame.problems.blocks_rest &= section == Section::Steps;
        frame.body.section = section;
        frame.body.recalled = false;
        frame.body.children.clear();
        let mut failed = Vec::new();
        for (position, &step) in list(&self.graph[frame.task.step], section).iter().enumerate() {
            let past = self.history.child(frame.past, step, None);
            // A resume returns at once to a step that was in progress. A step that was sent ahead may never have begun,
            // so it waits for its needs.
            let under_way =
                self.history.summary(past).must_resume && !self.graph[step].sendable_ahead;
            let child = Child { pending: self.info[step].needs, ..Child::default() };
            let taken = under_way || child.pending == 0;
            frame.body.children.push(Child { taken, ..child });
            frame.body.ready.extend(taken.then_some(position));
            failed.extend(past);
        }
        self.set_phase(id, Phase::Steps);
        self.fail_as_recorded(id, failed);
    }

    pub(super) fn run_steps(&mut self, id: FrameId) {
        while let Some(position) = self.frames[id].body.ready.pop_front() {
            self.start_step(id, position);
        }
        let (frame, node) = (&self.frames[id], self.node(id));
        let has = |section| !list(node, section).is_empty();
        let handlers_next =
            !frame.in_handlers() && (has(Section::OnFailure) || has(Section::Always));
        if frame.body.active == 0 && !(handlers_next && self.awaits_unknown(id)) {
            self.section_ended(id);
        }
    }

    fn start_step(&mut self, id: FrameId, position: usize) {
        let frame = &self.frames[id];
        let (host, child) = (frame.task.host, frame.body.children[position]);
        let step = list(self.node(id), frame.body.section)[position];
        let role = self.info.role(step, host, frame.kind != FrameKind::PassThrough);
        if role == HostRole::Absent {
            return self.release_dependents(id, step, !child.blocked);
        }
        let past = self.history.child(frame.past, step, None);
        if let Some(past) = past.filter(|&past| self.is_over(past)) {
            let passed = self.history[past].is_kept(&self.graph);
            self.mark_as_recorded(step, host, Some(past), Ending::Unreached);
            return self.step_ended(id, step, passed && !child.blocked);
        }
        let must_start = child.sent_ahead
            || role == HostRole::PassThrough
            || self.history.summary(past).must_resume;
        if child.blocked || (!must_start && self.obstacle(id).is_some()) {
            let is_overtaken = past.is_some_and(|past| self.history[past].is_overtaken);
            if self.history.summary(past).unknown || is_overtaken {
                self.mark_unknown(id);
            }
            self.mark_all_done(step, host, Ending::Unreached);
            return self.step_ended(id, step, false);
        }
        let spawned = self.spawn(TaskId { step, ..self.task(id) }, Some(id), role, past);
        self.frames[spawned].tries.queued = child.sent_ahead;
        self.frames[id].body.active += 1;
    }

    pub(super) fn step_ended(&mut self, id: FrameId, step: StepId, passed: bool) {
        self.frames[id].problems.incomplete |= !passed;
        self.release_dependents(id, step, passed);
    }

    fn release_dependents(&mut self, id: FrameId, step: StepId, passed: bool) {
        let body = &mut self.frames[id].body;
        for &dependent in &self.info[step].dependents {
            let position = self.info[dependent].position;
            let child = &mut body.children[position];
            child.pending -= 1;
            if !child.taken {
                child.blocked |= !passed;
                child.taken = child.pending == 0;
                body.ready.extend(child.taken.then_some(position));
            }
        }
    }

    /// Lists a loop's items. An item runs if its `if` is true, or if an earlier session began it.
    pub(super) fn list_items(&mut self, id: FrameId, holds: &[bool]) {
        let frame = &mut self.frames[id];
        let items = &mut frame.body.children;
        *items = holds.iter().map(|&holds| Child { blocked: !holds, ..Child::default() }).collect();
        for &record in frame.past.iter().flat_map(|&past| &self.history[past].children) {
            let record = &self.history[record];
            if let Some(item) = record.item.filter(|_| record.summary.begun) {
                items.resize(
                    items.len().max(item as usize + 1),
                    Child { blocked: true, ..Child::default() },
                );
                items[item as usize].blocked = false;
            }
        }
    }

    pub(super) fn begin_items(&mut self, id: FrameId) {
        let node = self.node(id);
        self.frames[id].protected |= node.group.is_some() && is_limited(node);
        let mut earlier = Vec::new();
        for item in 0..self.frames[id].body.children.len() {
            let past = self.past_item(id, item);
            earlier.extend(past);
            if self.history.summary(past).must_resume {
                self.spawn_item(id, item, past);
            } else {
                self.frames[id].body.ready.push_back(item);
            }
        }
        self.set_phase(id, Phase::Items);
        self.fail_as_recorded(id, earlier);
    }

    pub(super) fn run_items(&mut self, id: FrameId) {
        let parallel = self.node(id).foreach.unwrap_or(1).max(1);
        while self.frames[id].body.active < parallel
            && let Some(item) = self.frames[id].body.ready.pop_front()
        {
            let past = self.past_item(id, item);
            if let Some(past) = past.filter(|&past| self.is_over(past)) {
                let root_cause = self.history[past]
                    .has_failed()
                    .then(|| self.root_cause(self.frames[id].task.host, past));
                let frame = &mut self.frames[id];
                frame.body.any_ok |= self.history[past].state == RecordState::Ended(Status::Ok);
                frame.problems.failure = frame.problems.failure.take().or(root_cause);
            } else if self.obstacle(id).is_some() {
                self.frames[id].problems.incomplete = true;
            } else if self.frames[id].body.children[item].blocked {
                self.emit(SchedulerEvent::Ended {
                    task: self.item_task(id, item),
                    status: Status::Skipped,
                    cause: None,
                });
            } else {
                self.spawn_item(id, item, past);
            }
        }

        let frame = &mut self.frames[id];
        if frame.body.active == 0 {
            frame.problems.aborted |= frame.problems.incomplete;
            let status = match frame.problems.failure {
                Some(_) => Status::Failed,
                None if frame.problems.incomplete => Status::NotRun,
                None if frame.body.any_ok => Status::Ok,
                None => Status::Skipped,
            };
            self.end(id, status);
        }
    }

    fn spawn_item(&mut self, id: FrameId, item: usize, past: Option<RecordId>) {
        self.spawn(self.item_task(id, item), Some(id), HostRole::Member, past);
        self.frames[id].body.active += 1;
    }

    fn past_item(&self, id: FrameId, item: usize) -> Option<RecordId> {
        let frame = &self.frames[id];
        self.history.child(frame.past, frame.task.step, Some(item as u32))
    }

    fn item_task(&self, id: FrameId, item: usize) -> TaskId {
        let mut task = self.task(id);
        task.items.push(item as u32);
        task
    }
}
