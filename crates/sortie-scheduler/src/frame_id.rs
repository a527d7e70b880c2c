//! Names a frame for the queues that it waits in.

/// Ids are reused. Waking a frame only makes it look at its state, so a stale wake-up is harmless.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct FrameId(pub u32);
