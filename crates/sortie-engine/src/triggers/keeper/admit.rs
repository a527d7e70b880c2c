//! `overlap`: whether a firing starts, waits or is dropped.

use std::sync::Arc;

use jiff::Timestamp;
use sortie_plan::{CatchUp, Overlap};

use super::{Effect, GRACE, Keeper, hand, time_between};
use crate::event::RunStatus;
use crate::triggers::catalog::{Entry, Version};
use crate::triggers::log::{Level, Line};
use sortie_journal::{FiringQuery, FiringRow, FiringStatus, JournalError, PlanLock, RunQuery};

impl Keeper {
    /// Takes over a running firing if its scheduler and its process are both gone.
    pub(super) fn take_up(
        &self,
        key: i64,
        version: &Arc<Version>,
    ) -> Result<Option<Effect>, JournalError> {
        let Some(lease) = self.journal.acquire_firing(key)? else { return Ok(None) };
        // Read again: it may have ended just before its lease was given up.
        let Some(mut row) = self
            .journal
            .firings(FiringQuery::Key(key))?
            .pop()
            .filter(|row| row.firing.status == FiringStatus::Running)
        else {
            lease.finish();
            return Ok(None);
        };
        match self.journal.run(row.firing.run.as_deref().unwrap_or_default())? {
            // Somebody is resuming it by hand.
            Some(run) if run.status == RunStatus::Running => return Ok(None),
            Some(_) => {}
            // Its run never began, and now starts from the commit in force.
            None => {
                row.firing.commit = self.commit();
                self.journal.update_firing(&row)?;
            }
        }
        Ok(Some(hand(row, version, lease)))
    }

    fn commit(&self) -> Option<String> {
        self.catalog.checkout.as_ref().map(|checkout| checkout.commit.clone())
    }

    /// Decides on a firing whose time to start has come.
    pub(super) fn admit(
        &self,
        lock: &dyn PlanLock,
        key: i64,
        version: &Arc<Version>,
        now: Timestamp,
    ) -> Result<Vec<Effect>, JournalError> {
        let is_pending = |row: &FiringRow| {
            matches!(row.firing.status, FiringStatus::Waiting | FiringStatus::Queued)
        };
        let Some(mut row) = lock.firings(FiringQuery::Key(key))?.pop().filter(is_pending) else {
            return Ok(Vec::new());
        };
        let Some(entry) = version.entry_of(&row).map(|index| &version.entries[index]) else {
            return self.drop_firing(
                lock,
                row,
                version,
                FiringStatus::Skipped,
                "its entry has left the schedule".to_owned(),
            );
        };
        let is_new = row.firing.status == FiringStatus::Waiting;
        if is_new
            && time_between(row.start_at, now) > GRACE
            && (entry.schedule.catch_up == CatchUp::None
                || !lock.firings(FiringQuery::After(&row))?.is_empty())
        {
            return self.drop_firing(
                lock,
                row,
                version,
                FiringStatus::Missed,
                "no scheduler was there at its time".to_owned(),
            );
        }

        let open = lock.firings(FiringQuery::Open { plan: &row.plan })?;
        let rivals = |status| {
            let is_rival =
                move |other: &&FiringRow| other.key != key && other.firing.status == status;
            open.iter().filter(is_rival).filter(|other| competes(other, entry, version))
        };
        let going = match rivals(FiringStatus::Running).find_map(|other| other.firing.run.clone()) {
            Some(run) => Some(run),
            None => self.run_by_hand(version, entry, &open)?,
        };
        let Some(going) = going else { return self.start(lock, row, version) };

        let mut effects = Vec::new();
        match entry.schedule.overlap {
            Overlap::Skip => {
                return self.drop_firing(
                    lock,
                    row,
                    version,
                    FiringStatus::Skipped,
                    format!("run {going} is still going"),
                );
            }
            Overlap::Queue if is_new && rivals(FiringStatus::Queued).next().is_some() => {
                let reason = format!("another firing already waits for run {going}");
                return self.drop_firing(lock, row, version, FiringStatus::Skipped, reason);
            }
            Overlap::Queue => {}
            Overlap::Replace => {
                for older in rivals(FiringStatus::Queued).filter(|other| other.key < key) {
                    let reason = "a later firing took its place".to_owned();
                    effects.extend(self.drop_firing(
                        lock,
                        older.clone(),
                        version,
                        FiringStatus::Skipped,
                        reason,
                    )?);
                }
                rivals(FiringStatus::Running)
                    .try_for_each(|other| self.replace(lock, other.clone(), &row))?;
            }
        }
        if is_new {
            row.firing.status = FiringStatus::Queued;
            lock.update_firing(&row)?;
            let message =
                format!("the firing of {} waits for run {going}", row.firing.scheduled_at);
            effects.push(Effect::Say(
                Line::new(Level::Info, "firing_queued", message).of(&version.name, &row.firing),
            ));
        }
        Ok(effects)
    }

    fn start(
        &self,
        lock: &dyn PlanLock,
        mut row: FiringRow,
        version: &Arc<Version>,
    ) -> Result<Vec<Effect>, JournalError> {
        let Some(lease) = self.journal.acquire_firing(row.key)? else {
            return Ok(Vec::new());
        };
        row.firing.status = FiringStatus::Running;
        row.firing.run = Some(sortie_journal::new_run_id());
        row.firing.commit = self.commit();
        lock.update_firing(&row)?;
        Ok(vec![hand(row, version, lease)])
    }

    fn drop_firing(
        &self,
        lock: &dyn PlanLock,
        mut row: FiringRow,
        version: &Arc<Version>,
        status: FiringStatus,
        reason: String,
    ) -> Result<Vec<Effect>, JournalError> {
        (row.firing.status, row.firing.reason) = (status, Some(reason));
        lock.update_firing(&row)?;
        self.announce(row, version)
    }

    /// Kills a firing's run, once. One that is not yet in the journal is tried again at the next look.
    fn replace(
        &self,
        lock: &dyn PlanLock,
        mut old: FiringRow,
        new: &FiringRow,
    ) -> Result<(), JournalError> {
        let run = old.firing.run.as_deref().unwrap_or_default();
        if old.firing.reason.is_some() || !lock.kill_run(run)? {
            return Ok(());
        }
        old.firing.reason = Some(format!("replaced by the firing of {}", new.firing.scheduled_at));
        lock.update_firing(&old)
    }

    /// A live run of the plan's file that somebody started or resumed.
    fn run_by_hand(
        &self,
        version: &Version,
        entry: &Entry,
        open: &[FiringRow],
    ) -> Result<Option<String>, JournalError> {
        let Some(path) = version.sources.first().and_then(|(path, _)| path.canonicalize().ok())
        else {
            return Ok(None);
        };
        let latest = self.journal.runs(RunQuery::OfPlan { path: &path, limit: 20 })?;
        let live = latest.into_iter().filter(|run| {
            run.status == RunStatus::Running && run.dry_run == entry.schedule.dry_run
        });
        Ok(live
            .map(|run| run.id)
            .find(|run| open.iter().all(|row| row.firing.run.as_ref() != Some(run))))
    }
}

/// Entries with other params run side by side. A run whose params no entry has any more competes
/// with them all, so that editing them starts no second run.
fn competes(other: &FiringRow, entry: &Entry, version: &Version) -> bool {
    let is_current = version.entries.iter().any(|entry| entry.series == other.series);
    other.series == entry.series || (!is_current && other.firing.dry_run == entry.schedule.dry_run)
}
