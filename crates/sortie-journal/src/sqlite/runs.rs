//! Runs, their events and their requests.
//!
//! Three values have no column, and are kept inside a run's recipe: `scheduled_as.id`,
//! `start_event` and `footprint.idle`.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use rusqlite::{Connection, OptionalExtension, Params, params};

use super::database::{Sqlite, Transaction};
use super::file_lock::FileLock;
use crate::encoding::{decode_event, encode};
use crate::error::JournalError;
use crate::event::{Event, EventKind, HostStatus, RunInfo, RunStatus};
use crate::runs::{
    Admit, ExpiredRun, PlanKey, Request, Retention, RunLease, RunQuery, RunStore, RunSummary,
    Session, SessionEnd, UnfinishedRun,
};

/// The key of the event that began a run's latest session. Format 1 has no `start_event`, so there it is the first.
const START_EVENT: &str = "coalesce(iif(json_valid(recipe), recipe ->> '$.start_event', NULL),
    (SELECT min(key) FROM events WHERE run = runs.key))";

impl RunStore for Sqlite {
    fn runs(&self, query: RunQuery) -> Result<Vec<RunSummary>, JournalError> {
        let db = self.read()?;
        select(&db, query)?.into_iter().map(|run| self.with_liveness(&db, run)).collect()
    }

    fn read_events(&self, run: &str, observer: &mut dyn FnMut(Event)) -> Result<(), JournalError> {
        let db = self.read()?;
        let mut select = db.prepare(
            "SELECT event FROM events WHERE run = (SELECT key FROM runs WHERE id = ?1) ORDER BY key",
        )?;
        let mut rows = select.query([run])?;
        while let Some(row) = rows.next()? {
            observer(decode_event(&row.get::<_, String>(0)?)?);
        }
        Ok(())
    }

    fn recipe_json(&self, run: &str) -> Result<serde_json::Value, JournalError> {
        recipe(&*self.read()?, run)
    }

    fn latest_start(&self, run: &str) -> Result<Arc<RunInfo>, JournalError> {
        latest_start(&*self.read()?, run)
    }

    fn acquire(&self, run: &str) -> Result<Box<dyn RunLease>, JournalError> {
        // A process that lists runs takes the lock for an instant, which does not make the run live.
        for _ in 0..20 {
            if let Some(lock) = FileLock::take(&self.lock_path(run))? {
                return Ok(Box::new(Lease { store: self.clone(), run: run.to_owned(), lock }));
            }
            std::thread::sleep(Duration::from_millis(10));
        }
        Err(JournalError::Alive(run.to_owned()))
    }

    fn send(&self, run: &str, requests: &[Request]) -> Result<(), JournalError> {
        let db = self.write()?;
        requests.iter().try_for_each(|request| insert_request(&db, run, request))?;
        db.commit()
    }

    fn unfinished(&self, plan: PlanKey) -> Result<Vec<UnfinishedRun>, JournalError> {
        self.unfinished_in(&*self.read()?, plan)
    }

    fn mark_idle(&self, run: &str, events: usize) -> Result<(), JournalError> {
        let db = self.write()?;
        db.execute(
            "UPDATE runs SET recipe = json_set(recipe, '$.footprint.idle', json('true'))
             WHERE id = ?1 AND (SELECT count(*) FROM events WHERE run = runs.key) = ?2",
            params![run, integer(events)],
        )?;
        db.commit()
    }

    fn expired(
        &self,
        retention: &Retention,
        limit: usize,
    ) -> Result<Vec<ExpiredRun>, JournalError> {
        let age = integer(retention.older_than.as_secs());
        let before = Timestamp::now().as_second().saturating_sub(age);
        let db = self.read()?;
        let mut select = db.prepare(
            "SELECT id, has_spools FROM runs WHERE started_at <= ?1
               AND key <= (SELECT key FROM runs ORDER BY key DESC LIMIT 1 OFFSET ?2)
             ORDER BY has_spools, key LIMIT ?3",
        )?;
        let rows = select.query_map([before, integer(retention.keep), integer(limit)], |row| {
            Ok(ExpiredRun { id: row.get(0)?, has_spools: row.get(1)? })
        })?;
        Ok(rows.collect::<Result<_, _>>()?)
    }
}

impl Sqlite {
    fn with_liveness(&self, db: &Connection, run: RunSummary) -> Result<RunSummary, JournalError> {
        if run.status != RunStatus::Running || FileLock::is_held(&self.lock_path(&run.id)) {
            return Ok(run);
        }
        // The run may have finished between reading its row and testing its lock.
        let mut run = select(db, RunQuery::Id(&run.id))?.pop().unwrap_or(run);
        if run.status == RunStatus::Running {
            run.status = RunStatus::Interrupted;
        }
        Ok(run)
    }

