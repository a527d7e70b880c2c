//! What earlier sessions of a run did, folded from their notes into a tree of records per host.

mod outlook;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Index;

use sortie_plan::{Graph, HostId, Section, StepId};

use crate::protocol::{SchedulerEvent, Status, TaskId};

/// The state that a resume starts from.
#[derive(Clone, Debug, Default)]
pub struct History {
    /// A record always comes before the records inside it.
    records: Vec<Record>,
    roots: BTreeMap<(HostId, StepId), RecordId>,
    /// The hosts of each batch that has started.
    cuts: BTreeMap<StepId, Vec<BTreeSet<HostId>>>,
    /// Hosts that left a step with a `per` limit unfinished, and whether they failed while working in it.
    /// It is apart from the records, so that it outlives the restart of a group round the step.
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
    /// Sorted by step, then item.
    pub children: Vec<RecordId>,
    /// The number of its latest attempt.
    pub attempt: u32,
    pub attempts_left: Option<u32>,
    pub state: State,
    pub group: GroupState,
    /// What cut the group short.
    pub failure: Option<Box<TaskId>>,
    pub summary: Summary,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum State {
    Fresh,
    /// Begun and not ended, with no attempt of its own running.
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
    HandlersAfterCut,
    /// It failed, and another attempt was due.
    Spent,
}

/// What holds for a record and all that is inside it.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Summary {
    pub running: bool,
    pub unknown: bool,
    /// A resume must return to it, whatever else happens: to reattach, or to run its handlers.
    pub owed: bool,
    /// It is owed, or was in progress when the session ended.
    pub resumed: bool,
    /// Its `if` can no longer skip it.
    pub begun: bool,
    /// Some task has reached the host.
    pub worked: bool,
}

impl Record {
    pub fn is_kept(&self, graph: &Graph) -> bool {
        match self.state {
            State::Ended(Status::Ok | Status::Skipped) => true,
            State::Ended(Status::Failed) => graph[self.step].allow_failure,
            _ => false,
        }
    }

    pub fn has_failed(&self) -> bool {
        self.state == State::Ended(Status::Failed)
    }

    pub fn restarts(&self) -> bool {
        matches!(self.group, GroupState::HandlersAfterCut | GroupState::Spent)
    }

    fn key(&self) -> (StepId, Option<u32>) {
        (self.step, self.item)
    }
}

impl History {
    /// Takes in the next note of an earlier session.
    pub fn apply(&mut self, graph: &Graph, note: &SchedulerEvent) {
        match note {
            SchedulerEvent::Started { place, attempt } => {
                let Some(id) = self.reopen(graph, place) else { return };
                let record = self.get_mut(id);
                record.state = State::Running;
                record.attempt = *attempt;
            }
            SchedulerEvent::Entered { place, attempt } => {
                let Some(id) = self.reopen(graph, place) else { return };
                self.forget_inside(id);
                let record = self.get_mut(id);
                record.group = GroupState::Steps;
                record.failure = None;
                record.attempt = *attempt;
            }
            SchedulerEvent::HandlersBegan { place, cut_short, failure } => {
                let Some(id) = self.reopen(graph, place) else { return };
                for child in self[id].children.clone() {
                    if graph[self[child].step].section == Section::Steps {
                        self.close(child);
                    }
                }
                let record = self.get_mut(id);
                record.group = if *cut_short {
                    GroupState::HandlersAfterCut
                } else {
                    GroupState::HandlersAfterSuccess
                };
                record.failure = failure.clone().map(Box::new);
            }
            SchedulerEvent::Retrying { place, attempts_left, .. } => {
                let Some(id) = self.reopen(graph, place) else { return };
                let record = self.get_mut(id);
                record.attempts_left = Some(*attempts_left);
                if graph[place.step].group.is_some() {
                    record.group = GroupState::Spent;
                }
            }
            SchedulerEvent::Ended { place, status, .. } => self.end(graph, place, *status),
            SchedulerEvent::BatchStarted { step, number, hosts, .. } => {
                let cuts = self.cuts.entry(*step).or_default();
                let index = number.saturating_sub(1) as usize;
                // It was cut afresh, as all its hosts had left. If they return, they get a later batch.
                if cuts.get(index).is_some_and(|cut| !hosts.iter().any(|host| cut.contains(host))) {
                    cuts.truncate(index);
                }
                cuts.resize_with(cuts.len().max(index + 1), BTreeSet::new);
                cuts[index].extend(hosts);
            }
            SchedulerEvent::Waiting { .. }
            | SchedulerEvent::Paused { .. }
            | SchedulerEvent::WindingDown(_)
            | SchedulerEvent::HostEnded { .. } => {}
        }
    }

    fn end(&mut self, graph: &Graph, place: &TaskId, status: Status) {
        let Some(id) = self.insert(graph, place) else { return };
        let node = &graph[place.step];
        let record = self.get_mut(id);
        // An attempt that never began doesn't count. With `allow_failure`, a killed one looks the same.
        if status == Status::NotRun && record.state == State::Running && !node.allow_failure {
            record.attempt = record.attempt.saturating_sub(1);
        }
        if status == Status::Failed {
            record.attempts_left = None;
        }
        let (whole, worked) =
            (record.item.is_none(), matches!(record.state, State::Open | State::Running));
        self.close(id);
        self.get_mut(id).state = State::Ended(status);

        if whole && node.limits.concurrency.iter().any(|window| window.per) {
            let key = (place.step, place.host);
            let allowed = graph.lineage(place.step).any(|step| graph[step].allow_failure);
            match status {
                Status::Failed if !allowed => *self.unfinished.entry(key).or_default() |= worked,
                Status::Unknown => drop(self.unfinished.insert(key, true)),
                Status::NotRun if worked => drop(self.unfinished.entry(key).or_insert(false)),
                Status::NotRun => {}
                Status::Ok | Status::Skipped | Status::Failed => drop(self.unfinished.remove(&key)),
            }
        }
    }

