//! Finds the runs that may still be at work on their hosts.

use std::path::Path;
use std::sync::Arc;

use rusqlite::params;

use super::{Journal, JournalError, RunSummary, record};
use crate::event::{EventKind, HostStatus, RunInfo, RunStatus};

impl Journal {
    /// The runs of a plan that are live, that lost their controller, or that lost touch with a command.
    /// A plan from git has a path for each commit, so the `id` that its scheduler gives it counts too.
    pub(crate) fn unfinished_runs(
        &self,
        path: Option<&Path>,
        id: &str,
    ) -> Result<Vec<RunSummary>, JournalError> {
        let mut select = self.connection.prepare(
            "SELECT id FROM runs WHERE has_spools AND json_valid(recipe)
               AND (plan = ?1 OR recipe ->> '$.scheduled_as.id' = ?2) ORDER BY key",
        )?;
        let ids: Vec<String> = select
            .query_map(params![path.map(Path::to_string_lossy), id], |row| row.get(0))?
            .collect::<Result<_, _>>()?;
        let mut runs = Vec::new();
        for id in ids {
            match self.select("WHERE id = ?1", [id]) {
                // One damaged run must not keep its plan from ever running again.
                Err(JournalError::Damaged(_)) => {}
                found => runs.extend(found?),
            }
        }
        runs.retain(|run| {
            let has_ended = run.status != RunStatus::Running && run.finished_at.is_some();
            !run.dry_run && (!has_ended || run.hosts.contains_key(&HostStatus::Unknown))
        });
        Ok(runs)
    }

    /// How a run was last started, without reading its other events. Format 1 does not note which
    /// event that is, so there it is the first.
    pub(crate) fn start_of(&self, run: &str) -> Result<Arc<RunInfo>, JournalError> {
        let json: String = self.connection.query_row(
            "SELECT event FROM events WHERE key = (
               SELECT coalesce(recipe ->> '$.start_event', (SELECT min(key) FROM events WHERE run = runs.key))
               FROM runs WHERE id = ?1)",
            [run],
            |row| row.get(0),
        )?;
        match record::event(&json)?.kind {
            EventKind::RunStarted(info) => Ok(info),
            _ => Err(JournalError::Damaged(format!("run {run} has no start"))),
        }
    }

    /// Notes that none of a run's commands is running, unless it has gone on since it had this many events.
    pub(crate) fn note_idle(&self, run: &str, events: usize) -> Result<(), JournalError> {
        self.execute(
            "UPDATE runs SET recipe = json_set(recipe, '$.footprint.idle', json('true'))
             WHERE id = ?1 AND (SELECT count(*) FROM events WHERE run = runs.key) = ?2",
            params![run, i64::try_from(events).unwrap_or(i64::MAX)],
        )
    }
}
