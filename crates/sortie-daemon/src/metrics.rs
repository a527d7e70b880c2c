//! The daemon's state in Prometheus's text format. The values come from the store, so they survive a restart.

use std::sync::atomic::AtomicU64;

use jiff::Timestamp;
use prometheus_client::encoding::text::encode_registry;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::registry::{Metric, Registry};
use sortie_journal::event::HostStatus;
use sortie_journal::{FiringQuery, FiringStatus, JournalError, Store};
use sortie_syntax::printable;

use crate::catalog::Catalog;
use crate::times::FiringTimes;

const OUTCOMES: [HostStatus; 6] = [
    HostStatus::Ok,
    HostStatus::Skipped,
    HostStatus::Stopped,
    HostStatus::Unreachable,
    HostStatus::Failed,
    HostStatus::Unknown,
];

type Gauges<G = Gauge> = Family<Vec<(&'static str, String)>, G>;

pub(crate) fn render(
    catalog: &Catalog,
    store: &Store,
    now: Timestamp,
) -> Result<String, JournalError> {
    let mut registry = Registry::with_prefix("sortie");
    let plans = ConstGauge::new(catalog.plans.len() as i64);
    registry.register("scheduled_plans", "Plans in force", plans);
    let help = "Plans that do not compile, or 1 if the latest fetch or commit failed";
    registry.register("rejected_sources", help, ConstGauge::new(catalog.rejected as i64));
    let duration: Gauges<Gauge<f64, AtomicU64>> = register(
        &mut registry,
        "last_run_duration_seconds",
        "How long the last scheduled run took",
    );
    let [next_firing, running, last_success, last_run, success, hosts] = [
        ("next_firing_timestamp_seconds", "When the plan next fires, without jitter"),
        ("running", "Scheduled runs that are going"),
        ("last_success_timestamp_seconds", "When a scheduled run last succeeded; 0 if none has"),
        ("last_run_timestamp_seconds", "When the last scheduled run ended"),
        ("last_run_success", "1 if the last scheduled run succeeded, else 0"),
        ("last_run_hosts", "The hosts of the last scheduled run, by outcome"),
    ]
    .map(|(name, help)| register::<Gauges>(&mut registry, name, help));

    for (version, dry_run) in catalog.plans.values().flat_map(|it| [(it, false), (it, true)]) {
        let entries = version.entries.iter().filter(|entry| entry.schedule.dry_run == dry_run);
        let Some(next) = entries.filter_map(|it| FiringTimes(&it.schedule).next(now)).min() else {
            continue;
        };
        let (plan, shown) = (&version.name.id, printable(&version.name.shown).into_owned());
        let labels = vec![("plan", shown), ("dry_run", dry_run.to_string())];
        let set = |gauges: &Gauges, value| _ = gauges.get_or_create(&labels).set(value);
        let last_result = |status| {
            let rows = store.schedules().firings(FiringQuery::LastResult { plan, dry_run, status });
            rows.map(|mut rows| rows.pop().map(|row| row.firing))
        };
        set(&next_firing, next.as_second());
        let mut open = store.schedules().firings(FiringQuery::Open { plan })?;
        open.retain(|row| {
            row.firing.status == FiringStatus::Running && row.firing.dry_run == dry_run
        });
        set(&running, open.len() as i64);
        let succeeded_at = last_result(Some(FiringStatus::Ok))?.and_then(|it| it.finished_at);
        set(&last_success, succeeded_at.map_or(0, Timestamp::as_second));

        let Some(last) = last_result(None)? else { continue };
        set(&last_run, last.finished_at.unwrap_or(last.scheduled_at).as_second());
        set(&success, (last.status == FiringStatus::Ok).into());
        duration.get_or_create(&labels).set(last.duration_s.unwrap_or(0.0));
        for outcome in OUTCOMES {
            let labels = [labels.clone(), vec![("outcome", outcome.to_string())]].concat();
            hosts.get_or_create(&labels).set(last.counts.get(&outcome).map_or(0, |&it| it as i64));
        }
    }
    let mut text = String::new();
    // Writing to a string can't fail.
    _ = encode_registry(&mut text, &registry);
    Ok(text)
}

fn register<M: Metric + Clone + Default>(registry: &mut Registry, name: &str, help: &str) -> M {
    let metric = M::default();
    registry.register(name, help, metric.clone());
    metric
}
