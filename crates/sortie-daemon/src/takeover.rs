//! Resumes the launched runs whose process has gone.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use jiff::{SignedDuration, Timestamp};
use sortie_journal::event::RunStatus;
use sortie_journal::{
    Action, AuditEntry, JournalError, RECOVERY_TIME, RunQuery, RunSummary, Store,
};
use sortie_notify::brief;
use sortie_project::Recipe;
use sortie_syntax::{Diagnostic, Diagnostics};

use crate::catalog::Catalog;
use crate::launcher::Launcher;
use crate::log::{Level, LogLine};
use crate::order::{Order, Work};
use crate::runner::FETCH_PATIENCE;
use crate::watch::Catalogs;

const INTERVAL: Duration = Duration::from_secs(1);
/// Nobody expects an older run to continue by itself.
const MAX_AGE: SignedDuration = SignedDuration::from_hours(24);
/// A run that keeps crashing is left to a person.
const MAX_TAKEOVERS: u32 = 5;
/// After these refusals, another try may work.
const PASSING: [&str; 4] = ["resume::alive", "journal::unreachable", "serve::busy", "run::overlap"];
/// So it may after these, but not for ever.
const MAYBE_PASSING: [&str; 2] = ["schedule::source", "schedule::system"];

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
            if *count >= MAX_TAKEOVERS {
                _ = give_up(launcher, run, &format!("its process has died {} times", *count + 1));
                continue;
            }
            let is_patient = noticed[&run.id].elapsed() < FETCH_PATIENCE;
            let passes = |it: &Diagnostic| {
                PASSING.contains(&&*it.code) || is_patient && MAYBE_PASSING.contains(&&*it.code)
            };
            match take_over(launcher, run, catalog) {
                Ok(()) => *count += 1,
                Err(refusal) if refusal.iter().any(passes) => {}
                Err(refusal) => _ = give_up(launcher, run, &brief(&refusal)),
            }
        }
        std::thread::sleep(INTERVAL);
    }
}

/// The runs that a server is to resume if they are interrupted.
fn kept(store: &Store, server: &str) -> Result<Vec<RunSummary>, JournalError> {
    let active_since = Timestamp::now().saturating_sub(MAX_AGE).unwrap_or(Timestamp::MIN);
    store.runs(RunQuery::OfServer { server, active_since })
}

/// Another server or a person may have ended the run since it was listed.
pub(crate) fn is_kept(store: &Store, server: &str, id: &str) -> Result<bool, JournalError> {
    Ok(kept(store, server)?.iter().any(|run| run.id == id))
}

fn abandoned(launcher: &Launcher) -> Result<Vec<RunSummary>, JournalError> {
    let mut runs = kept(&launcher.store, &launcher.settings.owner())?;
    runs.retain(|run| run.status == RunStatus::Interrupted && !launcher.has(&run.id));
    Ok(runs)
}

fn take_over(launcher: &Launcher, run: &RunSummary, catalog: &Catalog) -> Result<(), Diagnostics> {
    let recipe = launcher.store.recipe::<Recipe>(&run.id).map_err(Diagnostic::from)?;
    let plan = recipe.scheduled_as.ok_or_else(|| JournalError::no_start(&run.id).diagnostic())?;
    let order =
        Order { run: run.id.clone(), by: run.operator(), plan, work: Work::TakeOver, audit: None };
    launcher.submit(order, catalog).map(drop)
}

fn give_up(launcher: &Launcher, run: &RunSummary, reason: &str) -> Result<(), JournalError> {
    if !is_kept(&launcher.store, &launcher.settings.owner(), &run.id)? {
        return Ok(());
    }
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
