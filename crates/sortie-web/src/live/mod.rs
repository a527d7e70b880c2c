//! Follows runs in the journal, once for all who watch them. Nothing here waits for a client or reaches a run's process.

mod feed;
mod follower;

pub(crate) use feed::{Feed, Next};
pub(crate) use follower::Follower;
