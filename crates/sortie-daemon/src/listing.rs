//! Lists the plans that have a schedule, with their next firings and their last results.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use jiff::Timestamp;
use serde::Serialize;
use sortie_engine::Error;
use sortie_journal::{Firing, FiringQuery, FiringStatus, JournalError, Store};
use sortie_plan::{Plan, Schedule};
use sortie_project::PlanName;
use sortie_syntax::Diagnostics;

use crate::discover;
use crate::git::Remote;
use crate::times::FiringTimes;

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

/// Loads the plans with a schedule in `paths`, which are local or in the commit of `git` that is in force. Also returns
/// the errors of the plans that don't load.
pub fn list(
    paths: &[PathBuf],
    git: Option<&Remote>,
) -> Result<(Vec<ScheduledPlan>, Diagnostics), Error> {
    let (folder, paths) = match git {
        Some(remote) => {
            let folder = remote.checkout_in_force(&sortie_journal::state_dir(None)?, paths)?;
            let paths = paths.iter().map(|path| folder.join(path)).collect();
            (folder, paths)
        }
        None => (sortie_plan::absolute(Path::new(".")), paths.to_vec()),
    };
    let (plans, problems) = discover::load_all(&paths);
    let scheduled = plans.into_iter().map(|plan| {
        let name = match git {
            Some(remote) => remote.plan_name(&plan.path, &folder),
            None => PlanName::of_file(&plan.path, &folder),
        };
        ScheduledPlan { name, plan }
    });
    Ok((scheduled.collect(), problems))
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
