//! Builds the results, failures and host outcomes that go into the journal's events.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use sortie_journal::event::{
    Failure, FailureKind, HostStatus, Preview, TaskResult, TaskStatus, new,
};
use sortie_plan::{Graph, HostId, Implied, StepId, format_duration};
use sortie_scheduler::{Cause, Reason, SchedulerEvent, TaskId, WindDown};
use sortie_syntax::value;
use tokio::time::Instant;

use super::{Execution, on_change, templates};
use crate::host_state::HostState;
use crate::translation::EventDetails;

/// How the hosts of one pass over a plan ended.
pub(crate) struct HostOutcomes {
    root: StepId,
    unreachable: HashMap<HostId, Failure>,
    pub hosts: BTreeMap<HostId, HostStatus>,
}

impl HostOutcomes {
    pub(super) fn new(root: StepId, unreachable: HashMap<HostId, Failure>) -> Self {
        Self { root, unreachable, hosts: BTreeMap::new() }
    }

    pub(crate) fn is_success(&self) -> bool {
        self.hosts.values().all(|status| matches!(status, HostStatus::Ok | HostStatus::Skipped))
    }
}

impl EventDetails for Execution {
    fn host_name(&self, host: HostId) -> Arc<str> {
        self.connections.name(host)
    }

    fn item(&self, task: &TaskId) -> Option<Box<serde_json::Value>> {
        self.item_in(&self.state(task.host), task)
    }

    fn wait_message(&self, task: &TaskId, reason: Reason) -> String {
        match reason {
            Reason::Splay(share) => format!("splay of {:.1}s", share.as_secs_f64()),
            Reason::Busy => "the host is busy with other work".to_owned(),
            Reason::Lock => awaited_lock(&self.state(task.host), task).to_owned(),
        }
    }

    /// Completes the result that the task left with what the scheduler knows, and records it.
    fn result(
        &self,
        task_id: &TaskId,
        status: TaskStatus,
        cause: Option<Cause>,
    ) -> Arc<TaskResult> {
        let titles = (!task_id.items.is_empty())
            .then(|| self.contexts.item_titles(&templates::site(self, task_id)));
        let mut state = self.state(task_id.host);
        let began = state.began.remove(task_id);
        let failed = matches!(status, TaskStatus::Failed | TaskStatus::Unknown);
        // If a wait to retry is cut short, the task ends with the result of the previous attempt.
        let ends_wait = failed && began.is_none() && cause.is_none();
        let earlier = state
            .results
            .get(task_id)
            .filter(|_| ends_wait)
            .map(|result| TaskResult::clone(result));
        let mut result =
            state.pending.remove(task_id).or(earlier).unwrap_or_else(|| TaskResult::new(status));
        if !matches!(result.preview, Some(Preview::WouldRun | Preview::DecidedAtRunTime))
            || self.graph[task_id.step].group.is_some() && status == TaskStatus::Ok
        {
            result.status = status;
        }
        if let Some((attempt, since)) =
            began.filter(|_| result.attempts == 0 && status != TaskStatus::NotRun)
        {
            (result.attempts, result.duration_s) = (attempt, since.elapsed().as_secs_f64());
        }
        if failed && (result.failure.is_none() || matches!(cause, Some(Cause::TimedOut))) {
            result.failure = Some(Box::new(self.explain(&state, task_id, cause)));
        }
        if let Some(failure) = &mut result.failure {
            let connection = self.program.inventory.connection(task_id.host);
            failure.address = connection.ok().and_then(|connection| connection.address);
        }
        if status == TaskStatus::Skipped && self.graph[task_id.step].excluded {
            result.message = Some("left out by a filter".into());
        }
        result.changed |= state.changed.contains(task_id);
        result.item = self.item_in(&state, task_id);
        result.title_values = titles.filter(|titles| !titles.is_empty()).map(Box::new);
        if self.program[task_id.step].implied == Some(Implied::Choice) {
            let files = self.graph[task_id.step].children();
            let mut results =
                files.filter_map(|step| state.results.get(&TaskId { step, ..task_id.clone() }));
            result.outputs = result.outputs.or_else(|| results.find_map(|it| it.outputs.clone()));
        }
        let result = Arc::new(result);
        state.lock_holders.remove(task_id);
        state.record(&self.program, task_id, &result);
        result
    }
}

impl Execution {
    /// Updates the host's state from a scheduler event, and journals the event.
    pub(super) fn report(&self, event: SchedulerEvent) {
        match &event {
            SchedulerEvent::Started { task: task_id, attempt }
            | SchedulerEvent::Entered { task: task_id, attempt } => {
                let mut state = self.state(task_id.host);
                state.observe(&self.graph, &event);
                state.pending.remove(task_id);
                state.began.insert(task_id.clone(), (*attempt, Instant::now()));
            }
            SchedulerEvent::HandlersBegan { task: task_id, .. }
            | SchedulerEvent::Retrying { task: task_id, .. } => {
                self.forget_answers(task_id.host);
                self.state(task_id.host).observe(&self.graph, &event);
            }
            SchedulerEvent::Ended { task, status, .. } => self.forget_answers_after(task, *status),
            _ => {}
        }
        if let Some(event) = self.translator.to_journal(event, self) {
            self.emit(event);
        }
    }

