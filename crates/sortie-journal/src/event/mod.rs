//! The events of a run. The journal stores them and every reporter reads them, so their JSON may only gain fields.

mod baseline;
mod construct;
mod mask;
mod operator;
mod outline;
mod receipt;
mod result;

use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

pub use baseline::{
    Baseline, KeyChanges, LocalSource, Machine, PendingFlags, RecordedDecision, ShortHash,
};
use construct::enum_with_twins;
pub use operator::Operator;
pub use outline::{
    GitState, NewRunInfo, NewStepInfo, Project, RunInfo, RunKind, Section, StepInfo,
};
pub use receipt::{ProcessRecord, Receipt, SpoolRecord};
use result::present;
pub use result::{
    Failure, FailureKind, HostStatus, Loss, Preview, RunStatus, TaskResult, TaskStatus,
};

/// One thing that happened, with secrets already masked.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Event {
    /// When it happened.
    pub at: Timestamp,
    /// What happened.
    #[serde(flatten)]
    pub kind: EventKind,
}

impl Event {
    #[doc(hidden)]
    pub fn new(at: Timestamp, kind: impl Into<EventKind>) -> Self {
        Self { at, kind: kind.into() }
    }

    /// Leaves out the events and fields that are the journal's own bookkeeping, since no script should depend on them.
    #[doc(hidden)]
    pub fn public_json(&self) -> Option<String> {
        let mut event = self.clone();
        match &mut event.kind {
            EventKind::CommandSent { .. }
            | EventKind::CommandDropped { .. }
            | EventKind::InputPinned { .. }
            | EventKind::SourceRewritten { .. }
            | EventKind::MachineReached { .. }
            | EventKind::SlotsChosen { .. }
            | EventKind::SourceRead { .. }
            | EventKind::SpoolsRemoved { .. } => return None,
            EventKind::RunStarted(info) => Arc::make_mut(info).baseline = None,
            EventKind::StepsAdded { baseline, .. } => *baseline = None,
            EventKind::LockTaken { held_as, .. } => *held_as = None,
            _ => {}
        }
        serde_json::to_string(&event).ok()
    }
}

/// One step on one host.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub struct TaskRef {
    /// The host's name in the inventory.
    pub host: Arc<str>,
    /// The step's [`StepInfo::key`].
    pub step: Arc<str>,
    /// The item's index in each enclosing `foreach`, outermost first, then in the step's own if this is one iteration.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub items: Vec<u32>,
    /// The task that included the plan, if the plan has its own inventory.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub caller: Option<Arc<TaskRef>>,
}

impl TaskRef {
    #[doc(hidden)]
    pub fn new(host: Arc<str>, step: Arc<str>, items: Vec<u32>, caller: Option<Arc<Self>>) -> Self {
        Self { host, step, items, caller }
    }

    /// Finds the task of the plan that `caller` included, or of the run's own plan, that is this task
    /// or that included this task's plan, at any depth.
    #[doc(hidden)]
    pub fn ancestor_in(&self, caller: Option<&Self>) -> Option<&Self> {
        std::iter::successors(Some(self), |task| task.caller.as_deref())
            .find(|task| task.caller.as_deref() == caller)
    }
}

