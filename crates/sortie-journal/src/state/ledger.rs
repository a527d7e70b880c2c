//! The work that a run has done or begun: its finished tasks, and its commands in flight.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use super::{ends_command, finishes_task};
use crate::event::{Receipt, StepInfo, TaskRef, TaskResult, TaskStatus};

/// What a task has left for a resume to take into account.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RecordedOutcome {
    /// The task succeeded or was skipped.
    Succeeded,
    AllowedFailure,
    /// The task has a command in flight.
    InFlight,
}

pub struct RecordedTask {
    pub task: TaskRef,
    pub work: RecordedOutcome,
    revision: Revision,
}

/// A command in flight.
pub struct Command {
    /// The host that it was sent to, which may be a delegate.
    pub on: Arc<str>,
    pub receipt: Receipt,
    event_number: usize,
    revision: Revision,
}

/// The recorded tasks that match no task of a plan as it is today.
#[derive(Default)]
pub struct OrphanedTasks {
    /// Work inside an included plan is listed under the task that included that plan.
    pub tasks: Vec<(TaskRef, RecordedOutcome)>,
    /// The keys of steps that had work, and whose removal an earlier session accepted.
    pub retired_steps: BTreeSet<Arc<str>>,
}

/// Counts the step lists that the run has recorded, so that work can be dated against them.
type Revision = u32;

/// A task without its host. Thousands of hosts share one key, which saves memory.
#[derive(PartialEq, Eq, Hash)]
struct TaskKey {
    step: Arc<str>,
    items: Vec<u32>,
    caller: Option<Arc<TaskRef>>,
}

impl From<&TaskRef> for TaskKey {
    fn from(task: &TaskRef) -> Self {
        Self { step: task.step.clone(), items: task.items.clone(), caller: task.caller.clone() }
    }
}

#[derive(Default)]
struct PlanSteps {
    current: HashSet<Arc<str>>,
    /// The latest revision that removed each step.
    removed: HashMap<Arc<str>, Revision>,
}

#[derive(Default)]
pub struct Ledger {
    finished: HashMap<TaskKey, HashMap<Arc<str>, (RecordedOutcome, Revision)>>,
    in_flight: HashMap<TaskRef, Command>,
    /// The key is the task that included the plan.
    plans: HashMap<Option<TaskRef>, PlanSteps>,
    revision: Revision,
}

impl Ledger {
    /// The commands in flight, in the order in which they were sent.
    pub fn commands_in_flight(&self) -> Vec<(&TaskRef, &Command)> {
        let mut commands: Vec<_> = self.in_flight.iter().collect();
        commands.sort_by_key(|(_, command)| command.event_number);
        commands
    }

    /// Every task that has finished or has a command in flight, in no particular order.
    pub fn tasks(&self) -> impl Iterator<Item = RecordedTask> {
        let finished = self.finished.iter().flat_map(|(TaskKey { step, items, caller }, hosts)| {
            hosts.iter().map(move |(host, &(work, revision))| {
                let task = TaskRef::new(host.clone(), step.clone(), items.clone(), caller.clone());
                RecordedTask { task, work, revision }
            })
        });
        finished.chain(self.in_flight.iter().map(|(task, command)| RecordedTask {
            task: task.clone(),
            work: RecordedOutcome::InFlight,
            revision: command.revision,
        }))
    }

    /// Finds the orphans of the plan that `caller` included, or of the run's own plan. `is_orphan`
    /// gets a task of that plan, and the record of that task or of a task in a plan that it included.
    pub fn orphaned_tasks(
        &self,
        caller: Option<&TaskRef>,
        is_orphan: impl Fn(&TaskRef, &RecordedTask) -> bool,
    ) -> OrphanedTasks {
        let plan = self.plans.get(&caller.cloned());
        let mut orphans = OrphanedTasks::default();
        for recorded in self.tasks() {
            let task = recorded.task.ancestor_in(caller);
            let Some(task) = task.filter(|task| is_orphan(task, &recorded)) else { continue };
            // A session that started without the step has accepted its removal.
            let removed = plan.and_then(|plan| plan.removed.get(&task.step));
            if removed.is_some_and(|&removed| removed > recorded.revision) {
                orphans.retired_steps.insert(task.step.clone());
            } else {
                orphans.tasks.push((task.clone(), recorded.work));
            }
        }
        orphans
    }

    pub(super) fn set_steps(&mut self, caller: Option<&TaskRef>, steps: &[StepInfo]) {
        self.revision += 1;
        let plan = self.plans.entry(caller.cloned()).or_default();
        let keys: HashSet<_> = steps.iter().map(|step| step.key.clone()).collect();
        plan.removed.extend(plan.current.difference(&keys).map(|key| (key.clone(), self.revision)));
        plan.current = keys;
    }

    pub(super) fn send_command(
        &mut self,
        task: &TaskRef,
        on: &Arc<str>,
        receipt: &Receipt,
        event_number: usize,
    ) {
        self.unfinish(task);
        let (on, receipt, revision) = (on.clone(), receipt.clone(), self.revision);
        self.in_flight.insert(task.clone(), Command { on, receipt, event_number, revision });
    }

    pub(super) fn end_task(
        &mut self,
        task: &TaskRef,
        result: &TaskResult,
        step: Option<&StepInfo>,
    ) {
        if ends_command(result) {
            self.in_flight.remove(task);
        }
        if finishes_task(result, step) {
            let failed = result.status == TaskStatus::Failed;
            let work =
                if failed { RecordedOutcome::AllowedFailure } else { RecordedOutcome::Succeeded };
            let hosts = self.finished.entry(task.into()).or_default();
            hosts.insert(task.host.clone(), (work, self.revision));
        } else if result.status != TaskStatus::Unknown {
            self.unfinish(task);
        }
    }

    /// The task's attempt left nothing to keep or to collect.
    pub(super) fn forget(&mut self, task: &TaskRef) {
        self.in_flight.remove(task);
        self.unfinish(task);
    }

    fn unfinish(&mut self, task: &TaskRef) {
        if let Some(hosts) = self.finished.get_mut(&task.into()) {
            hosts.remove(&task.host);
        }
    }
}
