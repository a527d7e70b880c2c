//! What goes into the scheduler and what comes out.

use std::sync::Arc;
use std::time::Duration;

use sortie_plan::{Graph, HostId, StepId};

/// One step on one host.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TaskId {
    pub host: HostId,
    pub step: StepId,
    /// The item index of each enclosing `foreach`, outermost first. For one iteration of a step with its own `foreach`,
    /// that iteration's index comes last.
    pub items: Vec<u32>,
}

impl TaskId {
    /// Returns the task of `group`, or of its iteration, that encloses this task.
    pub fn enclosing(&self, graph: &Graph, group: StepId) -> Self {
        let items = self.items.iter().copied().take(graph.loop_depth(group)).collect();
        Self { host: self.host, step: group, items }
    }

    /// Returns this task, then each enclosing iteration, loop and group, innermost first.
    pub fn outwards<'a>(&self, graph: &'a Graph) -> impl Iterator<Item = Self> + use<'a> {
        std::iter::successors(Some(self.clone()), |task| {
            let depth = graph.enclosing_loops(task.step);
            if task.items.len() > depth {
                return Some(Self { items: task.items[..depth].to_vec(), ..*task });
            }
            Some(task.enclosing(graph, graph[task.step].parent?))
        })
    }

    /// Whether `other` is this task, or the same step on the same host with more items. Such tasks sort right after
    /// this one.
    pub fn covers(&self, other: &Self) -> bool {
        (self.host, self.step) == (other.host, other.step) && other.items.starts_with(&self.items)
    }
}

