//! What the scheduler keeps: its plans, how far it has got, and what became of each firing.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use rusqlite::{OptionalExtension, Params, params};
use serde::{Deserialize, Serialize};

use super::{Journal, JournalError, Retention};
use crate::event::HostStatus;

/// How many of a plan's firings stay on record.
const KEPT_FIRINGS: i64 = 1000;
const OPEN: &str = "status IN ('waiting', 'queued', 'running')";
const RAN: &str = "status IN ('ok', 'failed', 'interrupted', 'drift', 'invalid')";

/// The path and text of each plan file and template of a plan, its own first.
pub(crate) type Sources = Vec<(PathBuf, String)>;

/// How a firing stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FiringStatus {
    /// Its jitter has yet to pass.
    Waiting,
    /// It waits for the run before it.
    Queued,
    /// Its run is going, or is to be resumed.
    Running,
    /// No host failed.
    Ok,
    /// A host failed.
    Failed,
    /// Its run was cancelled or replaced, or its process died.
    Interrupted,
    /// Its dry run found drift.
    Drift,
    /// It failed before any step.
    Invalid,
    /// It did not run, as `overlap` says.
    Skipped,
    /// No scheduler was there at its time.
    Missed,
}

impl std::fmt::Display for FiringStatus {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

/// One time at which a schedule called for a run, and what came of it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Firing {
    /// The time in the schedule, without jitter.
    pub scheduled_at: Timestamp,
    /// How it stands.
    pub status: FiringStatus,
    /// Its entry has `dry_run`.
    pub dry_run: bool,
    /// How many firings this stands for: more than 1 where several in a row were missed.
    pub count: u64,
    /// Its run's id.
    pub run: Option<String>,
    /// The commit that it ran, under `--git`.
    pub commit: Option<String>,
    /// Why it did not run or did not finish, or where it found drift.
    pub reason: Option<String>,
    /// When its run ended.
    pub finished_at: Option<Timestamp>,
    /// How long its run took.
    pub duration_s: Option<f64>,
    /// How many hosts ended in each way.
    pub counts: BTreeMap<HostStatus, usize>,
}

/// A firing, with what the scheduler files it under.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct FiringRow {
    pub key: i64,
    pub plan: String,
    pub series: String,
    pub timetable: String,
    pub start_at: Timestamp,
    pub firing: Firing,
}

impl Journal {
    pub(crate) fn folder(&self) -> &Path {
        &self.folder
    }

    #[cfg(test)]
    pub(crate) fn without_syncing(&self) {
        self.connection.pragma_update(None, "synchronous", "OFF").unwrap();
    }

    /// Records whether a plan's run failed, and returns whether the one before did.
    pub(crate) fn swap_verdict(
        &self,
        plan: &str,
        dry_run: bool,
        failed: bool,
    ) -> Result<bool, JournalError> {
        self.atomically(|| {
            let select = "SELECT failed FROM verdicts WHERE plan = ?1 AND dry_run = ?2";
            let earlier = self
                .connection
                .query_row(select, params![plan, dry_run], |row| row.get(0))
                .optional()?;
            if earlier != Some(failed) {
                self.execute(
                    "REPLACE INTO verdicts VALUES (?1, ?2, ?3)",
                    params![plan, dry_run, failed],
                )?;
            }
            Ok(earlier.unwrap_or(false))
        })
    }

    pub(crate) fn last_good(&self, plan: &str) -> Result<Option<Sources>, JournalError> {
        let select = "SELECT sources FROM scheduled_plans WHERE id = ?1";
        let text: Option<String> =
            self.connection.query_row(select, [plan], |row| row.get(0)).optional()?;
        Ok(text.map(|text| serde_json::from_str(&text)).transpose()?)
    }

