//! What earlier sessions of a run did. Their events are folded into one tree of records per host.

mod resume_queries;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Index;

use sortie_plan::{Graph, HostId, Section, StepId};

use crate::protocol::{SchedulerEvent, Status, TaskId};

/// The state that a resume starts from.
#[derive(Clone, Debug, Default)]
pub struct History {
    /// A record always comes before its children.
    records: Vec<Record>,
    roots: BTreeMap<(HostId, StepId), RecordId>,
    /// The hosts of each batch that has started.
    batches: BTreeMap<StepId, Vec<BTreeSet<HostId>>>,
    /// Hosts that did not finish a step with a `per` limit, and whether they failed while working in it. This is kept
    /// outside the records, so that it survives a restart of an enclosing group.
    unfinished: BTreeMap<(StepId, HostId), bool>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct RecordId(u32);

/// A step, or one iteration of it, on one host.
#[derive(Clone, Debug)]
pub(crate) struct Record {
    pub step: StepId,
    pub item: Option<u32>,
    parent: Option<RecordId>,
    /// These are sorted by step, then by item.
    pub children: Vec<RecordId>,
    /// The number of the latest attempt.
    pub attempt: u32,
    pub attempts_left: Option<u32>,
    pub state: RecordState,
    pub group: GroupState,
    /// The task whose failure cut the group short.
    pub failure: Option<Box<TaskId>>,
    pub summary: RecordSummary,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum RecordState {
    Fresh,
    /// The step has begun and not ended, and no attempt of its own is running.
    Open,
    Running,
    Ended(Status),
}

/// How far a group's latest attempt got.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum GroupState {
    Unentered,
    Steps,
    HandlersAfterSuccess,
    HandlersAfterCutShort,
    /// The attempt failed, and another was due.
    RetryDue,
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

impl Record {
    pub fn is_kept(&self, graph: &Graph) -> bool {
        match self.state {
            RecordState::Ended(Status::Ok | Status::Skipped) => true,
            RecordState::Ended(Status::Failed) => graph[self.step].allow_failure,
            _ => false,
        }
    }

    pub fn has_failed(&self) -> bool {
        self.state == RecordState::Ended(Status::Failed)
    }

    pub fn restarts(&self) -> bool {
        matches!(self.group, GroupState::HandlersAfterCutShort | GroupState::RetryDue)
    }

    fn key(&self) -> (StepId, Option<u32>) {
        (self.step, self.item)
    }
}

impl History {
    /// Adds the next event of an earlier session.
    pub fn apply(&mut self, graph: &Graph, event: &SchedulerEvent) {
        match event {
            SchedulerEvent::Started { task, attempt } => {
                let Some(id) = self.reopen(graph, task) else { return };
                let record = self.get_mut(id);
                record.state = RecordState::Running;
                record.attempt = *attempt;
            }
            SchedulerEvent::Entered { task, attempt } => {
                let Some(id) = self.reopen(graph, task) else { return };
                self.forget_inside(id);
                let record = self.get_mut(id);
                record.group = GroupState::Steps;
                record.failure = None;
                record.attempt = *attempt;
            }
            SchedulerEvent::HandlersBegan { task, cut_short, failure } => {
                let Some(id) = self.reopen(graph, task) else { return };
                for child in self[id].children.clone() {
                    if graph[self[child].step].section == Section::Steps {
                        self.close(child);
                    }
                }
                let record = self.get_mut(id);
                record.group = if *cut_short {
                    GroupState::HandlersAfterCutShort
                } else {
                    GroupState::HandlersAfterSuccess
                };
                record.failure = failure.clone().map(Box::new);
            }
            SchedulerEvent::Retrying { task, attempts_left, .. } => {
                let Some(id) = self.reopen(graph, task) else { return };
                let record = self.get_mut(id);
                record.attempts_left = Some(*attempts_left);
                if graph[task.step].group.is_some() {
                    record.group = GroupState::RetryDue;
                }
            }
            SchedulerEvent::Ended { task, status, .. } => self.end(graph, task, *status),
            SchedulerEvent::BatchStarted { step, number, hosts, .. } => {
                let batches = self.batches.entry(*step).or_default();
                let index = number.saturating_sub(1) as usize;
                // The batch was formed again because all its hosts left the inventory. If they return, they get a later
                // batch.
                if batches
                    .get(index)
                    .is_some_and(|batch| !hosts.iter().any(|host| batch.contains(host)))
                {
                    batches.truncate(index);
                }
                batches.resize_with(batches.len().max(index + 1), BTreeSet::new);
                batches[index].extend(hosts);
            }
            SchedulerEvent::Waiting { .. }
            | SchedulerEvent::Paused { .. }
            | SchedulerEvent::WindingDown(_)
            | SchedulerEvent::HostEnded { .. } => {}
        }
    }

