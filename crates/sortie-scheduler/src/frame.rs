//! Frames: the steps in progress on each host.

use std::collections::VecDeque;
use std::ops::{Index, IndexMut};
use std::time::Duration;

use sortie_plan::Section;

use crate::frame_id::FrameId;
use crate::history::{RecordId, RecordSummary};
use crate::protocol::{Cause, Key, Query, TaskId};
use crate::slots::Ticket;

#[derive(Debug)]
pub(crate) struct Frame {
    pub task: TaskId,
    pub parent: Option<FrameId>,
    pub kind: FrameKind,
    /// The frame is one iteration of a `foreach`. The loop's frame passes the gates on its behalf.
    pub is_item: bool,
    pub phase: Phase,
    /// The attempt or query of this phase has been sent to the engine.
    pub sent: bool,
    pub timer: Option<Duration>,
    /// The step's record in the history. It is cleared when a group begins a new attempt.
    pub past: Option<RecordId>,
    pub summary: RecordSummary,
    /// The frame starts nothing new, and only reattaches to tasks that an earlier session left running.
    pub frozen: bool,
    /// The frame is in a limited group or a handler, so a wind-down or a first Ctrl-C lets it finish.
    pub protected: bool,
    pub begun: bool,
    pub entry: EntryState,
    pub tries: AttemptState,
    pub problems: Problems,
    pub body: FrameBody,
}

impl Frame {
    pub fn in_handlers(&self) -> bool {
        self.body.section != Section::Steps
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum FrameKind {
    Action,
    Group,
    /// A step with `foreach`, as a whole.
    Loop,
    /// A group that does not target the host, but contains a step that does.
    PassThrough,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Phase {
    New,
    Barrier,
    /// Another host runs the step, which has `once`.
    Once,
    OnceEnded,
    Batch,
    Splay,
    Slot,
    LockWait,
    Turn,
    Asking(Query),
    Attempt,
    Items,
    Steps,
    /// The group waits for its steps that have their own targets.
    Exit,
    Delay,
    Ended,
}

impl Phase {
    pub fn is_in_steps(self) -> bool {
        matches!(self, Self::Steps | Self::Exit)
    }

    /// Whether the frame is still before the start of its step.
    pub fn is_entry(self) -> bool {
        match self {
            Self::New
            | Self::Barrier
            | Self::Once
            | Self::OnceEnded
            | Self::Batch
            | Self::Splay
            | Self::Slot
            | Self::LockWait
            | Self::Turn => true,
            Self::Asking(query) => !matches!(query, Query::Mark | Query::Again { .. }),
            Self::Attempt | Self::Items | Self::Steps | Self::Exit | Self::Delay | Self::Ended => {
                false
            }
        }
    }
}

/// What a frame waits for and holds at the step's gates.
#[derive(Debug, Default)]
pub(crate) struct EntryState {
    /// The frame has reached a gate, so a wind-down stops it unless it has begun.
    pub gated: bool,
    pub keys: Vec<Key>,
    pub batch_key: Option<Key>,
    pub ticket: Option<Ticket>,
    pub has_slot: bool,
    /// The host came back to slots that were reserved for it.
    pub returned: bool,
    pub in_batch: bool,
    pub has_lock: bool,
    pub locked_out_since: Option<Duration>,
}

#[derive(Debug, Default)]
pub(crate) struct AttemptState {
    /// The number of the current attempt.
    pub attempt: u32,
    /// How many attempts count against `retry`.
    pub failed: u32,
    /// No further attempt follows, even if `retry` allows more.
    pub last: bool,
    /// The attempt was sent ahead, so it may have begun.
    pub queued: bool,
    pub reattaching: bool,
    pub killed: bool,
}

/// What has gone wrong in the current attempt.
#[derive(Debug, Default)]
pub(crate) struct Problems {
    pub failure: Option<Failure>,
    /// Why the frame itself failed, if no result from the engine explains it.
    pub cause: Option<Cause>,
    /// A failure keeps the rest of the current section or loop from starting.
    pub blocks_rest: bool,
    pub timed_out: bool,
    pub unknown: bool,
    /// The attempt was stopped from outside, so a resume must not keep it as an allowed failure.
    pub aborted: bool,
    /// A step or item inside the frame did not pass.
    pub incomplete: bool,
    /// A handler that was due did not run.
    pub handlers_missed: bool,
    /// The group has `allow_failure` and a barrier in it is closed, so the host may skip the rest of the group.
    pub may_skip_rest: bool,
}

#[derive(Clone, Debug)]
pub(crate) struct Failure {
    pub task: TaskId,
    pub unreachable: bool,
    pub killed: bool,
}

impl Failure {
    pub fn at(task: TaskId) -> Self {
        Self { task, unreachable: false, killed: false }
    }
}

/// The steps of a group's current section, or a loop's items.
#[derive(Debug, Default)]
pub(crate) struct FrameBody {
    pub section: Section,
    pub children: Vec<Child>,
    /// The positions of the children that can start next.
    pub ready: VecDeque<usize>,
    pub active: u32,
    pub any_ok: bool,
    pub recalled: bool,
    /// The group waits for handlers that an earlier session left running, and then restarts.
    pub draining: bool,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Child {
    /// How many of the step's needs have not ended.
    pub pending: u32,
    /// One of the step's needs did not pass, or the item's `if` is false.
    pub blocked: bool,
    /// The child has been put in `ready`.
    pub taken: bool,
    /// The step was listed in the `followers` of an `Effect::Start`.
    pub sent_ahead: bool,
}

#[derive(Debug, Default)]
pub(crate) struct Frames {
    frames: Vec<Frame>,
    free: Vec<FrameId>,
}

impl Frames {
    pub fn insert(&mut self, frame: Frame) -> FrameId {
        if let Some(id) = self.free.pop() {
            self[id] = frame;
            return id;
        }
        self.frames.push(frame);
        FrameId(self.frames.len() as u32 - 1)
    }

    /// The frame stays readable until the next `insert`.
    pub fn remove(&mut self, id: FrameId) {
        self[id].phase = Phase::Ended;
        self.free.push(id);
    }

    /// The frame, then the frames that enclose it.
    pub fn lineage(&self, id: FrameId) -> impl Iterator<Item = &Frame> {
        std::iter::successors(Some(&self[id]), |frame| frame.parent.map(|parent| &self[parent]))
    }

    pub fn iter(&self) -> impl Iterator<Item = &Frame> {
        self.frames.iter()
    }
}

impl Index<FrameId> for Frames {
    type Output = Frame;

    fn index(&self, id: FrameId) -> &Frame {
        &self.frames[id.0 as usize]
    }
}

impl IndexMut<FrameId> for Frames {
    fn index_mut(&mut self, id: FrameId) -> &mut Frame {
        &mut self.frames[id.0 as usize]
    }
}