    /// Stores a plan's version, and forgets how far it had got in any timetable but these.
    pub(crate) fn keep_plan(
        &self,
        plan: &str,
        owner: &str,
        sources: &Sources,
        timetables: &[&str],
    ) -> Result<(), JournalError> {
        self.execute(
            "INSERT INTO scheduled_plans VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET owner = ?2, sources = ?3",
            [plan, owner, &serde_json::to_string(sources)?],
        )?;
        self.execute(
            "DELETE FROM timetables WHERE plan = ?1 AND timetable NOT IN (SELECT value FROM json_each(?2))",
            [plan, &serde_json::to_string(timetables)?],
        )
    }

    pub(crate) fn plans_of(&self, owner: &str) -> Result<Vec<String>, JournalError> {
        let mut select =
            self.connection.prepare("SELECT id FROM scheduled_plans WHERE owner = ?1")?;
        Ok(select.query_map([owner], |row| row.get(0))?.collect::<Result<_, _>>()?)
    }

    pub(crate) fn forget_plan(&self, plan: &str) -> Result<(), JournalError> {
        self.execute("DELETE FROM scheduled_plans WHERE id = ?1", [plan])
    }

    /// The time up to which a timetable's firings have been dealt with.
    pub(crate) fn dealt_until(
        &self,
        plan: &str,
        timetable: &str,
    ) -> Result<Option<Timestamp>, JournalError> {
        let select = "SELECT until FROM timetables WHERE plan = ?1 AND timetable = ?2";
        self.connection
            .query_row(select, [plan, timetable], |row| row.get(0))
            .optional()?
            .map(time)
            .transpose()
    }

    /// False if another scheduler has forgotten the plan.
    pub(crate) fn set_dealt_until(
        &self,
        plan: &str,
        timetable: &str,
        until: Timestamp,
    ) -> Result<bool, JournalError> {
        let sql = "REPLACE INTO timetables SELECT id, ?2, ?3 FROM scheduled_plans WHERE id = ?1";
        Ok(self.connection.execute(sql, params![plan, timetable, until.as_millisecond()])? > 0)
    }

