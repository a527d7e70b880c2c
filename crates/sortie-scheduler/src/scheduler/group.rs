//! Running a group: its guards, steps, retry condition, handlers, retries and marker.

use sortie_plan::Section;

use super::Scheduler;
use super::failure::Obstacle;
use crate::barriers::{Barrier, Ending};
use crate::frame::{Failure, FrameKind, Phase, Problems};
use crate::frame_id::FrameId;
use crate::graph_info::{is_limited, list};
use crate::history::{GroupState, RecordState};
use crate::protocol::{Answer, Query, SchedulerEvent, Status};

impl Scheduler {
    pub(super) fn begin_group(&mut self, id: FrameId) {
        let frame = &self.frames[id];
        if frame.kind == FrameKind::PassThrough {
            return self.open_section(id, Section::Steps);
        }
        let past = frame
            .past
            .map(|past| &self.history[past])
            .filter(|past| past.group != GroupState::Unentered);
        let Some(past) = past else {
            let guarded = self.node(id).group.as_ref().is_some_and(|group| group.guarded);
            return if guarded { self.ask(id, Query::Guard) } else { self.enter(id) };
        };
        let (progress, attempt, failure) = (past.group, past.attempt, past.failure.clone());
        let finishes_handlers =
            self.options.keep_failures && past.state != RecordState::Ended(Status::NotRun);
        let reattaches = frame.summary.running || frame.summary.unknown;
        self.frames[id].tries.attempt = attempt;
        self.restore_retry_count(id);
        match progress {
            GroupState::Unentered | GroupState::Steps => {
                self.mark_entered(id);
                self.open_steps(id);
            }
            GroupState::HandlersAfterSuccess => {
                self.skip_steps(id);
                self.start_handlers(id);
            }
            GroupState::HandlersAfterCutShort if finishes_handlers => {
                self.skip_steps(id);
                self.frames[id].problems.incomplete = true;
                if let Some(task) = failure.filter(|task| self.encloses(id, task)) {
                    self.fail(id, Failure::at(*task));
                }
                self.check_retry_condition(id);
            }
            GroupState::HandlersAfterCutShort if reattaches => {
                self.frames[id].body.draining = true;
                self.open_section(id, Section::OnFailure);
            }
            GroupState::HandlersAfterCutShort | GroupState::RetryDue => self.enter(id),
        }
    }

    /// Begins an attempt at the group's first step.
    pub(super) fn enter(&mut self, id: FrameId) {
        let node = self.node(id);
        let protected = is_limited(node) && self.frames[id].summary.resumed;
        self.frames[id].protected |= protected;
        if self.obstacle(id).is_some() {
            return self.end(id, Status::NotRun);
        }
        let attempt = self.latest_attempt(&self.frames[id].task).saturating_add(1);
        self.frames[id].past = None;
        self.frames[id].tries.attempt = attempt;
        self.mark_entered(id);
        self.emit(SchedulerEvent::Entered { task: self.task(id), attempt });
        self.open_steps(id);
    }

    fn mark_entered(&mut self, id: FrameId) {
        let (host, step) = self.host_and_step(id);
        self.count_attempt(id);
        self.frames[id].protected |= is_limited(&self.graph[step]);
        if !self.frames[id].is_item {
            self.barriers.enter(&self.graph, &self.info, step, host);
        }
    }

    fn open_steps(&mut self, id: FrameId) {
        if let Some(timeout) = self.node(id).group.as_ref().and_then(|group| group.timeout) {
            self.set_timer(id, timeout);
        }
        self.open_section(id, Section::Steps);
    }

    /// Counts the group's steps as they were recorded, for a resume that goes straight to the handlers.
    fn skip_steps(&mut self, id: FrameId) {
        let (host, step) = self.host_and_step(id);
        self.mark_entered(id);
        for inner in list(&self.graph[step], Section::Steps).to_vec() {
            let past = self.history.child(self.frames[id].past, inner, None);
            self.mark_as_recorded(inner, host, past, Ending::Unreached);
        }
    }

