//! Records the firings whose time has come, each exactly once.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use sortie_journal::{Firing, FiringRow, FiringStatus, JournalError, PlanLock};
use sortie_plan::CatchUp;
use sortie_system::hash::stable_hash;

use crate::catalog::{Entry, PlanVersion};
use crate::log::{Level, LogLine};
use crate::times::FiringTimes;

/// A firing that is found later than this was missed.
pub(super) const GRACE: Duration = Duration::from_secs(60);
pub(super) const MISSED: &str = "no scheduler was there at its time";
/// A clock that goes back further than this was wrong before, and waiting for it could take years.
const LONGEST_WAIT_FOR_CLOCK: Duration = Duration::from_hours(24);

pub(super) struct Recorded {
    /// When the plan next fires.
    pub next: Timestamp,
    pub missed: Vec<FiringRow>,
    pub warnings: Vec<LogLine>,
}

/// Stores a plan's firings up to `now`, and moves its cursors. `started_at` is when this daemon started, and
/// `expected` is the firing that it has waited for.
pub(super) fn record(
    lock: &PlanLock,
    version: &PlanVersion,
    owner: &str,
    started_at: Timestamp,
    expected: Option<Timestamp>,
    now: Timestamp,
) -> Result<Recorded, JournalError> {
    let plan = &version.name.id;
    let mut timetables = BTreeMap::<&str, Vec<&Entry>>::new();
    version
        .entries
        .iter()
        .for_each(|entry| timetables.entry(&entry.timetable).or_default().push(entry));
    let (mut next, mut missed, mut warnings) = (Timestamp::MAX, Vec::new(), Vec::new());
    // A daemon with another version of the plan may have deleted a cursor.
    let first =
        expected.and_then(|at| at.checked_sub(Duration::from_millis(1)).ok()).unwrap_or(now);
    for (timetable, entries) in timetables {
        let mut since = lock.cursor(plan, timetable)?.unwrap_or(first);
        if time_between(now, since) > LONGEST_WAIT_FOR_CLOCK {
            let message = format!(
                "the clock has gone back from {since:.0}; only firings on record are left out"
            );
            warnings.push(
                LogLine::new(Level::Warning, "clock_changed", message).with_plan(&version.name),
            );
            since = now;
        }
        let until = since.max(now);
        if !lock.set_cursor(plan, timetable, until)? {
            // Another daemon has retired the plan.
            lock.save_plan(plan, owner, &version.sources, &[])?;
            lock.set_cursor(plan, timetable, until)?;
        }
        for entry in entries {
            for mut row in firings_between(plan, entry, since, started_at, now) {
                let is_added = lock.add_firing(&mut row)?;
                let Firing { scheduled_at, status, .. } = row.firing;
                tracing::debug!(plan = version.name.shown, %scheduled_at, %status, start_at = %row.start_at, is_added, "a firing is due");
                missed.extend((is_added && status == FiringStatus::Missed).then_some(row));
            }
            next = next.min(FiringTimes(&entry.schedule).next(until).unwrap_or(Timestamp::MAX));
        }
    }
    lock.prune_firings(plan)?;
    Ok(Recorded { next, missed, warnings })
}

/// Returns one row for all the missed firings, and one for the last firing if that is to run.
fn firings_between(
    plan: &str,
    entry: &Entry,
    since: Timestamp,
    started_at: Timestamp,
    now: Timestamp,
) -> Vec<FiringRow> {
    let times = FiringTimes(&entry.schedule);
    let Some(last) = times.last_between(since, now) else { return Vec::new() };
    // A quick restart loses no firing, but what counts as quick depends on how often the entry fires.
    let grace = match times.next(last) {
        Some(following) if last < started_at => GRACE.min(time_between(last, following) / 10),
        _ => GRACE,
    };
    let on_time = time_between(last, now) <= grace;
    let runs = on_time || entry.schedule.catch_up == CatchUp::Last;
    let last_missed = match runs {
        true => last
            .checked_sub(Duration::from_millis(1))
            .ok()
            .and_then(|until| times.last_between(since, until)),
        false => Some(last),
    };

    let missed = last_missed.map(|at| {
        let mut row = new_row(plan, entry, at);
        let count = times.count(since, at);
        let first = times.next(since).unwrap_or(at);
        (row.firing.status, row.firing.count) = (FiringStatus::Missed, count);
        row.firing.reason = Some(match count {
            1 => MISSED.to_owned(),
            _ => format!("no scheduler was there for {count} firings from {first} on"),
        });
        row
    });
    let waiting = runs.then(|| {
        let row = new_row(plan, entry, last);
        let earliest = if on_time { last } else { now };
        FiringRow { start_at: earliest.checked_add(jitter(&row, entry)).unwrap_or(earliest), ..row }
    });
    missed.into_iter().chain(waiting).collect()
}

pub(super) fn time_between(earlier: Timestamp, later: Timestamp) -> Duration {
    Duration::try_from(later.duration_since(earlier)).unwrap_or_default()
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
