//! The journal as one SQLite file in the state folder. Leases are file locks beside it.

mod database;
mod file_lock;
mod folder;
mod runs;
mod schedules;
mod schema;

pub(crate) use database::Sqlite;

use crate::backend::Backend;
use crate::error::JournalError;

impl Backend for Sqlite {
    fn check(&self) -> Result<(), JournalError> {
        schema::check(&*self.read()?)
    }
}
