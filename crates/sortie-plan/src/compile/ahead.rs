//! Decides which steps may be queued on a host behind the step just above them.

use super::Draft;
use crate::uses::root_of;
use crate::{Action, Command, Implied, StepId, Wait};

impl Draft<'_> {
    pub(super) fn mark_sendable_ahead(&mut self) {
        for step in self.graph.ids() {
            self.graph[step].sendable_ahead = self.is_sendable_ahead(step);
        }
    }

    fn is_sendable_ahead(&self, id: StepId) -> bool {
        // A step with an action holds no steps, so if one is just above, it has the previous id.
        let Some(above) = id.0.checked_sub(1).map(StepId) else { return false };
        let (Some(_), Some(command)) = (self.plain_command(id), self.plain_command(above)) else {
            return false;
        };
        let (step, first) = (&self.steps[id.index()], &self.steps[above.index()]);
        let same_user = match (&step.settings.sudo, &first.settings.sudo) {
            (None, None) => true,
            (Some(a), Some(b)) => a.fixed().is_some() && a.fixed() == b.fixed(),
            _ => false,
        };
        let judged_by_exit_code = command.fail_if.is_none()
            && command.changed_if.is_none()
            && command.parse.is_none()
            && first.until.is_none();
        let mut reads = self.written(id).uses.iter().flat_map(|used| &used.reads);
        same_user
            && judged_by_exit_code
            && step.condition.is_none()
            && !reads.any(|reference| root_of(reference) == "steps")
            && self.graph.needs(id).eq([(above, Wait::PerHost)])
    }

    fn precedes_on_change(&self, step: StepId) -> bool {
        let group = self.graph[step].parent.and_then(|parent| self.graph[parent].group.as_ref());
        let last = group.and_then(|group| group.steps.last()).filter(|&&last| last != step);
        last.is_some_and(|last| self.steps[last.index()].implied == Some(Implied::OnChange))
    }

    /// The step's command, if nothing can delay or skip it and no other step can overlap it on its host.
    fn plain_command(&self, id: StepId) -> Option<&Command> {
        let (step, node) = (&self.steps[id.index()], &self.graph[id]);
        let Action::Command(command) = &step.action else { return None };
        let limits = &node.limits;
        let gated = node.own_targets
            || node.barrier
            || node.once
            || !limits.concurrency.is_empty()
            || limits.lock
            || !limits.splay.is_zero()
            || limits.max_failures.is_some();
        let in_turn_on_its_host = self.graph.lineage(id).all(|outer| {
            self.written(outer).order.alone
                && self.graph[outer].foreach.is_none_or(|parallel| parallel == 1)
                && self.steps[outer.index()].settings.delegate.is_none()
        });
        let plain = step.foreach.is_none()
            && step.guards.is_empty()
            && step.timeout.is_none()
            && !step.sensitive
            && !node.excluded
            // What a command may make due must be recorded before the command is sent.
            && !self.graph.lineage(id).any(|inner| self.precedes_on_change(inner));
        (plain && !gated && in_turn_on_its_host).then_some(command)
    }
}
