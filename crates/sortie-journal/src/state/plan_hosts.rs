//! Tracks which hosts still belong to a run, since a resume may change its plans.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use crate::event::{StepInfo, TaskRef};
use crate::report::NameMap;

#[derive(Clone, Default)]
pub(super) struct PlanHosts {
    /// The hosts of each plan, by the task that included it.
    plans: HashMap<Option<TaskRef>, Vec<Arc<str>>>,
    /// The plans that have begun in this session.
    begun: HashSet<Option<TaskRef>>,
}

impl PlanHosts {
    /// A resume replaces a plan's hosts, while a retry of the task that includes it adds to them.
    pub(super) fn begin(&mut self, caller: Option<&TaskRef>, hosts: &[Arc<str>]) {
        if caller.is_none() {
            self.begun.clear();
        }
        let known = self.plans.entry(caller.cloned()).or_default();
        if self.begun.insert(caller.cloned()) {
            known.clear();
        }
        known.extend_from_slice(hosts);
    }

    /// Returns the hosts of the run's plan, and of each plan that one of `steps` still includes.
    pub(super) fn hosts(&self, steps: &NameMap<StepInfo>) -> HashSet<&str> {
        let is_there = |caller: &TaskRef| steps.get(&caller.step).is_some_and(includes_a_plan);
        let plans = self.plans.iter().filter(|(caller, _)| caller.as_ref().is_none_or(is_there));
        plans.flat_map(|(_, hosts)| hosts).map(|host| &**host).collect()
    }
}

/// Whether the step includes a plan during the run, with its own inventory. Any other `plan` step is a group.
pub(super) fn includes_a_plan(step: &StepInfo) -> bool {
    step.action == "plan" && !step.group
}
