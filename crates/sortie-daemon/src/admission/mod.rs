//! Records the firings that are due, and decides which may start. The caller gives the time and starts the processes.

mod decision;
mod due;
mod load;
mod renamed;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::sync::Arc;

use jiff::Timestamp;
use sortie_journal::event::RunStatus;
use sortie_journal::{
    FiringLease, FiringQuery, FiringRow, FiringStatus, JournalError, PlanLock, RunFilter, RunQuery,
    Store,
};
use sortie_project::journal::portable_name;
use sortie_project::paths::canonical;

use self::decision::{Candidate, Decision, DropReason};
pub(crate) use self::load::Load;
use crate::catalog::{Catalog, PlanVersion};
use crate::log::{Level, LogLine};

pub(crate) struct Admission {
    store: Store,
    pub catalog: Arc<Catalog>,
    /// Names what this daemon watches. The daemon retires only the stored plans that have this owner.
    owner: String,
    started_at: Timestamp,
    last_tick: Timestamp,
    /// When each plan next fires. A plan that is missing here is looked up in the store.
    next: HashMap<String, Timestamp>,
}

/// What the daemon must do about a decision that the store has committed.
pub(crate) enum Effect {
    Log(LogLine),
    /// Start a process that runs or resumes a running firing, or notifies of one that has ended.
    Spawn(Box<LeasedFiring>),
}

/// A firing that only this daemon may act on.
pub(crate) struct LeasedFiring {
    pub row: FiringRow,
    pub version: Arc<PlanVersion>,
    pub lease: FiringLease,
}

impl LeasedFiring {
    pub fn is_run(&self) -> bool {
        self.row.firing.status == FiringStatus::Running
    }
}

impl Admission {
    pub fn new(store: Store, owner: String, now: Timestamp) -> Self {
        let (catalog, next) = Default::default();
        Self { store, catalog, owner, started_at: now, last_tick: now, next }
    }

    /// Puts a catalog in force, and returns a log line for each plan that changed.
    pub fn load(
        &mut self,
        catalog: Arc<Catalog>,
        now: Timestamp,
    ) -> Result<Vec<LogLine>, JournalError> {
        renamed::adopt(&self.store, &catalog, &self.owner)?;
        let (old, new) = (&self.catalog.plans, &catalog.plans);
        let is_known =
            |id: &String, version| old.get(id).is_some_and(|old| Arc::ptr_eq(old, version));
        let changed: Vec<_> = new.iter().filter(|(id, version)| !is_known(id, *version)).collect();
        let mut removed = self.store.schedules().plans_of(&self.owner)?;
        removed.retain(|id| !new.contains_key(id));

        let ids: Vec<_> =
            changed.iter().map(|(id, _)| *id).chain(&removed).map(String::as_str).collect();
        let lock = self.store.schedules().lock_plans(&ids)?;
        for (id, version) in &changed {
            let timetables: Vec<_> =
                version.entries.iter().map(|it| it.timetable.as_str()).collect();
            lock.save_plan(id, &self.owner, &version.sources, &timetables)?;
        }
        removed.iter().try_for_each(|id| self.retire(&lock, id))?;
        lock.commit()?;
        self.store.schedules().prune_retired_firings(now)?;

        let mut lines = Vec::new();
        for (id, version) in changed {
            self.next.remove(id);
            let message = match old.get(id) {
                None => "is scheduled",
                Some(old) if version.has_texts_of(&old.sources) => continue,
                Some(_) => "has a new version in force",
            };
            lines.push(LogLine::new(Level::Info, "plan_loaded", message).with_plan(&version.name));
        }
        for (id, version) in old.iter().filter(|(id, _)| !new.contains_key(*id)) {
            self.next.remove(id);
            let line = LogLine::new(Level::Info, "plan_removed", "is no longer scheduled");
            lines.push(line.with_plan(&version.name));
        }
        self.catalog = catalog;
        Ok(lines)
    }

    /// Ends the open firings of a removed plan. A run that still has its process may finish.
    fn retire(&self, lock: &PlanLock, plan: &str) -> Result<(), JournalError> {
        for mut row in lock.firings(FiringQuery::Open { plan })? {
            let Some(lease) = self.store.schedules().acquire_firing(row.key)? else { continue };
            row.firing.status = match row.firing.status {
                FiringStatus::Running => FiringStatus::Interrupted,
                _ => FiringStatus::Skipped,
            };
            row.firing.reason = Some("the plan is no longer scheduled".to_owned());
            lock.update_firing(&row)?;
            lease.finish();
        }
        lock.delete_plan(plan)
    }

