//! The rules for schedules.

use std::process::Command;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::json;
use sortie_journal::FiringStatus::{self, Failed, Missed, Queued, Running, Skipped, Waiting};
use sortie_journal::event::RunStatus;
use sortie_journal::{FiringQuery, FiringRow, KEPT_FIRINGS, PlanLock, Request, Sources, Store};

use crate::runs::Run;
use crate::{Database, eventually};

fn at(second: u32) -> Timestamp {
    Timestamp::from_second(second.into()).unwrap()
}

fn row(plan: &str, second: u32, status: FiringStatus) -> FiringRow {
    let firing = json!({
        "scheduled_at": at(second), "status": status, "dry_run": false, "count": 1,
        "commit": format!("c{second}"), "counts": {},
    });
    let firing = serde_json::from_value(firing).unwrap();
    let (plan, series, timetable) = (plan.into(), "s".into(), "hourly".into());
    FiringRow { key: 0, plan, series, timetable, start_at: at(second), firing }
}

/// Does `work` with the plans `a` and `b` locked, and commits it.
fn locked<T>(store: &Store, work: impl FnOnce(&PlanLock) -> T) -> T {
    let lock = store.schedules().lock_plans(&["a", "b"]).unwrap();
    let value = work(&lock);
    lock.commit().unwrap();
    value
}

fn add(store: &Store, rows: &mut [FiringRow]) {
    locked(store, |lock| rows.iter_mut().for_each(|row| assert!(lock.add_firing(row).unwrap())));
}

/// The scheduled times of the firings that `query` lists.
fn seconds(store: &Store, query: FiringQuery) -> Vec<i64> {
    store
        .schedules()
        .firings(query)
        .unwrap()
        .iter()
        .map(|row| row.firing.scheduled_at.as_second())
        .collect()
}

fn all(plan: &str) -> FiringQuery<'_> {
    FiringQuery::Latest { plan, limit: u32::MAX }
}

pub fn a_plan_keeps_only_the_cursors_of_its_timetables(database: &impl Database) {
    let (store, sources) = (database.open(), Sources::from([("/a.yaml".into(), "text".into())]));
    locked(&store, |lock| {
        assert!(!lock.set_cursor("a", "hourly", at(1)).unwrap());
        lock.save_plan("a", "first", &Sources::new(), &[]).unwrap();
        assert!(lock.set_cursor("a", "hourly", at(2)).unwrap());
        assert!(lock.set_cursor("a", "daily", at(3)).unwrap());
        lock.save_plan("a", "second", &sources, &["daily"]).unwrap();
    });
    let cursors = |lock: &PlanLock| ["hourly", "daily"].map(|it| lock.cursor("a", it).unwrap());
    assert_eq!(locked(&store, cursors), [None, Some(at(3))]);
    assert_eq!(
        ["first", "second"].map(|it| store.schedules().plans_of(it).unwrap()),
        [vec![], vec!["a"]]
    );
    assert_eq!(store.schedules().sources("a").unwrap(), Some(sources));

    locked(&store, |lock| lock.delete_plan("a").unwrap());
    assert_eq!(
        (locked(&store, cursors), store.schedules().sources("a").unwrap()),
        ([None, None], None)
    );
}

pub fn changes_under_a_lock_are_private_until_its_commit(database: &impl Database) {
    let store = database.open();
    let lock = store.schedules().lock_plans(&["a"]).unwrap();
    lock.add_firing(&mut row("a", 1, Waiting)).unwrap();
    assert_eq!(lock.firings(all("a")).unwrap().len(), 1);
    assert_eq!(seconds(&store, all("a")), [0; 0]);
    drop(lock);
    add(&store, &mut [row("a", 2, Waiting)]);
    assert_eq!(seconds(&database.open(), all("a")), [2]);
}

pub fn a_plan_is_locked_by_one_process_at_a_time(database: &impl Database) {
    let mut rows = [row("a", 1, Waiting)];
    add(&database.open(), &mut rows);
    let this = FiringQuery::Key(rows[0].key);
    let increment = |lock: &PlanLock| {
        let mut row = lock.firings(this).unwrap().remove(0);
        // This gives the others every chance to read the same count, if the store lets them.
        std::thread::sleep(Duration::from_millis(10));
        row.firing.count += 1;
        lock.update_firing(&row).unwrap();
    };
    std::thread::scope(|scope| {
        (0..6).for_each(|_| _ = scope.spawn(|| locked(&database.open(), increment)));
    });
    assert_eq!(database.open().schedules().firings(this).unwrap()[0].firing.count, 7);
}

