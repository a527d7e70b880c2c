//! Lists the plans that have a schedule, with their next firings and their last results.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use jiff::Timestamp;
use serde::Serialize;
use sortie_engine::Error;
use sortie_journal::{Firing, FiringQuery, FiringStatus, JournalError, Store};
use sortie_plan::{Plan, Schedule, When, format_duration};
use sortie_project::PlanName;
use sortie_syntax::{Diagnostic, Diagnostics};
use sortie_text::one_line;

use crate::remote::Remote;
use crate::times::FiringTimes;
use crate::{catalog, discover};

pub struct ScheduledPlan {
    pub(crate) name: PlanName,
    pub(crate) plan: Arc<Plan>,
}

/// One plan in `sortie schedule list`. It serialises as in `--json`.
#[derive(Serialize)]
pub struct PlanSummary<'a> {
    /// The plan's path from the current folder, or in its repository.
    pub plan: &'a str,
    /// The next firings, each in its entry's zone.
    pub next: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last: Option<Firing>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub history: Option<Vec<Firing>>,
    #[serde(skip)]
    pub entries: &'a [Schedule],
}

/// Loads the plans with a schedule in `paths`. Also returns the errors of the plans that don't load.
pub fn list(paths: &[PathBuf]) -> (Vec<ScheduledPlan>, Diagnostics) {
    let (folder, (plans, problems)) =
        (sortie_plan::absolute(Path::new(".")), discover::load_all(paths));
    let named =
        |plan: Arc<Plan>| ScheduledPlan { name: PlanName::of_file(&plan.path, &folder), plan };
    (plans.into_iter().map(named).collect(), problems)
}

/// The plans in `paths` of a repository, as a daemon on any machine has last put them in force.
pub fn list_in_force(
    store: &Store,
    remote: &Remote,
    paths: &[PathBuf],
) -> Result<Vec<ScheduledPlan>, Error> {
    let (prefix, mut ids, mut plans) = (remote.id() + "/", store.schedules().plans()?, Vec::new());
    ids.retain(|id| id.starts_with(&prefix));
    if ids.is_empty() {
        let message = format!("no plan of {} is in force", remote.id());
        let help = "give the same --git, --ref and journal as `sortie schedule run` has";
        return Err(Diagnostic::error("schedule::no_commit", message).help(help).into());
    }
    ids.sort();
    for id in ids {
        let shown = id[prefix.len()..].to_owned();
        let holds_it =
            |path: &PathBuf| Path::new("/").join(&shown).starts_with(Path::new("/").join(path));
        if paths.iter().any(holds_it)
            && let Some(sources) = store.schedules().sources(&id)?
        {
            plans.push(ScheduledPlan {
                name: PlanName { id, shown },
                plan: catalog::restore(&sources)?,
            });
        }
    }
    Ok(plans)
}

impl ScheduledPlan {
    /// Gives `count` firings after `from`. With a store, it adds the last result and up to `history` past firings.
    pub fn summary(
        &self,
        (from, count): (Timestamp, usize),
        store: Option<&Store>,
        history: Option<u32>,
    ) -> Result<PlanSummary<'_>, Error> {
        let entries = &self.plan.schedule;
        let firings = entries.iter().flat_map(|entry| {
            FiringTimes(entry).after(from).take(count).map(move |at| (at, entry))
        });
        let mut firings: Vec<_> = firings.collect();
        firings.sort_by_key(|(at, _)| *at);
        firings.dedup_by_key(|(at, _)| *at);
        let in_zone = |(at, entry): &(Timestamp, &Schedule)| {
            at.display_with_offset(entry.timezone.to_offset(*at)).to_string()
        };
        Ok(PlanSummary {
            plan: &self.name.shown,
            next: firings.iter().take(count).map(in_zone).collect(),
            last: store.map(|store| self.last_result(store)).transpose()?.flatten(),
            history: store
                .zip(history)
                .map(|(store, limit)| self.history(store, limit))
                .transpose()?,
            entries,
        })
    }

    /// The latest firings, newest first. A running firing that has lost its daemon shows as interrupted.
    fn history(&self, store: &Store, limit: u32) -> Result<Vec<Firing>, JournalError> {
        let rows = store.schedules().firings(FiringQuery::Latest { plan: &self.name.id, limit })?;
        let abandoned = store.schedules().abandoned(&rows)?;
        let firings = rows.into_iter().map(|mut row| {
            if abandoned.contains(&row.key) {
                row.firing.status = FiringStatus::Interrupted;
            }
            row.firing
        });
        Ok(firings.collect())
    }

    fn last_result(&self, store: &Store) -> Result<Option<Firing>, JournalError> {
        let plan = &self.name.id;
        let last = |dry_run| {
            store.schedules().firings(FiringQuery::LastResult { plan, dry_run, status: None })
        };
        let firings = last(false)?.into_iter().chain(last(true)?).map(|row| row.firing);
        Ok(firings.max_by_key(|firing| firing.scheduled_at))
    }
}

/// Says in a line when an entry fires.
pub fn describe_entry(entry: &Schedule) -> String {
    let when = match &entry.when {
        When::Cron { text, .. } => one_line(text),
        When::Every(period) => format!("every {}", format_duration(*period)),
    };
    let parts = [
        Some(format!("{when} ({})", entry.timezone.iana_name().unwrap_or("UTC"))),
        (!entry.jitter.is_zero()).then(|| format!("up to {} later", format_duration(entry.jitter))),
        entry.dry_run.then(|| "dry run".to_owned()),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
}
