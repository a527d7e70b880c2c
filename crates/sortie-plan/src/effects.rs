//! Which steps can change something, as far as the plan itself says.

use crate::{Action, Effect, Program, Step, StepId};

impl Step {
    /// Whether `env`, `sudo` and the other settings apply to anything that the step itself does.
    pub(crate) fn uses_settings(&self) -> bool {
        let runs_nothing = self.action.is_group()
            || matches!(
                self.action,
                Action::Print(_) | Action::Assert { .. } | Action::Approve { .. }
            );
        !runs_nothing || !self.guards.is_empty()
    }

    /// Whether the step can change anything by itself, not counting the steps inside it.
    pub fn may_change(&self) -> bool {
        self.guards.marker.is_some() || self.action.may_change()
    }
}

impl Action {
    pub fn may_change(&self) -> bool {
        match self {
            Self::Command(command) => !command.read_only,
            Self::State(call) => call.effect() != Effect::ReadOnly,
            Self::Reboot { .. } | Self::PlanWithInventory { .. } => true,
            Self::Group
            | Self::Plan { .. }
            | Self::Wait(_)
            | Self::Ping
            | Self::Reconnect
            | Self::Print(_)
            | Self::Assert { .. }
            | Self::Approve { .. } => false,
        }
    }
}

impl Program {
    /// Whether the steps that the filters keep change nothing.
    pub fn is_read_only(&self) -> bool {
        self.kept_steps().all(|step| match self.later.get(&step) {
            Some(included) => self[step].guards.marker.is_none() && included.is_read_only(),
            None => !self[step].may_change(),
        })
    }

    /// Whether a step that the filters keep has a `lock`.
    pub fn takes_a_lock(&self) -> bool {
        self.kept_steps().any(|step| {
            self[step].lock.is_some() || self.later.get(&step).is_some_and(|it| it.takes_a_lock())
        })
    }

    fn kept_steps(&self) -> impl Iterator<Item = StepId> {
        self.graph.ids().filter(|&step| !self.graph[step].excluded)
    }
}