pub fn a_series_has_one_firing_at_each_time(database: &impl Database) {
    let store = database.open();
    let other_series = FiringRow { series: "t".into(), ..row("a", 1, Waiting) };
    add(&store, &mut [row("a", 1, Waiting), row("b", 1, Waiting), other_series]);
    assert!(!locked(&database.open(), |lock| lock.add_firing(&mut row("a", 1, Missed)).unwrap()));
    assert_eq!(seconds(&store, FiringQuery::Open { plan: "a" }), [1, 1]);
}

pub fn each_query_lists_its_firings(database: &impl Database) {
    let (store, ok) = (database.open(), FiringStatus::Ok);
    let statuses = [Failed, ok, Failed, ok, Skipped, Waiting, Queued, Waiting];
    let mut rows: Vec<_> = (0..).zip(statuses).map(|(at, status)| row("a", at, status)).collect();
    rows.push(row("b", 8, Waiting));
    rows[3].firing.dry_run = true;
    add(&store, &mut rows);
    rows[8].firing.status = Running;
    locked(&store, |lock| lock.update_firing(&rows[8]).unwrap());
    let last = |dry_run, status| FiringQuery::LastResult { plan: "a", dry_run, status };
    for (query, expected) in [
        (FiringQuery::Key(rows[4].key), &[4][..]),
        (FiringQuery::Pending { now: at(5) }, &[5, 6, 8]),
        (FiringQuery::Open { plan: "a" }, &[5, 6, 7]),
        (FiringQuery::Latest { plan: "a", limit: 2 }, &[7, 6]),
        (FiringQuery::After(&rows[6]), &[7]),
        (FiringQuery::After(&rows[7]), &[]),
        (last(false, None), &[2]),
        (last(false, Some(ok)), &[1]),
        (last(true, None), &[3]),
        (FiringQuery::NeedingCommit("c0"), &[]),
        (FiringQuery::NeedingCommit("c2"), &[2]),
        (FiringQuery::NeedingCommit("c8"), &[8]),
    ] {
        assert_eq!(seconds(&store, query), expected, "{query:?}");
    }
}

pub fn pruning_keeps_open_firings_and_the_last_of_each_result(database: &impl Database) {
    let (store, ok) = (database.open(), FiringStatus::Ok);
    let skipped = std::iter::repeat_n(Skipped, KEPT_FIRINGS as usize + 1);
    let statuses = [ok, ok, Failed, Running].into_iter().chain(skipped);
    add(&store, &mut [row("b", 0, Skipped)]);
    add(&store, &mut (0..).zip(statuses).map(|(at, it)| row("a", at, it)).collect::<Vec<_>>());
    locked(&store, |lock| lock.prune_firings("a").unwrap());
    assert_eq!(seconds(&store, all("a"))[KEPT_FIRINGS as usize - 1..], [5, 3, 2, 1]);
    assert_eq!(seconds(&store, all("b")), [0]);
}

pub fn only_a_deleted_plans_firings_expire_with_age(database: &impl Database) {
    let (store, year) = (database.open(), 365 * 24 * 60 * 60);
    add(&store, &mut [row("a", 0, Failed), row("b", 0, Failed), row("b", year, Failed)]);
    locked(&store, |lock| lock.save_plan("a", "owner", &Sources::new(), &[]).unwrap());
    store.schedules().prune_retired_firings(at(year)).unwrap();
    assert_eq!(["a", "b"].map(|plan| seconds(&store, all(plan))), [[0], [i64::from(year)]]);
}

pub fn a_run_can_be_killed_under_a_plans_lock(database: &impl Database) {
    let store = database.open();
    let mut live = Run::begin(&store, "live");
    Run::begin(&store, "over").end(RunStatus::Failed, false);
    let kill = |lock: &PlanLock| ["live", "over", "none"].map(|it| lock.kill_run(it).unwrap());
    assert_eq!(locked(&store, kill), [true, false, false]);
    assert_eq!(live.requests(), [Request::Cancel { kill: true, by: None }]);
    assert_eq!(["live", "over"].map(|run| store.find(run).unwrap().cancelled), [true, false]);
}