    fn end(&mut self, graph: &Graph, task: &TaskId, status: Status) {
        let Some(id) = self.insert(graph, task) else { return };
        let node = &graph[task.step];
        let record = self.get_mut(id);
        // An attempt that never began does not count. With `allow_failure` it might have been killed instead, so it
        // counts.
        if status == Status::NotRun && record.state == RecordState::Running && !node.allow_failure {
            record.attempt = record.attempt.saturating_sub(1);
        }
        if status == Status::Failed {
            record.attempts_left = None;
        }
        let (whole, worked) = (
            record.item.is_none(),
            matches!(record.state, RecordState::Open | RecordState::Running),
        );
        self.close(id);
        self.get_mut(id).state = RecordState::Ended(status);

        if whole && node.limits.concurrency.iter().any(|window| window.per) {
            let key = (task.step, task.host);
            let allowed = graph.lineage(task.step).any(|step| graph[step].allow_failure);
            match status {
                Status::Failed if !allowed => *self.unfinished.entry(key).or_default() |= worked,
                Status::Unknown => drop(self.unfinished.insert(key, true)),
                Status::NotRun if worked => drop(self.unfinished.entry(key).or_insert(false)),
                Status::NotRun => {}
                Status::Ok | Status::Skipped | Status::Failed => drop(self.unfinished.remove(&key)),
            }
        }
    }

    /// Marks a record and the records inside it as not run, if they are still in progress.
    fn close(&mut self, id: RecordId) {
        if matches!(self[id].state, RecordState::Open | RecordState::Running) {
            self.get_mut(id).state = RecordState::Ended(Status::NotRun);
            for child in self[id].children.clone() {
                self.close(child);
            }
        }
    }

    /// Resets the records inside a group. Attempt numbers stay, so that no task uses a number twice.
    fn forget_inside(&mut self, id: RecordId) {
        for child in self[id].children.clone() {
            let record = self.get_mut(child);
            record.state = RecordState::Fresh;
            record.group = GroupState::Unentered;
            record.attempts_left = None;
            record.failure = None;
            self.forget_inside(child);
        }
    }

    /// Marks the task and its enclosing groups as in progress.
    fn reopen(&mut self, graph: &Graph, task: &TaskId) -> Option<RecordId> {
        let id = self.insert(graph, task)?;
        let mut next = Some(id);
        while let Some(id) = next {
            self.get_mut(id).state = RecordState::Open;
            next = self[id].parent;
        }
        Some(id)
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
        self.records.push(Record {
            step,
            item,
            parent,
            children: Vec::new(),
            attempt: 0,
            attempts_left: None,
            state: RecordState::Fresh,
            group: GroupState::Unentered,
            failure: None,
            summary: RecordSummary::default(),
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

    fn get_mut(&mut self, id: RecordId) -> &mut Record {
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

    /// Fills in every record's summary. Call it after the last event has been applied.
    pub(crate) fn summarise(&mut self, graph: &Graph) {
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

impl Index<RecordId> for History {
    type Output = Record;

    fn index(&self, id: RecordId) -> &Record {
        &self.records[id.0 as usize]
    }
}

/// The keys of the records from the root down to `task`, or `None` if the task does not fit the current plan.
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
