//! Which `on_change` handlers a change makes due, and what identifies them from one run to the next.

use std::collections::BTreeMap;

use crate::{Implied, Program, Section, StepId};

impl Program {
    pub fn is_on_change(&self, step: StepId) -> bool {
        self[step].implied == Some(Implied::OnChange)
    }

    /// The group that holds the `on_change` of `group`.
    pub fn on_change(&self, group: StepId) -> Option<StepId> {
        let last = *self.graph[group].group.as_ref()?.steps.last()?;
        self.is_on_change(last).then_some(last)
    }

    /// Each `on_change` that a change by `step` makes due, innermost first.
    pub fn handlers_of(&self, step: StepId) -> impl Iterator<Item = StepId> {
        let lineage = self.graph.lineage(step);
        let in_steps = lineage.filter(|&inner| {
            self.graph[inner].section == Section::Steps && !self.is_on_change(inner)
        });
        in_steps.filter_map(|inner| self.on_change(self.graph[inner].parent?))
    }
}

/// The values that handlers read, by name. They say what the handlers act on, so that a restart of one service does not
/// stand for another's.
#[derive(Default)]
pub struct Subject {
    /// Params and items.
    pub given: BTreeMap<String, String>,
    /// Variables of the host, and the fingerprints of the steps whose results they read.
    pub others: BTreeMap<String, String>,
}