    fn unfinished_in(
        &self,
        db: &Connection,
        plan: PlanKey,
    ) -> Result<Vec<UnfinishedRun>, JournalError> {
        let mut select = db.prepare(
            "SELECT id FROM runs WHERE has_spools AND json_valid(recipe)
               AND (plan = ?1 OR recipe ->> '$.scheduled_as.id' = ?2)
               AND recipe ->> '$.footprint.idle' IS NOT TRUE ORDER BY key",
        )?;
        let ids: Vec<String> = select
            .query_map(params![plan.path.map(Path::to_string_lossy), plan.id], |row| row.get(0))?
            .collect::<Result<_, _>>()?;
        let mut runs = Vec::new();
        for id in ids {
            match self.if_unfinished(db, &id) {
                // One damaged or newly pruned run must not keep its plan from running.
                Err(JournalError::Damaged(_) | JournalError::NoSuchRun(_)) => {}
                found => runs.extend(found?),
            }
        }
        Ok(runs)
    }

    fn if_unfinished(
        &self,
        db: &Connection,
        run: &str,
    ) -> Result<Option<UnfinishedRun>, JournalError> {
        let Some(summary) = select(db, RunQuery::Id(run))?.pop() else { return Ok(None) };
        let summary = self.with_liveness(db, summary)?;
        let has_ended = summary.status != RunStatus::Running && summary.finished_at.is_some();
        if summary.dry_run || (has_ended && !summary.hosts.contains_key(&HostStatus::Unknown)) {
            return Ok(None);
        }
        Ok(Some(UnfinishedRun { summary, recipe: recipe(db, run)?, info: latest_start(db, run)? }))
    }
}

struct Lease {
    store: Sqlite,
    run: String,
    lock: FileLock,
}

impl Lease {
    fn write(&self) -> Result<Transaction<'_>, JournalError> {
        let db = self.store.write()?;
        if self.lock.is_replaced() {
            return Err(JournalError::LeaseLost(self.run.clone()));
        }
        Ok(db)
    }
}

impl RunLease for Lease {
    fn begin(&mut self, session: &Session, admit: Option<Admit>) -> Result<bool, JournalError> {
        let Session { summary, plan_id, recipe, start, warnings } = session;
        let db = self.write()?;
        let plan = PlanKey { path: summary.plan.as_deref(), id: plan_id };
        if let Some(admit) = admit
            && !admit(self.store.unfinished_in(&db, plan)?)
        {
            return Ok(false);
        }
        let key: i64 = db.query_row(
            "INSERT INTO runs (id, plan, summary, recipe, started_at) VALUES (?1, ?2, ?3, ?4, ?5)
             ON CONFLICT (id) DO UPDATE SET summary = ?3, recipe = ?4, cancelled = 0, has_spools = 1 RETURNING key",
            params![
                self.run,
                plan.path.map(Path::to_string_lossy),
                encode(summary)?,
                encode(recipe)?,
                summary.started_at.as_second(),
            ],
            |row| row.get(0),
        )?;
        db.execute("DELETE FROM requests WHERE run = ?1", [key])?;
        insert_event(&db, key, start)?;
        db.execute(
            "UPDATE runs SET recipe = json_set(
               iif(?3 IS NULL, recipe, json_set(recipe, '$.scheduled_as.id', ?3)),
               '$.footprint.idle', json('false'), '$.start_event', ?2) WHERE key = ?1",
            params![key, db.last_insert_rowid(), summary.scheduled_at.map(|_| plan_id)],
        )?;
        warnings.iter().try_for_each(|event| insert_event(&db, key, event))?;
        db.commit().map(|()| true)
    }

    fn append(&mut self, events: &[Event], end: Option<&SessionEnd>) -> Result<(), JournalError> {
        let db = self.write()?;
        let select = "SELECT key FROM runs WHERE id = ?1";
        let key = db.prepare_cached(select)?.query_row([&self.run], |row| row.get(0))?;
        events.iter().try_for_each(|event| insert_event(&db, key, event))?;
        if let Some(SessionEnd { summary, has_spools }) = end {
            db.execute(
                "UPDATE runs SET summary = ?2, has_spools = ?3 WHERE key = ?1",
                params![key, encode(summary)?, has_spools],
            )?;
        }
        db.commit()
    }

    fn take_requests(&mut self) -> Result<Vec<Request>, JournalError> {
        let queued = |db: &Connection| -> rusqlite::Result<Vec<String>> {
            let sql = "SELECT request FROM requests WHERE run = (SELECT key FROM runs WHERE id = ?1) ORDER BY key";
            db.prepare_cached(sql)?.query_map([&self.run], |row| row.get(0))?.collect()
        };
        // Most polls find nothing, and must not block other writers.
        if queued(&*self.store.read()?)?.is_empty() {
            return Ok(Vec::new());
        }
        let db = self.write()?;
        let requests = queued(&db)?;
        let delete = "DELETE FROM requests WHERE run = (SELECT key FROM runs WHERE id = ?1)";
        db.execute(delete, [&self.run])?;
        db.commit()?;
        // A request that can't be decoded must not hold up the others.
        Ok(requests.iter().filter_map(|json| serde_json::from_str(json).ok()).collect())
    }

    fn delete(self: Box<Self>) -> Result<(), JournalError> {
        let db = self.write()?;
        db.execute("DELETE FROM runs WHERE id = ?1", [&self.run])?;
        db.commit()?;
        self.lock.remove();
        Ok(())
    }
}

