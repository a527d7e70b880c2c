//! The terms by which runs are found. They are stored with the events, so a run that crashed has them too.

use std::collections::HashSet;
use std::path::Path;

use crate::database::{Connection, values};
use crate::error::JournalError;
use crate::event::{Event, EventKind, RunKind, TaskStatus};

pub(super) const CHANGED: &str = "changed";
pub(super) const DRIFT: &str = "drift";
/// Selects the terms that name a plan. `!` is the character after a space.
pub(super) const IS_PLAN: &str = "term > 'plan ' AND term < 'plan!'";

pub(crate) fn plan(name: &str) -> String {
    format!("plan {name}")
}

pub(super) fn host(name: &str, is_changed: bool) -> String {
    format!("{} {name}", if is_changed { CHANGED } else { "host" })
}

pub(super) fn user(name: &str) -> String {
    format!("user {name}")
}

pub(super) fn resumable_in(folder: &Path) -> String {
    format!("resumable {}", folder.display())
}

/// The terms that these events give a run.
pub(super) fn of<'a>(
    events: impl IntoIterator<Item = &'a Event>,
    is_dry_run: bool,
) -> HashSet<String> {
    let mut terms = HashSet::new();
    for event in events {
        let hosts = event.kind.plan_start().into_iter().flat_map(|start| start.hosts);
        terms.extend(hosts.map(|name| host(name, false)));
        match &event.kind {
            EventKind::RunStarted(info) => {
                let operator = info.operator();
                terms.extend(
                    [&info.user, operator.account()]
                        .into_iter()
                        .chain(info.role.as_deref())
                        .map(user),
                );
                let is_by_hand = info.scheduled_at.is_none()
                    && matches!(info.kind, RunKind::Plan | RunKind::Exec);
                terms.extend((is_by_hand && !is_dry_run).then(|| resumable_in(&info.folder)));
            }
            EventKind::CommandSent { task, on, .. } if task.host != *on => {
                _ = terms.insert(host(on, false))
            }
            EventKind::TaskFinished { task, result }
            | EventKind::TaskRetrying { task, result, .. } => {
                terms.extend(result.drift.then(|| DRIFT.to_owned()));
                terms.extend(result.delegate.as_deref().map(|name| host(name, false)));
                // A command whose end nobody knows may have changed its host.
                if !is_dry_run && (result.changed || result.status == TaskStatus::Unknown) {
                    terms.extend(changed(&task.host, result.delegate.as_deref()));
                }
            }
            _ => {}
        }
    }
    terms
}

/// The terms that a run has until its session ends, since a crash would leave the results of these events unknown.
pub(super) fn provisional<'a>(
    events: impl IntoIterator<Item = &'a Event>,
    is_dry_run: bool,
) -> HashSet<String> {
    let terms = events.into_iter().filter(|_| !is_dry_run).filter_map(|event| match &event.kind {
        EventKind::CommandSent { task, on, .. } => Some(changed(&task.host, Some(on))),
        EventKind::ChangeStarted { task, .. } => Some(changed(&task.host, None)),
        _ => None,
    });
    terms.flatten().collect()
}

fn changed<'a>(own: &'a str, delegate: Option<&'a str>) -> impl Iterator<Item = String> {
    [own].into_iter().chain(delegate).map(|name| host(name, true)).chain([CHANGED.to_owned()])
}

pub(super) fn remove(
    db: &dyn Connection,
    run: i64,
    terms: Vec<String>,
) -> Result<(), JournalError> {
    db.execute(
        "DELETE FROM sortie.run_terms WHERE run = $1 AND term IN (SELECT value FROM unnest($2) AS value)",
        values![run, terms],
    )
}

pub(crate) fn add(db: &dyn Connection, run: i64, terms: Vec<String>) -> Result<(), JournalError> {
    if terms.is_empty() {
        return Ok(());
    }
    db.execute(
        "INSERT INTO sortie.run_terms (run, term, sort_key)
         SELECT runs.key, value, sort_key FROM sortie.runs, unnest($2) AS value WHERE runs.key = $1 ON CONFLICT DO NOTHING",
        values![run, terms],
    )
}