    fn item_in(&self, state: &HostState, task_id: &TaskId) -> Option<Box<serde_json::Value>> {
        let (&index, outer) = task_id
            .items
            .split_last()
            .filter(|_| task_id.items.len() > self.graph.enclosing_loops(task_id.step))?;
        let item =
            state.items.get(&TaskId { items: outer.to_vec(), ..*task_id })?.get(index as usize)?;
        Some(Box::new(value::to_json(item)))
    }

    fn explain(&self, state: &HostState, task_id: &TaskId, cause: Option<Cause>) -> Failure {
        let node = &self.graph[task_id.step];
        let patience = format_duration(node.limits.patience);
        let timeout = |message: String| Failure::new(FailureKind::Timeout, message);
        match cause {
            Some(Cause::TimedOut) => {
                let limit = node.group.as_ref().and_then(|group| group.timeout).unwrap_or_default();
                timeout(format!("timed out after {}", format_duration(limit)))
            }
            Some(Cause::BusyTooLong) => {
                timeout(format!("the host was still busy after {patience}"))
                    .help("`patience` sets how long to wait")
            }
            Some(Cause::LockedTooLong) => {
                timeout(format!("waited {patience} for {}", awaited_lock(state, task_id)))
                    .help("`patience` sets how long to wait")
            }
            Some(Cause::Inner(inner)) => {
                Failure::new(FailureKind::Inner, state.failure_message(&inner))
            }
            None => {
                let inner = state
                    .latest_failure(&self.graph, task_id)
                    .and_then(|result| result.failure.as_ref());
                Failure::new(
                    FailureKind::Inner,
                    inner.map_or("it was cut short", |failure| &failure.message),
                )
            }
        }
    }

    /// Returns the failure message that handlers see. A group that failed by itself has no result until its handlers
    /// end, so a group with no recorded failure must have timed out.
    pub(super) fn reason_for_handlers(&self, state: &HostState, failed: &TaskId) -> String {
        let has_timeout =
            self.graph[failed.step].group.as_ref().is_some_and(|group| group.timeout.is_some());
        match state.pending.get(failed).and_then(|result| result.failure.as_ref()) {
            Some(failure) => failure.message.clone(),
            None if has_timeout && !state.results.contains_key(failed) => {
                self.explain(state, failed, Some(Cause::TimedOut)).message
            }
            None => state.failure_message(failed).to_owned(),
        }
    }

    pub(super) fn explain_wind_down(&self, why: WindDown) -> String {
        let title = |step: StepId| {
            if step == Graph::ROOT {
                "the plan".to_owned()
            } else {
                format!("`{}`", self.program[step].title)
            }
        };
        match why {
            WindDown::Budget { step, .. } if Some(step) == self.program.finally => {
                "`finally` has failed".to_owned()
            }
            WindDown::Budget { step, failed, allowed } => {
                let hosts = if failed == 1 { "host has" } else { "hosts have" };
                format!(
                    "{failed} {hosts} failed, and the max_failures of {} is {allowed}",
                    title(step)
                )
            }
            WindDown::BatchFailed { step, number } => {
                format!("every host failed in batch {number} of {}", title(step))
            }
        }
    }

    pub(super) fn end_host(
        &self,
        host: HostId,
        status: sortie_scheduler::HostStatus,
        ending: &mut HostOutcomes,
    ) {
        use sortie_scheduler::HostStatus as Ended;
        let status = match status {
            Ended::Ok => HostStatus::Ok,
            Ended::Skipped => HostStatus::Skipped,
            Ended::Failed => HostStatus::Failed,
            Ended::Unreachable => HostStatus::Unreachable,
            Ended::Unknown => HostStatus::Unknown,
            Ended::Stopped => HostStatus::Stopped,
        };
        ending.hosts.insert(host, status);
        if ending.root != Graph::ROOT {
            return;
        }
        if status == HostStatus::Ok {
            on_change::warn_of_left(self, host);
        }
        let (outputs, failure) = {
            let mut state = self.state(host);
            // The plan itself is not a step of the report, so its own failure goes with the host.
            let own = state
                .root(host)
                .and_then(|root| root.failure.clone())
                .filter(|failure| failure.kind != FailureKind::Inner);
            // If a step failed, any pending failure is only a consequence of that one.
            let plan = TaskId { host, step: Graph::ROOT, items: Vec::new() };
            let is_explained = state.latest_failure(&self.graph, &plan).is_some();
            let unreported = std::mem::take(&mut state.pending)
                .into_values()
                .find_map(|result| result.failure)
                .filter(|_| status.is_failure() && !is_explained);
            let outputs = state.outputs(host).and_then(|outputs| outputs.as_object().cloned());
            let is_left_out = self.program.inventory.has_departed(host) && status != HostStatus::Ok;
            let unreached =
                ending.unreachable.remove(&host).or_else(|| is_left_out.then(removed_host_failure));
            (outputs.unwrap_or_default(), unreached.map(Box::new).or(own).or(unreported))
        };
        self.emit(new::HostFinished {
            host: self.connections.name(host),
            caller: self.caller.clone(),
            status,
            outputs,
            failure,
        });
    }
}

fn awaited_lock<'a>(state: &'a HostState, task: &TaskId) -> &'a str {
    state.lock_holders.get(task).map_or("the lock", String::as_str)
}

fn removed_host_failure() -> Failure {
    Failure::new(
        FailureKind::Connection,
        "it has left the inventory, so the run went on without it",
    )
    .help("if it comes back, `sortie resume` finishes it")
}
