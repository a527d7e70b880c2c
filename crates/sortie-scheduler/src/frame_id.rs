//! Identifies a frame in the queues where it waits.

/// Ids are reused. A woken frame only checks its own state, so a stale wake-up is harmless.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct FrameId(pub u32);