pub fn a_firings_lease_has_one_holder_and_carries_a_childs_input(database: &impl Database) {
    let (store, other) = (database.open(), database.open());
    let mut rows = [row("a", 1, Running), row("a", 2, Running)];
    add(&store, &mut rows);
    let [first, second] = rows.each_ref().map(|row| row.key);
    let lease = locked(&store, |_| store.schedules().acquire_firing(first).unwrap().unwrap());
    assert_eq!(other.schedules().abandoned(&rows).unwrap(), [second]);
    assert!(other.schedules().acquire_firing(first).unwrap().is_none());
    for input in ["a long input", "short"] {
        let stdin = lease.share(input.into()).unwrap();
        assert_eq!(Command::new("cat").stdin(stdin).output().unwrap().stdout, input.as_bytes());
    }
    drop(lease);
    eventually(|| other.schedules().acquire_firing(first).unwrap()).finish();
    assert_eq!(store.schedules().abandoned(&rows).unwrap(), [first, second]);
}

pub fn a_daemon_is_known_while_it_lives(database: &impl Database) {
    let store = database.open();
    let register = |hosts: &str| {
        store.schedules().register_daemon("plans", &hosts.into(), |other| other != hosts).unwrap()
    };
    let daemons = [register("web"), register("web"), register("db")];
    assert_eq!(daemons.each_ref().map(Option::is_some), [true, true, false]);
    assert_eq!(
        ["plans", "other"].map(|owner| store.schedules().count_daemons(owner).unwrap()),
        [2, 0]
    );
    drop(daemons);
    eventually(|| register("db"));
}

pub fn each_plan_remembers_whether_its_last_run_failed(database: &impl Database) {
    let store = database.open();
    let swap =
        |plan, dry_run, failed| store.schedules().swap_verdict(plan, dry_run, failed).unwrap();
    assert_eq!(
        [swap("a", false, true), swap("a", true, false), swap("b", false, true)],
        [false; 3]
    );
    assert_eq!([true, false, false].map(|failed| swap("a", false, failed)), [true, true, false]);
}

pub fn copied_firings_are_in_the_order_of_time_and_none_is_open_in_both<D: Database>(database: &D) {
    let other = D::create();
    let (from, to) = (database.open(), other.open());
    add(&to, &mut [row("a", 1, Failed), row("a", 4, Failed)]);
    add(&from, &mut [row("a", 2, Failed), row("a", 3, Queued)]);
    let copy = || {
        sortie_journal::copy(&from, &to, &|_| None).unwrap();
        seconds(&to, all("a"))
    };
    let daemon = from.schedules().register_daemon("owner", &json!(1), |_| false).unwrap();
    assert_eq!(copy(), [4, 2, 1]);
    let last = FiringQuery::LastResult { plan: "a", dry_run: false, status: None };
    assert_eq!(seconds(&to, last), [4]);
    assert_eq!(seconds(&to, FiringQuery::NeedingCommit("c4")), [4]);
    drop(daemon);
    eventually(|| (copy() == [4, 3, 2, 1]).then_some(()));
}

pub fn a_running_firing_is_copied_only_with_its_run_and_away_from_no_daemon<D: Database>(
    database: &D,
) {
    let other = D::create();
    let (from, to) = (database.open(), other.open());
    let mut firing = row("a", 1, Running);
    firing.firing.run = Some("resumed".into());
    add(&from, &mut [firing]);
    let copy = || {
        sortie_journal::copy(&from, &to, &|_| None).unwrap();
        seconds(&to, all("a")).len()
    };
    let run = Run::begin(&from, "resumed");
    assert_eq!(copy(), 0);
    let daemon = from.schedules().register_daemon("owner", &json!(1), |_| false).unwrap();
    run.end(RunStatus::Interrupted, false);
    eventually(|| (copy(), to.run("resumed").unwrap()).1);
    assert_eq!(copy(), 0);
    drop(daemon);
    eventually(|| (copy() == 1).then_some(()));
}
