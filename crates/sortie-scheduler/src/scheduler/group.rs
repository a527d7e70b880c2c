//! A group's life: guards, its steps, the verdict, handlers, retry and marker.

use sortie_plan::Section;

use super::Scheduler;
use super::failure::Obstacle;
use crate::barriers::{Door, Mark};
use crate::frame::{Failure, Kind, Phase, Trouble};
use crate::frame_id::FrameId;
use crate::history::{GroupState, State};
use crate::protocol::{Answer, Question, SchedulerEvent, Status};
use crate::shape::{is_limited, list};

impl Scheduler {
    pub(super) fn begin_group(&mut self, id: FrameId) {
        let frame = &self.frames[id];
        if frame.kind == Kind::Guest {
            return self.open_section(id, Section::Steps);
        }
        let past = frame
            .past
            .map(|past| &self.history[past])
            .filter(|past| past.group != GroupState::Unentered);
        let Some(past) = past else {
            let guarded = self.node(id).group.as_ref().is_some_and(|group| group.guarded);
            return if guarded { self.ask(id, Question::Guard) } else { self.enter(id) };
        };
        let (progress, attempt, failure) = (past.group, past.attempt, past.failure.clone());
        let finishes_handlers =
            self.options.keep_failures && past.state != State::Ended(Status::NotRun);
        let reattaches = frame.summary.running || frame.summary.unknown;
        self.frames[id].tries.attempt = attempt;
        self.carry_retries_on(id);
        match progress {
            GroupState::Unentered | GroupState::Steps => {
                self.mark_entered(id);
                self.open_steps(id);
            }
            GroupState::HandlersAfterSuccess => {
                self.pass_over_steps(id);
                self.start_handlers(id);
            }
            GroupState::HandlersAfterCut if finishes_handlers => {
                self.pass_over_steps(id);
                self.frames[id].trouble.incomplete = true;
                if let Some(place) = failure.filter(|place| self.holds(id, place)) {
                    self.fail(id, Failure::at(*place));
                }
                self.judge(id);
            }
            GroupState::HandlersAfterCut if reattaches => {
                self.frames[id].body.draining = true;
                self.open_section(id, Section::OnFailure);
            }
            GroupState::HandlersAfterCut | GroupState::Spent => self.enter(id),
        }
    }

    /// Begins an attempt from the top.
    pub(super) fn enter(&mut self, id: FrameId) {
        let node = self.node(id);
        let protected = is_limited(node) && self.frames[id].summary.resumed;
        self.frames[id].protected |= protected;
        if self.obstacle(id).is_some() {
            return self.end(id, Status::NotRun);
        }
        let attempt = self.latest_attempt(&self.frames[id].place).saturating_add(1);
        self.frames[id].past = None;
        self.frames[id].tries.attempt = attempt;
        self.mark_entered(id);
        self.note(SchedulerEvent::Entered { place: self.place(id), attempt });
        self.open_steps(id);
    }

    fn mark_entered(&mut self, id: FrameId) {
        let (host, step) = self.host_and_step(id);
        self.count_attempt(id);
        self.frames[id].protected |= is_limited(&self.graph[step]);
        if !self.frames[id].is_item {
            self.barriers.enter(&self.graph, &self.shape, step, host);
        }
    }

    fn open_steps(&mut self, id: FrameId) {
        if let Some(timeout) = self.node(id).group.as_ref().and_then(|group| group.timeout) {
            self.set_timer(id, timeout);
        }
        self.open_section(id, Section::Steps);
    }

    /// For a resume that goes straight to the handlers.
    fn pass_over_steps(&mut self, id: FrameId) {
        let (host, step) = self.host_and_step(id);
        self.mark_entered(id);
        for inner in list(&self.graph[step], Section::Steps).to_vec() {
            let past = self.history.child(self.frames[id].past, inner, None);
            self.settle_as_recorded(inner, host, past, Mark::Unreached);
        }
    }

    pub(super) fn section_ended(&mut self, id: FrameId) {
        let frame = &mut self.frames[id];
        match frame.body.section {
            Section::Steps if frame.kind == Kind::Guest => self.conclude(id),
            Section::Steps => self.try_exit(id),
            section => {
                // A handler that a failed one kept from running is not owed; one that anything else did is.
                frame.trouble.withheld |=
                    std::mem::take(&mut frame.trouble.incomplete) && !frame.trouble.cut;
                if section == Section::OnFailure {
                    self.open_section(id, Section::Always)
                } else {
                    self.conclude(id)
                }
            }
        }
    }

    /// A group's steps aren't over until those with their own targets are.
    pub(super) fn try_exit(&mut self, id: FrameId) {
        let (host, step) = self.host_and_step(id);
        let (frame, node) = (&self.frames[id], self.node(id));
        // After the plan's last step, a host stays only for what the plan itself has left to do.
        let has_more = |group: &sortie_plan::Group| {
            group.marker
                || group.outputs
                || !group.always.is_empty()
                || !group.on_failure.is_empty()
        };
        let waits = frame.parent.is_some() || node.group.as_ref().is_some_and(has_more);
        match self.barriers.exit(step) {
            _ if !waits || frame.trouble.incomplete => {}
            Door::Waiting if self.obstacle(id).is_none() && !self.stops.winding_down => {
                if std::mem::replace(&mut self.frames[id].phase, Phase::Exit) != Phase::Exit {
                    self.barriers.wait_at_exit(step, host, id);
                }
                return;
            }
            Door::Waiting => self.frames[id].trouble.incomplete = true,
            Door::Shut => {
                self.frames[id].trouble.incomplete = true;
                self.excuse(id);
            }
            Door::Open | Door::Skip => {}
        }
        self.cancel_timer(id);
        self.judge(id);
    }