    /// Gives the row its key. False if that firing is on record already.
    pub(crate) fn add_firing(&self, row: &mut FiringRow) -> Result<bool, JournalError> {
        let firing = &row.firing;
        let added = self.connection.execute(
            "INSERT INTO firings (plan, series, due, start_at, dry_run, status, record, timetable)
             VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8) ON CONFLICT DO NOTHING",
            params![
                row.plan,
                row.series,
                firing.scheduled_at.as_millisecond(),
                row.start_at.as_millisecond(),
                firing.dry_run,
                firing.status.to_string(),
                serde_json::to_string(firing)?,
                row.timetable,
            ],
        )?;
        row.key = self.connection.last_insert_rowid();
        Ok(added > 0)
    }

    pub(crate) fn update_firing(&self, row: &FiringRow) -> Result<(), JournalError> {
        self.execute(
            "UPDATE firings SET status = ?2, record = ?3 WHERE key = ?1",
            params![row.key, row.firing.status.to_string(), serde_json::to_string(&row.firing)?],
        )
    }

    /// Forgets a plan's older firings, but for those that are open, and its last run and last success.
    pub(crate) fn prune_firings(&self, plan: &str) -> Result<(), JournalError> {
        let sql = format!(
            "DELETE FROM firings WHERE plan = ?1 AND NOT {OPEN}
               AND key <= (SELECT key FROM firings WHERE plan = ?1 ORDER BY key DESC LIMIT 1 OFFSET ?2)
               AND key NOT IN (SELECT max(key) FROM firings WHERE plan = ?1 AND {RAN} GROUP BY dry_run, status)"
        );
        self.execute(&sql, params![plan, KEPT_FIRINGS])
    }

    /// Forgets the old firings of plans that are no longer scheduled.
    pub(crate) fn prune_retired_firings(&self, now: Timestamp) -> Result<(), JournalError> {
        let before = now.saturating_sub(Retention::default().older_than).unwrap_or(Timestamp::MIN);
        let sql =
            "DELETE FROM firings WHERE due < ?1 AND plan NOT IN (SELECT id FROM scheduled_plans)";
        self.execute(sql, [before.as_millisecond()])
    }

    pub(crate) fn firing(&self, key: i64) -> Result<Option<FiringRow>, JournalError> {
        Ok(self.firing_rows("WHERE key = ?1", [key])?.pop())
    }

    /// Every plan's firings that are running, or whose time to start has come; oldest first.
    pub(crate) fn pending_firings(&self, now: Timestamp) -> Result<Vec<FiringRow>, JournalError> {
        let clauses = format!(
            "INDEXED BY open_firings WHERE {OPEN} AND (status != 'waiting' OR start_at <= ?1) ORDER BY key"
        );
        self.firing_rows(&clauses, [now.as_millisecond()])
    }

    pub(crate) fn open_firings(&self, plan: &str) -> Result<Vec<FiringRow>, JournalError> {
        self.firing_rows(
            &format!("INDEXED BY open_firings WHERE plan = ?1 AND {OPEN} ORDER BY key"),
            [plan],
        )
    }

    /// Newest first.
    pub(crate) fn latest_firings(
        &self,
        plan: &str,
        limit: u32,
    ) -> Result<Vec<FiringRow>, JournalError> {
        self.firing_rows("WHERE plan = ?1 ORDER BY key DESC LIMIT ?2", params![plan, limit])
    }

    pub(crate) fn has_later_firing(&self, row: &FiringRow) -> Result<bool, JournalError> {
        let params = params![row.plan, row.series, row.firing.scheduled_at.as_millisecond()];
        Ok(!self
            .firing_rows("WHERE plan = ?1 AND series = ?2 AND due > ?3 LIMIT 1", params)?
            .is_empty())
    }

    /// The latest firing that ran to its end; with `status`, the latest that ended so.
    pub(crate) fn last_result(
        &self,
        plan: &str,
        dry_run: bool,
        status: Option<FiringStatus>,
    ) -> Result<Option<Firing>, JournalError> {
        let clauses = format!(
            "WHERE plan = ?1 AND dry_run = ?2 AND {RAN} AND status = coalesce(?3, status) ORDER BY key DESC LIMIT 1"
        );
        let rows = self.firing_rows(
            &clauses,
            params![plan, dry_run, status.map(|status| status.to_string())],
        )?;
        Ok(rows.into_iter().next().map(|row| row.firing))
    }

    /// Whether a run of this commit is going, or is its plan's last and may yet be resumed by hand.
    pub(crate) fn needs_commit(&self, commit: &str) -> Result<bool, JournalError> {
        let clauses = format!(
            "WHERE (status = 'running' OR (status IN ('failed', 'interrupted') AND key IN
               (SELECT max(key) FROM firings WHERE {RAN} AND NOT dry_run GROUP BY plan)))
             AND record ->> 'commit' = ?1 LIMIT 1"
        );
        Ok(!self.firing_rows(&clauses, [commit])?.is_empty())
    }

    fn firing_rows(
        &self,
        clauses: &str,
        params: impl Params,
    ) -> Result<Vec<FiringRow>, JournalError> {
        let sql =
            format!("SELECT key, plan, series, timetable, start_at, record FROM firings {clauses}");
        let mut select = self.connection.prepare_cached(&sql)?;
        let rows = select.query_and_then(params, |row| {
            Ok(FiringRow {
                key: row.get(0)?,
                plan: row.get(1)?,
                series: row.get(2)?,
                timetable: row.get(3)?,
                start_at: time(row.get(4)?)?,
                firing: serde_json::from_str(&row.get::<_, String>(5)?)?,
            })
        })?;
        rows.collect()
    }
}

fn time(milliseconds: i64) -> Result<Timestamp, JournalError> {
    Timestamp::from_millisecond(milliseconds)
        .map_err(|error| JournalError::Damaged(error.to_string()))
}
