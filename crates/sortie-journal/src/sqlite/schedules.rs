//! Scheduled plans, their cursors and their firings.

use std::path::PathBuf;

use jiff::Timestamp;
use rusqlite::{Connection, OptionalExtension, Params, params};

use super::database::{Sqlite, Transaction};
use super::file_lock::FileLock;
use super::runs;
use crate::encoding::encode;
use crate::error::JournalError;
use crate::runs::{Request, Retention, RunQuery};
use crate::schedules::{
    FiringLease, FiringQuery, FiringRow, KEPT_FIRINGS, PlanLock, ScheduleStore, Sources,
};

const IS_OPEN: &str = "status IN ('waiting', 'queued', 'running')";
const HAS_RESULT: &str = "status IN ('ok', 'failed', 'interrupted', 'drift', 'invalid')";

impl Sqlite {
    fn firing_lock_path(&self, key: i64) -> PathBuf {
        self.lock_path(&format!("firing-{key}"))
    }
}

impl ScheduleStore for Sqlite {
    fn sources(&self, plan: &str) -> Result<Option<Sources>, JournalError> {
        let select = "SELECT sources FROM scheduled_plans WHERE id = ?1";
        let json: Option<String> =
            self.read()?.query_row(select, [plan], |row| row.get(0)).optional()?;
        Ok(json.as_deref().map(serde_json::from_str).transpose()?)
    }

    fn plans_of(&self, owner: &str) -> Result<Vec<String>, JournalError> {
        let db = self.read()?;
        let mut select = db.prepare("SELECT id FROM scheduled_plans WHERE owner = ?1")?;
        Ok(select.query_map([owner], |row| row.get(0))?.collect::<Result<_, _>>()?)
    }

    fn firings(&self, query: FiringQuery) -> Result<Vec<FiringRow>, JournalError> {
        select(&*self.read()?, query)
    }

    /// SQLite has one writer at a time, so a transaction locks every plan.
    fn lock_plans(&self, _: &[&str]) -> Result<Box<dyn PlanLock + '_>, JournalError> {
        Ok(Box::new(self.write()?))
    }

    fn acquire_firing(&self, key: i64) -> Result<Option<Box<dyn FiringLease>>, JournalError> {
        Ok(FileLock::take(&self.firing_lock_path(key))?.map(|lock| Box::new(lock) as _))
    }

    fn is_firing_leased(&self, key: i64) -> Result<bool, JournalError> {
        Ok(FileLock::is_held(&self.firing_lock_path(key)))
    }

    fn prune_retired_firings(&self, now: Timestamp) -> Result<(), JournalError> {
        let before = now.saturating_sub(Retention::default().older_than).unwrap_or(Timestamp::MIN);
        let db = self.write()?;
        db.execute(
            "DELETE FROM firings WHERE due < ?1 AND plan NOT IN (SELECT id FROM scheduled_plans)",
            [before.as_millisecond()],
        )?;
        db.commit()
    }

    fn swap_verdict(&self, plan: &str, dry_run: bool, failed: bool) -> Result<bool, JournalError> {
        let db = self.write()?;
        let select = "SELECT failed FROM verdicts WHERE plan = ?1 AND dry_run = ?2";
        let previous = db.query_row(select, params![plan, dry_run], |row| row.get(0)).optional()?;
        if previous != Some(failed) {
            db.execute(
                "REPLACE INTO verdicts VALUES (?1, ?2, ?3)",
                params![plan, dry_run, failed],
            )?;
        }
        db.commit()?;
        Ok(previous.unwrap_or(false))
    }
}