    /// Marks whatever is still in progress at or inside a record as not run.
    fn close(&mut self, id: RecordId) {
        if matches!(self[id].state, State::Open | State::Running) {
            self.get_mut(id).state = State::Ended(Status::NotRun);
            for child in self[id].children.clone() {
                self.close(child);
            }
        }
    }

    /// Attempt numbers stay, so that no place ever uses one twice.
    fn forget_inside(&mut self, id: RecordId) {
        for child in self[id].children.clone() {
            let record = self.get_mut(child);
            record.state = State::Fresh;
            record.group = GroupState::Unentered;
            record.attempts_left = None;
            record.failure = None;
            self.forget_inside(child);
        }
    }

    /// Marks `place` and the groups round it as in progress.
    fn reopen(&mut self, graph: &Graph, place: &TaskId) -> Option<RecordId> {
        let id = self.insert(graph, place)?;
        let mut next = Some(id);
        while let Some(id) = next {
            self.get_mut(id).state = State::Open;
            next = self[id].parent;
        }
        Some(id)
    }

    fn insert(&mut self, graph: &Graph, place: &TaskId) -> Option<RecordId> {
        let mut parent = None;
        for key in path(graph, place)? {
            let known = self.look_up(place.host, parent, key);
            parent = Some(known.unwrap_or_else(|| self.add(place.host, parent, key)));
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
            state: State::Fresh,
            group: GroupState::Unentered,
            failure: None,
            summary: Summary::default(),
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

    pub(crate) fn find(&self, graph: &Graph, place: &TaskId) -> Option<RecordId> {
        if self.records.is_empty() {
            return None;
        }
        path(graph, place)?
            .into_iter()
            .try_fold(None, |parent, key| self.look_up(place.host, parent, key).map(Some))?
    }

    pub(crate) fn place(&self, host: HostId, id: RecordId) -> TaskId {
        let lineage = std::iter::successors(Some(id), |&id| self[id].parent);
        let mut items: Vec<u32> = lineage.filter_map(|id| self[id].item).collect();
        items.reverse();
        TaskId { host, step: self[id].step, items }
    }

    pub(crate) fn summary(&self, id: Option<RecordId>) -> Summary {
        id.map(|id| self[id].summary).unwrap_or_default()
    }

    /// How many tasks at or inside a record are unknown.
    pub(crate) fn unknown_tasks(&self, id: RecordId) -> usize {
        if !self[id].summary.unknown {
            return 0;
        }
        self[id].children.iter().map(|&child| self.unknown_tasks(child)).sum::<usize>().max(1)
    }

    pub(crate) fn cuts(&self, step: StepId) -> &[BTreeSet<HostId>] {
        self.cuts.get(&step).map_or(&[], Vec::as_slice)
    }

    pub(crate) fn unfinished(&self) -> impl Iterator<Item = (StepId, HostId, bool)> {
        self.unfinished.iter().map(|(&(step, host), &failed)| (step, host, failed))
    }

    /// Fills in every record's summary, once all notes are in.
    pub(crate) fn summarise(&mut self, graph: &Graph) {
        for index in (0..self.records.len()).rev() {
            let record = &self.records[index];
            let node = &graph[record.step];
            let inside = |test: fn(Summary) -> bool| {
                record.children.iter().any(|&child| test(self[child].summary))
            };
            let task = node.group.is_none() && record.item.is_some() == node.foreach.is_some();
            let worked =
                inside(|it| it.worked) || (task && record.attempt > 0 && !record.has_failed());
            let mut summary = Summary { worked, ..Summary::default() };
            if !record.is_kept(graph) {
                let (open, entered) =
                    (record.state == State::Open, record.group != GroupState::Unentered);
                summary.running =
                    inside(|it| it.running) || (task && record.state == State::Running);
                summary.unknown = inside(|it| it.unknown)
                    || (task && record.state == State::Ended(Status::Unknown));
                summary.owed =
                    summary.running || summary.unknown || (open && entered) || inside(|it| it.owed);
                summary.resumed = summary.owed || open;
                summary.begun = summary.owed || entered || inside(|it| it.begun);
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

/// The keys of the records from the root down to `place`, or None if it doesn't fit today's plan.
fn path(graph: &Graph, place: &TaskId) -> Option<Vec<(StepId, Option<u32>)>> {
    if place.step.index() >= graph.len() {
        return None;
    }
    let lineage: Vec<StepId> = graph.lineage(place.step).collect();
    let mut items = place.items.iter();
    let mut keys = Vec::with_capacity(lineage.len());
    for &step in lineage.iter().rev() {
        keys.push((step, None));
        if graph[step].foreach.is_some() {
            match items.next() {
                Some(&item) => keys.push((step, Some(item))),
                None if step == place.step => {}
                None => return None,
            }
        }
    }
    items.next().is_none().then_some(keys)
}
