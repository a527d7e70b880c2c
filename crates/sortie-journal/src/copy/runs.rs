//! Copies runs, each in one transaction. Events are copied as they are stored.

use std::collections::HashMap;

use super::{Copied, ProjectOf};
use crate::database::{Connection, Database, Row, Value, values};
use crate::encoding::encode;
use crate::error::JournalError;
use crate::runs::{RunSummary, terms};

const COLUMNS: [&str; 13] = [
    "id",
    "summary",
    "project",
    "recipe",
    "status",
    "dry_run",
    "cancelled",
    "has_spools",
    "is_idle",
    "started_at",
    "active_at",
    "sort_key",
    "session_at",
];
/// Events are passed on once they have this many bytes.
const PART: usize = 4 << 20;

enum Outcome {
    Copied { lacks_project: bool },
    Unchanged,
    Running,
    Diverged,
}

pub(super) fn copy_all(
    from: &dyn Database,
    to: &dyn Database,
    project_of: ProjectOf,
    copied: &mut Copied,
) -> Result<(), JournalError> {
    let list =
        "SELECT id, session_at, status, cancelled, project FROM sortie.runs ORDER BY sort_key, key";
    let mut there = HashMap::new();
    for row in to.read()?.rows(list, values![])? {
        there.insert(row.text(0)?.to_owned(), row.0);
    }
    for row in from.read()?.rows(list, values![])? {
        let id = row.text(0)?;
        // A session that has ended gets no more events, but a run without a project may now get one.
        let is_same = |other: &Vec<Value>| other[..4] == row.0[..4] && other[4] != Value::from("");
        let is_there = there.get(id).is_some_and(is_same) && row.text(2)? != "running";
        match if is_there { Outcome::Unchanged } else { copy_run(from, to, id, project_of)? } {
            Outcome::Copied { lacks_project } => {
                copied.runs += 1;
                copied.without_project += usize::from(lacks_project);
            }
            Outcome::Unchanged => copied.unchanged += 1,
            Outcome::Running => copied.running.push(id.to_owned()),
            Outcome::Diverged => copied.diverged.push(id.to_owned()),
        }
    }
    Ok(())
}

fn copy_run(
    from: &dyn Database,
    to: &dyn Database,
    id: &str,
    project_of: ProjectOf,
) -> Result<Outcome, JournalError> {
    let source = from.read()?;
    // A copy of a live run would look interrupted, and somebody could resume it.
    let is_live = !source.held(vec![id.to_owned()])?.is_empty();
    let Some(lease) = to.take_lease(id)?.filter(|_| !is_live) else { return Ok(Outcome::Running) };
    let target = to.write(&[])?;
    let (ours, theirs) = (count_events(&*source, id)?, count_events(&*target, id)?);
    let shared = ours.min(theirs);
    if shared > 0 && event_at(&*source, id, shared - 1)? != event_at(&*target, id, shared - 1)? {
        return Ok(Outcome::Diverged);
    }
    let select = format!("SELECT {} FROM sortie.runs WHERE id = $1", COLUMNS.join(", "));
    let Some(mut row) = source.row(&select, values![id])?.filter(|_| ours >= theirs) else {
        return Ok(Outcome::Unchanged);
    };
    let (name, lacks_project) = add_project(&mut row, project_of)?;

    let places: Vec<_> = (1..=COLUMNS.len()).map(|number| format!("${number}")).collect();
    // A cancel adds no event, so with the same events in both, either may know of one.
    let is_cancelled = row.integer(6)? != 0;
    let is_replaced = |column: &&str| {
        ours > theirs
            || (name.is_some() && ["summary", "project"].contains(column))
            || (is_cancelled && *column == "cancelled")
            || *column == "id"
    };
    let updates: Vec<_> =
        COLUMNS.into_iter().filter(is_replaced).map(|it| format!("{it} = excluded.{it}")).collect();
    let insert = format!(
        "INSERT INTO sortie.runs ({}) VALUES ({}) ON CONFLICT (id) DO UPDATE SET {} RETURNING key",
        COLUMNS.join(", "),
        places.join(", "),
        updates.join(", ")
    );
    let key =
        target.integer(&insert, row.0)?.ok_or_else(|| JournalError::NoSuchRun(id.to_owned()))?;
    copy_events(&*source, &*target, (id, key), theirs..ours)?;
    let select =
        "SELECT term FROM sortie.run_terms WHERE run = (SELECT key FROM sortie.runs WHERE id = $1)";
    terms::add(
        &*target,
        key,
        source.texts(select, values![id])?.into_iter().chain(name).collect(),
    )?;
    target.commit_under(&*lease)?;
    Ok(if ours > theirs { Outcome::Copied { lacks_project } } else { Outcome::Unchanged })
}

/// Returns the term of the plan in the project that it found, and whether the run is of a plan that has no project.
fn add_project(
    row: &mut Row,
    project_of: ProjectOf,
) -> Result<(Option<String>, bool), JournalError> {
    // A damaged run is copied as it is.
    let Ok(mut summary @ RunSummary { project: None, .. }) = row.json(1) else {
        return Ok((None, false));
    };
    let Some(project) = project_of(summary.plan.as_ref().unwrap_or(&summary.folder)) else {
        return Ok((None, summary.plan.is_some()));
    };
    let name = summary.plan.as_ref().map(|plan| terms::plan(&project.name_of(plan)));
    row.0[2] = Value::from(&*summary.project.insert(project).name);
    row.0[1] = encode(&summary)?.into();
    Ok((name, false))
}

const OF_RUN: &str = "FROM sortie.events WHERE run = (SELECT key FROM sortie.runs WHERE id = $1)";

pub(super) fn count_events(db: &dyn Connection, id: &str) -> Result<i64, JournalError> {
    Ok(db.integer(&format!("SELECT count(*) {OF_RUN}"), values![id])?.unwrap_or(0))
}

fn event_at(db: &dyn Connection, id: &str, index: i64) -> Result<Vec<String>, JournalError> {
    db.texts(&format!("SELECT event {OF_RUN} ORDER BY key LIMIT 1 OFFSET $2"), values![id, index])
}

/// Also marks the event that began the latest session.
fn copy_events(
    source: &dyn Connection,
    target: &dyn Connection,
    (id, key): (&str, i64),
    range: std::ops::Range<i64>,
) -> Result<(), JournalError> {
    let (mut part, mut bytes, mut stored) = (Vec::new(), 0, range.start);
    let select = format!("SELECT event {OF_RUN} ORDER BY key LIMIT $2 OFFSET $3");
    source.for_each(&select, values![id, range.end - range.start, range.start], &mut |row| {
        part.push(row.text(0)?.to_owned());
        bytes += row.text(0)?.len();
        if bytes >= PART {
            let count = part.len() as i64;
            target.add_events(key, stored, &mut part.drain(..).map(Ok))?;
            (stored, bytes) = (stored + count, 0);
        }
        Ok(())
    })?;
    target.add_events(key, stored, &mut part.into_iter().map(Ok))?;

    let before = format!(
        "SELECT count(*) {OF_RUN} AND key < (SELECT start_event FROM sortie.runs WHERE id = $1)"
    );
    let mark = format!(
        "UPDATE sortie.runs SET start_event = coalesce((SELECT key {OF_RUN} ORDER BY key LIMIT 1 OFFSET $2), 0) WHERE id = $1"
    );
    target.execute(&mark, values![id, source.integer(&before, values![id])?.unwrap_or(0)])
}
