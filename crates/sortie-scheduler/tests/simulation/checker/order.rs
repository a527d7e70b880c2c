//! What may start when, and that nothing finished runs again.

use sortie_plan::{Section, StepId, Wait};
use sortie_scheduler::{Status, Stop, TaskId};

use super::{Checker, State, Verdict, is_limited, require};

impl Checker<'_> {
    pub(super) fn started(&mut self, place: &TaskId, attempt: u32) -> Verdict {
        let earlier = match self.state(place) {
            Some(State::Running(earlier) | State::Unknown(earlier)) => Some(earlier),
            _ => None,
        };
        require!(
            earlier.is_none_or(|earlier| earlier == attempt),
            "started anew, not reattached to: {place:?}"
        );
        require!(
            attempt > self.past.concluded.get(place).copied().unwrap_or(0),
            "attempt number reused: {place:?}"
        );

        if earlier.is_none() {
            let queued = self.session.due.contains_key(place);
            self.may_begin(place, queued)?;
            require!(
                queued || self.session.unheard.iter().all(|task| task.host != place.host),
                "started beside an unknown task: {place:?}"
            );
        }
        self.take_slots(place)?;
        self.reopen(place);
        self.past.states.insert(place.clone(), State::Running(attempt));
        Ok(())
    }

    pub(super) fn entered(&mut self, place: &TaskId) -> Verdict {
        let again = self.past.entered.contains(place);
        require!(
            !again || self.past.restartable.contains(place),
            "restarted against the rules: {place:?}"
        );
        self.require_nothing_running(place)?;
        self.may_begin(place, false)?;

        self.take_slots(place)?;

        let inner: Vec<TaskId> =
            self.past.states.keys().filter(|inner| self.holds(place, inner)).cloned().collect();
        for inner in inner {
            self.past.states.remove(&inner);
            self.past.entered.remove(&inner);
            self.past.in_handlers.remove(&inner);
            self.past.restartable.remove(&inner);
            if inner != *place {
                self.past.inside.remove(&inner);
            }
        }
        self.past.entered.insert(place.clone());
        self.reopen(place);
        Ok(())
    }

    pub(super) fn ended(&mut self, place: &TaskId, status: Status) -> Verdict {
        require!(!self.has_passed(place), "ended again: {place:?}");
        require!(
            !self.session.running.keys().any(|task| self.holds(place, task)),
            "ended with a task running: {place:?}"
        );
        let mut state = State::Ended(status);
        match self.state(place) {
            Some(State::Running(attempt) | State::Unknown(attempt))
                if status == Status::Unknown =>
            {
                state = State::Unknown(attempt)
            }
            Some(State::Running(attempt)) if status != Status::NotRun => {
                _ = self.past.concluded.insert(place.clone(), attempt);
            }
            _ if status == Status::Unknown => {}
            Some(State::Running(_) | State::Unknown(_)) => {
                require!(
                    self.session.begun.contains(place),
                    "given up without reattaching: {place:?}"
                );
            }
            _ => self.require_nothing_running(place)?,
        }
        let open = self
            .past
            .states
            .iter()
            .filter(|(inner, state)| **state == State::Open && self.holds(place, inner));
        for inner in open.map(|(inner, _)| inner.clone()).collect::<Vec<_>>() {
            self.past.states.insert(inner, State::Ended(Status::NotRun));
        }
        self.past.states.insert(place.clone(), state);
        self.free_slots(place, status);

        let can_recover = |step| {
            self.graph[step].allow_failure
                || (step != place.step && self.graph[step].retry.is_some())
        };
        let draining = self.sessions > 1 && self.is_handler(place.step);
        match status {
            Status::Ok | Status::Skipped | Status::NotRun => return Ok(()),
            Status::Unknown => drop(self.session.unknown.insert(place.host)),
            Status::Failed if draining || self.graph.lineage(place.step).any(can_recover) => {}
            Status::Failed => drop(self.session.failed.insert(place.host)),
        }
        self.session.troubled.insert(place.host);
        Ok(())
    }

    fn require_nothing_running(&self, place: &TaskId) -> Verdict {
        let is_running = |state: &State| matches!(state, State::Running(_) | State::Unknown(_));
        let running = self
            .past
            .states
            .iter()
            .find(|(inner, state)| is_running(state) && self.holds(place, inner));
        require!(running.is_none(), "lost track of {running:?}");
        Ok(())
    }

    pub(super) fn reopen(&mut self, place: &TaskId) {
        for outer in self.lineage(place) {
            self.session.begun.insert(outer.clone());
            self.past.states.insert(outer, State::Open);
        }
    }

    /// For a new attempt at an action or a group.
    fn may_begin(&mut self, place: &TaskId, queued: bool) -> Verdict {
        for outer in self.lineage(place) {
            require!(!self.has_passed(&outer), "finished, yet run again: {place:?}");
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
        if queued { Ok(()) } else { self.heeds_stops(place) }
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

    fn follows_its_needs(&mut self, place: &TaskId) -> Verdict {
        let inherited = self.session.inherited.contains(place);
        for (step, _) in self.graph.needs(place.step) {
            let need = TaskId { step, ..place.clone() };
            require!(
                !self.is_member(&need) || self.has_passed(&need),
                "{place:?} is ahead of {need:?}"
            );
        }
        require!(
            !self.session.passed_barriers.contains(&place.step),
            "a barrier opened before {place:?} was done"
        );
        for step in self.barriers_of(place.step).into_iter().filter(|_| !inherited) {
            let running = self
                .session
                .running
                .keys()
                .any(|task| self.graph.lineage(task.step).any(|outer| outer == step));
            require!(!running, "{place:?} passed a barrier while {step:?} is running");
            let results = || {
                self.graph[step].hosts.iter().map(|&host| TaskId { host, step, items: Vec::new() })
            };
            let failed =
                results().any(|result| self.state(&result) == Some(State::Ended(Status::Failed)));
            let succeeded = |result| {
                self.has_passed(&result)
                    && self.state(&result) != Some(State::Ended(Status::Skipped))
            };
            let shut = self.sessions == 1 && failed && !results().any(succeeded);
            require!(!shut, "{place:?} passed a barrier that must stay shut");
            self.session.passed_barriers.insert(step);
        }
        Ok(())
    }

    fn heeds_stops(&self, place: &TaskId) -> Verdict {
        let (session, node) = (&self.session, &self.graph[place.step]);
        require!(session.stop != Some(Stop::Halt), "started after a halt: {place:?}");
        require!(!session.unknown.contains(&place.host), "started on an unknown host: {place:?}");
        if self.is_handler(place.step) {
            return Ok(());
        }
        require!(!session.failed.contains(&place.host), "started on a failed host: {place:?}");
        require!(session.stop != Some(Stop::Kill), "started after a kill: {place:?}");
        let under_way = session.begun.contains(place) || session.inherited.contains(place);
        let protects = |outer: &TaskId| {
            self.graph[outer.step].group.is_some()
                && is_limited(&self.graph[outer.step])
                && (outer != place || under_way)
        };
        if self.lineage(place).iter().any(protects) {
            return Ok(());
        }
        require!(session.stop != Some(Stop::Interrupt), "started after an interrupt: {place:?}");
        let gated =
            node.parent.is_none() || is_limited(node) || !self.barriers_of(place.step).is_empty();
        require!(
            !session.winding_down || !gated || under_way || self.is_item(place),
            "passed a gate while winding down: {place:?}"
        );
        Ok(())
    }

    /// A host that ends well has finished every step of its own.
    pub(super) fn has_done_all(&self, place: &TaskId) -> Verdict {
        let node = &self.graph[place.step];
        if self.is_member(place) {
            require!(self.has_passed(place), "the host is ok without {place:?}");
            if self.state(place) != Some(State::Ended(Status::Ok)) || node.foreach.is_some() {
                return Ok(());
            }
        }
        if node.allow_failure && !self.is_member(place) {
            return Ok(());
        }
        let inner = node.group.iter().flat_map(|group| group.steps.iter().chain(&group.always));
        inner.into_iter().try_for_each(|&step| self.has_done_all(&TaskId { step, ..place.clone() }))
    }
}
