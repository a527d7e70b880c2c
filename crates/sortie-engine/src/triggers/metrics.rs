//! The scheduler's state in Prometheus's text format. It comes from the journal, so it outlasts a restart.

use std::collections::BTreeMap;

use jiff::Timestamp;
use sortie_syntax::printable;

use super::Timetable;
use super::catalog::{Catalog, Version};
use crate::event::HostStatus;
use sortie_journal::{FiringQuery, FiringStatus, JournalError, Store};

/// A gauge's name, after `sortie_`, and its help.
type Gauge = (&'static str, &'static str);

const PLANS: Gauge = ("scheduled_plans", "Plans in force.");
const REJECTED: Gauge =
    ("rejected_sources", "Plans that do not compile, or 1 if the latest fetch or commit failed.");
const NEXT: Gauge = ("next_firing_timestamp_seconds", "When the plan next fires, without jitter.");
const RUNNING: Gauge = ("running", "Scheduled runs that are going.");
const LAST_SUCCESS: Gauge =
    ("last_success_timestamp_seconds", "When a scheduled run last succeeded; 0 if none has.");
const LAST_RUN: Gauge = ("last_run_timestamp_seconds", "When the last scheduled run ended.");
const LAST_OK: Gauge = ("last_run_success", "1 if the last scheduled run succeeded, else 0.");
const DURATION: Gauge = ("last_run_duration_seconds", "How long the last scheduled run took.");
const HOSTS: Gauge = ("last_run_hosts", "The hosts of the last scheduled run, by outcome.");

const OUTCOMES: [HostStatus; 6] = [
    HostStatus::Ok,
    HostStatus::Skipped,
    HostStatus::Stopped,
    HostStatus::Unreachable,
    HostStatus::Failed,
    HostStatus::Unknown,
];

#[derive(Default)]
struct Samples(BTreeMap<Gauge, String>);

impl Samples {
    fn add(&mut self, gauge: Gauge, labels: &str, value: impl std::fmt::Display) {
        let labels = if labels.is_empty() { String::new() } else { format!("{{{labels}}}") };
        self.0.entry(gauge).or_default().push_str(&format!("sortie_{}{labels} {value}\n", gauge.0));
    }
}

pub(super) fn render(
    catalog: &Catalog,
    journal: &Store,
    now: Timestamp,
) -> Result<String, JournalError> {
    let mut samples = Samples::default();
    samples.add(PLANS, "", catalog.plans.len());
    samples.add(REJECTED, "", catalog.rejected);
    for version in catalog.plans.values() {
        for dry_run in [false, true] {
            add_plan(&mut samples, version, dry_run, journal, now)?;
        }
    }
    let families = samples.0.into_iter();
    Ok(families
        .map(|((name, help), lines)| {
            format!("# HELP sortie_{name} {help}\n# TYPE sortie_{name} gauge\n{lines}")
        })
        .collect())
}

fn add_plan(
    samples: &mut Samples,
    version: &Version,
    dry_run: bool,
    journal: &Store,
    now: Timestamp,
) -> Result<(), JournalError> {
    let entries = version.entries.iter().filter(|entry| entry.schedule.dry_run == dry_run);
    let Some(next) = entries.filter_map(|entry| Timetable(&entry.schedule).next(now)).min() else {
        return Ok(());
    };
    let plan = &version.name.id;
    let name = printable(&version.name.shown)
        .replace('\\', r"\\")
        .replace('"', "\\\"")
        .replace('\n', r"\n");
    let labels = format!("plan=\"{name}\",dry_run=\"{dry_run}\"");
    samples.add(NEXT, &labels, next.as_second());

    let last_result = |status| {
        let rows = journal.firings(FiringQuery::LastResult { plan, dry_run, status });
        rows.map(|mut rows| rows.pop().map(|row| row.firing))
    };
    let open = journal.firings(FiringQuery::Open { plan })?;
    let running = open
        .iter()
        .filter(|row| row.firing.status == FiringStatus::Running && row.firing.dry_run == dry_run);
    samples.add(RUNNING, &labels, running.count());
    let success = last_result(Some(FiringStatus::Ok))?;
    samples.add(
        LAST_SUCCESS,
        &labels,
        success.and_then(|firing| firing.finished_at).map_or(0, Timestamp::as_second),
    );

    let Some(last) = last_result(None)? else { return Ok(()) };
    samples.add(LAST_RUN, &labels, last.finished_at.unwrap_or(last.scheduled_at).as_second());
    samples.add(LAST_OK, &labels, u8::from(last.status == FiringStatus::Ok));
    samples.add(DURATION, &labels, last.duration_s.unwrap_or(0.0));
    for outcome in OUTCOMES {
        samples.add(
            HOSTS,
            &format!("{labels},outcome=\"{outcome}\""),
            last.counts.get(&outcome).unwrap_or(&0),
        );
    }
    Ok(())
}
