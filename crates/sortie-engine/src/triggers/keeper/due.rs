//! Puts the firings whose time has come on record, each once.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use sortie_plan::CatchUp;

use super::{Effect, GRACE, Keeper, time_between};
use crate::triggers::catalog::{Entry, Version};
use crate::triggers::log::{Level, Line};
use crate::triggers::{Timetable, stable_hash};
use sortie_journal::{Firing, FiringRow, FiringStatus, JournalError, PlanLock};

/// A clock that goes back further than this was wrong before, and waiting for it could take years.
const LONGEST_WAIT_FOR_CLOCK: Duration = Duration::from_hours(24);

impl Keeper {
    pub(super) fn record_due(
        &mut self,
        now: Timestamp,
        effects: &mut Vec<Effect>,
    ) -> Result<(), JournalError> {
        let is_due = |id: &String| self.next.get(id).is_none_or(|&next| next <= now);
        let due: Vec<_> = self.catalog.plans.iter().filter(|(id, _)| is_due(id)).collect();
        if due.is_empty() {
            return Ok(());
        }
        let mut pending = Vec::new();
        let ids: Vec<_> = due.iter().map(|(id, _)| id.as_str()).collect();
        let lock = self.journal.lock_plans(&ids)?;
        let mut next = Vec::new();
        for (id, version) in due {
            next.push((id.clone(), self.record_plan(&*lock, version, now, &mut pending)?));
        }
        lock.commit()?;
        self.next.extend(next);
        effects.append(&mut pending);
        Ok(())
    }

    /// Returns when the plan next fires.
    fn record_plan(
        &self,
        lock: &dyn PlanLock,
        version: &Arc<Version>,
        now: Timestamp,
        effects: &mut Vec<Effect>,
    ) -> Result<Timestamp, JournalError> {
        let plan = &version.name.id;
        let mut timetables = BTreeMap::<&str, Vec<&Entry>>::new();
        version
            .entries
            .iter()
            .for_each(|entry| timetables.entry(&entry.timetable).or_default().push(entry));
        let mut next = Timestamp::MAX;
        for (timetable, entries) in timetables {
            let mut since = lock.cursor(plan, timetable)?.unwrap_or(now);
            if time_between(now, since) > LONGEST_WAIT_FOR_CLOCK {
                let message = format!(
                    "the clock has gone back from {since:.0}; only firings on record are left out"
                );
                effects.push(Effect::Say(
                    Line::new(Level::Warning, "clock_changed", message).about(&version.name),
                ));
                since = now;
            }
            let until = since.max(now);
            if !lock.set_cursor(plan, timetable, until)? {
                lock.save_plan(plan, &self.owner, &version.sources, &[])?;
                lock.set_cursor(plan, timetable, until)?;
            }
            for entry in entries {
                for mut row in self.firings_between(plan, entry, since, now) {
                    if lock.add_firing(&mut row)? && row.firing.status == FiringStatus::Missed {
                        effects.extend(self.announce(row, version)?);
                    }
                }
                next = next.min(Timetable(&entry.schedule).next(until).unwrap_or(Timestamp::MAX));
            }
        }
        lock.prune_firings(plan)?;
        Ok(next)
    }

    /// One row for all that were missed, and one for the last if it is to run.
    fn firings_between(
        &self,
        plan: &str,
        entry: &Entry,
        since: Timestamp,
        now: Timestamp,
    ) -> Vec<FiringRow> {
        let timetable = Timetable(&entry.schedule);
        let Some(last) = timetable.last_between(since, now) else { return Vec::new() };
        // A quick restart loses no firing, but what counts as quick depends on how often it fires.
        let grace = match timetable.next(last) {
            Some(following) if last < self.started_at => {
                GRACE.min(time_between(last, following) / 10)
            }
            _ => GRACE,
        };
        let on_time = time_between(last, now) <= grace;
        let runs = on_time || entry.schedule.catch_up == CatchUp::Last;
        let last_missed = match runs {
            true => last
                .checked_sub(Duration::from_millis(1))
                .ok()
                .and_then(|until| timetable.last_between(since, until)),
            false => Some(last),
        };

        let missed = last_missed.map(|at| {
            let mut row = new_row(plan, entry, at);
            let count = timetable.count(since, at);
            let first = timetable.next(since).unwrap_or(at);
            (row.firing.status, row.firing.count) = (FiringStatus::Missed, count);
            row.firing.reason = Some(match count {
                1 => "no scheduler was there at its time".to_owned(),
                _ => format!("no scheduler was there for {count} firings from {first} on"),
            });
            row
        });
        let waiting = runs.then(|| {
            let row = new_row(plan, entry, last);
            let earliest = if on_time { last } else { now };
            FiringRow {
                start_at: earliest.checked_add(jitter(&row, entry)).unwrap_or(earliest),
                ..row
            }
        });
        missed.into_iter().chain(waiting).collect()
    }
}

fn jitter(row: &FiringRow, entry: &Entry) -> Duration {
    let most = u64::try_from(entry.schedule.jitter.as_millis()).unwrap_or(u64::MAX);
    let hash = stable_hash(&format!("{} {} {}", row.plan, row.series, row.firing.scheduled_at));
    Duration::from_millis(hash.checked_rem(most).unwrap_or(0))
}

fn new_row(plan: &str, entry: &Entry, at: Timestamp) -> FiringRow {
    let firing = Firing {
        scheduled_at: at,
        status: FiringStatus::Waiting,
        dry_run: entry.schedule.dry_run,
        count: 1,
        run: None,
        commit: None,
        reason: None,
        finished_at: None,
        duration_s: None,
        counts: BTreeMap::new(),
    };
    let (series, timetable) = (entry.series.clone(), entry.timetable.clone());
    FiringRow { key: 0, plan: plan.to_owned(), series, timetable, start_at: at, firing }
}
