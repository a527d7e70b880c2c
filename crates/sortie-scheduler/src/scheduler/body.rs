//! Starts the steps of a group's section as their needs end, and the items of a loop.

use sortie_plan::{Section, StepId};

use super::Scheduler;
use crate::barriers::Mark;
use crate::frame::{Child, Kind, Phase};
use crate::frame_id::FrameId;
use crate::history::{RecordId, State};
use crate::protocol::{SchedulerEvent, Status, TaskId};
use crate::shape::{Role, is_limited, list};

impl Scheduler {
    pub(super) fn open_section(&mut self, id: FrameId, section: Section) {
        let frame = &mut self.frames[id];
        frame.trouble.cut &= section == Section::Steps;
        frame.body.section = section;
        frame.body.recalled = false;
        frame.body.children.clear();
        let mut failed = Vec::new();
        for (position, &step) in list(&self.graph[frame.place.step], section).iter().enumerate() {
            let past = self.history.child(frame.past, step, None);
            // What is under way is returned to at once. A step that was sent ahead may only seem to be.
            let under_way = self.history.summary(past).owed && !self.graph[step].sendable_ahead;
            let child = Child { pending: self.shape[step].needs, ..Child::default() };
            let taken = under_way || child.pending == 0;
            frame.body.children.push(Child { taken, ..child });
            frame.body.ready.extend(taken.then_some(position));
            failed.extend(past);
        }
        self.shift(id, Phase::Steps);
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
        let (host, child) = (frame.place.host, frame.body.children[position]);
        let step = list(self.node(id), frame.body.section)[position];
        let role = self.shape.role(step, host, frame.kind != Kind::Guest);
        if role == Role::Absent {
            return self.release_dependents(id, step, !child.blocked);
        }
        let past = self.history.child(frame.past, step, None);
        if let Some(past) = past.filter(|&past| self.is_over(past)) {
            let passed = self.history[past].is_kept(&self.graph);
            self.settle_as_recorded(step, host, Some(past), Mark::Unreached);
            return self.step_ended(id, step, passed && !child.blocked);
        }
        let must_start = child.promised || role == Role::Guest || self.history.summary(past).owed;
        if child.blocked || (!must_start && self.obstacle(id).is_some()) {
            if self.history.summary(past).unknown {
                self.lose_track(id);
            }
            self.settle_all(step, host, Mark::Unreached);
            return self.step_ended(id, step, false);
        }
        let spawned = self.spawn(TaskId { step, ..self.place(id) }, Some(id), role, past);
        self.frames[spawned].tries.queued = child.promised;
        self.frames[id].body.active += 1;
    }

    pub(super) fn step_ended(&mut self, id: FrameId, step: StepId, passed: bool) {
        self.frames[id].trouble.incomplete |= !passed;
        self.release_dependents(id, step, passed);
    }

    fn release_dependents(&mut self, id: FrameId, step: StepId, passed: bool) {
        let body = &mut self.frames[id].body;
        for &dependent in &self.shape[step].dependents {
            let position = self.shape[dependent].position;
            let child = &mut body.children[position];
            child.pending -= 1;
            if !child.taken {
                child.blocked |= !passed;
                child.taken = child.pending == 0;
                body.ready.extend(child.taken.then_some(position));
            }
        }
    }

    /// Sets out a loop's items: those whose `if` holds, and those that an earlier session began.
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
            if self.history.summary(past).owed {
                self.spawn_item(id, item, past);
            } else {
                self.frames[id].body.ready.push_back(item);
            }
        }
        self.shift(id, Phase::Items);
        self.fail_as_recorded(id, earlier);
    }

    pub(super) fn run_items(&mut self, id: FrameId) {
        let parallel = self.node(id).foreach.unwrap_or(1).max(1);
        while self.frames[id].body.active < parallel
            && let Some(item) = self.frames[id].body.ready.pop_front()
        {
            let past = self.past_item(id, item);
            if let Some(past) = past.filter(|&past| self.is_over(past)) {
                let culprit = self.history[past]
                    .has_failed()
                    .then(|| self.culprit(self.frames[id].place.host, past));
                let frame = &mut self.frames[id];
                frame.body.any_ok |= self.history[past].state == State::Ended(Status::Ok);
                frame.trouble.failure = frame.trouble.failure.take().or(culprit);
            } else if self.obstacle(id).is_some() {
                self.frames[id].trouble.incomplete = true;
            } else if self.frames[id].body.children[item].blocked {
                self.note(SchedulerEvent::Ended {
                    place: self.item_place(id, item),
                    status: Status::Skipped,
                    cause: None,
                });
            } else {
                self.spawn_item(id, item, past);
            }
        }

        let frame = &mut self.frames[id];
        if frame.body.active == 0 {
            frame.trouble.spoiled |= frame.trouble.incomplete;
            let status = match frame.trouble.failure {
                Some(_) => Status::Failed,
                None if frame.trouble.incomplete => Status::NotRun,
                None if frame.body.any_ok => Status::Ok,
                None => Status::Skipped,
            };
            self.end(id, status);
        }
    }

    fn spawn_item(&mut self, id: FrameId, item: usize, past: Option<RecordId>) {
        self.spawn(self.item_place(id, item), Some(id), Role::Member, past);
        self.frames[id].body.active += 1;
    }

    fn past_item(&self, id: FrameId, item: usize) -> Option<RecordId> {
        let frame = &self.frames[id];
        self.history.child(frame.past, frame.place.step, Some(item as u32))
    }

    fn item_place(&self, id: FrameId, item: usize) -> TaskId {
        let mut place = self.place(id);
        place.items.push(item as u32);
        place
    }
}
