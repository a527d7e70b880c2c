//! Tells what a resume would keep, restart or continue, before the resume starts.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use sortie_plan::{Graph, HostId, Section, StepId};

use super::{GroupState, History, Record, RecordState, path};
use crate::protocol::{Status, TaskId};

impl History {
    /// Whether the task has finished, and a resume would not run it again.
    pub fn keeps(&self, graph: &Graph, task: &TaskId) -> bool {
        self.find(graph, task).is_some_and(
            |id| matches!(self[id].state, RecordState::Ended(status) if status != Status::NotRun),
        ) && self.kept_or_restarted(graph, task).is_some_and(|record| record.is_kept(graph))
    }

    /// Whether a resume restarts the task itself or a group that encloses it.
    pub fn restarts(&self, graph: &Graph, task: &TaskId) -> bool {
        self.kept_or_restarted(graph, task).is_some_and(|record| !record.is_kept(graph))
    }

    /// The sections of groups that a resume would not run again (in a loop, for at least one item), and on which hosts.
    /// Sections nested inside them are left out.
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

    /// The groups that a resume would continue or restart whatever their `if` says, and on which hosts.
    pub fn begun_groups(&self, graph: &Graph) -> BTreeMap<StepId, BTreeSet<HostId>> {
        let mut groups = BTreeMap::<_, BTreeSet<_>>::new();
        for (host, record) in self.reachable_groups(graph) {
            if record.group != GroupState::Unentered && !record.is_kept(graph) {
                groups.entry(record.step).or_default().insert(host);
            }
        }
        groups
    }

    /// The records of all groups, except those inside a group that is kept or restarted as a whole.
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

    /// The outermost record, at or above `task`, that is kept or restarted as a whole.
    fn kept_or_restarted(&self, graph: &Graph, task: &TaskId) -> Option<&Record> {
        let mut parent = None;
        for key in path(graph, task)? {
            let id = self.look_up(task.host, parent, key)?;
            if self[id].is_kept(graph) || self[id].restarts() {
                return Some(&self[id]);
            }
            parent = Some(id);
        }
        None
    }
}
