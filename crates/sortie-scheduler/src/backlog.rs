//! The work that waits for a host to get its turn.

use std::collections::VecDeque;

use sortie_plan::StepId;

use crate::frame_id::FrameId;
use crate::protocol::TaskId;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Work {
    /// The attempt or question that the frame's phase names.
    Frame(FrameId),
    /// Going through a gate. It takes no time, but waits for room: a host that has done nothing
    /// beyond a gate must still be outside it when the run winds down.
    Turn(FrameId),
    Poll(StepId),
    Keys(TaskId),
}

/// One host's work.
#[derive(Debug, Default)]
pub(crate) struct Backlog {
    pub queue: VecDeque<Work>,
    pub outstanding: u32,
    pub has_worked: bool,
    pub hot: bool,
    pub warm: bool,
}

impl Backlog {
    pub fn is_idle(&self) -> bool {
        self.queue.is_empty() && self.outstanding == 0
    }

    pub fn withdraw(&mut self, frame: FrameId) {
        self.queue.retain(|work| !matches!(work, Work::Frame(id) | Work::Turn(id) if *id == frame));
    }
}
