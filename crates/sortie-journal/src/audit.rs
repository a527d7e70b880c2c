//! The audit log: who asked for what, and whether it was refused. It outlasts the runs that it names.

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use crate::database::{Connection, Database, values};
use crate::encoding::encode;
use crate::error::JournalError;

const KEPT: SignedDuration = SignedDuration::from_hours(400 * 24);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    View,
    Launch,
    Preview,
    Approve,
    Deny,
    Cancel,
    Kill,
    Resume,
    SignIn,
    SignOut,
    CreateToken,
    RevokeToken,
}

impl std::fmt::Display for Action {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct AuditEntry {
    pub at: Timestamp,
    pub user: String,
    pub action: Action,
    pub run: Option<String>,
    /// The plan, by the name that a server gives it.
    pub plan: Option<String>,
    pub project: Option<String>,
    /// The question that was answered, the token's name, or the page that was asked for.
    pub detail: Option<String>,
    /// Why it was refused, if it was.
    pub refusal: Option<String>,
}

impl AuditEntry {
    pub fn new(user: impl ToString, action: Action) -> Self {
        let (run, plan, project, detail, refusal) = Default::default();
        let (at, user) = (Timestamp::now(), user.to_string());
        Self { at, user, action, run, plan, project, detail, refusal }
    }
}

pub struct Audit<'a>(pub(crate) &'a dyn Database);

impl Audit<'_> {
    pub fn add(&self, entry: &AuditEntry) -> Result<(), JournalError> {
        let db = self.0.write(&[])?;
        add(&*db, entry)?;
        db.commit(None)
    }

    /// The entries before a time, newest first.
    pub fn before(&self, time: Timestamp, limit: usize) -> Result<Vec<AuditEntry>, JournalError> {
        let sql = "SELECT record FROM sortie.audit WHERE at < $1 ORDER BY at DESC LIMIT $2";
        let rows = self.0.read()?.rows(sql, values![time.as_microsecond(), limit])?;
        rows.iter().map(|row| row.json(0)).collect()
    }

    /// A run's entries, newest first.
    pub fn of_run(&self, run: &str, limit: usize) -> Result<Vec<AuditEntry>, JournalError> {
        let sql = "SELECT record FROM sortie.audit WHERE run = $1 ORDER BY at DESC LIMIT $2";
        self.0.read()?.rows(sql, values![run, limit])?.iter().map(|row| row.json(0)).collect()
    }
}

const INSERT: &str = "INSERT INTO sortie.audit VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING";

pub(crate) fn add(db: &dyn Connection, entry: &AuditEntry) -> Result<(), JournalError> {
    let (id, run) = (format!("{:032x}", fastrand::u128(..)), entry.run.as_deref());
    db.execute(INSERT, values![id, entry.at.as_microsecond(), run.unwrap_or(""), encode(entry)?])?;
    let oldest = Timestamp::now().saturating_sub(KEPT).unwrap_or(Timestamp::MIN);
    db.execute("DELETE FROM sortie.audit WHERE at < $1", values![oldest.as_microsecond()])
}

pub(crate) fn copy_all(from: &dyn Database, to: &dyn Database) -> Result<(), JournalError> {
    let rows = from.read()?.rows("SELECT id, at, run, record FROM sortie.audit", values![])?;
    for part in rows.chunks(1000) {
        let db = to.write(&[])?;
        part.iter().try_for_each(|row| db.execute(INSERT, row.0.clone()))?;
        db.commit(None)?;
    }
    Ok(())
}
