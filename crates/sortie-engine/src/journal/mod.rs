//! The record of every run: one SQLite database that many processes share.

mod claim;
mod error;
mod firings;
mod folder;
mod prune;
mod questions;
mod record;
mod schema;
mod summary;
mod unfinished;
mod writer;

use std::path::{Path, PathBuf};

use rusqlite::{Connection, Params, Transaction, TransactionBehavior, params};

pub(crate) use claim::Claim;
pub use error::JournalError;
pub use firings::{Firing, FiringStatus};
pub(crate) use firings::{FiringRow, Sources};
pub(crate) use sortie_project::config::Retention;
pub use summary::RunSummary;
pub(crate) use writer::Writer;

use crate::controls::Controls;
use crate::error::Error;
use crate::event::{Event, RunStatus};
use crate::job::Recipe;
use crate::report::{ReportBuilder, RunReport};
use writer::Request;

/// Past and present runs.
#[derive(Debug)]
pub struct Journal {
    connection: Connection,
    folder: PathBuf,
}

impl Journal {
    /// Opens or creates the journal in `state_dir`; by default in `$SORTIE_STATE_DIR`,
    /// `$XDG_STATE_HOME/sortie` or `~/.local/state/sortie`.
    pub fn open(state_dir: Option<&Path>) -> Result<Self, Error> {
        let folder =
            state_dir.map(Path::to_owned).or_else(folder::default).ok_or(JournalError::NoHome)?;
        Ok(Self { connection: schema::open(&folder::prepare(&folder)?)?, folder })
    }

    /// The latest runs, newest first.
    pub fn runs(&self, limit: usize) -> Result<Vec<RunSummary>, Error> {
        Ok(self.select("ORDER BY key DESC LIMIT ?1", [i64::try_from(limit).unwrap_or(i64::MAX)])?)
    }

    /// The run whose id starts with `prefix`.
    pub fn find(&self, prefix: &str) -> Result<RunSummary, Error> {
        let mut runs =
            self.select("WHERE ?1 != '' AND substr(id, 1, length(?1)) = ?1 LIMIT 5", [prefix])?;
        if runs.len() > 1 {
            let ids = runs.iter().map(|run| run.id.as_str()).collect::<Vec<_>>().join(", ");
            return Err(JournalError::Ambiguous { prefix: prefix.to_owned(), ids }.into());
        }
        Ok(runs.pop().ok_or_else(|| JournalError::NoSuchRun(prefix.to_owned()))?)
    }

    /// The newest run.
    #[doc(hidden)]
    pub fn last(&self) -> Result<RunSummary, Error> {
        Ok(self.runs(1)?.pop().ok_or(JournalError::Empty)?)
    }

    /// The newest failed or interrupted run that was started by hand from `folder`.
    #[doc(hidden)]
    pub fn last_resumable(&self, folder: &Path) -> Result<RunSummary, Error> {
        let folder = folder.canonicalize().unwrap_or_else(|_| folder.to_owned());
        let runs = self.select(
            "WHERE summary ->> 'folder' = ?1 AND summary ->> 'status' != 'ok' AND summary ->> 'scheduled_at' IS NULL
               AND NOT summary ->> 'dry_run' AND summary ->> 'kind' IN ('plan', 'exec') ORDER BY key DESC",
            [folder.to_string_lossy()],
        )?;
        let (alive, dead): (Vec<_>, Vec<_>) =
            runs.into_iter().partition(|run| run.status == RunStatus::Running);
        let nothing = match alive.into_iter().next() {
            Some(run) => JournalError::Alive(run.id),
            None => JournalError::NothingToResume(folder),
        };
        Ok(dead.into_iter().next().ok_or(nothing)?)
    }

    /// The newest run of the same plan that began after `run`, was no dry run, and succeeded.
    pub(crate) fn later_success(&self, run: &str) -> Result<Option<RunSummary>, JournalError> {
        let mut runs = self.select(
            "WHERE plan = (SELECT plan FROM runs WHERE id = ?1) AND key > (SELECT key FROM runs WHERE id = ?1)
               AND summary ->> 'status' = 'ok' AND NOT summary ->> 'dry_run' ORDER BY key DESC LIMIT 1",
            [run],
        )?;
        Ok(runs.pop())
    }

    /// Hands over each of a run's events so far, in order.
    pub fn replay(&self, run: &str, mut observer: impl FnMut(Event)) -> Result<(), Error> {
        let run = self.find(run)?.id;
        let mut replay = || -> Result<(), JournalError> {
            let mut select = self
                .connection
                .prepare("SELECT event FROM events WHERE run = (SELECT key FROM runs WHERE id = ?1) ORDER BY key")?;
            let mut rows = select.query([&run])?;
            while let Some(row) = rows.next()? {
                observer(record::event(&row.get::<_, String>(0)?)?);
            }
            Ok(())
        };
        Ok(replay()?)
    }

    /// A run's results, also while it is going.
    pub fn report(&self, run: &str) -> Result<RunReport, Error> {
        let run = self.find(run)?;
        let mut report = ReportBuilder::default();
        self.replay(&run.id, |event| report.apply(&event))?;
        let report = report.finish(run.status == RunStatus::Running);
        Ok(report.ok_or_else(|| JournalError::Damaged(format!("run {} has no start", run.id)))?)
    }

