//! Decides what is due and what may start. It has no clock and starts no process.

mod admit;
mod due;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::catalog::{Catalog, Version};
use super::log::{Level, Line};
use sortie_journal::{
    FiringLease, FiringQuery, FiringRow, FiringStatus, JournalError, PlanLock, Store,
};

/// A firing that is found later than this was missed.
const GRACE: Duration = Duration::from_secs(60);

pub(super) struct Keeper {
    pub journal: Store,
    pub catalog: Arc<Catalog>,
    /// What this scheduler watches. Of the plans on record, it retires only its own.
    owner: String,
    started_at: Timestamp,
    last_look: Timestamp,
    /// When each plan next fires. One that is missing here is looked up in the journal.
    next: HashMap<String, Timestamp>,
}

/// What the journal now says is to be done.
pub(super) enum Effect {
    Say(Line),
    /// Run or resume a running firing, or notify of one that is over.
    Hand(Box<Handover>),
}

pub(super) struct Handover {
    pub row: FiringRow,
    pub version: Arc<Version>,
    pub lease: Box<dyn FiringLease>,
}

impl Keeper {
    pub(super) fn new(journal: Store, owner: String, now: Timestamp) -> Self {
        Self {
            journal,
            catalog: Arc::default(),
            owner,
            started_at: now,
            last_look: now,
            next: HashMap::new(),
        }
    }

    /// Puts a catalog in force.
    pub(super) fn adopt(
        &mut self,
        catalog: Arc<Catalog>,
        now: Timestamp,
    ) -> Result<Vec<Effect>, JournalError> {
        let is_known =
            |id: &String, new| self.catalog.plans.get(id).is_some_and(|old| Arc::ptr_eq(old, new));
        let changed: Vec<_> =
            catalog.plans.iter().filter(|(id, version)| !is_known(id, *version)).collect();
        let mut retired = self.journal.plans_of(&self.owner)?;
        retired.retain(|id| !catalog.plans.contains_key(id));
        let ids = changed.iter().map(|(id, _)| *id).chain(&retired);
        let lock = self.journal.lock_plans(&ids.map(String::as_str).collect::<Vec<_>>())?;
        for (id, version) in &changed {
            let timetables: Vec<_> =
                version.entries.iter().map(|entry| entry.timetable.as_str()).collect();
            lock.save_plan(id, &self.owner, &version.sources, &timetables)?;
        }
        retired.iter().try_for_each(|id| self.retire(&*lock, id))?;
        lock.commit()?;
        self.journal.prune_retired_firings(now)?;

        let mut lines = Vec::new();
        for (id, version) in changed {
            self.next.remove(id);
            let texts = |version: &Version| {
                version.sources.iter().map(|(_, text)| text.clone()).collect::<Vec<_>>()
            };
            let message = match self.catalog.plans.get(id) {
                None => "is scheduled",
                Some(old) if texts(old) == texts(version) => continue,
                Some(_) => "has a new version in force",
            };
            lines.push(Line::new(Level::Info, "plan_loaded", message).about(&version.name));
        }
        for (id, version) in
            self.catalog.plans.iter().filter(|(id, _)| !catalog.plans.contains_key(*id))
        {
            self.next.remove(id);
            lines.push(
                Line::new(Level::Info, "plan_removed", "is no longer scheduled")
                    .about(&version.name),
            );
        }
        self.catalog = catalog;
        Ok(lines.into_iter().map(Effect::Say).collect())
    }

    /// A run that is going may finish, and nothing more starts.
    fn retire(&self, lock: &dyn PlanLock, plan: &str) -> Result<(), JournalError> {
        for mut row in lock.firings(FiringQuery::Open { plan })? {
            let Some(lease) = self.journal.acquire_firing(row.key)? else { continue };
            let began = row.firing.status == FiringStatus::Running;
            row.firing.status =
                if began { FiringStatus::Interrupted } else { FiringStatus::Skipped };
            row.firing.reason = Some("the plan is no longer scheduled".to_owned());
            lock.update_firing(&row)?;
            lease.finish();
        }
        lock.delete_plan(plan)
    }

    /// Takes up the runs that have lost their scheduler, then deals with every firing up to `now`.
    /// Effects are added once the journal holds them, so they stand even if an error follows.
    pub(super) fn advance(
        &mut self,
        now: Timestamp,
        effects: &mut Vec<Effect>,
    ) -> Result<(), JournalError> {
        if now < std::mem::replace(&mut self.last_look, now) {
            self.next.clear();
        }
        self.record_due(now, effects)?;
        let pending = self.journal.firings(FiringQuery::Pending { now })?;
        let (running, waiting): (Vec<_>, Vec<_>) =
            pending.iter().partition(|row| row.firing.status == FiringStatus::Running);
        for row in running.into_iter().chain(waiting) {
            let Some(version) = self.catalog.plans.get(&row.plan) else { continue };
            effects.extend(match row.firing.status {
                FiringStatus::Running => self.take_up(row.key, version)?.into_iter().collect(),
                _ => {
                    let lock = self.journal.lock_plans(&[&row.plan])?;
                    let effects = self.admit(&*lock, row.key, version, now)?;
                    lock.commit()?;
                    effects
                }
            });
        }
        Ok(())
    }

    /// Says, and has it notified, that a firing did not run.
    fn announce(
        &self,
        row: FiringRow,
        version: &Arc<Version>,
    ) -> Result<Vec<Effect>, JournalError> {
        let mut effects = vec![Effect::Say(Line::ending(&version.name, &row.firing))];
        if version.notifies_skipped {
            effects.extend(
                self.journal.acquire_firing(row.key)?.map(|lease| hand(row, version, lease)),
            );
        }
        Ok(effects)
    }
}

fn hand(row: FiringRow, version: &Arc<Version>, lease: Box<dyn FiringLease>) -> Effect {
    Effect::Hand(Box::new(Handover { row, version: version.clone(), lease }))
}

fn time_between(earlier: Timestamp, later: Timestamp) -> Duration {
    Duration::try_from(later.duration_since(earlier)).unwrap_or_default()
}