impl PlanLock for Transaction<'_> {
    fn firings(&self, query: FiringQuery) -> Result<Vec<FiringRow>, JournalError> {
        select(self, query)
    }

    fn add_firing(&self, row: &mut FiringRow) -> Result<bool, JournalError> {
        let firing = &row.firing;
        let added = self.execute(
            "INSERT INTO firings (plan, series, due, start_at, dry_run, status, record, timetable)
             VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8) ON CONFLICT DO NOTHING",
            params![
                row.plan,
                row.series,
                firing.scheduled_at.as_millisecond(),
                row.start_at.as_millisecond(),
                firing.dry_run,
                firing.status.to_string(),
                encode(firing)?,
                row.timetable,
            ],
        )?;
        row.key = self.last_insert_rowid();
        Ok(added > 0)
    }

    fn update_firing(&self, row: &FiringRow) -> Result<(), JournalError> {
        self.execute(
            "UPDATE firings SET status = ?2, record = ?3 WHERE key = ?1",
            params![row.key, row.firing.status.to_string(), encode(&row.firing)?],
        )?;
        Ok(())
    }

    fn prune_firings(&self, plan: &str) -> Result<(), JournalError> {
        let delete = format!(
            "DELETE FROM firings WHERE plan = ?1 AND NOT {IS_OPEN}
               AND key <= (SELECT key FROM firings WHERE plan = ?1 ORDER BY key DESC LIMIT 1 OFFSET ?2)
               AND key NOT IN (SELECT max(key) FROM firings WHERE plan = ?1 AND {HAS_RESULT} GROUP BY dry_run, status)"
        );
        self.execute(&delete, params![plan, KEPT_FIRINGS])?;
        Ok(())
    }

    fn save_plan(
        &self,
        plan: &str,
        owner: &str,
        sources: &Sources,
        timetables: &[&str],
    ) -> Result<(), JournalError> {
        self.execute(
            "INSERT INTO scheduled_plans VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET owner = ?2, sources = ?3",
            [plan, owner, &encode(sources)?],
        )?;
        self.execute(
            "DELETE FROM timetables WHERE plan = ?1 AND timetable NOT IN (SELECT value FROM json_each(?2))",
            [plan, &encode(&timetables)?],
        )?;
        Ok(())
    }

    fn delete_plan(&self, plan: &str) -> Result<(), JournalError> {
        self.execute("DELETE FROM scheduled_plans WHERE id = ?1", [plan])?;
        Ok(())
    }

    fn cursor(&self, plan: &str, timetable: &str) -> Result<Option<Timestamp>, JournalError> {
        let select = "SELECT until FROM timetables WHERE plan = ?1 AND timetable = ?2";
        let until = self.query_row(select, [plan, timetable], |row| row.get(0)).optional()?;
        until.map(timestamp).transpose()
    }

    fn set_cursor(&self, plan: &str, timetable: &str, at: Timestamp) -> Result<bool, JournalError> {
        let sql = "REPLACE INTO timetables SELECT id, ?2, ?3 FROM scheduled_plans WHERE id = ?1";
        Ok(self.execute(sql, params![plan, timetable, at.as_millisecond()])? > 0)
    }

    fn kill_run(&self, run: &str) -> Result<bool, JournalError> {
        if runs::select(self, RunQuery::Id(run))?.pop().is_none_or(|run| run.is_over()) {
            return Ok(false);
        }
        runs::insert_request(self, run, &Request::Cancel { kill: true }).map(|()| true)
    }

    fn commit(self: Box<Self>) -> Result<(), JournalError> {
        Transaction::commit(*self)
    }
}

fn select(db: &Connection, query: FiringQuery) -> Result<Vec<FiringRow>, JournalError> {
    match query {
        FiringQuery::Key(key) => rows(db, "WHERE key = ?1", [key]),
        FiringQuery::Pending { now } => {
            let clauses = format!(
                "INDEXED BY open_firings WHERE {IS_OPEN} AND (status != 'waiting' OR start_at <= ?1) ORDER BY key"
            );
            rows(db, &clauses, [now.as_millisecond()])
        }
        FiringQuery::Open { plan } => {
            let clauses =
                format!("INDEXED BY open_firings WHERE plan = ?1 AND {IS_OPEN} ORDER BY key");
            rows(db, &clauses, [plan])
        }
        FiringQuery::Latest { plan, limit } => {
            rows(db, "WHERE plan = ?1 ORDER BY key DESC LIMIT ?2", params![plan, limit])
        }
        FiringQuery::After(row) => {
            let params = params![row.plan, row.series, row.firing.scheduled_at.as_millisecond()];
            rows(db, "WHERE plan = ?1 AND series = ?2 AND due > ?3 LIMIT 1", params)
        }
        FiringQuery::LastResult { plan, dry_run, status } => {
            let clauses = format!(
                "WHERE plan = ?1 AND dry_run = ?2 AND {HAS_RESULT} AND status = coalesce(?3, status) ORDER BY key DESC LIMIT 1"
            );
            rows(db, &clauses, params![plan, dry_run, status.map(|status| status.to_string())])
        }
        FiringQuery::NeedingCommit(commit) => {
            let clauses = format!(
                "WHERE (status = 'running' OR (status IN ('failed', 'interrupted') AND key IN
                   (SELECT max(key) FROM firings WHERE {HAS_RESULT} AND NOT dry_run GROUP BY plan)))
                 AND record ->> 'commit' = ?1 LIMIT 1"
            );
            rows(db, &clauses, [commit])
        }
    }
}

fn rows(
    db: &Connection,
    clauses: &str,
    params: impl Params,
) -> Result<Vec<FiringRow>, JournalError> {
    let sql =
        format!("SELECT key, plan, series, timetable, start_at, record FROM firings {clauses}");
    let mut select = db.prepare_cached(&sql)?;
    let rows = select.query_and_then(params, |row| {
        Ok(FiringRow {
            key: row.get(0)?,
            plan: row.get(1)?,
            series: row.get(2)?,
            timetable: row.get(3)?,
            start_at: timestamp(row.get(4)?)?,
            firing: serde_json::from_str(&row.get::<_, String>(5)?)?,
        })
    })?;
    rows.collect()
}

fn timestamp(milliseconds: i64) -> Result<Timestamp, JournalError> {
    Timestamp::from_millisecond(milliseconds)
        .map_err(|error| JournalError::Damaged(error.to_string()))
}