    /// Stops a run as Ctrl-C would: a second call, or `kill`, kills its running steps. A run whose
    /// controller died is only marked, so that nothing resumes it unasked.
    pub fn cancel(&self, run: &str, kill: bool) -> Result<(), Error> {
        let run = self.find(run)?;
        if matches!(run.status, RunStatus::Ok | RunStatus::Failed) {
            return Err(JournalError::Over(run.id).into());
        }
        self.execute("UPDATE runs SET cancelled = 1 WHERE id = ?1", [&run.id])?;
        Ok(self.request(&run.id, [Request::Cancel { kill }])?)
    }

    pub(crate) fn claim(&self, run: &str) -> Result<Claim, JournalError> {
        Claim::take(&self.folder, run)
    }

    pub(crate) fn recipe(&self, run: &str) -> Result<Recipe, JournalError> {
        let text: String =
            self.connection
                .query_row("SELECT recipe FROM runs WHERE id = ?1", [run], |row| row.get(0))?;
        Ok(serde_json::from_str(&text)?)
    }

    /// Adds a run, or reopens it for a resume, together with its first event. No other run can
    /// begin between `admit` and that.
    pub(crate) fn begin(
        self,
        claim: Claim,
        summary: &RunSummary,
        recipe: &Recipe,
        start: &Event,
        controls: Controls,
        admit: impl FnOnce(&Self) -> Result<(), Error>,
    ) -> Result<Writer, Error> {
        let transaction = self.transaction()?;
        admit(&self)?;
        let key = Self::add_run(transaction, summary, recipe, start)?;
        Ok(Writer::start(self, key, claim, controls))
    }

    fn add_run(
        transaction: Transaction,
        summary: &RunSummary,
        recipe: &Recipe,
        start: &Event,
    ) -> Result<i64, JournalError> {
        let key: i64 = transaction.query_row(
            "INSERT INTO runs (id, plan, summary, recipe, started_at) VALUES (?1, ?2, ?3, ?4, ?5)
             ON CONFLICT (id) DO UPDATE SET summary = ?3, recipe = ?4, cancelled = 0, has_spools = 1 RETURNING key",
            params![
                summary.id,
                summary.plan.as_ref().map(|path| path.to_string_lossy()),
                record::encode(summary)?,
                record::encode(recipe)?,
                summary.started_at.as_second(),
            ],
            |row| row.get(0),
        )?;
        transaction.execute("DELETE FROM requests WHERE run = ?1", [key])?;
        writer::insert(&transaction, key, start)?;
        transaction.execute(
            "UPDATE runs SET recipe = json_set(recipe, '$.start_event', ?2) WHERE key = ?1",
            [key, transaction.last_insert_rowid()],
        )?;
        transaction.commit()?;
        Ok(key)
    }

    fn request(
        &self,
        run: &str,
        requests: impl IntoIterator<Item = Request>,
    ) -> Result<(), JournalError> {
        let sql = "INSERT INTO requests (run, request) SELECT key, ?2 FROM runs WHERE id = ?1";
        let transaction = self.transaction()?;
        for request in requests {
            transaction.execute(sql, params![run, serde_json::to_string(&request)?])?;
        }
        Ok(transaction.commit()?)
    }

    /// Fails if a newer release has migrated the journal since it was opened.
    pub(crate) fn check_format(&self) -> Result<(), JournalError> {
        schema::check(&self.connection)
    }

    /// Every write is in one of these, so that none goes into a format that it was not made for.
    fn transaction(&self) -> Result<Transaction<'_>, JournalError> {
        let transaction =
            Transaction::new_unchecked(&self.connection, TransactionBehavior::Immediate)?;
        self.check_format()?;
        Ok(transaction)
    }

    /// Does `work` whole or not at all, while no other process writes.
    pub(crate) fn atomically<T>(
        &self,
        work: impl FnOnce() -> Result<T, JournalError>,
    ) -> Result<T, JournalError> {
        let transaction = self.transaction()?;
        let value = work()?;
        transaction.commit()?;
        Ok(value)
    }

    fn execute(&self, sql: &str, params: impl Params) -> Result<(), JournalError> {
        let write = || Ok(self.connection.execute(sql, params).map(drop)?);
        if self.connection.is_autocommit() { self.atomically(write) } else { write() }
    }

    pub(crate) fn select(
        &self,
        clauses: &str,
        params: impl Params,
    ) -> Result<Vec<RunSummary>, JournalError> {
        let mut runs = self.stored(clauses, params)?;
        for run in &mut runs {
            if run.status == RunStatus::Running && !Claim::is_held(&self.folder, &run.id) {
                // Read again: it may have finished between the two looks.
                *run =
                    self.stored("WHERE id = ?1", [&run.id])?.pop().unwrap_or_else(|| run.clone());
                if run.status == RunStatus::Running {
                    run.status = RunStatus::Interrupted;
                }
            }
        }
        Ok(runs)
    }

    fn stored(&self, clauses: &str, params: impl Params) -> Result<Vec<RunSummary>, JournalError> {
        let mut select =
            self.connection.prepare(&format!("SELECT summary, cancelled FROM runs {clauses}"))?;
        let rows = select.query_and_then(params, |row| {
            Ok(RunSummary {
                cancelled: row.get(1)?,
                ..serde_json::from_str(&row.get::<_, String>(0)?)?
            })
        })?;
        rows.collect()
    }
}
