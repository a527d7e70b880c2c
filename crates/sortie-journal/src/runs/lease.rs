//! Writes a run.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::{Admit, Request, Session, SessionEnd, Tail, query, tails, terms};
use crate::database::{Connection, Database, Lease, values};
use crate::encoding::encode;
use crate::error::JournalError;
use crate::event::Event;

/// The time in `$2`, or later if another start already has that time.
const NOW: &str = "(SELECT max(at) FROM
    (SELECT max(session_at) + 1 AS at FROM sortie.runs UNION ALL SELECT $2) AS times)";

/// The sole right to write a run. It ends when it is dropped or its process dies, and every write
/// fails with `LeaseLost` once another process has taken it.
pub struct RunLease {
    database: Arc<dyn Database>,
    lease: Box<dyn Lease>,
    id: String,
    written: Written,
    /// The requests that were passed on, and that may still be stored.
    taken: HashSet<i64>,
}

/// What the database holds of a run that has begun.
#[derive(Default)]
struct Written {
    key: i64,
    events: i64,
    is_dry_run: bool,
    /// In seconds since 1970.
    active_at: i64,
    /// Each term, and whether it outlasts the session.
    terms: HashMap<String, bool>,
}

impl RunLease {
    pub(crate) fn take(database: &Arc<dyn Database>, id: &str) -> Result<Self, JournalError> {
        // A process that lists runs takes a file's lock for an instant, which does not make the run live.
        for _ in 0..20 {
            if let Some(lease) = database.take_lease(id)? {
                let (written, taken) = Default::default();
                return Ok(Self {
                    database: database.clone(),
                    lease,
                    id: id.to_owned(),
                    written,
                    taken,
                });
            }
            std::thread::sleep(Duration::from_millis(10));
        }
        Err(JournalError::Alive(id.to_owned()))
    }

    /// Adds the run, or reopens it for a resume. This clears its requests, and its marks as
    /// cancelled or idle.
    ///
    /// `admit` is given the plan's unfinished runs while no other run of the plan can begin. If it
    /// returns false, so does this, and nothing is written.
    pub fn begin(&mut self, session: &Session, admit: Option<Admit>) -> Result<bool, JournalError> {
        let Session { summary, plan_names, recipe, start, warnings, is_resume, server, audit } =
            session;
        let names: Vec<_> = plan_names.iter().map(|name| terms::plan(name)).collect();
        let db = self.database.write(&names.iter().map(String::as_str).collect::<Vec<_>>())?;
        if let Some(admit) = admit
            && !admit(query::unfinished(&*db, plan_names)?)
        {
            return Ok(false);
        }
        // A new run that exists was begun by another process, while this one was frozen.
        let sql = format!(
            "INSERT INTO sortie.runs (id, sort_key, session_at, summary, recipe, project, status, dry_run, started_at, active_at, server)
             VALUES ($1, {NOW}, {NOW}, $3, $4, $5, 'running', $6, $7, $8, $10)
             ON CONFLICT (id) DO UPDATE SET session_at = excluded.session_at, summary = $3, recipe = $4, project = $5,
               status = 'running', active_at = $8, cancelled = 0, has_spools = 1, is_idle = 0, server = $10 WHERE $9 = 1
             RETURNING key, (SELECT count(*) FROM sortie.events WHERE run = runs.key)"
        );
        let values = values![
            &*self.id,
            start.at.as_microsecond(),
            encode(summary)?,
            encode(recipe)?,
            summary.project.as_ref().map_or("", |it| &it.name),
            summary.dry_run,
            summary.started_at.as_second(),
            start.at.as_second(),
            *is_resume,
            server.unwrap_or_default(),
        ];
        let row = db.row(&sql, values)?.ok_or(JournalError::LeaseLost)?;
        let (key, events) = (row.integer(0)?, row.integer(1)?);
        let select = "SELECT term FROM sortie.run_terms WHERE run = $1";
        let earlier = if *is_resume { db.texts(select, values![key])? } else { Vec::new() };
        db.execute("DELETE FROM sortie.requests WHERE run = $1", values![key])?;
        tails::clear(&*db, key)?;
        audit.iter().try_for_each(|entry| crate::audit::add(&*db, entry))?;
        db.add_events(key, events, &mut [start].into_iter().map(encode))?;
        let mark = "UPDATE sortie.runs SET start_event = (SELECT max(key) FROM sortie.events WHERE run = $1) WHERE key = $1";
        db.execute(mark, values![key])?;
        db.add_events(key, events + 1, &mut warnings.iter().map(encode))?;
        terms::add(
            &*db,
            key,
            terms::of([*start], summary.dry_run).into_iter().chain(names).collect(),
        )?;
        db.commit_under(&*self.lease)?;
        self.written = Written {
            key,
            events: events + 1 + warnings.len() as i64,
            is_dry_run: summary.dry_run,
            active_at: start.at.as_second(),
            terms: earlier.into_iter().map(|term| (term, true)).collect(),
        };
        Ok(true)
    }

