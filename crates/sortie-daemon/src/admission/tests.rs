//! The daemon's decisions, in virtual time.

use std::path::Path;
use std::time::Duration;

use sortie_journal::Location;
use sortie_plan::Plan;
use sortie_project::PlanName;
use sortie_syntax::Source;
use tempfile::TempDir;

use super::due::time_between;
use super::*;

fn at(time: &str) -> Timestamp {
    if time.contains('T') {
        time.parse().unwrap()
    } else {
        format!("2030-01-07T{time}Z").parse().unwrap()
    }
}

fn catalog(schedule: &str) -> Arc<Catalog> {
    let text = format!(
        "targets: localhost\nparams: {{v: {{default: 1}}}}\nschedule: {schedule}\nsteps: [{{run: 'true'}}]"
    );
    let plan =
        Plan::parse(Source::new("plan.yaml", text), Path::new("/plans"), &sortie_actions::ALL)
            .unwrap();
    let version = PlanVersion::new(PlanName::of_file(&plan.path, &plan.folder), &plan);
    Arc::new(Catalog {
        plans: [(version.name.id.clone(), Arc::new(version))].into(),
        ..Catalog::default()
    })
}

/// A daemon whose runs last until the test ends them.
struct TestDaemon {
    admission: Admission,
    running: Vec<LeasedFiring>,
    max_runs: Option<usize>,
}

impl TestDaemon {
    fn start(state: &TempDir, schedule: &str, time: &str) -> Self {
        Self::with(state, catalog(schedule), "plans", time)
    }

    fn with(state: &TempDir, catalog: Arc<Catalog>, owner: &str, time: &str) -> Self {
        let mut admission = Admission::new(
            Store::open(&Location::Folder(state.path().into())).unwrap(),
            owner.to_owned(),
            at(time),
        );
        admission.load(catalog, at(time)).unwrap();
        Self { admission, running: Vec::new(), max_runs: None }
    }

    /// Returns the firings that it starts or takes over.
    fn tick_at(&mut self, now: Timestamp) -> Vec<Timestamp> {
        let mut effects = Vec::new();
        let load = Load { running: self.running.len(), max_runs: self.max_runs };
        self.admission.advance(now, load, &mut effects).unwrap();
        let before = self.running.len();
        for effect in effects {
            if let Effect::Spawn(leased) = effect {
                self.running.push(*leased);
            }
        }
        self.running[before..].iter().map(|leased| leased.row.firing.scheduled_at).collect()
    }

    fn tick(&mut self, time: &str) -> Vec<Timestamp> {
        self.tick_at(at(time))
    }

    fn finish(&mut self) {
        for mut leased in self.running.drain(..) {
            leased.row.firing.status = FiringStatus::Ok;
            self.admission.store.schedules().update_firing(&leased.row, &leased.lease).unwrap();
            leased.lease.finish();
        }
    }

    /// Each firing's status, oldest first, with its count if that is above 1.
    fn record(&self) -> String {
        let plan = self.admission.catalog.plans.keys().next().map_or("/plans/plan.yaml", |id| id);
        let rows = self
            .admission
            .store
            .schedules()
            .firings(FiringQuery::Latest { plan, limit: 5000 })
            .unwrap();
        let words = rows.iter().rev().map(|row| match row.firing.count {
            1 => row.firing.status.to_string(),
            count => format!("{}*{count}", row.firing.status),
        });
        words.collect::<Vec<_>>().join(" ")
    }
}

fn started(schedule: &str, time: &str) -> (TempDir, TestDaemon) {
    let state = TempDir::new().unwrap();
    let mut daemon = TestDaemon::start(&state, schedule, time);
    assert_eq!(daemon.tick(time), []);
    (state, daemon)
}

#[test]
fn a_firing_happens_once_whatever_the_clock_does() {
    let (_state, mut daemon) = started("{every: 1h}", "00:30:00");
    assert_eq!(daemon.tick("00:59:59.999"), []);
    assert_eq!(daemon.tick("01:00:00"), [at("01:00:00")]);
    daemon.finish();
    for time in ["01:00:01", "00:10:00", "01:00:00", "2020-01-01T00:30:00Z", "01:00:00"] {
        assert_eq!(daemon.tick(time), [], "{time}");
    }
    assert_eq!(daemon.tick("02:00:00"), [at("02:00:00")]);
}

#[test]
fn a_clock_that_was_years_ahead_stops_nothing() {
    let (_state, mut daemon) = started("{cron: '@hourly'}", "00:30:00");
    assert_eq!(daemon.tick("2040-01-01T00:30:00Z"), []);
    assert_eq!(daemon.tick("00:40:00"), []);
    assert_eq!(daemon.tick("01:00:00"), [at("01:00:00")]);
}