    /// Takes over the runs that have lost their daemon, and then handles every firing up to `now`. An effect is added
    /// only after its commit, so the caller must apply `effects` even if this returns an error.
    pub fn advance(
        &mut self,
        now: Timestamp,
        mut load: Load,
        effects: &mut Vec<Effect>,
    ) -> Result<(), JournalError> {
        if now < std::mem::replace(&mut self.last_tick, now) {
            self.next.clear();
        }
        self.record_due(now, effects)?;
        let schedules = self.store.schedules();
        let mut pending = schedules.firings(FiringQuery::Pending { now })?;
        pending.retain(|row| self.catalog.plans.contains_key(&row.plan));
        pending.sort_by_key(|row| row.firing.status != FiringStatus::Running);
        let has = |status| pending.iter().any(|row| row.firing.status == status);
        let daemons =
            if has(FiringStatus::Waiting) { schedules.count_daemons(&self.owner)? } else { 1 };
        let abandoned = schedules.abandoned(&pending)?;
        let is_going = |plan: &String| {
            pending.iter().any(|it| it.plan == *plan && it.firing.status == FiringStatus::Running)
        };
        for row in &pending {
            let (version, before) = (&self.catalog.plans[&row.plan], effects.len());
            match row.firing.status {
                FiringStatus::Running if load.has_room() && abandoned.contains(&row.key) => {
                    effects.extend(self.take_over(row, version)?);
                }
                FiringStatus::Running => {}
                FiringStatus::Queued if !load.has_room() && !is_going(&row.plan) => {}
                _ if load.leaves_to_peers(row, pending.len(), daemons, now) => {}
                _ if version.entry_of(row).is_none() && self.lags_a_peer(version)? => {}
                _ => {
                    let lock = schedules.lock_plans(&[&row.plan])?;
                    let admitted = self.admit(&lock, row.key, version, load.has_room(), now)?;
                    lock.commit()?;
                    effects.extend(admitted);
                }
            }
            let is_run =
                |effect: &&Effect| matches!(effect, Effect::Spawn(leased) if leased.is_run());
            load.running += effects[before..].iter().filter(is_run).count();
        }
        Ok(())
    }

    /// Whether another daemon may have a later version of the plan, with entries that this version lacks.
    fn lags_a_peer(&self, version: &PlanVersion) -> Result<bool, JournalError> {
        let schedules = self.store.schedules();
        let saved = schedules.sources(&version.name.id)?;
        Ok(saved.is_some_and(|saved| !version.has_texts_of(&saved))
            && schedules.count_daemons(&self.owner)? > 1)
    }

    fn record_due(
        &mut self,
        now: Timestamp,
        effects: &mut Vec<Effect>,
    ) -> Result<(), JournalError> {
        let is_due = |id: &&String| self.next.get(*id).is_none_or(|&next| next <= now);
        let due: Vec<_> = self.catalog.plans.keys().filter(is_due).map(String::as_str).collect();
        if due.is_empty() {
            return Ok(());
        }
        let lock = self.store.schedules().lock_plans(&due)?;
        let (mut next, mut recorded) = (Vec::new(), Vec::new());
        for id in due {
            let version = &self.catalog.plans[id];
            let expected = self.next.get(id).copied();
            let due = due::record(&lock, version, &self.owner, self.started_at, expected, now)?;
            recorded.extend(due.warnings.into_iter().map(Effect::Log));
            for row in due.missed {
                self.announce(row, version, &mut recorded)?;
            }
            next.push((id.to_owned(), due.next));
        }
        lock.commit()?;
        self.next.extend(next);
        effects.extend(recorded);
        Ok(())
    }

    /// Takes over a running firing if its daemon and its process are both gone.
    fn take_over(
        &self,
        row: &FiringRow,
        version: &Arc<PlanVersion>,
    ) -> Result<Option<Effect>, JournalError> {
        let (key, run) = (row.key, self.store.run(row.firing.run.as_deref().unwrap_or_default())?);
        // Somebody is resuming the run by hand, or only its daemon is frozen.
        if run.as_ref().is_some_and(|run| run.status == RunStatus::Running) {
            return Ok(None);
        }
        let Some(lease) = self.store.schedules().acquire_firing(key)? else { return Ok(None) };
        // The firing may have ended just before its lease was released, so it is read again.
        let row = self.store.schedules().firings(FiringQuery::Key(key))?.pop();
        let Some(mut row) = row.filter(|row| row.firing.status == FiringStatus::Running) else {
            lease.finish();
            return Ok(None);
        };
        // A run that never began now starts from the commit in force.
        if run.is_none() {
            row.firing.commit = self.catalog.commit();
            self.store.schedules().update_firing(&row, &lease)?;
        }
        tracing::debug!(
            plan = version.name.shown,
            firing = key,
            "taking over a firing that lost its daemon"
        );
        Ok(Some(spawn(row, version, lease)))
    }