enum_with_twins! {
    /// The kinds of event, named subject then verb.
    #[derive(Clone, Debug, Serialize, Deserialize)]
    #[serde(tag = "event", rename_all = "snake_case")]
    #[non_exhaustive]
    #[allow(missing_docs, reason = "each variant's comment covers its fields")]
    pub enum EventKind {
        /// The first event of a run, and of each resume of it.
        RunStarted(Arc<RunInfo>),
        /// A plan included with its own inventory was compiled for `caller`.
        StepsAdded {
            caller: TaskRef,
            steps: Vec<StepInfo>,
            hosts: Vec<Arc<str>>,
            #[doc(hidden)]
            #[serde(default, skip_serializing_if = "Option::is_none")]
            baseline: Option<Arc<Baseline>>,
        },
        /// A batch begins; `number` counts from 1.
        BatchStarted {
            step: Arc<str>,
            number: u32,
            of: u32,
            hosts: Vec<Arc<str>>,
            #[serde(default, skip_serializing_if = "Option::is_none")]
            caller: Option<Arc<TaskRef>>,
        },
        /// The `pause` between two batches begins.
        BatchPaused { step: Arc<str>, duration_s: f64 },
        /// A group begins an attempt from the top. What ran inside it before no longer counts.
        GroupEntered {
            task: TaskRef,
            attempt: u32,
            /// The item, if this is one iteration.
            #[serde(default, deserialize_with = "present", skip_serializing_if = "Option::is_none")]
            item: Option<Box<serde_json::Value>>,
        },
        /// A group's `on_failure` or `always` begins. `failed_task` is the task that cut the group short.
        HandlersStarted { task: TaskRef, cut_short: bool, failed_task: Option<TaskRef> },
        /// A task waits for a splay, a lock, or a host that is busy.
        TaskWaiting { task: TaskRef, message: String },
        /// A lock was taken for a task.
        LockTaken {
            task: TaskRef,
            name: String,
            on: Arc<str>,
            /// The key by which the lock knows the step, if a resume has changed the step's key since it first took it.
            #[doc(hidden)]
            #[serde(default, skip_serializing_if = "Option::is_none")]
            held_as: Option<Arc<str>>,
        },
        /// The task's lock was released.
        LockReleased { task: TaskRef },
        /// An attempt at an action begins, or a resume continues it.
        TaskStarted {
            task: TaskRef,
            attempt: u32,
            /// The item, if this is one iteration.
            #[serde(default, deserialize_with = "present", skip_serializing_if = "Option::is_none")]
            item: Option<Box<serde_json::Value>>,
        },
        /// A command is about to be sent to the host `on`. A resume uses the opaque `receipt` to ask for its result.
        #[doc(hidden)]
        CommandSent { task: TaskRef, on: Arc<str>, receipt: Receipt },
        /// The task's last command is known never to have started.
        #[doc(hidden)]
        CommandDropped { task: TaskRef },
        /// The results kept on a host are all in the journal, and were removed from the host.
        #[doc(hidden)]
        SpoolsRemoved {
            host: Arc<str>,
            #[serde(default, skip_serializing_if = "Option::is_none")]
            caller: Option<Arc<TaskRef>>,
        },
        /// A var read the time or some facts for the first time, on `host` or else for all hosts. A resume reuses the
        /// value.
        #[doc(hidden)]
        InputPinned {
            host: Option<Arc<str>>,
            #[serde(default, skip_serializing_if = "Option::is_none")]
            caller: Option<Arc<TaskRef>>,
            /// The plan that defines the var, or the step that includes that plan.
            #[serde(default)]
            step: Arc<str>,
            key: String,
            value: serde_json::Value,
        },
        /// A task read the local file or folder that it sends.
        #[doc(hidden)]
        SourceRead { task: TaskRef, source: LocalSource, hash: ShortHash },
        /// The run has itself rewritten a source since it was last read, so that is no edit.
        #[doc(hidden)]
        SourceRewritten { source: LocalSource, hash: ShortHash },
        /// A task's `per` expressions were evaluated, and their values have these hashes.
        #[doc(hidden)]
        SlotsChosen { task: TaskRef, keys: Vec<u64> },
        /// The run has logged in to a host for the first time, or has found another machine there.
        #[doc(hidden)]
        MachineReached {
            host: Arc<str>,
            #[serde(default, skip_serializing_if = "Option::is_none")]
            caller: Option<Arc<TaskRef>>,
            machine: Machine,
        },
        /// A state action found a difference and is about to make a change.
        ChangeStarted { task: TaskRef, summary: String },
        /// A running task printed whole lines. This event is sent only on request, and is never journalled.
        TaskPrinted { task: TaskRef, stream: Stream, text: String },
        /// An attempt failed, and another follows after `delay_s`.
        TaskRetrying { task: TaskRef, delay_s: f64, attempts_left: u32, result: Arc<TaskResult> },
        /// An action, a group, an iteration or a whole `foreach` is over on a host.
        TaskFinished { task: TaskRef, result: Arc<TaskResult> },
        /// An `approve` step waits for an answer. `number` names the question within the run, and counts from 1.
        ApprovalRequested {
            step: Arc<str>,
            question: String,
            #[serde(default)]
            number: u32,
            /// Nobody who has started or resumed the run may answer.
            #[serde(default, skip_serializing_if = "std::ops::Not::not")]
            by_others: bool,
        },
        /// A question was answered.
        ApprovalAnswered {
            step: Arc<str>,
            approved: bool,
            by: String,
            #[serde(default)]
            number: u32,
        },
        /// The operator should know something that is not a failure.
        WarningRaised { host: Option<Arc<str>>, message: String },
        /// Nothing more will run for a host. `failure` is set where no task explains its status.
        HostFinished {
            host: Arc<str>,
            #[serde(default, skip_serializing_if = "Option::is_none")]
            caller: Option<Arc<TaskRef>>,
            status: HostStatus,
            #[serde(default, skip_serializing_if = "serde_json::Map::is_empty")]
            outputs: serde_json::Map<String, serde_json::Value>,
            #[serde(default, skip_serializing_if = "Option::is_none")]
            failure: Option<Box<Failure>>,
        },
        /// The run begins to stop. `waiting_for` holds the first few of the `running` tasks.
        RunStopping { reason: StopReason, message: String, running: usize, waiting_for: Vec<TaskRef> },
        /// The last event of a run or a resume. `error` is a fault of the controller, such as a full disk.
        RunFinished { status: RunStatus, duration_s: f64, error: Option<String> },
    }
}

