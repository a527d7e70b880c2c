//! What the engine remembers of one host.

pub(crate) mod view;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use sortie_journal::event::{
    Event, FailureKind, PendingFlags, Preview, Receipt, TaskResult, TaskStatus,
};
use sortie_journal::state::ends_command;
use sortie_plan::{Graph, HostId, Program, StepId};
use sortie_remote::{Lock, LockClaim};
use sortie_scheduler::{SchedulerEvent, TaskId};
use sortie_syntax::Value;
use tokio::time::Instant;

use crate::connections::{LaneHandle, SessionHandle};
use view::ResultView;

/// A command whose result is not yet in the journal.
#[derive(Clone)]
pub(crate) struct Sent {
    pub on: HostId,
    pub receipt: Receipt,
}

/// Commands that were sent ahead on a lane, in order, whose replies have not been read.
pub(crate) struct Queue {
    pub lane: LaneHandle,
    pub task_ids: VecDeque<TaskId>,
}

pub(crate) struct HeldLock {
    pub name: String,
    pub on: HostId,
    /// The key by which the lock knows the step.
    pub held_as: Arc<str>,
    /// A simulated host has none.
    pub remote: Option<RemoteLock>,
}

pub(crate) struct RemoteLock {
    pub claim: LockClaim,
    pub lock: tokio::sync::Mutex<Option<Lock>>,
    /// This keeps the connection open.
    pub _session: SessionHandle,
}

#[derive(Default)]
pub(crate) struct HostState {
    /// Holds only the results that a template, a handler, a retry or the plan's outputs may read.
    pub results: BTreeMap<TaskId, Arc<TaskResult>>,
    /// Cached template views of results. A view is valid only while its result is the task's current one.
    pub views: BTreeMap<TaskId, Arc<ResultView>>,
    /// This is never cleared, so that a service restart that depends on a change survives retries and resumes.
    pub changed: BTreeSet<TaskId>,
    pub sent: BTreeMap<TaskId, Sent>,
    /// It is boxed, since it is large and most hosts of a large run have none.
    pub queue: Option<Box<Queue>>,
    /// The items of each loop that has been reached.
    pub items: BTreeMap<TaskId, Vec<Value>>,
    /// The item of each iteration that an earlier session began, as journalled.
    pub begun_items: BTreeMap<TaskId, serde_json::Value>,
    /// For each group, the task whose failure ended its latest attempt.
    pub cut_short_by: BTreeMap<TaskId, TaskId>,
    /// The results of attempts and scheduler questions, kept until the scheduler says how the task ended.
    pub pending: BTreeMap<TaskId, TaskResult>,
    /// The number and start time of each running attempt.
    pub began: BTreeMap<TaskId, (u32, Instant)>,
    pub locks: BTreeMap<TaskId, Arc<HeldLock>>,
    /// The locks that an earlier session took and did not release, each with the key by which it knows the step.
    pub inherited_locks: BTreeMap<TaskId, Arc<str>>,
    /// The finished tasks that a resume keeps although the scheduler starts them again. They repeat these results.
    pub kept: BTreeMap<TaskId, Arc<TaskResult>>,
    /// For a host that has left the inventory, the hashes of each step's `per` values when it last got there.
    pub last_slots: BTreeMap<StepId, Vec<u64>>,
    /// Who holds the lock that a step waits for.
    pub lock_holders: BTreeMap<TaskId, String>,
    /// What earlier sessions recorded inside a plan that a task included with its own inventory.
    pub included: BTreeMap<TaskId, (Vec<Event>, PendingFlags)>,
    /// In a dry run, the tasks for which only a real run can decide whether they run.
    pub decided_at_run_time: BTreeSet<TaskId>,
    /// In a dry run, the groups and loops that hold a step whose `changed` only a real run can know.
    pub may_change: BTreeSet<TaskId>,
    /// A dry run withheld something from this host, so its probes may see what a real run would not.
    pub withheld: bool,
    pub package_lists: PackageLists,
    /// The groups whose `on_change` is making up for an earlier run, which may have changed anything in them.
    pub making_up: BTreeSet<TaskId>,
    /// The outputs of the plans that those groups include, as they are if everything has changed.
    pub outputs_if_changed: BTreeMap<TaskId, Value>,
}

#[derive(Default)]
pub(crate) struct PackageLists {
    /// In a dry run, a real run would have refreshed the lists by now.
    pub lack_refresh: bool,
    /// The task that last refreshed the lists.
    pub refreshed_by: Option<TaskId>,
}

impl HostState {
    /// Takes in a scheduler event about one of this host's tasks.
    pub fn observe(&mut self, graph: &Graph, event: &SchedulerEvent) {
        match event {
            SchedulerEvent::Entered { task: task_id, attempt } if *attempt != 1 => {
                self.forget_inside(graph, task_id)
            }
            SchedulerEvent::HandlersBegan { task: task_id, failure: Some(failure), .. } => {
                self.cut_short_by.insert(task_id.clone(), failure.clone());
            }
            SchedulerEvent::Retrying { task: task_id, .. } => _ = self.included.remove(task_id),
            _ => {}
        }
    }

