//! What a resume would keep, restart or go on with, for those who must know before it starts.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use sortie_plan::{Graph, HostId, Section, StepId};

use super::{GroupState, History, Record, State, path};
use crate::protocol::{Status, TaskId};

impl History {
    /// Whether `place` has finished, and a resume would not run it again.
    pub fn keeps(&self, graph: &Graph, place: &TaskId) -> bool {
        self.find(graph, place).is_some_and(
            |id| matches!(self[id].state, State::Ended(status) if status != Status::NotRun),
        ) && self.deciding(graph, place).is_some_and(|record| record.is_kept(graph))
    }

    /// Whether `place` is, or lies in, a group that a resume restarts.
    pub fn restarts(&self, graph: &Graph, place: &TaskId) -> bool {
        self.deciding(graph, place).is_some_and(|record| !record.is_kept(graph))
    }

    /// The lists that a resume would not go through again, for one item at least, and on which hosts.
    /// The lists inside them are left out.
    pub fn ended_lists(&self, graph: &Graph) -> HashMap<(StepId, Section), BTreeSet<HostId>> {
        let mut lists = HashMap::<_, BTreeSet<_>>::new();
        for (host, record) in self.reachable_groups(graph) {
            let ended: &[_] = match record.group {
                _ if record.is_kept(graph) => &[Section::Steps, Section::Always],
                GroupState::HandlersAfterSuccess => &[Section::Steps],
                _ => &[],
            };
            for &section in ended {
                lists.entry((record.step, section)).or_default().insert(host);
            }
        }
        lists
    }

    /// The groups that a resume would go on with or restart, whatever their `if` says, and on which hosts.
    pub fn begun_groups(&self, graph: &Graph) -> BTreeMap<StepId, BTreeSet<HostId>> {
        let mut groups = BTreeMap::<_, BTreeSet<_>>::new();
        for (host, record) in self.reachable_groups(graph) {
            if record.group != GroupState::Unentered && !record.is_kept(graph) {
                groups.entry(record.step).or_default().insert(host);
            }
        }
        groups
    }

    /// The records of groups, but for those inside one that is kept or restarted as a whole.
    fn reachable_groups(&self, graph: &Graph) -> impl Iterator<Item = (HostId, &Record)> {
        let mut next: Vec<_> = self.roots.iter().map(|(&(host, _), &id)| (host, id)).collect();
        let records = std::iter::from_fn(move || {
            let (host, id) = next.pop()?;
            let record = &self[id];
            if !record.is_kept(graph) && !record.restarts() {
                next.extend(record.children.iter().map(|&child| (host, child)));
            }
            Some((host, record))
        });
        records.filter(|(_, record)| graph[record.step].group.is_some())
    }

    /// The outermost record at or round `place` that is kept or restarted as a whole.
    fn deciding(&self, graph: &Graph, place: &TaskId) -> Option<&Record> {
        let mut parent = None;
        for key in path(graph, place)? {
            let id = self.look_up(place.host, parent, key)?;
            if self[id].is_kept(graph) || self[id].restarts() {
                return Some(&self[id]);
            }
            parent = Some(id);
        }
        None
    }
}
