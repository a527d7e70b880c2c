//! Hosts that have left the inventory since an earlier session. The steps that they finished still count, and no other
//! host waits for the rest.

use std::collections::BTreeSet;

use sortie_plan::{Graph, HostId, Section, StepId};

use super::Scheduler;
use crate::barriers::Ending;
use crate::frame::Failure;
use crate::graph_info::list;
use crate::history::{GroupState, RecordId, RecordTree};
use crate::hosts::HostStates;
use crate::protocol::TaskId;

/// The batches that earlier sessions started, without the hosts that will never finish them. If that empties the last
/// batch, it is formed again, so that another host replaces a departed canary.
pub(super) fn remaining_batches(
    graph: &Graph,
    history: &RecordTree,
    hosts: &HostStates,
    step: StepId,
) -> Vec<BTreeSet<HostId>> {
    let is_lost = |host| {
        let record = |step| history.find(graph, &TaskId { host, step, items: Vec::new() });
        let records = graph.lineage(step).filter_map(record).map(|id| &history[id]);
        let outermost = records.filter(|it| it.is_kept(graph) || it.restarts()).last();
        hosts.contains(host)
            && hosts[host].departed
            && !outermost.is_some_and(|it| it.is_kept(graph))
    };
    let mut batches = history.batches(step).to_vec();
    batches.iter_mut().for_each(|batch| batch.retain(|&host| !is_lost(host)));
    while batches.pop_if(|batch| batch.is_empty()).is_some() {}
    batches
}

impl Scheduler {
    /// Ends a departed host without starting anything or charging a budget.
    pub(super) fn end_departed(&mut self, root: StepId, host: HostId, past: Option<RecordId>) {
        let finished = self.mark_departed(root, host, past);
        self.hosts[host].finished = Some(finished);
        let has_failed = past.is_some_and(|past| self.lasting_failure(past).is_some());
        if finished || (!has_failed && self.skip_host(host)) {
            return;
        }
        let summary = self.history.summary(past);
        let task = TaskId { host, step: root, items: Vec::new() };
        self.hosts[host].unknown = summary.running || summary.unknown;
        self.hosts[host].failure = Some(Failure { unreachable: true, ..Failure::at(task) });
    }

    /// Returns whether the host had nothing left to do at or inside the step.
    fn mark_departed(&mut self, step: StepId, host: HostId, past: Option<RecordId>) -> bool {
        let record = past.map(|past| &self.history[past]);
        if record.is_some_and(|record| record.is_kept(&self.graph)) {
            self.mark_as_recorded(step, host, past, Ending::Absent);
            return true;
        }
        let entered = record.is_some_and(|record| record.group != GroupState::Unentered);
        // The group's handlers may have undone the steps inside it.
        let past = past.filter(|&past| !self.history[past].restarts());
        let is_member = self.info.is_member(&self.graph, step, host);
        if entered && is_member {
            self.barriers.enter(&self.graph, &self.info, step, host);
        }
        // The host may still be out of service, so it keeps its `per` slots.
        for &limited in &self.info[step].limited_steps {
            if let Some(slots) = &mut self.limits[limited.index()].slots {
                slots.close_claims(host, false);
            }
        }
        self.mark_done(step, host, Ending::Absent);
        let mut finished = !is_member || self.graph[step].excluded;
        for inner in list(&self.graph[step], Section::Steps).to_vec() {
            finished &= self.mark_departed(inner, host, self.history.child(past, inner, None));
        }
        finished
    }
}