    pub(super) fn section_ended(&mut self, id: FrameId) {
        let frame = &mut self.frames[id];
        match frame.body.section {
            Section::Steps if frame.kind == FrameKind::PassThrough => self.finish_attempt(id),
            Section::Steps => self.try_exit(id),
            section => {
                // A resume must run a handler that was missed, unless another handler's failure was the reason.
                frame.problems.handlers_missed |=
                    std::mem::take(&mut frame.problems.incomplete) && !frame.problems.blocks_rest;
                if section == Section::OnFailure {
                    self.open_section(id, Section::Always)
                } else {
                    self.finish_attempt(id)
                }
            }
        }
    }

    /// Leaves the group's steps, once those with their own targets have ended too.
    pub(super) fn try_exit(&mut self, id: FrameId) {
        let (host, step) = self.host_and_step(id);
        let (frame, node) = (&self.frames[id], self.node(id));
        // After the plan's last step, a host waits only if the plan has handlers, outputs or a marker.
        let has_more = |group: &sortie_plan::Group| {
            group.marker
                || group.outputs
                || !group.always.is_empty()
                || !group.on_failure.is_empty()
        };
        let waits = frame.parent.is_some() || node.group.as_ref().is_some_and(has_more);
        match self.barriers.exit(step) {
            _ if !waits || frame.problems.incomplete => {}
            Barrier::Waiting if self.obstacle(id).is_none() && !self.stops.winding_down => {
                if std::mem::replace(&mut self.frames[id].phase, Phase::Exit) != Phase::Exit {
                    self.barriers.wait_at_exit(step, host, id);
                }
                return;
            }
            Barrier::Waiting => self.frames[id].problems.incomplete = true,
            Barrier::Closed => {
                self.frames[id].problems.incomplete = true;
                self.allow_skipping_rest(id);
            }
            Barrier::Open | Barrier::Skip => {}
        }
        self.cancel_timer(id);
        self.check_retry_condition(id);
    }

    /// Evaluates a conditional retry. This comes before the handlers, because a false `until` makes `on_failure` run.
    fn check_retry_condition(&mut self, id: FrameId) {
        let conditional =
            self.node(id).retry.is_some_and(|retry| retry.conditional) && !self.options.dry_run;
        let problems = &self.frames[id].problems;
        let failed = problems.failure.is_some();
        if conditional && if failed { self.has_attempts_left(id) } else { !problems.incomplete } {
            self.ask(id, Query::Again { failed });
        } else {
            self.start_handlers(id);
        }
    }

    pub(super) fn check_question(&mut self, id: FrameId) {
        if self.is_frozen(id) {
            self.leave_queues(id);
            self.frames[id].problems.incomplete = true;
            match self.frames[id].phase {
                Phase::Asking(Query::Mark) => self.end(id, Status::NotRun),
                _ => self.start_handlers(id),
            }
        }
    }

    pub(super) fn group_answered(&mut self, id: FrameId, query: Query, answer: &Answer) {
        match (query, answer) {
            (Query::Mark, Answer::Yes) => return self.end(id, Status::Ok),
            (Query::Mark, _) => {
                self.question_failed(id, answer);
                let failed = self.frames[id].problems.failure.is_some();
                return self.end(id, if failed { Status::Failed } else { Status::NotRun });
            }
            (Query::Again { failed: false }, Answer::No)
            | (Query::Again { failed: true }, Answer::Yes) => {}
            (Query::Again { failed: false }, Answer::Yes) => {
                self.fail(id, Failure::at(self.task(id)))
            }
            (_, Answer::No) => self.question_failed(id, answer),
            _ => {
                self.frames[id].problems.incomplete = true;
                self.question_failed(id, answer);
            }
        }
        self.start_handlers(id);
    }