#[test]
fn a_fixed_time_fires_once_on_the_days_that_clocks_change() {
    for (night, fired) in [
        ("2030-03-30T23:00:00Z", "2030-03-31T01:00:00Z"),
        ("2030-10-26T23:00:00Z", "2030-10-27T00:30:00Z"),
    ] {
        let (_state, mut daemon) = started("{cron: '30 2 * * *', timezone: Europe/Berlin}", night);
        let minutes = (1..300).map(|minute| at(night) + Duration::from_mins(minute));
        let firings: Vec<_> = minutes.flat_map(|now| daemon.tick_at(now)).collect();
        assert_eq!((firings, daemon.record()), (vec![at(fired)], "running".to_owned()));
    }
}

#[test]
fn after_a_long_sleep_catch_up_decides() {
    for when in ["every: 1h", "cron: '0 * * * *'"] {
        let (_state, mut daemon) = started(&format!("{{{when}}}"), "00:30:00");
        assert_eq!(daemon.tick("10:30:00"), []);
        assert_eq!(daemon.record(), "missed*10");

        let (_state, mut daemon) = started(&format!("{{{when}, catch_up: last}}"), "00:30:00");
        assert_eq!(daemon.tick("10:30:00"), [at("10:00:00")]);
        assert_eq!(daemon.record(), "missed*9 running");
    }
}

#[test]
fn a_quick_restart_loses_no_firing_and_a_slow_one_records_it() {
    let (state, _) = started("{cron: '0 1,2 * * *'}", "00:30:00");
    let mut daemon = TestDaemon::start(&state, "{cron: '0 1,2 * * *'}", "01:00:20");
    assert_eq!(daemon.tick("01:00:20"), [at("01:00:00")]);
    daemon.finish();
    let mut daemon = TestDaemon::start(&state, "{cron: '0 1,2 * * *'}", "02:05:00");
    assert_eq!(daemon.tick("02:05:00"), []);
    assert_eq!(daemon.record(), "ok missed");
}

#[test]
fn two_daemons_share_the_firings_and_one_takes_over_the_others_run() {
    let (state, mut first) = started("{every: 1h}", "00:30:00");
    let mut second = TestDaemon::start(&state, "{every: 1h}", "00:30:00");
    assert_eq!(first.tick("01:00:00"), [at("01:00:00")]);
    assert_eq!(second.tick("01:00:00"), []);
    let run = first.running[0].row.firing.run.clone();
    drop(first);
    // Another test's child may hold a copy of the lease between its fork and its exec.
    while second.tick("01:30:00").is_empty() {}
    assert_eq!(second.running[0].row.firing.run, run);
    assert_eq!(second.tick("02:00:00"), []);
    assert_eq!(second.record(), "running skipped");
}

#[test]
fn a_daemon_with_an_older_plan_costs_a_newer_one_no_firing() {
    const OLD: &str = "{cron: '@yearly'}";
    const NEW: &str = "[{cron: '@yearly'}, {every: 1h, params: {v: 2}}]";
    let (state, mut old) = started(OLD, "00:30:00");
    let mut new = TestDaemon::start(&state, NEW, "00:30:00");
    let schedules = new.admission.store.schedules();
    let _registered = [(); 2].map(|()| schedules.register_daemon("plans", &1.into(), |_| false));
    new.max_runs = Some(0);
    assert_eq!([new.tick("00:30:00"), new.tick("01:00:01"), old.tick("01:00:01")], [[]; 3]);
    new.max_runs = None;
    assert_eq!(new.tick("01:10:00"), [at("01:00:00")]);
    new.finish();

    TestDaemon::start(&state, OLD, "01:30:00");
    assert_eq!(new.tick("02:00:00"), [at("02:00:00")]);
}

#[test]
fn a_plan_that_gets_a_project_keeps_its_run_and_its_cursor() {
    let (state, mut before) = started("{every: 1h}", "00:30:00");
    assert_eq!(before.tick("01:00:00"), [at("01:00:00")]);
    drop(before);

    let mut catalog = Arc::into_inner(catalog("{every: 1h}")).unwrap();
    let mut version = Arc::into_inner(catalog.plans.pop_first().unwrap().1).unwrap();
    version.name.id = "fleet:plan.yaml".to_owned();
    catalog.plans.insert(version.name.id.clone(), Arc::new(version));
    let mut after = TestDaemon::with(&state, Arc::new(catalog), "fleet:", "03:30:00");
    assert_eq!(after.record(), "running");
    // Another test's child may hold a copy of the lease between its fork and its exec.
    while after.tick("03:30:00").is_empty() {}
    assert_eq!(after.record(), "running missed*2");
}

