//! A pool of connections, which run the shared queries.

use std::path::PathBuf;
use std::time::Duration;

use parking_lot::Mutex;
use rusqlite::types::{Assign, Null, ValueRef};
use rusqlite::{ErrorCode, OpenFlags, ToSql, params, params_from_iter};

use super::file_lock::FileLock;
use crate::database::{Connection, Encoded, Row, Value, Visit};
use crate::error::JournalError;

pub(super) const BUSY_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Debug)]
pub(super) struct Pool {
    path: PathBuf,
    locks: PathBuf,
    /// The pool grows only when its connections are all in use, so a reader never waits for a writer.
    idle: Mutex<Vec<rusqlite::Connection>>,
}

impl Pool {
    pub(super) fn new(path: PathBuf, locks: PathBuf) -> Self {
        Self { path, locks, idle: Mutex::default() }
    }

    pub(super) fn get(&self) -> Result<Pooled<'_>, JournalError> {
        let idle = self.idle.lock().pop();
        Ok(Pooled { connection: Some(idle.map_or_else(|| self.connect(), Ok)?), pool: self })
    }

    fn connect(&self) -> rusqlite::Result<rusqlite::Connection> {
        // Only `folder::prepare` creates the file, because SQLite would let others read it.
        let flags = OpenFlags::default() - OpenFlags::SQLITE_OPEN_CREATE;
        let connection = rusqlite::Connection::open_with_flags(&self.path, flags)?;
        connection.busy_timeout(BUSY_TIMEOUT)?;
        // A commit must outlive a power cut, or a step could be sent twice.
        connection.pragma_update(None, "synchronous", "FULL")?;
        connection.pragma_update(None, "foreign_keys", true)?;
        Ok(connection)
    }
}

/// A connection that returns to the pool when it is dropped.
pub(super) struct Pooled<'a> {
    connection: Option<rusqlite::Connection>,
    pool: &'a Pool,
}

impl Pooled<'_> {
    pub(super) fn raw(&self) -> &rusqlite::Connection {
        self.connection.as_ref().expect("only `drop` takes the connection")
    }
}

impl Connection for Pooled<'_> {
    fn for_each(&self, sql: &str, values: Vec<Value>, visit: Visit) -> Result<(), JournalError> {
        let sql = sql.replace('$', "?").replace("sortie.", "").replace("unnest(", "json_each(");
        let mut statement = self.raw().prepare_cached(&sql)?;
        let columns = statement.column_count();
        let mut rows = statement.query(params_from_iter(values))?;
        while let Some(row) = rows.next()? {
            let value = |column| match row.get_ref(column)? {
                ValueRef::Null => Ok(Value::Null),
                ValueRef::Integer(number) => Ok(Value::Integer(number)),
                _ => row.get(column).map(Value::Text),
            };
            visit(Row((0..columns).map(value).collect::<Result<_, _>>()?))?;
        }
        Ok(())
    }

    fn execute(&self, sql: &str, values: Vec<Value>) -> Result<(), JournalError> {
        self.for_each(sql, values, &mut |_| Ok(()))
    }

    fn add_events(&self, run: i64, _: i64, events: Encoded) -> Result<(), JournalError> {
        let sql = "INSERT INTO events (run, event) VALUES (?1, ?2)";
        let mut insert = self.raw().prepare_cached(sql)?;
        for event in events {
            insert.execute(params![run, event?])?;
        }
        Ok(())
    }

    fn held(&self, mut leases: Vec<String>) -> Result<Vec<String>, JournalError> {
        leases.retain(|name| FileLock::is_held(&self.pool.locks.join(name)));
        Ok(leases)
    }

    fn commit(self: Box<Self>, _: Option<&str>) -> Result<(), JournalError> {
        Ok(self.raw().execute_batch("COMMIT")?)
    }
}

impl Drop for Pooled<'_> {
    fn drop(&mut self) {
        // A connection that can't roll back is closed, which rolls back too.
        let connection = self
            .connection
            .take()
            .filter(|it| it.is_autocommit() || it.execute_batch("ROLLBACK").is_ok());
        self.pool.idle.lock().extend(connection);
    }
}

impl ToSql for Value {
    fn to_sql(&self, place: Assign) -> rusqlite::Result<()> {
        match self {
            Self::Null => Null.to_sql(place),
            Self::Integer(number) => number.to_sql(place),
            Self::Text(text) => text.to_sql(place),
            Self::List(list) => serde_json::Value::from(&list[..]).to_string().to_sql(place),
        }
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