    /// Reads what the decision on a firing depends on, and stores the decision.
    fn admit(
        &self,
        lock: &PlanLock,
        key: i64,
        version: &Arc<PlanVersion>,
        has_room: bool,
        now: Timestamp,
    ) -> Result<Vec<Effect>, JournalError> {
        let mut effects = Vec::new();
        let open = lock.firings(FiringQuery::Open { plan: &version.name.id })?;
        // Another daemon may have decided first.
        let Some(row) =
            open.iter().find(|it| it.key == key && it.firing.status != FiringStatus::Running)
        else {
            return Ok(effects);
        };
        let runs = lock
            .runs(RunQuery::Matching { filter: &self.live_runs_of(version), limit: usize::MAX })?;
        let has_later_firing = !lock.firings(FiringQuery::After(row))?.is_empty();
        let decision =
            Candidate { row, version, open: &open, runs: &runs, has_later_firing, has_room }
                .decide(now);

        let (mut row, is_new) = (row.clone(), row.firing.status == FiringStatus::Waiting);
        // A queued firing is decided again at every tick, which would fill the log.
        if is_new || !matches!(decision, Decision::Queue { .. }) {
            let (plan, scheduled_at) = (&version.name.shown, row.firing.scheduled_at);
            tracing::debug!(plan, firing = key, %scheduled_at, "the firing {decision}");
        }
        let mut drop_firing = |mut row: FiringRow, reason: DropReason| {
            (row.firing.status, row.firing.reason) = (reason.status(), Some(reason.to_string()));
            lock.update_firing(&row)?;
            self.announce(row, version, &mut effects)
        };
        match decision {
            Decision::Start => {
                let Some(lease) = self.store.schedules().acquire_firing(key)? else {
                    return Ok(effects);
                };
                (row.firing.status, row.firing.commit) =
                    (FiringStatus::Running, self.catalog.commit());
                row.firing.run = Some(sortie_journal::new_run_id());
                lock.update_firing(&row)?;
                effects.push(spawn(row, version, lease));
            }
            Decision::Drop(reason) => drop_firing(row, reason)?,
            Decision::Queue { behind, supersedes, replaces } => {
                for older in supersedes {
                    drop_firing(older.clone(), DropReason::Superseded)?;
                }
                let scheduled_at = row.firing.scheduled_at;
                for mut old in replaces.into_iter().cloned() {
                    // A run that is not in the store yet is killed at a later tick.
                    if lock.kill_run(old.firing.run.as_deref().unwrap_or_default())? {
                        old.firing.reason =
                            Some(format!("replaced by the firing of {scheduled_at}"));
                        lock.update_firing(&old)?;
                    }
                }
                if is_new {
                    row.firing.status = FiringStatus::Queued;
                    lock.update_firing(&row)?;
                    let message = format!("the firing of {scheduled_at} waits for {behind}");
                    let line = LogLine::new(Level::Info, "firing_queued", message);
                    effects.push(Effect::Log(line.with_firing(&version.name, &row.firing)));
                }
            }
        }
        Ok(effects)
    }

    fn live_runs_of(&self, version: &PlanVersion) -> RunFilter {
        let path = version.sources.first().map(|(path, _)| canonical(path)).unwrap_or_default();
        let own = (!self.store.location().is_shared()).then(|| path.to_string_lossy().into_owned());
        let plan = own.into_iter().chain([portable_name(&path, &self.catalog.folder)]).collect();
        RunFilter { plan, status: Some(RunStatus::Running), ..RunFilter::default() }
    }

    /// Logs that a firing did not run, and notifies if the plan asks for that.
    fn announce(
        &self,
        row: FiringRow,
        version: &Arc<PlanVersion>,
        effects: &mut Vec<Effect>,
    ) -> Result<(), JournalError> {
        effects.push(Effect::Log(LogLine::of_result(&version.name, &row.firing)));
        if version.notifies_skipped {
            effects.extend(
                self.store
                    .schedules()
                    .acquire_firing(row.key)?
                    .map(|lease| spawn(row, version, lease)),
            );
        }
        Ok(())
    }
}

fn spawn(row: FiringRow, version: &Arc<PlanVersion>, lease: FiringLease) -> Effect {
    Effect::Spawn(Box::new(LeasedFiring { row, version: version.clone(), lease }))
}
