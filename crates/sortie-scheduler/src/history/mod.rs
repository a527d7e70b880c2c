//! What earlier sessions of a run did: one record for each task. A record does not depend on where its step stands, so
//! each session's events are applied with the graph that the session ran.

mod revision;
mod tree;

use std::collections::{BTreeMap, BTreeSet};

use sortie_plan::{Graph, HostId, Section, StepId};

pub use revision::Outlook;
pub(crate) use tree::{RecordId, RecordSummary, RecordTree};

use crate::graph_info::list;
use crate::protocol::{SchedulerEvent, Status, TaskId};

/// The state that a resume starts from.
#[derive(Clone, Debug, Default)]
pub struct History {
    records: BTreeMap<TaskId, Record>,
    /// The hosts of each batch that has started.
    batches: BTreeMap<StepId, Vec<BTreeSet<HostId>>>,
    /// Hosts that did not finish a step, and whether they failed while working in it. This is kept outside the records,
    /// so that their `per` slots survive a restart of an enclosing group.
    unfinished: BTreeMap<(StepId, HostId), bool>,
}

/// A step, or one iteration of it, on one host.
#[derive(Clone, Debug, Default)]
pub(crate) struct Record {
    /// The number of the latest attempt.
    pub attempt: u32,
    pub attempts_left: Option<u32>,
    pub state: RecordState,
    pub group: GroupState,
    /// The task whose failure cut the group short.
    pub failure: Option<Box<TaskId>>,
    /// The task may have run, whatever becomes of the steps before it.
    pub is_overtaken: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum RecordState {
    #[default]
    Fresh,
    /// The step has begun and not ended, and no attempt of its own is running.
    Open,
    Running,
    Ended(Status),
}

/// How far a group's latest attempt got.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum GroupState {
    #[default]
    Unentered,
    Steps,
    HandlersAfterSuccess,
    HandlersAfterCutShort,
    /// The attempt failed, and another was due.
    RetryDue,
}

impl Record {
    fn is_finished(&self, allow_failure: bool) -> bool {
        matches!(self.state, RecordState::Ended(Status::Ok | Status::Skipped))
            || (self.has_failed() && allow_failure)
    }

    pub fn has_failed(&self) -> bool {
        self.state == RecordState::Ended(Status::Failed)
    }

    pub fn restarts(&self) -> bool {
        matches!(self.group, GroupState::HandlersAfterCutShort | GroupState::RetryDue)
    }

    fn is_in_progress(&self) -> bool {
        matches!(self.state, RecordState::Open | RecordState::Running)
    }

    fn close(&mut self) {
        if self.is_in_progress() {
            self.state = RecordState::Ended(Status::NotRun);
        }
    }

    /// The attempt's number stays, so that no task uses a number twice.
    fn forget(&mut self) {
        *self = Self { attempt: self.attempt, ..Self::default() };
    }
}

impl History {
    /// Adds the next event of an earlier session.
    pub fn apply(&mut self, graph: &Graph, event: &SchedulerEvent) {
        match event {
            SchedulerEvent::Started { task, attempt } => {
                let record = self.open(graph, task);
                (record.state, record.attempt) = (RecordState::Running, *attempt);
            }
            SchedulerEvent::Entered { task, attempt } => {
                self.update_steps_of(graph, task, &mut |_, record| record.forget());
                let record = self.open(graph, task);
                (record.group, record.failure, record.attempt) =
                    (GroupState::Steps, None, *attempt);
            }
            SchedulerEvent::HandlersBegan { task, cut_short, failure } => {
                for &step in list(&graph[task.step], Section::Steps) {
                    self.update(graph, &TaskId { step, ..task.clone() }, &mut |_, it| it.close());
                }
                let record = self.open(graph, task);
                record.group = if *cut_short {
                    GroupState::HandlersAfterCutShort
                } else {
                    GroupState::HandlersAfterSuccess
                };
                record.failure = failure.clone().map(Box::new);
            }
            SchedulerEvent::Retrying { task, attempts_left, .. } => {
                let record = self.open(graph, task);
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
        let record = self.records.entry(task.clone()).or_default();
        // An attempt that never began does not count. With `allow_failure` it might have been killed instead, so it
        // counts.
        if status == Status::NotRun
            && record.state == RecordState::Running
            && !graph[task.step].allow_failure
        {
            record.attempt = record.attempt.saturating_sub(1);
        }
        if status == Status::Failed {
            record.attempts_left = None;
        }
        let worked = record.is_in_progress();
        record.state = RecordState::Ended(status);
        if worked {
            self.update(graph, task, &mut |_, record| record.close());
        }

        if task.items.len() == graph.enclosing_loops(task.step) {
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

    /// Marks the task and its enclosing groups as in progress, and returns its record.
    fn open(&mut self, graph: &Graph, task: &TaskId) -> &mut Record {
        for task in task.outwards(graph) {
            self.records.entry(task).or_default().state = RecordState::Open;
        }
        self.records.entry(task.clone()).or_default()
    }

    /// Changes the records of `task` and of everything inside it.
    fn update(&mut self, graph: &Graph, task: &TaskId, change: Change) {
        let own = self.records.range_mut(task..).take_while(|(other, _)| task.covers(other));
        own.for_each(|(task, record)| change(task, record));
        self.update_steps_of(graph, task, change);
    }

    fn update_steps_of(&mut self, graph: &Graph, group: &TaskId, change: Change) {
        for section in [Section::Steps, Section::OnFailure, Section::Always] {
            for &step in list(&graph[group.step], section) {
                self.update(graph, &TaskId { step, ..group.clone() }, change);
            }
        }
    }
}

type Change<'a> = &'a mut dyn FnMut(&TaskId, &mut Record);
