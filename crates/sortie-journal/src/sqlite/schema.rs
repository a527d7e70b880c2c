//! Opens the database and brings it up to this version's format.

use std::path::Path;
use std::time::{Duration, Instant};

use rusqlite::{Connection, ErrorCode, OpenFlags, TransactionBehavior};

use crate::error::JournalError;

/// Entry N takes a journal from format N to N + 1. A released entry is never edited.
const MIGRATIONS: &[&str] = &[include_str!("format-1.sql"), include_str!("format-2.sql")];

const BUSY_TIMEOUT: Duration = Duration::from_secs(60);

pub(super) fn open(path: &Path) -> Result<Connection, JournalError> {
    connect(path).map_err(|error| match error {
        JournalError::Damaged(reason) => {
            JournalError::Damaged(format!("{}: {reason}", path.display()))
        }
        error => error,
    })
}

fn connect(path: &Path) -> Result<Connection, JournalError> {
    // Only `folder::prepare` creates the file, because SQLite would let others read it.
    let flags = OpenFlags::default() - OpenFlags::SQLITE_OPEN_CREATE;
    let mut connection = Connection::open_with_flags(path, flags)?;
    connection.busy_timeout(BUSY_TIMEOUT)?;
    // A commit must outlive a power cut, or a step could be sent twice.
    connection.pragma_update(None, "synchronous", "FULL")?;
    connection.pragma_update(None, "foreign_keys", true)?;
    migrate(&mut connection, MIGRATIONS)?;
    Ok(connection)
}

/// A newer release may migrate the journal while this one has it open.
pub(super) fn check(connection: &Connection) -> Result<(), JournalError> {
    format(connection, MIGRATIONS.len() as u32).map(drop)
}

fn format(connection: &Connection, known: u32) -> Result<u32, JournalError> {
    match connection.pragma_query_value(None, "user_version", |row| row.get(0))? {
        found if found > known => Err(JournalError::TooNew { found, known }),
        found => Ok(found),
    }
}

fn migrate(connection: &mut Connection, migrations: &[&str]) -> Result<(), JournalError> {
    let known = migrations.len() as u32;
    if format(connection, known)? == known {
        return Ok(());
    }
    use_write_ahead_log(connection)?;
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    // The format is read again, since another process may have migrated first.
    for migration in &migrations[format(&transaction, known)? as usize..] {
        transaction.execute_batch(migration)?;
    }
    transaction.pragma_update(None, "user_version", known)?;
    Ok(transaction.commit()?)
}

/// SQLite ignores the busy timeout for this switch, which two first runs can make at once.
fn use_write_ahead_log(connection: &Connection) -> rusqlite::Result<()> {
    let deadline = Instant::now() + BUSY_TIMEOUT;
    loop {
        match connection.pragma_update(None, "journal_mode", "WAL") {
            Err(error)
                if error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy)
                    && Instant::now() < deadline =>
            {
                std::thread::sleep(Duration::from_millis(10));
            }
            result => return result,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const FIRST: &str = "CREATE TABLE t (a); INSERT INTO t VALUES (7);";

    fn at_first_format() -> Connection {
        let mut connection = Connection::open_in_memory().unwrap();
        migrate(&mut connection, &[FIRST]).unwrap();
        connection
    }

    #[test]
    fn only_the_missing_migrations_run() {
        let mut connection = at_first_format();
        migrate(&mut connection, &[FIRST, "ALTER TABLE t ADD b DEFAULT 1;"]).unwrap();
        assert_eq!(connection.query_row("SELECT sum(a + b) FROM t", [], |row| row.get(0)), Ok(8));
    }

    #[test]
    fn a_migration_that_fails_changes_nothing() {
        let mut connection = at_first_format();
        migrate(&mut connection, &[FIRST, "DELETE FROM t; nonsense;"]).unwrap_err();
        assert_eq!(connection.query_row("SELECT a FROM t", [], |row| row.get(0)), Ok(7));
        migrate(&mut connection, &[FIRST]).unwrap();
    }

    #[test]
    fn a_newer_journal_is_refused() {
        let error = migrate(&mut at_first_format(), &[]).unwrap_err();
        assert!(matches!(error, JournalError::TooNew { found: 1, known: 0 }), "{error}");
    }
}
