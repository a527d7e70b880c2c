//! Tells what the scheduler would make of a history, and revises the history before a resume starts.

use sortie_plan::{Graph, Section, StepId};

use super::{GroupState, History, Record, RecordState};
use crate::protocol::{Status, TaskId};

/// What the scheduler would do about a task.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outlook {
    /// The task has finished, or the host has left a list of steps that holds it.
    Over,
    /// The host starts this enclosing group again, because its handlers began or a retry is due.
    Restarts(StepId),
    /// The host has yet to enter an enclosing group, and forgets what is inside when it does.
    Unentered,
    /// The task is begun or continued.
    Due,
}

impl History {
    /// `keep_failures` is as in [`Options`](crate::Options).
    pub fn outlook(&self, graph: &Graph, task: &TaskId, keep_failures: bool) -> Outlook {
        let mut path: Vec<_> = task.outwards(graph).collect();
        let fresh = Record::default();
        while let Some(outer) = path.pop() {
            let (node, record) = (&graph[outer.step], self.records.get(&outer).unwrap_or(&fresh));
            if record.is_finished(node.allow_failure) {
                return Outlook::Over;
            }
            let Some(inner) = path.last().filter(|inner| inner.step != outer.step) else {
                continue;
            };
            let finishes_handlers =
                keep_failures && record.state != RecordState::Ended(Status::NotRun);
            let in_steps = graph[inner.step].section == Section::Steps;
            match record.group {
                GroupState::HandlersAfterSuccess if in_steps => return Outlook::Over,
                GroupState::HandlersAfterCutShort if finishes_handlers && in_steps => {
                    return Outlook::Over;
                }
                GroupState::HandlersAfterCutShort if finishes_handlers => {}
                _ if record.restarts() => return Outlook::Restarts(outer.step),
                GroupState::Unentered if node.hosts.binary_search(&task.host).is_ok() => {
                    return Outlook::Unentered;
                }
                _ => {}
            }
        }
        Outlook::Due
    }

    /// Whether the task succeeded, was skipped, or failed under its own `allow_failure`.
    pub fn has_finished(&self, graph: &Graph, task: &TaskId) -> bool {
        self.records.get(task).is_some_and(|it| it.is_finished(graph[task.step].allow_failure))
    }

    /// Whether anything is recorded of the task that a restart has not wiped.
    pub fn remembers(&self, task: &TaskId) -> bool {
        self.records.get(task).is_some_and(|record| record.state != RecordState::Fresh)
    }

    /// Whether the host has entered the group, and so no longer checks its `if`.
    pub fn has_entered(&self, group: &TaskId) -> bool {
        self.records.get(group).is_some_and(|record| record.group != GroupState::Unentered)
    }

    /// The task whose failure cut the group short.
    pub fn cut_short_by(&self, group: &TaskId) -> Option<&TaskId> {
        self.records.get(group)?.failure.as_deref()
    }

    /// Wipes a task, and everything inside it.
    pub fn forget(&mut self, graph: &Graph, task: &TaskId) {
        self.update(graph, task, &mut |_, record| record.forget());
    }

    /// Takes out the records of some steps, with their attempts' numbers.
    pub fn split_off(&mut self, is_taken: impl Fn(StepId) -> bool) -> Self {
        Self {
            records: self.records.extract_if(.., |task, _| is_taken(task.step)).collect(),
            batches: self.batches.extract_if(.., |&step, _| is_taken(step)).collect(),
            unfinished: self.unfinished.extract_if(.., |&(step, _), _| is_taken(step)).collect(),
        }
    }

    /// Makes the finished tasks at and inside `task` run again. With too few items, it stands for all the items.
    pub fn run_again(&mut self, graph: &Graph, task: &TaskId) {
        self.update(graph, task, &mut |task, record| {
            if record.is_finished(graph[task.step].allow_failure) {
                record.forget();
            } else if record.group == GroupState::HandlersAfterSuccess {
                record.group = GroupState::Steps;
            }
        });
        self.reopen(graph, task);
    }

    /// Makes a host come back to `task`, through the groups and loops that it has finished.
    pub fn reopen(&mut self, graph: &Graph, task: &TaskId) {
        let mut in_steps = false;
        for step in graph.lineage(task.step) {
            let mut reopen = |record: &mut Record| {
                if record.is_finished(graph[step].allow_failure) {
                    record.state = RecordState::Ended(Status::NotRun);
                }
                if in_steps && record.group == GroupState::HandlersAfterSuccess {
                    record.group = GroupState::Steps;
                }
            };
            let own = if step == task.step { task.clone() } else { task.enclosing(graph, step) };
            let covered = self.records.range_mut(&own..).take_while(|(it, _)| own.covers(it));
            covered.for_each(|(_, record)| reopen(record));
            let whole = own.outwards(graph).find(|it| it.step == step && *it != own);
            whole.and_then(|it| self.records.get_mut(&it)).map(&mut reopen);
            in_steps = graph[step].section == Section::Steps;
        }
    }

    /// Makes the tasks that `is_stopped` picks wait for their turn, rather than continue at once.
    pub fn stop(&mut self, is_stopped: impl Fn(&TaskId) -> bool) {
        for (_, record) in self.records.iter_mut().filter(|(task, _)| is_stopped(task)) {
            if record.is_in_progress() || record.state == RecordState::Ended(Status::Unknown) {
                record.state = RecordState::Ended(Status::NotRun);
            }
        }
    }

    /// Notes that a step now comes before a command in flight. If that step fails, the command's outcome is unknown.
    pub fn overtake(&mut self, task: &TaskId) {
        // A command that was only queued has no record yet.
        self.records.entry(task.clone()).or_default().is_overtaken = true;
    }

    /// Gives the failed tasks of some steps another try, even if their failure is now allowed.
    pub fn retry_failures(&mut self, is_retried: impl Fn(StepId) -> bool) {
        for (_, record) in self.records.iter_mut().filter(|(task, _)| is_retried(task.step)) {
            if record.has_failed() {
                record.state = RecordState::Ended(Status::NotRun);
            }
        }
    }
}
