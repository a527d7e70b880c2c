//! The work that a host has waiting for room under the cap.

use std::collections::VecDeque;

use sortie_plan::StepId;

use crate::frame_id::FrameId;
use crate::protocol::TaskId;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum QueuedWork {
    /// The attempt or query that the frame's phase calls for.
    Frame(FrameId),
    /// Passing a gate. This takes no time but still waits for room, so that a host which has done nothing beyond a gate
    /// is still outside the gate if the run winds down.
    Turn(FrameId),
    Poll(StepId),
    Keys(TaskId),
}

/// One host's queued work, and how much of its work is with the engine.
#[derive(Debug, Default)]
pub(crate) struct Backlog {
    pub queue: VecDeque<QueuedWork>,
    pub outstanding: u32,
    pub has_worked: bool,
    /// The host is in the cap's `active` queue.
    pub in_active: bool,
    /// The host is in the cap's `continuing` queue.
    pub in_continuing: bool,
}

impl Backlog {
    pub fn is_idle(&self) -> bool {
        self.queue.is_empty() && self.outstanding == 0
    }

    pub fn withdraw(&mut self, frame: FrameId) {
        self.queue.retain(
            |work| !matches!(work, QueuedWork::Frame(id) | QueuedWork::Turn(id) if *id == frame),
        );
    }
}
