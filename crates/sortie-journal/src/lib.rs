//! A run's events, the state that they fold to, and their store.
//!
//! `sortie-engine` re-exports several of these types as its public API. On those types,
//! `#[doc(hidden)]` marks what only sortie's own crates may use.

mod backend;
mod encoding;
mod error;
pub mod event;
pub mod report;
mod runs;
mod schedules;
mod sqlite;
pub mod state;
mod store;
mod writer;

pub use backend::Backend;
pub use error::JournalError;
pub use runs::{
    Admit, ExpiredRun, PlanKey, Request, Retention, RunLease, RunQuery, RunStore, RunSummary,
    Session, SessionEnd, UnfinishedRun, new_run_id,
};
pub use schedules::{
    Firing, FiringLease, FiringQuery, FiringRow, FiringStatus, KEPT_FIRINGS, PlanLock,
    ScheduleStore, Sources,
};
pub use store::{Store, state_dir};
pub use writer::Writer;
