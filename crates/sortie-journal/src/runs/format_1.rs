//! Gives the runs of format 1 the columns and terms of format 2.

use std::collections::HashSet;

use serde_json::Value as Json;

use super::{RunSummary, terms};
use crate::database::{Connection, values};
use crate::encoding::{decode_event, encode};
use crate::error::JournalError;
use crate::event::EventKind;

/// A damaged run keeps its place in the order, and stays as it is.
pub(crate) fn index_format_1(db: &dyn Connection) -> Result<(), JournalError> {
    let mut sort_key = 0_i64;
    for row in db.rows("SELECT key, started_at FROM sortie.runs ORDER BY key", values![])? {
        let key = row.integer(0)?;
        sort_key = sort_key.saturating_add(1).max(row.integer(1)?.saturating_mul(1_000_000));
        db.execute(
            "UPDATE sortie.runs SET sort_key = $2, session_at = $2 WHERE key = $1",
            values![key, sort_key],
        )?;
        match index(db, key) {
            Err(JournalError::Damaged(_)) => {}
            indexed => indexed?,
        }
    }
    Ok(())
}

fn index(db: &dyn Connection, key: i64) -> Result<(), JournalError> {
    let select = "SELECT summary, recipe, sort_key FROM sortie.runs WHERE key = $1";
    let Some(row) = db.row(select, values![key])? else { return Ok(()) };
    let (mut summary, recipe): (RunSummary, Json) = (row.json(0)?, row.json(1).unwrap_or_default());
    let (mut found, mut start_event, mut session_at) = (HashSet::new(), 0, summary.started_at);
    let mut active_at = summary.started_at;
    let select = "SELECT key, event FROM sortie.events WHERE run = $1 ORDER BY key";
    db.for_each(select, values![key], &mut |row| {
        let Ok(event) = decode_event(row.text(1)?) else { return Ok(()) };
        if let EventKind::RunStarted(info) = &event.kind {
            (start_event, session_at, summary.params) =
                (row.integer(0)?, event.at, info.params.clone());
        }
        found.extend(terms::of([&event], summary.dry_run));
        if summary.finished_at.is_none() {
            found.extend(terms::provisional([&event], summary.dry_run));
        }
        active_at = event.at;
        Ok(())
    })?;
    summary.drift = summary.dry_run && found.contains(terms::DRIFT);
    let path = summary.plan.as_deref().map(|path| path.to_string_lossy());
    found.extend(
        path.as_deref().into_iter().chain(recipe["scheduled_as"]["id"].as_str()).map(terms::plan),
    );
    db.execute(
        "UPDATE sortie.runs SET summary = $2, status = $3, dry_run = $4, is_idle = $5, session_at = $6, active_at = $7,
           start_event = $8 WHERE key = $1",
        values![
            key,
            encode(&summary)?,
            summary.status.as_str(),
            summary.dry_run,
            recipe["footprint"]["idle"] == true,
            session_at.as_microsecond().max(row.integer(2)?),
            summary.finished_at.unwrap_or(active_at).as_second(),
            start_event,
        ],
    )?;
    terms::add(db, key, found.into_iter().collect())
}
