//! The daemons that use a journal.

use crate::database::{Connection, Database, Lease, values};
use crate::error::JournalError;

/// A daemon counts as live while this exists and is not lost.
pub struct Registration(Box<dyn Lease>);

impl Registration {
    /// Whether a daemon that started while this one was cut off has taken it for dead.
    pub fn is_lost(&self) -> bool {
        self.0.check().is_err()
    }
}

pub(super) fn register(
    database: &dyn Database,
    owner: &str,
    workload: &serde_json::Value,
    conflicts: &dyn Fn(serde_json::Value) -> bool,
) -> Result<Option<Registration>, JournalError> {
    let db = database.write(&["daemons"])?;
    for row in db.rows("SELECT lease, workload FROM sortie.daemons", values![])? {
        if let Some(dead) = database.take_lease(row.text(0)?)? {
            db.execute("DELETE FROM sortie.daemons WHERE lease = $1", values![row.text(0)?])?;
            dead.remove();
        } else if conflicts(row.json(1)?) {
            return Ok(None);
        }
    }
    let name = format!("daemon-{:016x}", fastrand::u64(..));
    let lease = database.take_lease(&name)?.ok_or(JournalError::LeaseLost)?;
    db.execute(
        "INSERT INTO sortie.daemons VALUES ($1, $2, $3)",
        values![name, owner, workload.to_string()],
    )?;
    db.commit(None)?;
    Ok(Some(Registration(lease)))
}

pub(super) fn count(db: &dyn Connection, owner: &str) -> Result<usize, JournalError> {
    Ok(db
        .held(db.texts("SELECT lease FROM sortie.daemons WHERE owner = $1", values![owner])?)?
        .len())
}
