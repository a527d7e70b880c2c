//! What goes into the scheduler and what comes out.

use std::sync::Arc;
use std::time::Duration;

use sortie_plan::{HostId, StepId};

/// One step on one host.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TaskId {
    pub host: HostId,
    pub step: StepId,
    /// The item of each `foreach` round the step, outermost first, and then its own, if this is one
    /// iteration and not the step as a whole.
    pub items: Vec<u32>,
}

#[derive(Clone, Debug, Default)]
pub struct Options {
    /// `-c`. Without it, 64 or the largest written `concurrency`.
    pub cap: Option<usize>,
    /// What the controller has room for. It lowers the cap, wherever that comes from.
    pub ceiling: Option<usize>,
    /// Skips `pause`, `splay`, `busy`, `lock` and retries.
    pub dry_run: bool,
    pub no_splay: bool,
    /// `unreachable: skip`.
    pub skip_unreachable: bool,
    /// How many steps may be queued behind a running one.
    pub max_ahead: usize,
    /// Seeds jitter.
    pub seed: u64,
    /// By host index: a hash of the host's name, which fixes its share of a splay.
    pub host_hashes: Arc<[u64]>,
    /// Selected hosts that could not be asked for the facts that select them. They start nothing.
    pub unreachable: Vec<HostId>,
    /// Hosts that have left the inventory since an earlier session. They start nothing, hold no slot and are not charged.
    pub departed: Vec<HostId>,
    /// For a resume with nobody there to decide: recorded failures stay failed and charged, retry
    /// counts go on, and handlers that had begun or were due are finished rather than restarted.
    pub keep_failures: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Effect {
    /// Make one attempt at an action. Answered by [`Input::Finished`]. The engine reattaches by
    /// itself where an earlier session left the task running or unknown.
    Start {
        place: TaskId,
        /// Counts on across resumes; an attempt that is reattached to keeps its number.
        attempt: u32,
        /// The steps that start next, in order, for as long as each succeeds. The engine may queue them on the host.
        then: Vec<TaskId>,
        /// It was in an earlier `then`, so it may have begun, and is started even while stopping.
        queued: bool,
    },
    /// Answered by [`Input::Answered`].
    Ask {
        place: TaskId,
        question: Question,
    },
    Unlock(TaskId),
    /// Kill a running attempt, which is still answered.
    Kill(TaskId),
    /// Take back the steps queued on a host that have not begun.
    Recall(HostId),
    Event(SchedulerEvent),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Question {
    /// Evaluate `if`, `foreach` and `per`: [`Answer::Run`], or `No` to skip the step.
    Decide,
    /// Evaluate only `per`: [`Answer::Run`] with no items. A resume asks it early of a host that held
    /// such a slot, with no items even in a loop, and where `Decide` would skip a step that is already under way.
    Keys,
    /// Do the group's guards let it run? `Yes` or `No`.
    Guard,
    /// Evaluate the group's outputs, and create its marker. `Yes`.
    Mark,
    /// Try once to take the lock. `Yes` or `No`.
    Lock,
    /// Is the host working for someone else? [`Answer::Busy`], or `No`. Also asked of hosts that are
    /// not at the step: their place has no items, and an error fails nothing, even if they have arrived by then.
    Busy { at_step: bool },
    /// For a group whose retry is conditional: should it be tried again? `Yes` or `No`.
    /// `Yes` after a success means that `until` does not hold, so the attempt has failed.
    Again { failed: bool },
}

#[derive(Clone, Debug, PartialEq)]
pub enum Answer {
    Yes,
    No,
    Run {
        /// With `foreach`: for each item, whether its `if` holds.
        items: Vec<bool>,
        /// A key for each `per` window, in order.
        keys: Vec<Key>,
    },
    Busy {
        keys: Vec<Key>,
    },
    /// The question could not be answered, which fails the step on that host.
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
        place: TaskId,
        outcome: Outcome,
    },
    Answered {
        place: TaskId,
        question: Question,
        answer: Answer,
    },
    /// Only ever escalates.
    Stop(Stop),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Ok,
    /// By one of the action's guards.
    Skipped,
    /// `retry` is false where the retry's `if` does not match, or another attempt is pointless.
    Failed {
        retry: bool,
    },
    Unreachable {
        first_contact: bool,
        retry: bool,
    },
    Unknown,
    /// It did not begin: it was recalled or interrupted, or the journal failed. The attempt does not count.
    NotStarted,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stop {
    /// A run round this one is winding down: do as if a budget was exceeded.
    WindDown,
    /// The first Ctrl-C.
    Interrupt,
    /// The second: kill running steps and run the handlers.
    Kill,
    /// Start nothing at all, not even handlers, and wait for what is running: the journal can't be written.
    Halt,
}

/// What happened, for the journal and for people. [`History`](crate::History) is built from these.
#[derive(Clone, Debug, PartialEq)]
pub enum SchedulerEvent {
    /// Comes just before its [`Effect::Start`].
    Started {
        place: TaskId,
        attempt: u32,
    },
    /// A group, or one iteration of it, begins an attempt from the top: whatever ran inside it
    /// before is forgotten. Not repeated when a resume goes on with an attempt.
    Entered {
        place: TaskId,
        attempt: u32,
    },
    /// The group's `on_failure` or `always` is about to run. Repeated when a resume goes on with `always`.
    HandlersBegan {
        place: TaskId,
        /// False if all its steps succeeded.
        cut_short: bool,
        /// The step whose failure cut it short, if any.
        failure: Option<TaskId>,
    },
    /// An attempt failed and another follows. For an action, the first note about it after its `Finished`.
    Retrying {
        place: TaskId,
        attempt: u32,
        delay: Duration,
        attempts_left: u32,
    },
    /// An action, a group, an iteration or a whole `foreach` is over on a host; for an action, the
    /// first note about it after its `Finished`. Not repeated for what a resume keeps. A step that is never reached gets none.
    Ended {
        place: TaskId,
        status: Status,
        cause: Option<Cause>,
    },
    /// Once per wait.
    Waiting {
        place: TaskId,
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
    /// Once for every host of the run, as soon as nothing more can run for it.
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
    /// It was begun but not finished, through no fault of the host.
    NotRun,
}

/// A failure that the scheduler found, where the engine has no result to explain it.
#[derive(Clone, Debug, PartialEq)]
pub enum Cause {
    /// A step or iteration inside failed.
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
