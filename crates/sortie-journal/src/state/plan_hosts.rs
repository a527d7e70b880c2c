//! Tracks which hosts still belong to a run, since a resume may change its plans.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use crate::event::{KeyChanges, StepInfo, TaskRef};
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

    pub(super) fn rename(&mut self, caller: Option<&TaskRef>, keys: &KeyChanges) {
        let renamed =
            |(task, hosts): (Option<_>, _)| (task.map(|it| keys.of_task(caller, &it)), hosts);
        self.plans = self.plans.drain().map(renamed).collect();
    }

    /// Returns the hosts of the run's plan, and of each plan that one of `steps` still includes.
    pub(super) fn hosts(&self, steps: &NameMap<StepInfo>) -> HashSet<&str> {
        let is_there =
            |caller: &TaskRef| steps.get(&caller.step).is_some_and(StepInfo::includes_a_plan);
        let plans = self.plans.iter().filter(|(caller, _)| caller.as_ref().is_none_or(is_there));
        plans.flat_map(|(_, hosts)| hosts).map(|host| &**host).collect()
    }
}
