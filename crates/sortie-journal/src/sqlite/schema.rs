//! Brings the database up to this version's format.

use std::time::{Duration, Instant};

use rusqlite::ErrorCode;

use super::connection::{BUSY_TIMEOUT, Pooled};
use crate::database::FORMAT;
use crate::error::JournalError;
use crate::runs::index_format_1;

type Migration = fn(&Pooled) -> Result<(), JournalError>;

/// Entry N takes a journal from format N to N + 1. A released entry is never edited.
const MIGRATIONS: [Migration; FORMAT as usize] = [
    |db| Ok(db.raw().execute_batch(include_str!("format-1.sql"))?),
    |db| {
        db.raw().execute_batch(include_str!("format-2.sql"))?;
        index_format_1(db)
    },
];

/// A newer release may migrate the journal while this one has it open.
pub(super) fn check(db: &Pooled) -> Result<(), JournalError> {
    format(db).map(drop)
}

fn format(db: &Pooled) -> Result<u32, JournalError> {
    match db.raw().pragma_query_value(None, "user_version", |row| row.get(0))? {
        found if found > FORMAT => Err(JournalError::TooNew { found, known: FORMAT }),
        found => Ok(found),
    }
}

pub(super) fn migrate(db: &Pooled) -> Result<(), JournalError> {
    if format(db)? == FORMAT {
        return Ok(());
    }
    use_write_ahead_log(db.raw())?;
    db.raw().execute_batch("BEGIN IMMEDIATE")?;
    // The format is read again, since another process may have migrated first.
    MIGRATIONS[format(db)? as usize..].iter().try_for_each(|migration| migration(db))?;
    db.raw().pragma_update(None, "user_version", FORMAT)?;
    Ok(db.raw().execute_batch("COMMIT")?)
}

/// SQLite ignores the busy timeout for this switch, which two first runs can make at once.
fn use_write_ahead_log(connection: &rusqlite::Connection) -> rusqlite::Result<()> {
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
    use crate::sqlite::{DATABASE, Sqlite};

    #[test]
    fn a_migration_that_fails_changes_nothing() {
        let folder = tempfile::tempdir().unwrap();
        let raw = rusqlite::Connection::open(folder.path().join(DATABASE)).unwrap();
        raw.execute_batch(include_str!("format-1.sql")).unwrap();
        raw.execute_batch("PRAGMA user_version = 1; CREATE TABLE daemons (a)").unwrap();
        Sqlite::open(folder.path()).unwrap_err();
        raw.execute_batch("DROP TABLE daemons").unwrap();
        Sqlite::open(folder.path()).unwrap();
    }
}
