//! A history arranged as one tree of records for each host, in the shape of the graph that is about to run.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::{Deref, Index};

use sortie_plan::{Graph, HostId, StepId};

use super::{GroupState, History, Record, RecordState};
use crate::protocol::{Status, TaskId};

#[derive(Debug)]
pub(crate) struct RecordTree {
    /// A record always comes before its children.
    records: Vec<TreeRecord>,
    roots: BTreeMap<(HostId, StepId), RecordId>,
    batches: BTreeMap<StepId, Vec<BTreeSet<HostId>>>,
    unfinished: BTreeMap<(StepId, HostId), bool>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct RecordId(u32);

#[derive(Debug)]
pub(crate) struct TreeRecord {
    pub step: StepId,
    pub item: Option<u32>,
    parent: Option<RecordId>,
    /// These are sorted by step, then by item.
    pub children: Vec<RecordId>,
    pub summary: RecordSummary,
    record: Record,
}

/// Facts about a record together with all the records inside it.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct RecordSummary {
    pub running: bool,
    pub unknown: bool,
    /// A resume must return to the step in any case, to reattach to a task or to run handlers.
    pub must_resume: bool,
    /// `must_resume` is set, or the step was in progress when the session ended.
    pub resumed: bool,
    /// The step's `if` can no longer skip it.
    pub begun: bool,
    /// Some task has reached the host.
    pub worked: bool,
}

impl TreeRecord {
    pub fn is_kept(&self, graph: &Graph) -> bool {
        self.is_finished(graph[self.step].allow_failure)
    }

    fn key(&self) -> (StepId, Option<u32>) {
        (self.step, self.item)
    }
}

impl Deref for TreeRecord {
    type Target = Record;

    fn deref(&self) -> &Record {
        &self.record
    }
}

impl RecordTree {
    /// Leaves out the records of tasks that `graph` does not have.
    pub(crate) fn new(graph: &Graph, history: History) -> Self {
        let History { records, batches, mut unfinished } = history;
        unfinished.retain(|&(step, _), _| {
            step.index() < graph.len() && graph[step].limits.concurrency.iter().any(|it| it.per)
        });
        let mut tree = Self { records: Vec::new(), roots: BTreeMap::new(), batches, unfinished };
        for (task, record) in records {
            if let Some(id) = tree.insert(graph, &task) {
                tree.get_mut(id).record = record;
            }
        }
        tree.summarise(graph);
        tree
    }

    fn insert(&mut self, graph: &Graph, task: &TaskId) -> Option<RecordId> {
        let mut parent = None;
        for key in path(graph, task)? {
            let known = self.look_up(task.host, parent, key);
            parent = Some(known.unwrap_or_else(|| self.add(task.host, parent, key)));
        }
        parent
    }

    fn add(
        &mut self,
        host: HostId,
        parent: Option<RecordId>,
        (step, item): (StepId, Option<u32>),
    ) -> RecordId {
        let id = RecordId(self.records.len() as u32);
        self.records.push(TreeRecord {
            step,
            item,
            parent,
            children: Vec::new(),
            summary: RecordSummary::default(),
            record: Record::default(),
        });
        match parent {
            Some(parent) => {
                let at = self[parent]
                    .children
                    .partition_point(|&child| self[child].key() < (step, item));
                self.get_mut(parent).children.insert(at, id);
            }
            None => drop(self.roots.insert((host, step), id)),
        }
        id
    }

    fn look_up(
        &self,
        host: HostId,
        parent: Option<RecordId>,
        key: (StepId, Option<u32>),
    ) -> Option<RecordId> {
        match parent {
            Some(_) => self.child(parent, key.0, key.1),
            None => self.root(host, key.0),
        }
    }

    fn get_mut(&mut self, id: RecordId) -> &mut TreeRecord {
        &mut self.records[id.0 as usize]
    }

    pub(crate) fn root(&self, host: HostId, step: StepId) -> Option<RecordId> {
        self.roots.get(&(host, step)).copied()
    }