    /// Asks a conditional retry what it makes of the attempt. That comes before the handlers, since
    /// an `until` that doesn't hold calls for `on_failure`.
    fn judge(&mut self, id: FrameId) {
        let conditional =
            self.node(id).retry.is_some_and(|retry| retry.conditional) && !self.options.dry_run;
        let trouble = &self.frames[id].trouble;
        let failed = trouble.failure.is_some();
        if conditional && if failed { self.has_attempts_left(id) } else { !trouble.incomplete } {
            self.ask(id, Question::Again { failed });
        } else {
            self.start_handlers(id);
        }
    }

    pub(super) fn mind_question(&mut self, id: FrameId) {
        if self.is_frozen(id) {
            self.leave_lines(id);
            self.frames[id].trouble.incomplete = true;
            match self.frames[id].phase {
                Phase::Asking(Question::Mark) => self.end(id, Status::NotRun),
                _ => self.start_handlers(id),
            }
        }
    }

    pub(super) fn group_answered(&mut self, id: FrameId, question: Question, answer: &Answer) {
        match (question, answer) {
            (Question::Mark, Answer::Yes) => return self.end(id, Status::Ok),
            (Question::Mark, _) => {
                self.question_failed(id, answer);
                let failed = self.frames[id].trouble.failure.is_some();
                return self.end(id, if failed { Status::Failed } else { Status::NotRun });
            }
            (Question::Again { failed: false }, Answer::No)
            | (Question::Again { failed: true }, Answer::Yes) => {}
            (Question::Again { failed: false }, Answer::Yes) => {
                self.fail(id, Failure::at(self.place(id)))
            }
            (_, Answer::No) => self.question_failed(id, answer),
            _ => {
                self.frames[id].trouble.incomplete = true;
                self.question_failed(id, answer);
            }
        }
        self.start_handlers(id);
    }

    fn start_handlers(&mut self, id: FrameId) {
        let frame = &self.frames[id];
        let own_failure = frame.trouble.failure.as_ref().map(|failure| &failure.place);
        let cut_short = frame.trouble.incomplete || own_failure.is_some();
        let obstacle = self.obstacle(id);
        let earlier = frame
            .past
            .map(|past| &self.history[past])
            .filter(|past| past.group != GroupState::Steps);
        let failure = match obstacle {
            Some(Obstacle::Failure(place)) if cut_short => own_failure.or(Some(place)),
            _ => own_failure.or(earlier.and_then(|past| past.failure.as_deref())),
        };
        let was_rolling_back = earlier.into_iter().flat_map(|past| &past.children).any(|&child| {
            let child = &self.history[child];
            child.state != State::Fresh && self.graph[child.step].section == Section::OnFailure
        });
        let rolls_back = failure.is_some()
            || was_rolling_back
            || (cut_short && obstacle == Some(Obstacle::Kill));
        let has = |section| !list(self.node(id), section).is_empty();
        let due = (rolls_back && has(Section::OnFailure)) || has(Section::Always);
        // The first Ctrl-C starts no new step: the group stays as it is, for a resume to go on with.
        let paused = cut_short && !rolls_back && obstacle == Some(Obstacle::Interrupt);
        // Handlers that an earlier session began may have a task to reattach to.
        let withheld = earlier.is_none() && (paused || obstacle == Some(Obstacle::Freeze));
        let (failure, spoiled) = (failure.cloned(), cut_short && own_failure.is_none());

        let trouble = &mut self.frames[id].trouble;
        trouble.incomplete = false;
        trouble.spoiled |= spoiled;
        trouble.withheld = due && withheld;
        if !due || withheld {
            return self.conclude(id);
        }
        self.note(SchedulerEvent::HandlersBegan { place: self.place(id), cut_short, failure });
        self.open_section(id, if rolls_back { Section::OnFailure } else { Section::Always });
    }

    /// The attempt is over, with its handlers.
    fn conclude(&mut self, id: FrameId) {
        let frame = &mut self.frames[id];
        frame.body.section = Section::Steps;
        let trouble = &frame.trouble;
        if trouble.unknown {
            self.end(id, Status::Unknown);
        } else if std::mem::take(&mut frame.body.draining) {
            frame.trouble = Trouble::default();
            self.enter(id);
        } else if trouble.withheld {
            // A group that was refused, and went in only to reattach, must still say why its host failed.
            let refused = frame.frozen
                && trouble.failure.as_ref().is_some_and(|failure| failure.place == frame.place);
            self.end(id, if refused { Status::Failed } else { Status::NotRun });
        } else if trouble.failure.is_some() {
            if self.has_attempts_left(id) {
                self.frames[id].trouble = Trouble::default();
                self.delay_retry(id);
            } else {
                self.end(id, Status::Failed);
            }
        } else if trouble.spoiled || trouble.incomplete {
            let goes_on =
                trouble.excused && !self.stops.winding_down && self.obstacle(id).is_none();
            self.end(id, if goes_on { Status::Skipped } else { Status::NotRun });
        } else if frame.kind == Kind::Group
            && self
                .node(id)
                .group
                .as_ref()
                .is_some_and(|group| group.outputs || (group.marker && !self.options.dry_run))
        {
            self.ask(id, Question::Mark);
        } else {
            self.end(id, Status::Ok);
        }
    }

    /// Whether a place is the frame's own, or inside it.
    fn holds(&self, id: FrameId, inner: &crate::protocol::TaskId) -> bool {
        let place = &self.frames[id].place;
        inner.step.index() < self.graph.len()
            && inner.items.starts_with(&place.items)
            && self.graph.lineage(inner.step).any(|step| step == place.step)
    }
}
