//! Translates between the scheduler's events and the journal's, in both directions.
//!
//! A resume rebuilds the scheduler's `History` from the journal. So whatever `History` reads of a
//! scheduler event must survive the round trip, and a test checks that it does.

#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use sortie_inventory::Inventory;
use sortie_journal::event::{EventKind, StepInfo, TaskRef, TaskResult, TaskStatus, new};
use sortie_plan::{HostId, Program, StepId};
use sortie_scheduler::{Cause, Reason, SchedulerEvent, Status, TaskId};

/// What a journal event holds that the scheduler does not know.
pub(crate) trait EventDetails {
    fn host_name(&self, host: HostId) -> Arc<str>;
    /// Returns the item, if the task is one iteration.
    fn item(&self, task: &TaskId) -> Option<Box<serde_json::Value>>;
    /// Returns the result of the attempt that has just ended.
    fn result(&self, task: &TaskId, status: TaskStatus, cause: Option<Cause>) -> Arc<TaskResult>;
    fn wait_message(&self, task: &TaskId, reason: Reason) -> String;
}

/// Translates the events of one plan for the journal. The scheduler numbers hosts and steps, and the journal names them.
pub(crate) struct Translator {
    /// The task that included the plan, if it is not the run's own.
    caller: Option<Arc<TaskRef>>,
    keys: Vec<Arc<str>>,
}

impl Translator {
    pub(crate) fn new(program: &Program, caller: Option<Arc<TaskRef>>) -> Self {
        let prefix = key_prefix(caller.as_deref());
        let keys: Vec<Arc<str>> =
            program.steps.iter().map(|step| format!("{prefix}{}", step.key).into()).collect();
        Self { caller, keys }
    }

    pub(crate) fn key(&self, step: StepId) -> Arc<str> {
        self.keys[step.index()].clone()
    }

    pub(crate) fn task_ref(&self, host: Arc<str>, task: &TaskId) -> TaskRef {
        TaskRef::new(host, self.key(task.step), task.items.clone(), self.caller.clone())
    }

    /// Returns None for the two events that the dispatcher reports itself. `History` ignores both.
    pub(crate) fn to_journal(
        &self,
        event: SchedulerEvent,
        details: &impl EventDetails,
    ) -> Option<EventKind> {
        let name = |task: &TaskId| self.task_ref(details.host_name(task.host), task);
        Some(match event {
            SchedulerEvent::Started { task: task_id, attempt } => {
                new::TaskStarted { task: name(&task_id), attempt, item: details.item(&task_id) }
                    .into()
            }
            SchedulerEvent::Entered { task: task_id, attempt } => {
                new::GroupEntered { task: name(&task_id), attempt, item: details.item(&task_id) }
                    .into()
            }
            SchedulerEvent::HandlersBegan { task: task_id, cut_short, failure } => {
                let failed_task = failure.as_ref().map(name);
                new::HandlersStarted { task: name(&task_id), cut_short, failed_task }.into()
            }
            SchedulerEvent::Retrying { task: task_id, delay, attempts_left, .. } => {
                let (task, delay_s) = (name(&task_id), delay.as_secs_f64());
                let result = details.result(&task_id, TaskStatus::Failed, None);
                new::TaskRetrying { task, delay_s, attempts_left, result }.into()
            }
            SchedulerEvent::Ended { task: task_id, status, cause } => {
                let status = match status {
                    Status::Ok => TaskStatus::Ok,
                    Status::Skipped => TaskStatus::Skipped,
                    Status::Failed => TaskStatus::Failed,
                    Status::Unknown => TaskStatus::Unknown,
                    Status::NotRun => TaskStatus::NotRun,
                };
                let result = details.result(&task_id, status, cause);
                new::TaskFinished { task: name(&task_id), result }.into()
            }
            SchedulerEvent::BatchStarted { step, number, of, hosts } => {
                let hosts = hosts.into_iter().map(|host| details.host_name(host)).collect();
                let (step, caller) = (self.key(step), self.caller.clone());
                new::BatchStarted { step, number, of, hosts, caller }.into()
            }
            SchedulerEvent::Waiting { task: task_id, reason } => {
                let message = details.wait_message(&task_id, reason);
                new::TaskWaiting { task: name(&task_id), message }.into()
            }
            SchedulerEvent::Paused { step, duration } => {
                new::BatchPaused { step: self.key(step), duration_s: duration.as_secs_f64() }.into()
            }
            SchedulerEvent::WindingDown(_) | SchedulerEvent::HostEnded { .. } => return None,
        })
    }
}

/// Finds the steps and hosts that the events of one session name.
pub(crate) struct Names<'a> {
    steps: HashMap<&'a str, StepId>,
    inventory: &'a Inventory,
}

impl<'a> Names<'a> {
    /// `ids` has the id to use for each of the session's `steps`.
    pub(crate) fn new(steps: &'a [StepInfo], ids: &[StepId], inventory: &'a Inventory) -> Self {
        Self {
            steps: steps.iter().map(|step| &*step.key).zip(ids.iter().copied()).collect(),
            inventory,
        }
    }

    pub(crate) fn step(&self, key: &str) -> Option<StepId> {
        self.steps.get(key).copied()
    }

    pub(crate) fn host(&self, name: &str) -> Option<HostId> {
        self.inventory.find(name)
    }

    pub(crate) fn task(&self, task: &TaskRef) -> Option<TaskId> {
        Some(TaskId {
            host: self.host(&task.host)?,
            step: self.step(&task.step)?,
            items: task.items.clone(),
        })
    }

    /// Returns None for an event that `History` ignores, or whose host the run no longer has.
    pub(crate) fn to_scheduler(&self, event: &EventKind) -> Option<SchedulerEvent> {
        Some(match *event {
            EventKind::TaskStarted { ref task, attempt, .. } => {
                SchedulerEvent::Started { task: self.task(task)?, attempt }
            }
            EventKind::GroupEntered { ref task, attempt, .. } => {
                SchedulerEvent::Entered { task: self.task(task)?, attempt }
            }
            EventKind::HandlersStarted { ref task, cut_short, ref failed_task, .. } => {
                let failure = failed_task.as_ref().and_then(|task| self.task(task));
                SchedulerEvent::HandlersBegan { task: self.task(task)?, cut_short, failure }
            }
            EventKind::TaskRetrying { ref task, delay_s, attempts_left, ref result, .. } => {
                let (task_id, attempt) = (self.task(task)?, result.attempts);
                let delay = Duration::try_from_secs_f64(delay_s).unwrap_or_default();
                SchedulerEvent::Retrying { task: task_id, attempt, delay, attempts_left }
            }
            EventKind::TaskFinished { ref task, ref result, .. } => {
                let status = match result.status {
                    TaskStatus::Ok => Status::Ok,
                    TaskStatus::Skipped => Status::Skipped,
                    TaskStatus::Failed => Status::Failed,
                    TaskStatus::Unknown => Status::Unknown,
                    _ => Status::NotRun,
                };
                SchedulerEvent::Ended { task: self.task(task)?, status, cause: None }
            }
            EventKind::BatchStarted { ref step, number, of, ref hosts, .. } => {
                let hosts = hosts.iter().filter_map(|name| self.host(name)).collect();
                SchedulerEvent::BatchStarted { step: self.step(step)?, number, of, hosts }
            }
            _ => return None,
        })
    }
}

/// Returns what the keys of a plan's steps start with, if a task included the plan during the run.
pub(crate) fn key_prefix(caller: Option<&TaskRef>) -> String {
    caller.map(|caller| format!("{}/", caller.step)).unwrap_or_default()
}
