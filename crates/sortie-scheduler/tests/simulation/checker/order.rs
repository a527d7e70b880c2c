//! Checks what may start when, and that no finished task runs again.

use sortie_plan::{Section, StepId, Wait};
use sortie_scheduler::{Status, Stop, TaskId};

use super::{Checker, State, Verdict, is_limited, require};

impl Checker<'_> {
    pub(super) fn started(&mut self, task: &TaskId, attempt: u32) -> Verdict {
        let earlier = match self.state(task) {
            Some(State::Running(earlier) | State::Unknown(earlier)) => Some(earlier),
            _ => None,
        };
        require!(
            earlier.is_none_or(|earlier| earlier == attempt),
            "started anew, not reattached to: {task:?}"
        );
        require!(
            attempt > self.past.last_attempt.get(task).copied().unwrap_or(0),
            "attempt number reused: {task:?}"
        );

        if earlier.is_none() {
            let queued = self.session.due.contains_key(task);
            self.may_begin(task, queued)?;
            require!(
                queued || self.session.unresolved.iter().all(|other| other.host != task.host),
                "started beside an unknown task: {task:?}"
            );
        }
        self.take_slots(task)?;
        self.reopen(task);
        self.past.states.insert(task.clone(), State::Running(attempt));
        Ok(())
    }

    pub(super) fn entered(&mut self, task: &TaskId) -> Verdict {
        let again = self.past.entered.contains(task);
        require!(
            !again || self.past.restartable.contains(task),
            "restarted against the rules: {task:?}"
        );
        self.require_nothing_running(task)?;
        self.may_begin(task, false)?;

        self.take_slots(task)?;

        let inner: Vec<TaskId> =
            self.past.states.keys().filter(|inner| self.encloses(task, inner)).cloned().collect();
        for inner in inner {
            self.past.states.remove(&inner);
            self.past.entered.remove(&inner);
            self.past.in_handlers.remove(&inner);
            self.past.restartable.remove(&inner);
            if inner != *task {
                self.past.inside.remove(&inner);
            }
        }
        self.past.entered.insert(task.clone());
        self.reopen(task);
        Ok(())
    }

    pub(super) fn ended(&mut self, task: &TaskId, status: Status) -> Verdict {
        require!(!self.has_passed(task), "ended again: {task:?}");
        require!(
            !self.session.running.keys().any(|other| self.encloses(task, other)),
            "ended with a task running: {task:?}"
        );
        let mut state = State::Ended(status);
        match self.state(task) {
            Some(State::Running(attempt) | State::Unknown(attempt))
                if status == Status::Unknown =>
            {
                state = State::Unknown(attempt)
            }
            Some(State::Running(attempt)) if status != Status::NotRun => {
                _ = self.past.last_attempt.insert(task.clone(), attempt);
            }
            _ if status == Status::Unknown => {}
            Some(State::Running(_) | State::Unknown(_)) => {
                require!(
                    self.session.begun.contains(task),
                    "given up without reattaching: {task:?}"
                );
            }
            _ => self.require_nothing_running(task)?,
        }
        let open = self
            .past
            .states
            .iter()
            .filter(|(inner, state)| **state == State::Open && self.encloses(task, inner));
        for inner in open.map(|(inner, _)| inner.clone()).collect::<Vec<_>>() {
            self.past.states.insert(inner, State::Ended(Status::NotRun));
        }
        self.past.states.insert(task.clone(), state);
        self.free_slots(task, status);

        let can_recover = |step| {
            self.graph[step].allow_failure
                || (step != task.step && self.graph[step].retry.is_some())
        };
        let draining = self.sessions > 1 && self.is_handler(task.step);
        match status {
            Status::Ok | Status::Skipped | Status::NotRun => return Ok(()),
            Status::Unknown => drop(self.session.unknown.insert(task.host)),
            Status::Failed if draining || self.graph.lineage(task.step).any(can_recover) => {}
            Status::Failed => drop(self.session.failed.insert(task.host)),
        }
        self.session.faulty.insert(task.host);
        Ok(())
    }

    fn require_nothing_running(&self, task: &TaskId) -> Verdict {
        let is_running = |state: &State| matches!(state, State::Running(_) | State::Unknown(_));
        let running = self
            .past
            .states
            .iter()
            .find(|(inner, state)| is_running(state) && self.encloses(task, inner));
        require!(running.is_none(), "lost track of {running:?}");
        Ok(())
    }

    pub(super) fn reopen(&mut self, task: &TaskId) {
        for outer in self.lineage(task) {
            self.session.begun.insert(outer.clone());
            self.past.states.insert(outer, State::Open);
        }
    }

    /// Checks that a new attempt at an action or a group is allowed.
    fn may_begin(&mut self, task: &TaskId, queued: bool) -> Verdict {
        for outer in self.lineage(task) {
            require!(!self.has_passed(&outer), "finished, yet run again: {task:?}");
            if self.is_item(&outer) || !self.is_member(&outer) {
                continue;
            }
            self.follows_its_needs(&outer)?;
            let Some(group) = self.parent(&outer).filter(|_| !self.graph[outer.step].own_targets)
            else {
                continue;
            };
            require!(self.past.entered.contains(&group), "its group was not entered: {outer:?}");
            let is_handler = self.graph[outer.step].section != Section::Steps;
            require!(
                is_handler == self.past.in_handlers.contains(&group),
                "in the wrong section: {outer:?}"
            );
        }
        if queued { Ok(()) } else { self.obeys_stops(task) }
    }

    pub(super) fn barriers_of(&self, step: StepId) -> Vec<StepId> {
        let node = &self.graph[step];
        let all = node.barrier || node.own_targets || !node.limits.batches.is_empty();
        let needs = self
            .graph
            .needs(step)
            .filter(|&(need, wait)| all || wait == Wait::Barrier || self.graph[need].own_targets);
        needs.map(|(need, _)| need).collect()
    }

    fn follows_its_needs(&mut self, task: &TaskId) -> Verdict {
        let inherited = self.session.inherited.contains(task);
        for (step, _) in self.graph.needs(task.step) {
            let need = TaskId { step, ..task.clone() };
            require!(
                !self.is_member(&need) || self.has_passed(&need),
                "{task:?} is ahead of {need:?}"
            );
        }
        require!(
            !self.session.passed_barriers.contains(&task.step),
            "a barrier opened before {task:?} was done"
        );
        for step in self.barriers_of(task.step).into_iter().filter(|_| !inherited) {
            let running = self
                .session
                .running
                .keys()
                .any(|other| self.graph.lineage(other.step).any(|outer| outer == step));
            require!(!running, "{task:?} passed a barrier while {step:?} is running");
            let results = || {
                self.graph[step].hosts.iter().map(|&host| TaskId { host, step, items: Vec::new() })
            };
            let failed =
                results().any(|result| self.state(&result) == Some(State::Ended(Status::Failed)));
            let succeeded = |result| {
                self.has_passed(&result)
                    && self.state(&result) != Some(State::Ended(Status::Skipped))
            };
            let closed = self.sessions == 1 && failed && !results().any(succeeded);
            require!(!closed, "{task:?} passed a barrier that must stay shut");
            self.session.passed_barriers.insert(step);
        }
        Ok(())
    }

    fn obeys_stops(&self, task: &TaskId) -> Verdict {
        let (session, node) = (&self.session, &self.graph[task.step]);
        require!(session.stop != Some(Stop::JournalFailed), "started after a halt: {task:?}");
        require!(!session.unknown.contains(&task.host), "started on an unknown host: {task:?}");
        if self.is_handler(task.step) {
            return Ok(());
        }
        require!(!session.failed.contains(&task.host), "started on a failed host: {task:?}");
        require!(session.stop != Some(Stop::Kill), "started after a kill: {task:?}");
        let under_way = session.begun.contains(task) || session.inherited.contains(task);
        let protects = |outer: &TaskId| {
            self.graph[outer.step].group.is_some()
                && is_limited(&self.graph[outer.step])
                && (outer != task || under_way)
        };
        if self.lineage(task).iter().any(protects) {
            return Ok(());
        }
        require!(session.stop != Some(Stop::Interrupt), "started after an interrupt: {task:?}");
        let gated =
            node.parent.is_none() || is_limited(node) || !self.barriers_of(task.step).is_empty();
        require!(
            !session.winding_down || !gated || under_way || self.is_item(task),
            "passed a gate while winding down: {task:?}"
        );
        Ok(())
    }

    /// A host that ends as ok has finished every step that targets it.
    pub(super) fn has_done_all(&self, task: &TaskId) -> Verdict {
        let node = &self.graph[task.step];
        if self.is_member(task) {
            require!(self.has_passed(task), "the host is ok without {task:?}");
            if self.state(task) != Some(State::Ended(Status::Ok)) || node.foreach.is_some() {
                return Ok(());
            }
        }
        if node.allow_failure && !self.is_member(task) {
            return Ok(());
        }
        let inner = node.group.iter().flat_map(|group| group.steps.iter().chain(&group.always));
        inner.into_iter().try_for_each(|&step| self.has_done_all(&TaskId { step, ..task.clone() }))
    }
}