const THREE: &str = "[{every: 1h}, {every: 1h, params: {v: 2}}, {every: 1h, params: {v: 3}}]";

#[test]
fn beyond_max_runs_one_firing_of_each_entry_waits_however_long_it_takes() {
    let (_state, mut daemon) = started(THREE, "00:30:00");
    daemon.max_runs = Some(2);
    assert_eq!(["01:00:00", "02:00:00"].map(|time| daemon.tick(time).len()), [2, 0]);
    assert_eq!(daemon.record(), "running running queued skipped skipped skipped");
    daemon.finish();
    assert_eq!(daemon.tick("02:30:00"), [at("01:00:00")]);
}

#[test]
fn a_daemon_takes_its_share_and_then_what_its_peers_leave() {
    let (state, first) = started(THREE, "00:30:00");
    let mut daemons = [first, TestDaemon::start(&state, THREE, "00:30:00")];
    let store = daemons[0].admission.store.clone();
    let _three = [(); 3]
        .map(|()| store.schedules().register_daemon("plans", &().into(), |_| false).unwrap());
    assert_eq!(daemons.each_mut().map(|it| it.tick("01:00:00").len()), [1, 1]);
    assert_eq!(daemons[0].tick("01:00:01").len(), 1);
}

#[test]
fn overlap_decides_which_firing_follows_a_long_run() {
    for (overlap, follows, record) in [
        ("skip", None, "ok skipped skipped"),
        ("queue", Some("02:00:00"), "ok running skipped"),
        ("replace", Some("03:00:00"), "ok skipped running"),
    ] {
        let (_state, mut daemon) =
            started(&format!("{{every: 1h, overlap: {overlap}}}"), "00:30:00");
        assert_eq!(
            ["01:00:00", "02:00:00", "03:00:00"].map(|time| daemon.tick(time).len()),
            [1, 0, 0]
        );
        daemon.finish();
        assert_eq!(daemon.tick("03:30:00"), Vec::from_iter(follows.map(at)), "{overlap}");
        assert_eq!(daemon.record(), record);
    }
}

#[test]
fn entries_with_other_params_run_side_by_side_but_edited_params_do_not() {
    let (_state, mut daemon) =
        started("[{every: 1h}, {cron: '@hourly'}, {every: 1h, params: {v: 2}}]", "00:30:00");
    assert_eq!(daemon.tick("01:00:00").len(), 2);
    daemon.admission.load(catalog("{every: 1h, params: {v: 3}}"), at("01:30:00")).unwrap();
    assert_eq!(daemon.tick("02:00:00"), []);
    assert_eq!(daemon.record(), "running running skipped");
}

#[test]
fn a_new_time_is_not_caught_up_on_and_a_removed_plan_drops_its_queue() {
    let (_state, mut daemon) = started("{cron: '0 23 * * *'}", "00:30:00");
    daemon
        .admission
        .load(catalog("{every: 1h, catch_up: last, overlap: queue}"), at("05:30:00"))
        .unwrap();
    assert_eq!(["05:30:00", "06:00:00", "07:00:00"].map(|time| daemon.tick(time).len()), [0, 1, 0]);
    daemon.admission.load(Arc::default(), at("07:30:00")).unwrap();
    assert_eq!(daemon.record(), "running skipped");
}

#[test]
fn jitter_delays_each_firing_by_its_own_share() {
    let (_state, mut daemon) = started("{every: 1h, jitter: 10m}", "00:30:00");
    let mut delays = Vec::new();
    for now in (1..=8 * 60).map(|minute| at("00:30:00") + Duration::from_mins(minute)) {
        delays.extend(daemon.tick_at(now).into_iter().map(|due| time_between(due, now)));
        daemon.finish();
    }
    assert_eq!(delays.len(), 8);
    assert!(delays.iter().all(|delay| *delay <= Duration::from_mins(10)), "{delays:?}");
    assert!(delays.iter().any(|delay| *delay != delays[0]), "{delays:?}");
}

#[test]
fn old_firings_are_pruned_but_for_the_last_success() {
    let (_state, mut daemon) = started("{every: 1m}", "00:00:30");
    daemon.tick("00:01:00");
    daemon.finish();
    (2..1100).for_each(|minute| _ = daemon.tick_at(at("00:00:00") + Duration::from_mins(minute)));
    assert_eq!(daemon.record(), format!("ok running{}", " skipped".repeat(1000)));
}