    fn start_handlers(&mut self, id: FrameId) {
        let frame = &self.frames[id];
        let own_failure = frame.problems.failure.as_ref().map(|failure| &failure.task);
        let cut_short = frame.problems.incomplete || own_failure.is_some();
        let obstacle = self.obstacle(id);
        let earlier = frame
            .past
            .map(|past| &self.history[past])
            .filter(|past| past.group != GroupState::Steps);
        let failure = match obstacle {
            Some(Obstacle::Failure(task)) if cut_short => own_failure.or(Some(task)),
            _ => own_failure.or(earlier.and_then(|past| past.failure.as_deref())),
        };
        let was_rolling_back = earlier.into_iter().flat_map(|past| &past.children).any(|&child| {
            let child = &self.history[child];
            child.state != RecordState::Fresh
                && self.graph[child.step].section == Section::OnFailure
        });
        let rolls_back = failure.is_some()
            || was_rolling_back
            || (cut_short && obstacle == Some(Obstacle::Kill));
        let has = |section| !list(self.node(id), section).is_empty();
        let due = (rolls_back && has(Section::OnFailure)) || has(Section::Always);
        // After the first Ctrl-C no new step starts. The group stays as it is, so that a resume can continue it.
        let paused = cut_short && !rolls_back && obstacle == Some(Obstacle::Interrupt);
        // Handlers that an earlier session began may have a task to reattach to.
        let handlers_missed = earlier.is_none() && (paused || obstacle == Some(Obstacle::Freeze));
        let (failure, aborted) = (failure.cloned(), cut_short && own_failure.is_none());

        let problems = &mut self.frames[id].problems;
        problems.incomplete = false;
        problems.aborted |= aborted;
        problems.handlers_missed = due && handlers_missed;
        if !due || handlers_missed {
            return self.finish_attempt(id);
        }
        self.emit(SchedulerEvent::HandlersBegan { task: self.task(id), cut_short, failure });
        self.open_section(id, if rolls_back { Section::OnFailure } else { Section::Always });
    }

    /// Ends, retries or restarts the group once an attempt and its handlers are over.
    fn finish_attempt(&mut self, id: FrameId) {
        let frame = &mut self.frames[id];
        frame.body.section = Section::Steps;
        let problems = &frame.problems;
        if problems.unknown {
            self.end(id, Status::Unknown);
        } else if std::mem::take(&mut frame.body.draining) {
            frame.problems = Problems::default();
            self.enter(id);
        } else if problems.handlers_missed {
            // A group that failed on entry, and entered only to reattach, must still report why its host failed.
            let failed_entry = frame.frozen
                && problems.failure.as_ref().is_some_and(|failure| failure.task == frame.task);
            self.end(id, if failed_entry { Status::Failed } else { Status::NotRun });
        } else if problems.failure.is_some() {
            if self.has_attempts_left(id) {
                self.frames[id].problems = Problems::default();
                self.delay_retry(id);
            } else {
                self.end(id, Status::Failed);
            }
        } else if problems.aborted || problems.incomplete {
            let goes_on =
                problems.may_skip_rest && !self.stops.winding_down && self.obstacle(id).is_none();
            self.end(id, if goes_on { Status::Skipped } else { Status::NotRun });
        } else if frame.kind == FrameKind::Group
            && self
                .node(id)
                .group
                .as_ref()
                .is_some_and(|group| group.outputs || (group.marker && !self.options.dry_run))
        {
            self.ask(id, Query::Mark);
        } else {
            self.end(id, Status::Ok);
        }
    }

    /// Whether a task is the frame's own task or is inside it.
    fn encloses(&self, id: FrameId, inner: &crate::protocol::TaskId) -> bool {
        let task = &self.frames[id].task;
        inner.step.index() < self.graph.len()
            && inner.items.starts_with(&task.items)
            && self.graph.lineage(inner.step).any(|step| step == task.step)
    }
}
