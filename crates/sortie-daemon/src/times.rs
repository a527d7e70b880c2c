//! When a schedule's entry fires.

use std::time::Duration;

use jiff::Timestamp;
use jiff::civil::{DateTime, date};
use sortie_plan::{Schedule, When};

/// `every` counts from this Monday, in the entry's zone.
const ORIGIN: DateTime = date(2024, 1, 1).at(0, 0, 0, 0);
/// Missed firings of a `cron` are counted one by one, up to this many.
const MAX_COUNTED: usize = 10_000;

/// The times of an entry, without its jitter.
#[derive(Clone, Copy, Debug)]
pub(crate) struct FiringTimes<'a>(pub &'a Schedule);

impl<'a> FiringTimes<'a> {
    /// The firings later than `time`, in order.
    pub fn after(self, time: Timestamp) -> impl Iterator<Item = Timestamp> + use<'a> {
        let mut last = time;
        std::iter::from_fn(move || self.next(last).inspect(|&next| last = next))
    }

    pub fn next(self, after: Timestamp) -> Option<Timestamp> {
        match &self.0.when {
            When::Cron { cron, .. } => {
                let second =
                    Timestamp::from_second(after.as_millisecond().div_euclid(1000)).ok()?;
                let start = second.to_zoned_datetime(self.0.timezone.clone());
                Some(cron.find_next_occurrence(&start, false).ok()?.timestamp())
            }
            When::Every(period) => {
                let origin = self.0.timezone.to_timestamp(ORIGIN).ok()?.as_millisecond();
                let period = milliseconds(*period);
                let periods = (after.as_millisecond() - origin).div_euclid(period) + 1;
                Timestamp::from_millisecond(origin.checked_add(periods.checked_mul(period)?)?).ok()
            }
        }
    }

    /// The last firing later than `after` and no later than `until`.
    pub fn last_between(self, after: Timestamp, until: Timestamp) -> Option<Timestamp> {
        // The search widens backwards from `until`, so that it does not visit every firing of a long downtime.
        let mut window = Duration::from_secs(1);
        loop {
            let from = until.checked_sub(window).map_or(after, |from| from.max(after));
            let last = self.after(from).take_while(|&firing| firing <= until).last();
            if last.is_some() || from == after {
                return last;
            }
            window *= 4;
        }
    }

    /// How many firings there are later than `after`, up to the firing `last`.
    pub fn count(self, after: Timestamp, last: Timestamp) -> u64 {
        match self.0.when {
            When::Every(period) => {
                let span = last.as_millisecond() - after.as_millisecond();
                span.unsigned_abs().div_ceil(milliseconds(period).unsigned_abs())
            }
            When::Cron { .. } => {
                self.after(after).take_while(|&firing| firing <= last).take(MAX_COUNTED).count()
                    as u64
            }
        }
    }

    /// Identifies these times in the store.
    pub fn key(self) -> String {
        let zone = self.0.timezone.iana_name().unwrap_or("UTC");
        match &self.0.when {
            When::Cron { text, .. } => {
                format!("{} {zone}", text.split_whitespace().collect::<Vec<_>>().join(" "))
            }
            When::Every(period) => format!("every {}ms {zone}", milliseconds(*period)),
        }
    }
}

fn milliseconds(period: Duration) -> i64 {
    i64::try_from(period.as_millis()).unwrap_or(i64::MAX).max(1)
}
