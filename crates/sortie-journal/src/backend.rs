//! The whole interface of a kind of store. `tests/conformance` checks each kind against it.

use std::fmt::Debug;

use crate::error::JournalError;
use crate::runs::RunStore;
use crate::schedules::ScheduleStore;

/// A database that holds the journal, and that many processes use at once.
pub trait Backend: RunStore + ScheduleStore + Debug + Send + Sync {
    /// Fails if the journal can't be used, as when a newer release has migrated it.
    fn check(&self) -> Result<(), JournalError>;
}
