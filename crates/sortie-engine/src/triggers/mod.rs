//! Runs plans on their schedules.
//!
//! A thread watches a folder or a repository, and hands each `Catalog` of good plans to the
//! [`Daemon`]. Its `Keeper` decides, from the journal and a time that it is given, what is due and what
//! may start. Each run is a child process, which calls [`fire`]. Every decision is a transaction in
//! the journal, so a restart or a second daemon repeats none.

mod alert;
mod catalog;
mod child;
mod daemon;
mod git;
mod http;
mod keeper;
mod log;
mod metrics;
mod order;
mod peers;
mod remote;
mod timetable;
mod watch;

use crate::hash::stable_hash;

pub use catalog::{Listed, list};
pub use child::fire;
pub use daemon::{Daemon, Origin};
pub use log::{Level, Line, Log};
pub use remote::Remote;
pub use timetable::Timetable;

/// One with the main thread's stack, which loading a deeply nested plan takes.
fn thread() -> std::thread::Builder {
    std::thread::Builder::new().stack_size(8 << 20)
}
