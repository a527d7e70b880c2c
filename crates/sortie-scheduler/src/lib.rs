//! Internal to sortie: the pure state machine that decides what starts next.
//!
//! Inputs and the time go in, and effects come out. A run, a dry run, a resume and the simulation
//! all drive the one [`Scheduler`]; a fresh run is a resume from an empty [`History`].

mod backlog;
mod barriers;
mod batches;
mod cap;
mod frame;
mod frame_id;
mod history;
mod host_set;
mod hosts;
mod protocol;
mod scheduler;
mod shape;
mod slots;
mod watch;

pub use history::History;
pub use protocol::*;
pub use scheduler::Scheduler;