    /// A group starts again from the top, so what ran inside it no longer counts.
    fn forget_inside(&mut self, graph: &Graph, group: &TaskId) {
        let outside = |task_id: &TaskId| !task_id.outwards(graph).any(|outer| outer == *group);
        // A step with `once` does not run again, so other hosts may still need its result.
        let is_shared = |task_id: &TaskId| {
            let inside = task_id.outwards(graph).take_while(|outer| outer != group);
            inside.into_iter().any(|outer| graph[outer.step].once)
        };
        self.results.retain(|task_id, _| outside(task_id) || is_shared(task_id));
        self.cut_short_by.retain(|task_id, _| outside(task_id));
        self.included.retain(|task_id, _| outside(task_id));
        self.begun_items.retain(|task_id, _| task_id == group || outside(task_id));
    }

    /// Records the result of an attempt, whether or not a retry follows.
    pub fn record(&mut self, program: &Program, task_id: &TaskId, result: &Arc<TaskResult>) {
        let graph = &program.graph;
        if ends_command(result) {
            self.sent.remove(task_id);
        }
        if result.changed {
            self.record_change(graph, task_id);
        }
        if matches!(result.preview, Some(Preview::WouldRun | Preview::DecidedAtRunTime)) {
            self.may_change.extend(task_id.outwards(graph));
        }
        if program.is_on_change(task_id.step) {
            task_id.outwards(graph).nth(1).inspect(|group| _ = self.making_up.remove(group));
        }
        let node = &graph[task_id.step];
        let is_read = program[task_id.step].result_is_read || node.group.is_some() || node.once;
        if is_read || result.failure.is_some() {
            self.results.insert(task_id.clone(), result.clone());
        } else {
            self.results.remove(task_id);
        }
    }

    /// Frees the kilobytes that each emptied map keeps, which add up over thousands of finished hosts.
    pub fn shrink(&mut self) {
        fn shrink<V>(map: &mut BTreeMap<TaskId, V>) {
            if map.is_empty() {
                *map = BTreeMap::new();
            }
        }
        // The plan's own result is read only for its outputs and its failure.
        self.results.retain(|task_id, result| {
            task_id.step != Graph::ROOT
                || result.status != TaskStatus::Ok
                || result.outputs.is_some()
        });
        shrink(&mut self.results);
        shrink(&mut self.sent);
        shrink(&mut self.pending);
        shrink(&mut self.began);
    }

    pub fn record_change(&mut self, graph: &Graph, task_id: &TaskId) {
        self.changed.extend(task_id.outwards(graph));
    }

    /// The results of `step` that are inside `group`.
    pub fn results_inside<'a>(
        &'a self,
        group: &'a TaskId,
        step: StepId,
    ) -> impl Iterator<Item = (&'a TaskId, &'a Arc<TaskResult>)> {
        let results = self.results.range(TaskId { step, ..group.clone() }..);
        results.take_while(move |(id, _)| id.step == step && id.items.starts_with(&group.items))
    }

    pub fn failure_message(&self, task_id: &TaskId) -> &str {
        self.results
            .get(task_id)
            .and_then(|result| result.failure.as_ref())
            .map_or("it failed", |failure| &failure.message)
    }

    /// The innermost failure inside the latest attempt at `group`.
    pub fn latest_failure(&self, graph: &Graph, group: &TaskId) -> Option<&TaskResult> {
        if let Some(result) =
            self.cut_short_by.get(group).and_then(|failed| self.results.get(failed))
        {
            return Some(result);
        }
        let own = |result: &TaskResult| {
            result.failure.as_ref().is_some_and(|failure| failure.kind != FailureKind::Inner)
        };
        let inside = |task_id: &TaskId| {
            !graph[task_id.step].allow_failure
                && task_id.outwards(graph).skip(1).any(|outer| outer == *group)
        };
        self.results
            .iter()
            .find(|(task_id, result)| own(result) && inside(task_id))
            .map(|(_, result)| &**result)
    }

    /// The plan's own result, which holds its outputs.
    pub fn root(&self, host: HostId) -> Option<&TaskResult> {
        self.results
            .get(&TaskId { host, step: Graph::ROOT, items: Vec::new() })
            .map(|result| &**result)
    }

    pub fn outputs(&self, host: HostId) -> Option<serde_json::Value> {
        self.root(host)?.outputs.as_deref().cloned()
    }

    pub fn is_decided_at_run_time(&self, graph: &Graph, task_id: &TaskId) -> bool {
        !self.decided_at_run_time.is_empty()
            && task_id.outwards(graph).any(|task_id| self.decided_at_run_time.contains(&task_id))
    }
}