    /// Appends events, and records the end of the session, in one commit. After an error it may be called again with
    /// the same events, and stores each once.
    pub fn append(
        &mut self,
        events: &[Event],
        end: Option<&SessionEnd>,
    ) -> Result<(), JournalError> {
        if events.is_empty() && end.is_none() {
            return self.lease.check();
        }
        let written = &mut self.written;
        let provisional =
            terms::provisional(events, written.is_dry_run).into_iter().map(|it| (it, false));
        let lasting = terms::of(events, written.is_dry_run).into_iter().map(|it| (it, true));
        let mut new: HashMap<_, _> = provisional.chain(lasting).collect();
        new.retain(|term, lasts| written.terms.get(term) < Some(lasts));
        let active_at = events.last().map_or(written.active_at, |event| event.at.as_second());
        let db = self.database.write(&[])?;
        db.add_events(written.key, written.events, &mut events.iter().map(encode))?;
        let unstored = new.keys().filter(|term| !written.terms.contains_key(*term));
        terms::add(&*db, written.key, unstored.cloned().collect())?;
        if let Some(SessionEnd { summary, has_spools }) = end {
            let ended_at = summary.finished_at.unwrap_or_else(Timestamp::now).as_second();
            db.execute(
                "UPDATE sortie.runs SET summary = $2, status = $3, has_spools = $4, active_at = $5 WHERE key = $1",
                values![written.key, encode(summary)?, summary.status.as_str(), *has_spools, ended_at],
            )?;
            tails::clear(&*db, written.key)?;
            let all = written.terms.iter().filter(|(term, _)| !new.contains_key(*term)).chain(&new);
            let unconfirmed = all.filter(|(_, lasts)| !**lasts).map(|(term, _)| term.clone());
            terms::remove(&*db, written.key, unconfirmed.collect())?;
        } else if active_at > written.active_at {
            let update = "UPDATE sortie.runs SET active_at = $2 WHERE key = $1";
            db.execute(update, values![written.key, active_at])?;
        }
        db.commit_under(&*self.lease)?;
        written.events += events.len() as i64;
        written.active_at = written.active_at.max(active_at);
        written.terms.extend(new);
        Ok(())
    }

    pub fn store_tails(&self, tails: &[Tail]) -> Result<(), JournalError> {
        let db = self.database.write(&[])?;
        db.execute(
            "INSERT INTO sortie.tails VALUES ($1, $2) ON CONFLICT (run) DO UPDATE SET tails = $2",
            values![self.written.key, encode(&tails)?],
        )?;
        db.commit_under(&*self.lease)
    }

    /// Returns the run's new requests, oldest first.
    pub fn take_requests(&mut self) -> Result<Vec<Request>, JournalError> {
        self.lease.check()?;
        let select = "SELECT key, request FROM sortie.requests WHERE run = $1 ORDER BY key";
        let rows = self.database.read()?.rows(select, values![self.written.key])?;
        let keys = rows.iter().map(|row| row.integer(0)).collect::<Result<Vec<_>, _>>()?;
        let deleted = match self.delete_requests(&keys) {
            // The rows may be gone or not, so the requests are acted on now, and remembered.
            Err(JournalError::Unreachable { .. }) => false,
            deleted => deleted.map(|()| true)?,
        };
        let new = rows.iter().zip(keys).filter(|(_, key)| self.taken.insert(*key));
        // A request that can't be decoded must not hold up the others.
        let requests = new.filter_map(|(row, _)| row.json(1).ok()).collect();
        self.taken.retain(|_| !deleted);
        Ok(requests)
    }

    /// It names each key, since a request with a lower one may not have committed yet.
    fn delete_requests(&self, keys: &[i64]) -> Result<(), JournalError> {
        if keys.is_empty() {
            return Ok(());
        }
        let db = self.database.write(&[])?;
        keys.iter().try_for_each(|&key| {
            db.execute("DELETE FROM sortie.requests WHERE key = $1", values![key])
        })?;
        db.commit_under(&*self.lease)
    }

    /// Notes that none of the run's commands is running, if it still has exactly this many events.
    pub fn mark_idle(&self, events: usize) -> Result<(), JournalError> {
        let db = self.database.write(&[])?;
        db.execute(
            "UPDATE sortie.runs SET is_idle = 1
             WHERE id = $1 AND (SELECT count(*) FROM sortie.events WHERE run = runs.key) = $2",
            values![&*self.id, events],
        )?;
        db.commit_under(&*self.lease)
    }

    /// Deletes the run and its events.
    pub fn delete(self) -> Result<(), JournalError> {
        let db = self.database.write(&[])?;
        db.execute("DELETE FROM sortie.runs WHERE id = $1", values![&*self.id])?;
        db.commit_under(&*self.lease)?;
        self.lease.remove();
        Ok(())
    }
}

/// Queues a request for the holder of a run's lease. A `Cancel` also marks the run as cancelled.
pub(crate) fn add_request(
    db: &dyn Connection,
    run: &str,
    request: &Request,
) -> Result<(), JournalError> {
    if matches!(request, Request::Cancel { .. }) {
        db.execute("UPDATE sortie.runs SET cancelled = 1 WHERE id = $1", values![run])?;
    }
    let insert =
        "INSERT INTO sortie.requests (run, request) SELECT key, $2 FROM sortie.runs WHERE id = $1";
    db.execute(insert, values![run, encode(request)?])
}
