//! A run's events, the state that they fold to, and their store.
//!
//! `sortie-engine` re-exports several of these types as its public API. On those types,
//! `#[doc(hidden)]` marks what only sortie's own crates may use.

mod audit;
mod copy;
mod credentials;
mod database;
mod encoding;
mod error;
pub mod event;
mod location;
mod postgres;
pub mod report;
mod runs;
mod schedules;
mod sqlite;
pub mod state;
mod store;
mod writer;

pub use audit::{Action, Audit, AuditEntry};
pub use copy::{Copied, copy};
pub use credentials::{Credential, Credentials, Role, SignIn, Token};
pub use error::JournalError;
pub use location::{Location, state_dir};
pub use postgres::PostgresSettings;
pub use runs::{
    Admit, ExpiredRun, Position, Request, Retention, RunFilter, RunLease, RunQuery, RunSummary,
    Session, SessionEnd, Tail, UnfinishedRun, new_run_id,
};
pub use schedules::{
    Firing, FiringLease, FiringQuery, FiringRow, FiringStatus, KEPT_FIRINGS, PlanLock,
    Registration, Schedules, Sources,
};
pub use store::{RECOVERY_TIME, Store};
pub use writer::Writer;
