//! The journal in PostgreSQL, where several machines share it.
//!
//! Nothing outlasts a transaction on the server, so that it works through a pooler: there are no session locks or
//! settings, no `LISTEN`, and no named statements.

mod connection;
mod lease;
mod password_file;
mod pool;
mod settings;
mod tls;
mod url;

use std::sync::Arc;

use connection::Session;
use lease::Leases;
use pool::Pool;
pub use settings::PostgresSettings;

use crate::database::{Connection, Database, FORMAT, Lease, values};
use crate::error::JournalError;

#[derive(Debug)]
pub(crate) struct Postgres {
    pool: Arc<Pool>,
    leases: Arc<Leases>,
    role: String,
}

impl Postgres {
    pub(crate) fn open(settings: &PostgresSettings) -> Result<Self, JournalError> {
        let pool = Arc::new(Pool::new(settings)?);
        let role = match check(&pool) {
            Err(JournalError::NoJournal(_)) => create(&pool).and_then(|()| check(&pool)),
            role => role,
        }?;
        Ok(Self { leases: Leases::new(pool.clone(), settings.lease_time), pool, role })
    }

    pub(crate) fn exists(settings: &PostgresSettings) -> Result<(), JournalError> {
        check(&Pool::new(settings)?).map(drop)
    }
}

/// Checks the format, and returns the role that has logged in.
fn check(pool: &Pool) -> Result<String, JournalError> {
    let db: &dyn Connection = &Session::new(pool)?;
    let row = db.row("SELECT version, session_user::text FROM sortie.format", values![])?;
    let row = row.ok_or_else(|| JournalError::Damaged("it has no format number".to_owned()))?;
    match row.integer(0)?.try_into().unwrap_or(u32::MAX) {
        found if found > FORMAT => Err(JournalError::TooNew { found, known: FORMAT }),
        _ => Ok(row.text(1)?.to_owned()),
    }
}

fn create(pool: &Pool) -> Result<(), JournalError> {
    let db = Session::transaction(pool)?;
    db.execute("SELECT pg_advisory_xact_lock(hashtext('sortie'), -1)", values![])?;
    db.execute(include_str!("format-2.sql"), values![])?;
    Box::new(db).commit(None)
}

impl Database for Postgres {
    fn read(&self) -> Result<Box<dyn Connection + '_>, JournalError> {
        Ok(Box::new(Session::new(&self.pool)?))
    }

    fn write(&self, locks: &[&str]) -> Result<Box<dyn Connection + '_>, JournalError> {
        let db = Session::transaction(&self.pool)?;
        let locks: Vec<_> = locks.iter().map(|&name| name.to_owned()).collect();
        db.execute("SELECT sortie.begin_write($1, $2)", values![i64::from(FORMAT), locks])?;
        Ok(Box::new(db))
    }

    fn take_lease(&self, name: &str) -> Result<Option<Box<dyn Lease>>, JournalError> {
        self.leases.take(name)
    }

    fn check(&self) -> Result<(), JournalError> {
        check(&self.pool).map(drop)
    }

    fn role(&self) -> Option<&str> {
        Some(&self.role)
    }
}