/// Lists runs as they are stored, where one whose controller died is still `Running`.
pub(super) fn select(db: &Connection, query: RunQuery) -> Result<Vec<RunSummary>, JournalError> {
    match query {
        RunQuery::Id(id) => summaries(db, "id = ?1", [id], 1),
        RunQuery::IdPrefix { prefix, limit } => {
            summaries(db, "?1 != '' AND substr(id, 1, length(?1)) = ?1", [prefix], limit)
        }
        RunQuery::Latest { limit } => summaries(db, "TRUE", [], limit),
        RunQuery::OfPlan { path, limit } => {
            summaries(db, "plan = ?1", [path.to_string_lossy()], limit)
        }
        RunQuery::Resumable { folder } => {
            let condition = "summary ->> 'folder' = ?1 AND summary ->> 'status' != 'ok'
                AND summary ->> 'scheduled_at' IS NULL AND NOT summary ->> 'dry_run'
                AND summary ->> 'kind' IN ('plan', 'exec')";
            summaries(db, condition, [folder.to_string_lossy()], usize::MAX)
        }
        RunQuery::Later { run } => {
            let own = |value: &str| format!("(SELECT {value} FROM runs WHERE id = ?1)");
            let plan_id =
                "iif(json_valid(recipe), coalesce(recipe ->> '$.scheduled_as.id', plan), plan)";
            let condition = format!(
                "(plan = {} OR {plan_id} = {}) AND {START_EVENT} > {} AND NOT summary ->> 'dry_run'",
                own("plan"),
                own(plan_id),
                own(START_EVENT)
            );
            summaries(db, &condition, [run], usize::MAX)
        }
    }
}

fn summaries(
    db: &Connection,
    condition: &str,
    params: impl Params,
    limit: usize,
) -> Result<Vec<RunSummary>, JournalError> {
    let limit = integer(limit);
    let mut select = db.prepare(&format!(
        "SELECT summary, cancelled FROM runs WHERE {condition} ORDER BY key DESC LIMIT {limit}"
    ))?;
    let rows = select.query_and_then(params, |row| {
        let summary = serde_json::from_str(&row.get::<_, String>(0)?)?;
        Ok(RunSummary { cancelled: row.get(1)?, ..summary })
    })?;
    rows.collect()
}

fn recipe(db: &Connection, run: &str) -> Result<serde_json::Value, JournalError> {
    let select = "SELECT recipe FROM runs WHERE id = ?1";
    let json: Option<String> = db.query_row(select, [run], |row| row.get(0)).optional()?;
    Ok(serde_json::from_str(&json.ok_or_else(|| JournalError::NoSuchRun(run.to_owned()))?)?)
}

fn latest_start(db: &Connection, run: &str) -> Result<Arc<RunInfo>, JournalError> {
    let sql = format!(
        "SELECT event FROM events WHERE key = (SELECT {START_EVENT} FROM runs WHERE id = ?1)"
    );
    let start: Option<String> = db.query_row(&sql, [run], |row| row.get(0)).optional()?;
    match start.as_deref().map(decode_event).transpose()?.map(|event| event.kind) {
        Some(EventKind::RunStarted(info)) => Ok(info),
        _ => Err(JournalError::no_start(run)),
    }
}

fn insert_event(db: &Connection, run: i64, event: &Event) -> Result<(), JournalError> {
    let mut insert = db.prepare_cached("INSERT INTO events (run, event) VALUES (?1, ?2)")?;
    insert.execute(params![run, encode(event)?])?;
    Ok(())
}

pub(super) fn insert_request(
    db: &Connection,
    run: &str,
    request: &Request,
) -> Result<(), JournalError> {
    if matches!(request, Request::Cancel { .. }) {
        db.execute("UPDATE runs SET cancelled = 1 WHERE id = ?1", [run])?;
    }
    let insert = "INSERT INTO requests (run, request) SELECT key, ?2 FROM runs WHERE id = ?1";
    db.execute(insert, [run, &encode(request)?])?;
    Ok(())
}

fn integer(number: impl TryInto<i64>) -> i64 {
    number.try_into().unwrap_or(i64::MAX)
}
