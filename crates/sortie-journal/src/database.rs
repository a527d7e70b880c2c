//! What the journal needs of a database. `sqlite/` and `postgres/` provide it, and share every query.
//!
//! A query is written for PostgreSQL, in the part of SQL that SQLite has too. Only `$1`, `sortie.` before a table and
//! `unnest($1) AS value` are translated. A boolean is stored as 0 or 1.

use std::fmt::Debug;
use std::io;
use std::process::Stdio;

use serde::de::DeserializeOwned;

use crate::error::JournalError;

/// The number of the stored format, which is the same in every kind of database.
pub(crate) const FORMAT: u32 = 2;

/// A database that many processes use at once. Every method blocks.
pub(crate) trait Database: Debug + Send + Sync {
    /// A connection for reading.
    fn read(&self) -> Result<Box<dyn Connection + '_>, JournalError>;

    /// Begins a transaction, which waits for every other that names one of `locks`. It fails if a newer release has
    /// migrated the journal.
    fn write(&self, locks: &[&str]) -> Result<Box<dyn Connection + '_>, JournalError>;

    /// Returns None if the lease is held.
    fn take_lease(&self, name: &str) -> Result<Option<Box<dyn Lease>>, JournalError>;

    /// Fails if the journal can't be used, as when a newer release has migrated it.
    fn check(&self) -> Result<(), JournalError>;

    /// Who the database knows this process as, if it has accounts.
    fn role(&self) -> Option<&str>;
}

/// Events as JSON. Each is made as it is stored, so that large outputs are not all in memory twice.
pub(crate) type Encoded<'a> = &'a mut dyn Iterator<Item = Result<String, JournalError>>;

pub(crate) type Visit<'a> = &'a mut dyn FnMut(Row) -> Result<(), JournalError>;

/// Dropping a connection undoes what it has not committed.
///
/// A statement that returns nothing may wait to be sent with the next, so its error may come from a later call.
pub(crate) trait Connection {
    fn for_each(&self, sql: &str, values: Vec<Value>, visit: Visit) -> Result<(), JournalError>;

    fn execute(&self, sql: &str, values: Vec<Value>) -> Result<(), JournalError>;

    /// Adds events to a run that has `stored` of them. If a commit's answer can get lost, a repeat adds nothing.
    fn add_events(&self, run: i64, stored: i64, events: Encoded) -> Result<(), JournalError>;

    /// Those of the leases that somebody holds.
    fn held(&self, leases: Vec<String>) -> Result<Vec<String>, JournalError>;

    /// Commits so that a power cut loses nothing. With a `token`, it fails unless a lease still has that token.
    fn commit(self: Box<Self>, token: Option<&str>) -> Result<(), JournalError>;
}

impl dyn Connection + '_ {
    pub(crate) fn rows(&self, sql: &str, values: Vec<Value>) -> Result<Vec<Row>, JournalError> {
        let mut rows = Vec::new();
        self.for_each(sql, values, &mut |row| {
            rows.push(row);
            Ok(())
        })?;
        Ok(rows)
    }

    pub(crate) fn row(&self, sql: &str, values: Vec<Value>) -> Result<Option<Row>, JournalError> {
        Ok(self.rows(sql, values)?.pop())
    }

    /// The first column of each row.
    pub(crate) fn texts(&self, sql: &str, values: Vec<Value>) -> Result<Vec<String>, JournalError> {
        self.rows(sql, values)?.iter().map(|row| row.text(0).map(str::to_owned)).collect()
    }

    pub(crate) fn integer(
        &self,
        sql: &str,
        values: Vec<Value>,
    ) -> Result<Option<i64>, JournalError> {
        self.row(sql, values)?.map(|row| row.integer(0)).transpose()
    }

    pub(crate) fn commit_under(self: Box<Self>, lease: &dyn Lease) -> Result<(), JournalError> {
        lease.check()?;
        self.commit(lease.token())
    }
}

/// The sole right to something. It ends when it is dropped, and soon after its process dies.
pub(crate) trait Lease: Send + Sync {
    /// Tells this holder from earlier and later ones, where a live process can lose its lease.
    fn token(&self) -> Option<&str>;

    /// Fails if the lease is known to be lost.
    fn check(&self) -> Result<(), JournalError>;

    /// Makes the standard input of a child process, which reads `input` from it.
    fn share(&self, input: Vec<u8>) -> io::Result<Stdio>;

    /// Ends a lease that nobody will take again.
    fn remove(self: Box<Self>);
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Value {
    Null,
    Integer(i64),
    Text(String),
    List(Vec<String>),
}

macro_rules! values {
    ($($value:expr),* $(,)?) => { vec![$($crate::database::Value::from($value)),*] };
}
pub(crate) use values;

impl From<i64> for Value {
    fn from(number: i64) -> Self {
        Self::Integer(number)
    }
}

impl From<usize> for Value {
    fn from(number: usize) -> Self {
        Self::Integer(number.try_into().unwrap_or(i64::MAX))
    }
}

impl From<bool> for Value {
    fn from(flag: bool) -> Self {
        Self::Integer(flag.into())
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Self::Text(text.to_owned())
    }
}

impl From<String> for Value {
    fn from(text: String) -> Self {
        Self::Text(text)
    }
}

impl From<Vec<String>> for Value {
    fn from(list: Vec<String>) -> Self {
        Self::List(list)
    }
}

pub(crate) struct Row(pub Vec<Value>);

impl Row {
    pub(crate) fn integer(&self, column: usize) -> Result<i64, JournalError> {
        match self.0[column] {
            Value::Integer(number) => Ok(number),
            _ => Err(JournalError::Damaged("a number is missing".to_owned())),
        }
    }

    pub(crate) fn flag(&self, column: usize) -> Result<bool, JournalError> {
        Ok(self.integer(column)? != 0)
    }

    pub(crate) fn text(&self, column: usize) -> Result<&str, JournalError> {
        match &self.0[column] {
            Value::Text(text) => Ok(text),
            _ => Err(JournalError::Damaged("a text is missing".to_owned())),
        }
    }

    pub(crate) fn json<T: DeserializeOwned>(&self, column: usize) -> Result<T, JournalError> {
        Ok(serde_json::from_str(self.text(column)?)?)
    }
}
