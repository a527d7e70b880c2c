//! Hosts that have left the inventory since an earlier session. What they finished counts, and the rest holds nobody up.

use std::collections::BTreeSet;

use sortie_plan::{Graph, HostId, Section, StepId};

use super::Scheduler;
use crate::barriers::Mark;
use crate::frame::Failure;
use crate::history::{GroupState, History, RecordId};
use crate::hosts::HostStates;
use crate::protocol::TaskId;
use crate::shape::list;

/// The batches that earlier sessions started, less the hosts that will never finish theirs.
/// A last batch that is left empty is cut afresh, so that a lost canary gets a successor.
pub(super) fn remaining_cuts(
    graph: &Graph,
    history: &History,
    hosts: &HostStates,
    step: StepId,
) -> Vec<BTreeSet<HostId>> {
    let is_lost = |host| {
        hosts.contains(host)
            && hosts[host].departed
            && !history.keeps(graph, &TaskId { host, step, items: Vec::new() })
    };
    let mut cuts = history.cuts(step).to_vec();
    cuts.iter_mut().for_each(|cut| cut.retain(|&host| !is_lost(host)));
    while cuts.pop_if(|cut| cut.is_empty()).is_some() {}
    cuts
}

impl Scheduler {
    /// Ends the host with nothing started, and charges no budget.
    pub(super) fn leave_out(&mut self, root: StepId, host: HostId, past: Option<RecordId>) {
        let finished = self.settle_departed(root, host, past);
        self.hosts[host].finished = Some(finished);
        let has_failed = past.is_some_and(|past| self.lasting_failure(past).is_some());
        if finished || (!has_failed && self.skip_host(host)) {
            return;
        }
        let summary = self.history.summary(past);
        let place = TaskId { host, step: root, items: Vec::new() };
        self.hosts[host].unknown = summary.running || summary.unknown;
        self.hosts[host].failure = Some(Failure { unreachable: true, ..Failure::at(place) });
    }

    /// Returns whether the host had nothing left to do at or inside the step.
    fn settle_departed(&mut self, step: StepId, host: HostId, past: Option<RecordId>) -> bool {
        let record = past.map(|past| &self.history[past]);
        if record.is_some_and(|record| record.is_kept(&self.graph)) {
            self.settle_as_recorded(step, host, past, Mark::Absent);
            return true;
        }
        let entered = record.is_some_and(|record| record.group != GroupState::Unentered);
        // Handlers may have undone what is inside.
        let past = past.filter(|&past| !self.history[past].restarts());
        let is_member = self.shape.is_member(&self.graph, step, host);
        if entered && is_member {
            self.barriers.enter(&self.graph, &self.shape, step, host);
        }
        self.settle(step, host, Mark::Absent);
        let mut finished = !is_member || self.graph[step].excluded;
        for inner in list(&self.graph[step], Section::Steps).to_vec() {
            finished &= self.settle_departed(inner, host, self.history.child(past, inner, None));
        }
        finished
    }
}
