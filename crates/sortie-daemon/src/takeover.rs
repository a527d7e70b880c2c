//! Resumes the launched runs whose process has gone.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::{SignedDuration, Timestamp};
use sortie_journal::event::RunStatus;
use sortie_journal::{Action, AuditEntry, JournalError, RECOVERY_TIME, RunQuery, RunSummary};
use sortie_notify::brief;
use sortie_project::Recipe;
use sortie_syntax::{Diagnostic, Diagnostics};

use crate::catalog::Catalog;
use crate::launcher::Launcher;
use crate::log::{Level, LogLine};
use crate::order::{Order, Work};
use crate::watch::Catalogs;

const INTERVAL: Duration = Duration::from_secs(1);
/// Nobody expects an older run to continue by itself.
const MAX_AGE: SignedDuration = SignedDuration::from_hours(24);
/// A run that keeps crashing is left to a person.
const MAX_TAKEOVERS: u32 = 5;
/// After these refusals, another try may work.
const PASSING: [&str; 3] = ["resume::alive", "journal::unreachable", "serve::busy"];

/// Runs for as long as the plans are watched.
pub(crate) fn watch(launcher: &Launcher, catalogs: &Catalogs) {
    let (mut noticed, mut takeovers) = (HashMap::new(), HashMap::<_, u32>::new());
    let is_shared = launcher.store.location().is_shared();
    while catalogs.has_changed().is_ok() {
        // The main loop reports a journal that fails.
        let mut runs = abandoned(launcher).unwrap_or_default();
        noticed.retain(|id, _| runs.iter().any(|run| run.id == *id));
        runs.retain(|run| {
            let since = noticed.entry(run.id.clone()).or_insert_with(Instant::now);
            !is_shared || since.elapsed() > RECOVERY_TIME
        });
        let catalog = catalogs.borrow().clone();
        for (run, catalog) in runs.iter().zip(catalog.iter().cycle()) {
            let count = takeovers.entry(run.id.clone()).or_default();
            match take_over(launcher, run, catalog, *count) {
                Ok(()) => *count += 1,
                Err(refusal) if refusal.iter().any(|it| PASSING.contains(&&*it.code)) => {}
                Err(refusal) => _ = give_up(launcher, run, &brief(&refusal)),
            }
        }
        std::thread::sleep(INTERVAL);
    }
}

/// The runs that a server is to resume if they are interrupted.
pub(crate) fn kept(launcher: &Launcher) -> Result<Vec<RunSummary>, JournalError> {
    let active_since = Timestamp::now().saturating_sub(MAX_AGE).unwrap_or(Timestamp::MIN);
    launcher.store.runs(RunQuery::OfServer { server: &launcher.settings.owner(), active_since })
}

fn abandoned(launcher: &Launcher) -> Result<Vec<RunSummary>, JournalError> {
    let mut runs = kept(launcher)?;
    runs.retain(|run| run.status == RunStatus::Interrupted && !launcher.has(&run.id));
    Ok(runs)
}

fn take_over(
    launcher: &Launcher,
    run: &RunSummary,
    catalog: &Arc<Catalog>,
    count: u32,
) -> Result<(), Diagnostics> {
    if count >= MAX_TAKEOVERS {
        let message = format!("its process has died {} times", count + 1);
        return Err(Diagnostic::error("schedule::system", message).into());
    }
    let recipe = launcher.store.recipe::<Recipe>(&run.id).map_err(Diagnostic::from)?;
    let plan = recipe.scheduled_as.ok_or_else(|| JournalError::no_start(&run.id).diagnostic())?;
    let order = Order { run: run.id.clone(), by: run.operator(), plan, work: Work::TakeOver };
    launcher.submit(order, catalog).map(drop)
}

fn give_up(launcher: &Launcher, run: &RunSummary, reason: &str) -> Result<(), JournalError> {
    launcher.store.release(&run.id)?;
    let message = format!("run {} can't be resumed by the server: {reason}", run.id);
    (launcher.settings.log)(LogLine::new(Level::Error, "run_abandoned", message));
    launcher.store.audit().add(&AuditEntry {
        run: Some(run.id.clone()),
        project: run.project.as_ref().map(|project| project.name.clone()),
        refusal: Some(reason.to_owned()),
        ..AuditEntry::new("the server", Action::Resume)
    })
}