impl EventKind {
    /// The task that the event is about, if it is about one.
    pub fn task(&self) -> Option<&TaskRef> {
        match self {
            Self::GroupEntered { task, .. }
            | Self::HandlersStarted { task, .. }
            | Self::TaskWaiting { task, .. }
            | Self::LockTaken { task, .. }
            | Self::LockReleased { task }
            | Self::TaskStarted { task, .. }
            | Self::CommandSent { task, .. }
            | Self::CommandDropped { task }
            | Self::SourceRead { task, .. }
            | Self::SlotsChosen { task, .. }
            | Self::ChangeStarted { task, .. }
            | Self::TaskPrinted { task, .. }
            | Self::TaskRetrying { task, .. }
            | Self::TaskFinished { task, .. } => Some(task),
            _ => None,
        }
    }

    /// The result of the attempt that the event ends, if it ends one.
    #[doc(hidden)]
    pub fn result(&self) -> Option<&Arc<TaskResult>> {
        match self {
            Self::TaskRetrying { result, .. } | Self::TaskFinished { result, .. } => Some(result),
            _ => None,
        }
    }

    /// The plan that the event starts a session of, if it does.
    #[doc(hidden)]
    pub fn plan_start(&self) -> Option<PlanStart<'_>> {
        let (steps, hosts, baseline) = match self {
            Self::RunStarted(info) => (&info.steps, &info.hosts, &info.baseline),
            Self::StepsAdded { steps, hosts, baseline, .. } => (steps, hosts, baseline),
            _ => return None,
        };
        Some(PlanStart { caller: self.caller(), steps, hosts, baseline: baseline.as_deref() })
    }

    /// The task that included the plan that the event belongs to. None for the run's own plan.
    #[doc(hidden)]
    pub fn caller(&self) -> Option<&TaskRef> {
        match self {
            Self::StepsAdded { caller, .. } => Some(caller),
            Self::BatchStarted { caller, .. }
            | Self::SpoolsRemoved { caller, .. }
            | Self::InputPinned { caller, .. }
            | Self::MachineReached { caller, .. }
            | Self::HostFinished { caller, .. } => caller.as_deref(),
            _ => self.task()?.caller.as_deref(),
        }
    }
}

/// The start of one session of the run's own plan, or of a plan with its own inventory.
#[derive(Clone, Copy)]
pub struct PlanStart<'a> {
    pub caller: Option<&'a TaskRef>,
    pub steps: &'a [StepInfo],
    pub hosts: &'a [Arc<str>],
    pub baseline: Option<&'a Baseline>,
}

impl PlanStart<'_> {
    /// The tasks whose results the session sets aside, with everything inside them.
    pub(crate) fn undone(self) -> impl Iterator<Item = TaskRef> {
        self.baseline.into_iter().zip(self.steps.first()).flat_map(|(baseline, top)| {
            let whole = |host: &Arc<str>| TaskRef::new(host.clone(), top.key.clone(), vec![], None);
            let decision = &baseline.decision;
            decision.restarted.iter().map(whole).chain(decision.redone.iter().cloned())
        })
    }
}

/// Which output a task wrote to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stream {
    /// Standard output.
    Stdout,
    /// Standard error.
    Stderr,
}

/// Why a run stops early.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum StopReason {
    /// More hosts failed than a budget allows, or a whole batch did.
    Failures,
    /// The run was asked to start nothing new.
    Interrupted,
    /// The run was asked to kill its running steps.
    Killed,
    /// The journal can't be written.
    Journal,
}