    pub(crate) fn child(
        &self,
        parent: Option<RecordId>,
        step: StepId,
        item: Option<u32>,
    ) -> Option<RecordId> {
        let children = &self[parent?].children;
        children
            .binary_search_by_key(&(step, item), |&child| self[child].key())
            .ok()
            .map(|at| children[at])
    }

    pub(crate) fn find(&self, graph: &Graph, task: &TaskId) -> Option<RecordId> {
        if self.records.is_empty() {
            return None;
        }
        path(graph, task)?
            .into_iter()
            .try_fold(None, |parent, key| self.look_up(task.host, parent, key).map(Some))?
    }

    pub(crate) fn task(&self, host: HostId, id: RecordId) -> TaskId {
        let lineage = std::iter::successors(Some(id), |&id| self[id].parent);
        let mut items: Vec<u32> = lineage.filter_map(|id| self[id].item).collect();
        items.reverse();
        TaskId { host, step: self[id].step, items }
    }

    pub(crate) fn summary(&self, id: Option<RecordId>) -> RecordSummary {
        id.map(|id| self[id].summary).unwrap_or_default()
    }

    /// How many tasks at or inside a record have an unknown outcome.
    pub(crate) fn unknown_tasks(&self, id: RecordId) -> usize {
        if !self[id].summary.unknown {
            return 0;
        }
        self[id].children.iter().map(|&child| self.unknown_tasks(child)).sum::<usize>().max(1)
    }

    pub(crate) fn batches(&self, step: StepId) -> &[BTreeSet<HostId>] {
        self.batches.get(&step).map_or(&[], Vec::as_slice)
    }

    pub(crate) fn unfinished(&self) -> impl Iterator<Item = (StepId, HostId, bool)> {
        self.unfinished.iter().map(|(&(step, host), &failed)| (step, host, failed))
    }

    fn summarise(&mut self, graph: &Graph) {
        for index in (0..self.records.len()).rev() {
            let record = &self.records[index];
            let node = &graph[record.step];
            let inside = |test: fn(RecordSummary) -> bool| {
                record.children.iter().any(|&child| test(self[child].summary))
            };
            let is_action = node.group.is_none() && record.item.is_some() == node.foreach.is_some();
            let worked =
                inside(|it| it.worked) || (is_action && record.attempt > 0 && !record.has_failed());
            let mut summary = RecordSummary { worked, ..RecordSummary::default() };
            if !record.is_kept(graph) {
                let (open, entered) =
                    (record.state == RecordState::Open, record.group != GroupState::Unentered);
                summary.running =
                    inside(|it| it.running) || (is_action && record.state == RecordState::Running);
                summary.unknown = inside(|it| it.unknown)
                    || (is_action && record.state == RecordState::Ended(Status::Unknown));
                summary.must_resume = summary.running
                    || summary.unknown
                    || (open && entered)
                    || inside(|it| it.must_resume);
                summary.resumed = summary.must_resume || open;
                summary.begun = summary.must_resume || entered || inside(|it| it.begun);
            }
            self.records[index].summary = summary;
        }
    }
}

impl Index<RecordId> for RecordTree {
    type Output = TreeRecord;

    fn index(&self, id: RecordId) -> &TreeRecord {
        &self.records[id.0 as usize]
    }
}

/// The keys of the records from the root down to `task`, or `None` if the task does not fit the graph.
fn path(graph: &Graph, task: &TaskId) -> Option<Vec<(StepId, Option<u32>)>> {
    if task.step.index() >= graph.len() {
        return None;
    }
    let lineage: Vec<StepId> = graph.lineage(task.step).collect();
    let mut items = task.items.iter();
    let mut keys = Vec::with_capacity(lineage.len());
    for &step in lineage.iter().rev() {
        keys.push((step, None));
        if graph[step].foreach.is_some() {
            match items.next() {
                Some(&item) => keys.push((step, Some(item))),
                None if step == task.step => {}
                None => return None,
            }
        }
    }
    items.next().is_none().then_some(keys)
}
