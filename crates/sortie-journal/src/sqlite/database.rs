//! A pool of connections, and transactions on them.

use std::ops::Deref;
use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::Mutex;
use rusqlite::{Connection, ErrorCode};

use super::{folder, schema};
use crate::error::JournalError;

#[derive(Clone, Debug)]
pub(crate) struct Sqlite {
    folder: PathBuf,
    /// The pool grows only when its connections are all in use, so a reader never waits for a writer.
    idle: Arc<Mutex<Vec<Connection>>>,
}

impl Sqlite {
    pub(crate) fn open(folder: PathBuf) -> Result<Self, JournalError> {
        folder::prepare(&folder)?;
        let store = Self { folder, idle: Arc::default() };
        store.read()?;
        Ok(store)
    }

    /// The file whose lock is the lease with this name. Released versions use the same files.
    pub(super) fn lock_path(&self, name: &str) -> PathBuf {
        self.folder.join(folder::LOCKS).join(name)
    }

    pub(super) fn read(&self) -> Result<Pooled<'_>, JournalError> {
        let idle = self.idle.lock().pop();
        let connect = || schema::open(&self.folder.join(folder::DATABASE));
        Ok(Pooled { connection: Some(idle.map_or_else(connect, Ok)?), store: self })
    }

    /// Begins a transaction that excludes all other writers. Every write is in one, so that nothing
    /// is written to a journal that a newer release has migrated.
    pub(super) fn write(&self) -> Result<Transaction<'_>, JournalError> {
        let connection = self.read()?;
        connection.execute_batch("BEGIN IMMEDIATE")?;
        schema::check(&connection)?;
        Ok(Transaction(connection))
    }
}

/// A connection that returns to the pool when it is dropped.
pub(super) struct Pooled<'a> {
    connection: Option<Connection>,
    store: &'a Sqlite,
}

impl Deref for Pooled<'_> {
    type Target = Connection;

    fn deref(&self) -> &Connection {
        self.connection.as_ref().expect("only `drop` takes the connection")
    }
}

impl Drop for Pooled<'_> {
    fn drop(&mut self) {
        // A connection that can't roll back is closed, which rolls back too.
        let is_clean = |it: &Connection| it.is_autocommit() || it.execute_batch("ROLLBACK").is_ok();
        let connection = self.connection.take().filter(is_clean);
        self.store.idle.lock().extend(connection);
    }
}

/// Rolls back unless it is committed. Unlike rusqlite's type, it owns its connection.
pub(super) struct Transaction<'a>(Pooled<'a>);

impl Transaction<'_> {
    pub(super) fn commit(self) -> Result<(), JournalError> {
        Ok(self.execute_batch("COMMIT")?)
    }
}

impl Deref for Transaction<'_> {
    type Target = Connection;

    fn deref(&self) -> &Connection {
        &self.0
    }
}

impl From<rusqlite::Error> for JournalError {
    fn from(error: rusqlite::Error) -> Self {
        let is_corrupt = matches!(
            error.sqlite_error_code(),
            Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase)
        );
        let is_misread = matches!(
            error,
            rusqlite::Error::InvalidColumnType(..)
                | rusqlite::Error::IntegralValueOutOfRange(..)
                | rusqlite::Error::Utf8Error(..)
        );
        if is_corrupt || is_misread {
            Self::Damaged(error.to_string())
        } else {
            Self::Storage(error.to_string())
        }
    }
}
