//! An entry's times as sets of seconds, minutes, hours and days, which is the form that systemd, cron and Kubernetes take.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;
use std::time::Duration;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use sortie_plan::{Schedule, When};

use super::invocation::Inexpressible;
use crate::times::FiringTimes;

const DAY: Duration = Duration::from_hours(24);

pub(super) struct Field {
    pub values: Vec<u16>,
    /// Whether the field holds every possible value.
    pub is_full: bool,
    /// The field as written, if it begins with `*`. Cron's rule for days depends on that.
    starred: Option<String>,
}

pub(super) struct Calendar {
    pub seconds: Field,
    pub minutes: Field,
    pub hours: Field,
    pub days: Field,
    pub months: Field,
    /// Sunday is 0.
    pub weekdays: Field,
    /// If true, a date matches when its day or its weekday does. Otherwise both must match.
    pub either_day: bool,
    pub zone: TimeZone,
}

impl Field {
    fn new(
        values: impl IntoIterator<Item = u16>,
        range: RangeInclusive<u16>,
        written: Option<&str>,
    ) -> Self {
        let values: Vec<_> = values.into_iter().collect();
        let is_full = range.into_iter().all(|value| values.contains(&value));
        let starred = match written {
            None | Some("?") => is_full.then_some("*"),
            Some(text) => Some(text).filter(|text| text.starts_with('*')),
        };
        Self { values, is_full, starred: starred.map(str::to_owned) }
    }

    /// Joins the values with commas. Three or more consecutive values become a range, written with `through`.
    pub fn listed(&self, through: &str, spell: impl Fn(u16) -> String) -> String {
        let runs =
            self.values.chunk_by(|before, after| before + 1 == *after).map(|run| match run {
                [first, _, .., last] => format!("{}{through}{}", spell(*first), spell(*last)),
                _ => run.iter().map(|&value| spell(value)).collect::<Vec<_>>().join(","),
            });
        runs.collect::<Vec<_>>().join(",")
    }
}

impl Calendar {
    pub fn of(entry: &Schedule) -> Result<Self, Inexpressible> {
        let (text, pattern) = match &entry.when {
            When::Cron { text, cron } => (text, &cron.pattern),
            When::Every(period) => {
                return Self::of_period(entry, *period).ok_or(Inexpressible::Period(*period));
            }
        };
        if pattern.days.has_modifiers() || pattern.days_of_week.has_modifiers() {
            return Err(Inexpressible::DayModifier);
        }
        let written =
            |position| text.split_whitespace().nth(position).filter(|_| !text.starts_with('@'));
        let days = Field::new(pattern.days.values(), 1..=31, written(2));
        let weekdays = Field::new(pattern.days_of_week.values(), 0..=6, written(4));
        Ok(Self {
            seconds: Field::new([0], 0..=59, None),
            minutes: Field::new(pattern.minutes.values(), 0..=59, written(0)),
            hours: Field::new(pattern.hours.values(), 0..=23, written(1)),
            months: Field::new(pattern.months.values(), 1..=12, written(3)),
            either_day: days.starred.is_none() && weekdays.starred.is_none(),
            days,
            weekdays,
            zone: entry.timezone.clone(),
        })
    }

    /// A period ignores clock changes, so its times repeat in UTC if they repeat at all.
    fn of_period(entry: &Schedule, period: Duration) -> Option<Self> {
        let is_daily = period.subsec_nanos() == 0 && DAY.as_secs().is_multiple_of(period.as_secs());
        if !is_daily && period != DAY * 7 {
            return None;
        }
        let firings = (DAY.as_secs() / period.as_secs()).max(1) as usize;
        let times = FiringTimes(entry)
            .after(Timestamp::UNIX_EPOCH)
            .take(firings)
            .map(|at| TimeZone::UTC.to_datetime(at));
        let mut sets: [BTreeSet<u16>; 4] = Default::default();
        for time in times {
            let parts =
                [time.second(), time.minute(), time.hour(), time.weekday().to_sunday_zero_offset()];
            sets.iter_mut()
                .zip(parts)
                .for_each(|(set, part)| _ = set.insert(part.unsigned_abs().into()));
        }
        let [seconds, minutes, hours, weekdays] = sets;
        (seconds.len() * minutes.len() * hours.len() == firings).then(|| Self {
            seconds: Field::new(seconds, 0..=59, None),
            minutes: Field::new(minutes, 0..=59, None),
            hours: Field::new(hours, 0..=23, None),
            days: Field::new(1..=31, 1..=31, None),
            months: Field::new(1..=12, 1..=12, None),
            weekdays: Field::new(if is_daily { (0..=6).collect() } else { weekdays }, 0..=6, None),
            either_day: false,
            zone: TimeZone::UTC,
        })
    }

    pub fn zone_name(&self) -> &str {
        self.zone.iana_name().unwrap_or("UTC")
    }

    pub fn has_clock_changes(&self) -> bool {
        self.zone.following(Timestamp::now()).next().is_some()
    }

    /// The five fields of a crontab, in the forms that every cron reads.
    pub fn crontab(&self) -> Result<String, Inexpressible> {
        if self.seconds.values != [0] {
            return Err(Inexpressible::Seconds);
        }
        let fields = [&self.minutes, &self.hours, &self.days, &self.months, &self.weekdays];
        let spell = |field: &Field| {
            field.starred.clone().unwrap_or_else(|| field.listed("-", |value| value.to_string()))
        };
        Ok(fields.map(spell).join(" "))
    }
}
