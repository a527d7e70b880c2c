//! A frame is a step in progress on one host. Frames form a tree per host, and only those in
//! progress exist.

use std::collections::VecDeque;
use std::ops::{Index, IndexMut};
use std::time::Duration;

use sortie_plan::Section;

use crate::frame_id::FrameId;
use crate::history::{RecordId, Summary};
use crate::protocol::{Cause, Key, Question, TaskId};
use crate::slots::Ticket;

#[derive(Debug)]
pub(crate) struct Frame {
    pub place: TaskId,
    pub parent: Option<FrameId>,
    pub kind: Kind,
    /// One iteration of a `foreach`. The loop passes the gates for it.
    pub is_item: bool,
    pub phase: Phase,
    /// The attempt or question of this phase is with the engine.
    pub sent: bool,
    pub timer: Option<Duration>,
    /// Its record in the history, until it begins a new attempt.
    pub past: Option<RecordId>,
    pub summary: Summary,
    /// It starts nothing, and is here only to reattach to what an earlier session left running.
    pub frozen: bool,
    /// It is in a limited group or a handler, which a wind-down or a first Ctrl-C lets finish.
    pub protected: bool,
    pub begun: bool,
    pub entry: Entry,
    pub tries: Tries,
    pub trouble: Trouble,
    pub body: Body,
}

impl Frame {
    pub fn in_handlers(&self) -> bool {
        self.body.section != Section::Steps
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Action,
    Group,
    /// A step with `foreach`, as a whole.
    Loop,
    /// A group that only leads its host to an inner step with its own targets.
    Guest,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Phase {
    New,
    Barrier,
    Batch,
    Splay,
    Slot,
    LockWait,
    Turn,
    Asking(Question),
    Attempt,
    Items,
    Steps,
    /// Waiting for the group's steps that have their own targets.
    Exit,
    Delay,
    Ended,
}

impl Phase {
    pub fn is_in_steps(self) -> bool {
        matches!(self, Self::Steps | Self::Exit)
    }

    /// Whether the frame is still on its way in.
    pub fn is_entry(self) -> bool {
        match self {
            Self::New
            | Self::Barrier
            | Self::Batch
            | Self::Splay
            | Self::Slot
            | Self::LockWait
            | Self::Turn => true,
            Self::Asking(question) => !matches!(question, Question::Mark | Question::Again { .. }),
            Self::Attempt | Self::Items | Self::Steps | Self::Exit | Self::Delay | Self::Ended => {
                false
            }
        }
    }
}

/// What a frame waits for and holds at the step's gates.
#[derive(Debug, Default)]
pub(crate) struct Entry {
    /// It has come to a gate, so a wind-down stops it until it has begun.
    pub gated: bool,
    pub keys: Vec<Key>,
    pub ticket: Option<Ticket>,
    pub has_slot: bool,
    /// It came back for slots that were kept for it.
    pub returned: bool,
    pub in_batch: bool,
    pub has_lock: bool,
    pub locked_out_since: Option<Duration>,
}

#[derive(Debug, Default)]
pub(crate) struct Tries {
    /// The number of the current attempt.
    pub attempt: u32,
    /// How many attempts count against `retry`.
    pub failed: u32,
    /// No other follows, whatever is left.
    pub last: bool,
    /// The attempt was sent ahead, so it may have begun.
    pub queued: bool,
    pub reattaching: bool,
    pub killed: bool,
}

/// What has gone wrong in the current attempt.
#[derive(Debug, Default)]
pub(crate) struct Trouble {
    pub failure: Option<Failure>,
    /// Explains a failure of the frame's own.
    pub cause: Option<Cause>,
    /// A failure keeps the rest of the current section or loop from starting.
    pub cut: bool,
    pub timed_out: bool,
    pub unknown: bool,
    /// It was denied its full run, so `allow_failure` must not make a resume keep it.
    pub spoiled: bool,
    /// Something in it did not run.
    pub incomplete: bool,
    /// A handler that was due did not run.
    pub withheld: bool,
    /// It has `allow_failure`, and a barrier in it stays shut.
    pub excused: bool,
}

#[derive(Clone, Debug)]
pub(crate) struct Failure {
    pub place: TaskId,
    pub unreachable: bool,
    pub killed: bool,
}

impl Failure {
    pub fn at(place: TaskId) -> Self {
        Self { place, unreachable: false, killed: false }
    }
}

/// The steps of a group's current section, or a loop's items.
#[derive(Debug, Default)]
pub(crate) struct Body {
    pub section: Section,
    pub children: Vec<Child>,
    /// The positions of the children that can go next.
    pub ready: VecDeque<usize>,
    pub active: u32,
    pub any_ok: bool,
    pub recalled: bool,
    /// It waits for the handlers that an earlier session left running, and then restarts.
    pub draining: bool,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Child {
    /// How many of its needs have not ended.
    pub pending: u32,
    /// A need did not pass; for an item, its `if` does not hold.
    pub blocked: bool,
    /// It has been made ready.
    pub taken: bool,
    /// It was named in a `then`.
    pub promised: bool,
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

    /// The frame, then those round it.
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