#[derive(Clone, Debug, Default)]
pub struct Options {
    /// The value of `-c`. The default is 64, or the plan's largest `concurrency` if that is more.
    pub cap: Option<usize>,
    /// How many hosts the controller has resources for. The cap is never higher than this.
    pub ceiling: Option<usize>,
    /// A dry run skips `pause`, `splay`, `busy`, `lock` and retries.
    pub dry_run: bool,
    pub no_splay: bool,
    /// The plan has `unreachable: skip`.
    pub skip_unreachable: bool,
    /// How many steps may be queued behind a running step.
    pub max_ahead: usize,
    /// The seed for the jitter of retries.
    pub seed: u64,
    /// A hash of each host's name, by host index. It fixes the host's share of a splay.
    pub host_hashes: Arc<[u64]>,
    /// Hosts that could not be reached for the facts that the selector needs. They start nothing.
    pub unreachable: Vec<HostId>,
    /// Hosts that have left the inventory since an earlier session. They start nothing and are not charged, but keep
    /// their `per` slots.
    pub departed: Vec<HostId>,
    /// Set for an unattended resume. Recorded failures stay failed and charged, retry counts continue, and handlers
    /// that had begun or were due are finished rather than restarted.
    pub keep_failures: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Effect {
    /// Make one attempt at an action. Answered by [`Input::Finished`]. The engine reattaches by
    /// itself where an earlier session left the task running or unknown.
    Start {
        task: TaskId,
        /// Attempt numbers continue across resumes. A reattached attempt keeps its number.
        attempt: u32,
        /// The steps that start next, in order, as long as each one succeeds. The engine may queue them on the host.
        followers: Vec<TaskId>,
        /// The task was in an earlier `followers` and may have begun, so it is started even while the run is stopping.
        queued: bool,
    },
    /// Answered by [`Input::Answered`].
    Ask {
        task: TaskId,
        query: Query,
    },
    Unlock(TaskId),
    /// Kill a running attempt. The engine still answers with [`Input::Finished`].
    Kill(TaskId),
    /// Cancel the steps that are queued on a host and have not begun.
    Recall(HostId),
    Event(SchedulerEvent),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Query {
    /// Evaluate `if`, `foreach` and `per`. The answer is [`Answer::Run`], or `No` to skip the step.
    Decide,
    /// Evaluate only `per`. The answer is [`Answer::Run`] with no items. A resume asks this at its start for a host
    /// that held a `per` slot; the task then has no items, even in a loop. It also asks when `Decide` would skip a step
    /// that has already begun.
    Keys,
    /// Do the group's guards let it run? The answer is `Yes` or `No`.
    Guard,
    /// Evaluate the group's outputs, and create its marker. The answer is `Yes`.
    Mark,
    /// Take the result of a step with `once`, which `from` has run or shared. The answer is `Yes`.
    Share { from: HostId, status: Status },
    /// Try once to take the lock. The answer is `Yes` or `No`.
    Lock,
    /// Is the host busy with work from outside this run? The answer is [`Answer::Busy`] or `No`. Hosts that are not at
    /// the step are asked too. Their task has no items, and an error does not fail them, even if they have arrived by
    /// then.
    Busy { at_step: bool },
    /// Should a group with a conditional retry be tried again? The answer is `Yes` or `No`. `Yes` after a success means
    /// that `until` is false, so the attempt has failed.
    Again { failed: bool },
}

#[derive(Clone, Debug, PartialEq)]
pub enum Answer {
    Yes,
    No,
    Run {
        /// Whether `if` is true, for each item of a `foreach`.
        items: Vec<bool>,
        /// A key for each `per` window, in order. For `Decide`, the key of `batches: {per}` follows them.
        keys: Vec<Key>,
    },
    Busy {
        keys: Vec<Key>,
    },
    /// The query could not be answered, which fails the step on that host.
    Failed,
    Unreachable {
        first_contact: bool,
    },
}

/// The value of a `per` expression, interned by the engine.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key(pub u32);

#[derive(Clone, Debug, PartialEq)]
pub enum Input {
    Finished {
        task: TaskId,
        outcome: Outcome,
    },
    Answered {
        task: TaskId,
        query: Query,
        answer: Answer,
    },
    /// A stop is never undone by a later, milder one.
    Stop(Stop),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Ok,
    /// One of the action's guards skipped it.
    Skipped,
    /// `retry` is false if the retry's `if` does not match, or if another attempt is pointless.
    Failed {
        retry: bool,
    },
    Unreachable {
        first_contact: bool,
        retry: bool,
    },
    Unknown,
    /// The attempt was recalled or interrupted before it began, or the journal failed. It does not count.
    NotStarted,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stop {
    /// The run that includes this one is winding down. The effect is that of an exceeded failure budget.
    WindDown,
    /// The first Ctrl-C.
    Interrupt,
    /// The second Ctrl-C, which kills running steps and runs the handlers.
    Kill,
    /// The journal cannot be written. Nothing starts, not even handlers, and running tasks are waited for.
    JournalFailed,
}

/// What happened, for the journal and the reporters. [`History`](crate::History) is built from these events.
#[derive(Clone, Debug, PartialEq)]
pub enum SchedulerEvent {
    /// This event comes just before the attempt's [`Effect::Start`].
    Started {
        task: TaskId,
        attempt: u32,
    },
    /// A group, or one iteration of it, begins an attempt at its first step. Whatever ran inside it before is
    /// forgotten. The event is not repeated when a resume continues an attempt.
    Entered {
        task: TaskId,
        attempt: u32,
    },
    /// The group's `on_failure` or `always` is about to run. The event is repeated when a resume continues `always`.
    HandlersBegan {
        task: TaskId,
        /// False if all the group's steps succeeded.
        cut_short: bool,
        /// The task whose failure cut the group short, if any.
        failure: Option<TaskId>,
    },
    /// An attempt failed and another follows. For an action, this is the first event about it after its `Finished`.
    Retrying {
        task: TaskId,
        attempt: u32,
        delay: Duration,
        attempts_left: u32,
    },
    /// An action, a group, an iteration or a whole `foreach` has ended on a host. For an action, this is the first
    /// event about it after its `Finished`. There is no such event for a step that a resume keeps, or that is never
    /// reached.
    Ended {
        task: TaskId,
        status: Status,
        cause: Option<Cause>,
    },
    /// This event is sent once per wait.
    Waiting {
        task: TaskId,
        reason: Reason,
    },
    BatchStarted {
        step: StepId,
        number: u32,
        of: u32,
        hosts: Vec<HostId>,
    },
    Paused {
        step: StepId,
        duration: Duration,
    },
    WindingDown(WindDown),
    /// This event is sent once for every host of the run, as soon as nothing more can run on the host.
    HostEnded {
        host: HostId,
        status: HostStatus,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    Ok,
    Skipped,
    Failed,
    Unknown,
    /// The step began but did not finish, through no fault of the host.
    NotRun,
}

/// The reason for a failure that the scheduler itself found, which no result from the engine explains.
#[derive(Clone, Debug, PartialEq)]
pub enum Cause {
    /// An inner step or iteration failed.
    Inner(TaskId),
    TimedOut,
    BusyTooLong,
    LockedTooLong,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    Splay(Duration),
    Busy,
    Lock,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WindDown {
    Budget { step: StepId, failed: usize, allowed: usize },
    BatchFailed { step: StepId, number: u32 },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HostStatus {
    Ok,
    Skipped,
    Failed,
    Unreachable,
    Unknown,
    Stopped,
}
