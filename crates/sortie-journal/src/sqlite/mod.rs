//! The journal as one SQLite file in the state folder. Leases are file locks beside it.

mod connection;
mod file_lock;
mod folder;
mod schema;

use std::path::{Path, PathBuf};

use connection::Pool;
use file_lock::FileLock;
pub(crate) use folder::DATABASE;

use crate::database::{Connection, Database, Lease};
use crate::error::JournalError;

#[derive(Debug)]
pub(crate) struct Sqlite {
    pool: Pool,
    locks: PathBuf,
}

impl Sqlite {
    pub(crate) fn open(folder: &Path) -> Result<Self, JournalError> {
        folder::prepare(folder)?;
        let (path, locks) = (folder.join(DATABASE), folder.join(folder::LOCKS));
        let pool = Pool::new(path.clone(), locks.clone());
        match pool.get().and_then(|connection| schema::migrate(&connection)) {
            Err(JournalError::Damaged(reason)) => {
                Err(JournalError::Damaged(format!("{}: {reason}", path.display())))
            }
            migrated => migrated.map(|()| Self { pool, locks }),
        }
    }
}

impl Database for Sqlite {
    fn read(&self) -> Result<Box<dyn Connection + '_>, JournalError> {
        Ok(Box::new(self.pool.get()?))
    }

    /// SQLite has one writer at a time, so a transaction holds every lock.
    fn write(&self, _: &[&str]) -> Result<Box<dyn Connection + '_>, JournalError> {
        let connection = self.pool.get()?;
        connection.raw().execute_batch("BEGIN IMMEDIATE")?;
        schema::check(&connection)?;
        Ok(Box::new(connection))
    }

    /// Released versions lock the same files.
    fn take_lease(&self, name: &str) -> Result<Option<Box<dyn Lease>>, JournalError> {
        Ok(FileLock::take(&self.locks.join(name))?.map(|lock| Box::new(lock) as _))
    }

    fn check(&self) -> Result<(), JournalError> {
        schema::check(&self.pool.get()?)
    }

    fn role(&self) -> Option<&str> {
        None
    }
}
