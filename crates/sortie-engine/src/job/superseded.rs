//! Finds the later run that makes it unsafe to resume an earlier one, and the run that a bare `resume` takes.

use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;

use sortie_inventory::LOCALHOST;
use sortie_journal::event::{RunKind, RunStatus};
use sortie_journal::{JournalError, RunQuery, RunSummary, Store};
use sortie_project::Recipe;
use sortie_project::journal::flag_for;
use sortie_project::paths::canonical;
use sortie_syntax::Diagnostic;

use crate::error::Error;
use crate::resume::Choices;

/// The newest real run of the same plan that has worked on one of the run's hosts since the run last started.
pub(super) fn later_run(
    journal: &Store,
    run: &RunSummary,
    unattended: bool,
) -> Result<Option<RunSummary>, JournalError> {
    let mut later = journal.runs(RunQuery::Later { run: &run.id })?;
    // The daemon's own firings are meant to run side by side, as far as `overlap` lets them.
    later.retain(|other| !(unattended && run.scheduled_at.and(other.scheduled_at).is_some()));
    if later.is_empty() {
        return Ok(None);
    }
    let describe =
        |id: &str| Ok((journal.latest_start(id)?, journal.recipe::<Recipe>(id)?.overlap_info));
    let (start, own) = describe(&run.id)?;
    // Runs on different hosts may each have a step on the controller.
    let counts = |name: &&Arc<str>| start.hosts.len() == 1 || &***name != LOCALHOST;
    let hosts: HashSet<_> = start.hosts.iter().filter(counts).collect();
    for other in later {
        let (start, theirs) = match describe(&other.id) {
            // A run that is damaged or newly pruned can't say which hosts it had.
            Err(JournalError::Damaged(_) | JournalError::NoSuchRun(_)) => continue,
            found => found?,
        };
        let is_shared = |name: &Arc<str>| hosts.contains(name) && own.agrees_on(name, &theirs);
        if (own.read_only || !theirs.read_only) && start.hosts.iter().any(is_shared) {
            return Ok(Some(other));
        }
    }
    Ok(None)
}

pub(super) fn refusal(later: &RunSummary, choices: &Choices) -> Diagnostic {
    let message = format!(
        "run {} is superseded: the later run {} of its plan, by {}, has worked on the same hosts",
        choices.run,
        later.id,
        later.operator()
    );
    Diagnostic::error("resume::superseded", message).help(format!(
        "to go on with the older params, which may undo the later run's work:\n  {}\nor start a new run",
        choices.command(&["--even-if-superseded"])
    ))
}

/// The id of the newest failed or interrupted run that was started by hand in `folder`, and is not superseded. A plan
/// comes before any `exec`, which is often only a look at why the plan failed.
pub fn last_resumable(journal: &Store, folder: &Path) -> Result<String, Error> {
    let folder = canonical(folder);
    let mut runs = journal.runs(RunQuery::Resumable { folder: &folder })?;
    // Colleagues and CI may have a folder of the same name.
    runs.retain(|run| !journal.location().is_shared() || run.operator() == journal.operator());
    runs.sort_by_key(|run| (run.status == RunStatus::Running, run.kind != RunKind::Plan));
    let mut superseded = None;
    for run in runs {
        if run.status == RunStatus::Running {
            return Err(JournalError::Alive(run.id).into());
        }
        match later_run(journal, &run, false)? {
            None => return Ok(run.id),
            Some(later) => _ = superseded.get_or_insert((run.id, later)),
        }
    }
    Err(match superseded {
        Some((run, later)) => refusal(
            &later,
            &Choices { run, journal_flag: flag_for(journal.location()), ..Choices::default() },
        )
        .into(),
        None => JournalError::NothingToResume(folder).into(),
    })
}
