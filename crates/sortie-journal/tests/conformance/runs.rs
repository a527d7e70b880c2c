//! The rules for runs.

use std::path::Path;
use std::sync::Barrier;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::json;
use sortie_journal::event::{
    Event, EventKind, HostStatus, RunKind, RunStatus, TaskResult, TaskStatus,
};
use sortie_journal::{
    Admit, JournalError, Position, Request, Retention, RunFilter, RunLease, RunQuery, RunSummary,
    Session, SessionEnd, Store, Tail, UnfinishedRun,
};

use crate::{Database, eventually};

const PATH: &str = "/plans/a.yaml";
const KILL: Request = Request::Cancel { kill: true, by: None };

/// A run that a test writes.
pub struct Run {
    lease: RunLease,
    summary: RunSummary,
    start: Event,
    may_exist: bool,
    server: Option<&'static str>,
}

impl Run {
    /// Takes the lease on a run of the plan at `PATH`.
    fn lease(store: &Store, id: &str) -> Self {
        let start = json!({
            "at": "2020-01-01T00:00:00Z", "event": "run_started", "run": id, "kind": "plan",
            "resumed": false, "plan": PATH, "params": {}, "dry_run": false, "user": "ann@here",
            "folder": "/plans", "steps": [], "hosts": ["web1"],
        });
        let start: Event = serde_json::from_value(start).unwrap();
        let EventKind::RunStarted(info) = &start.kind else { unreachable!() };
        let summary = RunSummary::running(info, start.at);
        Self {
            lease: eventually(|| store.acquire(id).ok()),
            summary,
            start,
            may_exist: true,
            server: None,
        }
    }

    pub fn begin(store: &Store, id: &str) -> Self {
        Self::begin_with(store, id, |_| {})
    }

    fn begin_with(store: &Store, id: &str, edit: impl FnOnce(&mut RunSummary)) -> Self {
        let mut run = Self::lease(store, id);
        edit(&mut run.summary);
        assert!(run.try_begin(None).unwrap());
        run
    }

    fn try_begin(&mut self, admit: Option<Admit>) -> Result<bool, JournalError> {
        let recipe = json!({"work": [self.summary.user, 1.5, null]});
        let RunSummary { kind, dry_run, scheduled_at, user, folder, plan, .. } =
            self.summary.clone();
        let EventKind::RunStarted(info) = &mut self.start.kind else { unreachable!() };
        let info = std::sync::Arc::make_mut(info);
        (info.kind, info.dry_run, info.scheduled_at, info.user, info.folder) =
            (kind, dry_run, scheduled_at, user, folder);
        let names = plan
            .map(|path| path.display().to_string())
            .into_iter()
            .chain(scheduled_at.map(|_| "a".to_owned()));
        let session = Session {
            summary: &self.summary,
            audit: None,
            plan_names: &names.collect::<Vec<_>>(),
            is_resume: self.may_exist,
            server: self.server,
            recipe,
            start: &self.start,
            warnings: &[],
        };
        self.lease.begin(&session, admit)
    }

    pub fn end(mut self, status: RunStatus, has_spools: bool) {
        (self.summary.status, self.summary.finished_at) = (status, Some(Timestamp::now()));
        self.lease.append(&[], Some(&SessionEnd { summary: self.summary, has_spools })).unwrap();
    }

    pub fn requests(&mut self) -> Vec<Request> {
        self.lease.take_requests().unwrap()
    }
}

fn warning(message: &str) -> Event {
    let event = json!({"at": Timestamp::now(), "event": "warning_raised", "message": message});
    serde_json::from_value(event).unwrap()
}

/// A run's events, as `start` or as the message of a warning.
fn story(store: &Store, run: &str) -> Vec<String> {
    let word = |event: Event| match event.kind {
        EventKind::WarningRaised { message, .. } => message,
        _ => "start".to_owned(),
    };
    store.events(run).unwrap().into_iter().map(word).collect()
}

fn ids(store: &Store, query: RunQuery) -> Vec<String> {
    store.runs(query).unwrap().into_iter().map(|run| run.id).collect()
}

fn unfinished(store: &Store) -> Vec<String> {
    let runs = store.unfinished(&[PATH.into(), "a".into()]).unwrap();
    runs.into_iter().map(|run| run.summary.id).collect()
}

pub fn events_are_read_in_order_by_another_process(database: &impl Database) {
    let store = database.open();
    let (mut a, mut b) = (Run::begin(&store, "a"), Run::begin(&store, "b"));
    let odd = "'\"\\ \u{0} é 🦀";
    a.lease.append(&[warning("1"), warning(odd)], None).unwrap();
    b.lease.append(&[warning("other")], None).unwrap();
    a.lease.append(&[warning("3")], None).unwrap();
    assert_eq!(story(&database.open(), "a"), ["start", "1", odd, "3"]);
}

pub fn an_observer_of_events_may_use_the_store(database: &impl Database) {
    let store = database.open();
    let mut run = Run::begin(&store, "a");
    store.replay("a", &mut |_| store.send("a", &[KILL]).unwrap()).unwrap();
    assert_eq!(run.requests(), [KILL]);
}

pub fn a_run_is_live_only_while_its_lease_is_held(database: &impl Database) {
    let (run, other) = (Run::begin(&database.open(), "a"), database.open());
    let status = || other.run("a").unwrap().unwrap().status;
    assert_eq!(status(), RunStatus::Running);
    assert!(matches!(other.acquire("a"), Err(JournalError::Alive(_))));
    drop(run);
    eventually(|| (status() == RunStatus::Interrupted).then_some(()));
    Run::begin(&other, "a").end(RunStatus::Ok, false);
    assert_eq!(status(), RunStatus::Ok);
}

pub fn a_lease_that_was_taken_over_writes_nothing(database: &impl Database) {
    let (mut old, store) = (Run::begin(&database.open(), "a"), database.open());
    database.revoke_lease("a");
    let mut new = Run::lease(&store, "a");
    let is_lost = |error| matches!(error, Some(JournalError::LeaseLost));
    assert!(is_lost(old.lease.append(&[warning("stale")], None).err()));
    assert!(is_lost(old.try_begin(None).err()));
    new.try_begin(None).unwrap();
    store.send("a", &[KILL]).unwrap();
    assert!(is_lost(old.lease.take_requests().err()));
    assert!(is_lost(old.lease.delete().err()));
    assert_eq!(story(&store, "a"), ["start", "start"]);
    assert_eq!(new.requests(), [KILL]);
}

pub fn requests_reach_their_run_once_and_in_order(database: &impl Database) {
    let store = database.open();
    let (mut a, mut b) = (Run::begin(&store, "a"), Run::begin(&store, "b"));
    let answer = Request::Answer { approved: true, by: "bob@there".into(), role: None, number: 2 };
    let is_cancelled = || store.find("a").unwrap().cancelled;
    database.open().send("a", std::slice::from_ref(&answer)).unwrap();
    assert!(!is_cancelled());
    database.open().send("a", &[KILL]).unwrap();
    assert_eq!([b.requests(), a.requests(), a.requests()], [vec![], vec![answer, KILL], vec![]]);
    a.end(RunStatus::Interrupted, false);
    assert!(is_cancelled());
}

pub fn a_resume_replaces_the_recipe_and_clears_a_cancel(database: &impl Database) {
    let store = database.open();
    Run::begin(&store, "a").end(RunStatus::Interrupted, false);
    Run::begin(&store, "b");
    store.send("a", &[KILL]).unwrap();
    let mut resumed = Run::begin_with(&store, "a", |run| run.user = "bob@there".into());
    assert_eq!(resumed.requests(), []);
    assert!(!store.find("a").unwrap().cancelled);
    assert_eq!(
        store.recipe::<serde_json::Value>("a").unwrap()["work"],
        json!(["bob@there", 1.5, null])
    );
    assert_eq!(ids(&store, RunQuery::Latest { limit: 9 }), ["b", "a"]);
    assert_eq!(unfinished(&store), ["a", "b"]);
}

pub fn of_runs_that_begin_at_once_only_one_finds_itself_alone(database: &impl Database) {
    let names = ["a", "b", "c", "d", "e", "f"];
    let barrier = Barrier::new(names.len());
    let race = |id| {
        let mut run = Run::lease(&database.open(), id);
        barrier.wait();
        let mut is_alone = |others: Vec<UnfinishedRun>| {
            // This gives the others every chance to begin, if the store lets them.
            std::thread::sleep(Duration::from_millis(10));
            others.is_empty()
        };
        run.try_begin(Some(&mut is_alone)).unwrap().then_some(id)
    };
    let admitted: Vec<_> = std::thread::scope(|scope| {
        let threads = names.map(|id| scope.spawn(move || race(id)));
        threads.into_iter().filter_map(|thread| thread.join().unwrap()).collect()
    });
    assert_eq!(admitted.len(), 1);
    assert_eq!(ids(&database.open(), RunQuery::Latest { limit: 9 }), admitted);
}

pub fn a_run_is_unfinished_while_it_may_be_at_work(database: &impl Database) {
    let store = database.open();
    let elsewhere = |run: &mut RunSummary| run.plan = Some("/commits/1/a.yaml".into());
    let _live = Run::begin(&store, "live");
    Run::begin(&store, "crashed");
    Run::begin(&store, "failed").end(RunStatus::Failed, true);
    Run::begin_with(&store, "unknown", |run| run.hosts = [(HostStatus::Unknown, 1)].into())
        .end(RunStatus::Failed, true);
    Run::begin_with(&store, "dry", |run| run.dry_run = true);
    Run::begin_with(&store, "other", elsewhere);
    Run::begin_with(&store, "scheduled", |run| {
        elsewhere(run);
        run.scheduled_at = Some(run.started_at);
    });
    assert_eq!(unfinished(&store), ["live", "crashed", "unknown", "scheduled"]);
}

pub fn a_run_is_idle_only_until_it_has_more_events(database: &impl Database) {
    let store = database.open();
    Run::begin(&store, "a").lease.append(&[warning("late")], None).unwrap();
    Run::lease(&store, "a").lease.mark_idle(1).unwrap();
    assert_eq!(unfinished(&store), ["a"]);
    Run::lease(&store, "a").lease.mark_idle(2).unwrap();
    assert_eq!(unfinished(&store), [""; 0]);

    let mut resumed = Run::lease(&store, "a");
    let EventKind::RunStarted(info) = &mut resumed.start.kind else { unreachable!() };
    std::sync::Arc::make_mut(info).resumed = true;
    resumed.try_begin(None).unwrap();
    let found = store.unfinished(&[PATH.into()]).unwrap();
    assert!(matches!(&found[..], [run] if run.info.resumed && run.recipe["work"].is_array()));
}

pub fn each_query_lists_its_runs_newest_first(database: &impl Database) {
    let store = database.open();
    let add = |id, status, edit: fn(&mut RunSummary)| {
        Run::begin_with(&store, id, edit).end(status, false);
    };
    add("a0", RunStatus::Ok, |_| {});
    add("a1", RunStatus::Failed, |_| {});
    add("a2", RunStatus::Ok, |_| {});
    add("b3", RunStatus::Ok, |run| run.dry_run = true);
    add("b4", RunStatus::Failed, |run| run.dry_run = true);
    add("b5", RunStatus::Ok, |run| run.plan = Some("/plans/b.yaml".into()));
    add("b6", RunStatus::Failed, |run| run.scheduled_at = Some(run.started_at));
    add("b7", RunStatus::Failed, |run| run.folder = "/elsewhere".into());
    add("b8", RunStatus::Failed, |run| (run.kind, run.plan) = (RunKind::Ping, None));
    add("b9", RunStatus::Interrupted, |run| (run.kind, run.plan) = (RunKind::Exec, None));
    let of_plan = RunFilter { plan: vec![PATH.into(), "a".into()], ..RunFilter::default() };
    let prefix = |prefix| RunQuery::IdPrefix { prefix, limit: 5 };
    for (query, expected) in [
        (RunQuery::Id("a1"), "a1"),
        (RunQuery::Id("a"), ""),
        (prefix("a"), "a2 a1 a0"),
        (prefix(""), ""),
        (prefix("%"), ""),
        (prefix("A"), ""),
        (RunQuery::Latest { limit: 2 }, "b9 b8"),
        (RunQuery::Matching { filter: &of_plan, limit: 3 }, "b7 b6 b4"),
        (RunQuery::Resumable { folder: Path::new("/plans") }, "b9 a1"),
        (RunQuery::Later { run: "a1" }, "b7 b6 a2"),
        (RunQuery::Later { run: "b7" }, ""),
    ] {
        assert_eq!(ids(&store, query).join(" "), expected, "{query:?}");
    }
    add("a1", RunStatus::Failed, |_| {});
    assert_eq!(ids(&store, RunQuery::Later { run: "a1" }), [""; 0]);
    assert_eq!(ids(&store, RunQuery::Later { run: "b7" }), ["a1"]);
    assert_eq!(store.latest_start("a1").unwrap().run, "a1");
}

pub fn a_filter_finds_runs_by_what_they_did(database: &impl Database) {
    let store = database.open();
    let finished = |host: &str, field: &str| {
        let mut result = serde_json::to_value(TaskResult::new(TaskStatus::Ok)).unwrap();
        result[field] = true.into();
        let task = json!({"host": "web1", "step": "a"});
        result["delegate"] = host.into();
        [serde_json::from_value(json!({"at": Timestamp::now(), "event": "task_finished", "task": task, "result": result})).unwrap()]
    };
    Run::begin(&store, "crashed").lease.append(&finished("db", "changed"), None).unwrap();
    Run::begin_with(&store, "failed", |run| run.user = "bob@there".into())
        .end(RunStatus::Failed, false);
    let mut live = Run::begin_with(&store, "live", |run| run.dry_run = true);
    live.lease
        .append(&[finished("db", "changed"), finished("lb", "drift")].concat(), None)
        .unwrap();
    let cases: [(fn(&mut RunFilter), _); 12] = [
        (|_| {}, "live failed crashed"),
        (|it| it.host = Some("web1".into()), "live failed crashed"),
        (|it| it.host = Some("WEB1".into()), ""),
        (|it| it.host = Some("db".into()), "live crashed"),
        (|it| it.changed = true, "crashed"),
        (|it| (it.host, it.changed) = (Some("lb".into()), true), ""),
        (|it| it.drift = true, "live"),
        (|it| (it.user, it.host) = (Some("bob".into()), Some("web1".into())), "failed"),
        (|it| it.status = Some(RunStatus::Interrupted), "crashed"),
        (|it| (it.status, it.plan) = (Some(RunStatus::Running), vec![PATH.into()]), "live"),
        (|it| it.status = Some(RunStatus::Failed), "failed"),
        (|it| it.since = "2021-01-01T00:00:00Z".parse().ok(), "live failed crashed"),
    ];
    eventually(|| (store.find("crashed").unwrap().status != RunStatus::Running).then_some(()));
    for (edit, expected) in cases {
        let mut filter = RunFilter::default();
        edit(&mut filter);
        assert_eq!(
            ids(&store, RunQuery::Matching { filter: &filter, limit: 9 }).join(" "),
            expected,
            "{filter:?}"
        );
    }
}

pub fn a_run_is_in_progress_until_its_last_event_or_while_it_is_live(database: &impl Database) {
    let store = database.open();
    let _live = Run::begin(&store, "live");
    let mut event = warning("last");
    event.at = "2021-06-01T00:00:00Z".parse().unwrap();
    Run::begin(&store, "crashed").lease.append(&[event], None).unwrap();
    eventually(|| (store.find("crashed").unwrap().status != RunStatus::Running).then_some(()));
    let since = |year| {
        let since = format!("{year}-01-01T00:00:00Z").parse().ok();
        let filter = RunFilter { since, ..RunFilter::default() };
        ids(&store, RunQuery::Matching { filter: &filter, limit: 9 }).join(" ")
    };
    assert_eq!([2021, 2022, 2999].map(since), ["crashed live", "live", ""]);
}

pub fn a_command_counts_as_a_change_unless_its_session_ends_without_one(database: &impl Database) {
    let store = database.open();
    let event = |mut event: serde_json::Value, host: &str| -> Event {
        (event["at"], event["task"]) =
            (json!(Timestamp::now()), json!({"host": host, "step": "a"}));
        serde_json::from_value(event).unwrap()
    };
    let sent =
        |host| event(json!({"event": "command_sent", "on": host, "receipt": {"id": "1"}}), host);
    let mut result = TaskResult::new(TaskStatus::Ok);
    result.changed = true;
    let changed = |host| event(json!({"event": "task_finished", "result": result}), host);
    let found = || {
        let has_run = |host: &&str| {
            let filter =
                RunFilter { host: Some((*host).into()), changed: true, ..RunFilter::default() };
            ids(&store, RunQuery::Matching { filter: &filter, limit: 9 }) == ["a"]
        };
        ["web1", "web2", "web3"].into_iter().filter(has_run).collect::<Vec<_>>().join(" ")
    };
    let mut run = Run::begin(&store, "a");
    run.lease.append(&[sent("web1"), sent("web2")], None).unwrap();
    assert_eq!(found(), "web1 web2");
    run.lease.append(&[changed("web1"), sent("web1")], None).unwrap();
    run.lease.append(&[sent("web1")], None).unwrap();
    run.end(RunStatus::Failed, false);
    assert_eq!(found(), "web1");

    let mut resumed = Run::begin(&store, "a");
    resumed.lease.append(&[sent("web1"), sent("web3")], None).unwrap();
    resumed.end(RunStatus::Ok, false);
    assert_eq!(found(), "web1");
}

pub fn a_reader_goes_on_from_its_position(database: &impl Database) {
    let (store, mut position) = (database.open(), Position::default());
    let mut count_new = || {
        let mut count = 0;
        store.read_events("a", &mut position, &mut |_| count += 1).unwrap();
        count
    };
    let mut run = Run::begin(&store, "a");
    assert_eq!([count_new(), count_new()], [1, 0]);
    run.lease.append(&vec![warning(&"long".repeat(500_000)); 5], None).unwrap();
    drop(run);
    Run::begin(&store, "a");
    assert_eq!([count_new(), count_new()], [6, 0]);
}

pub fn a_page_of_events_has_at_least_one_and_no_more_than_fit(database: &impl Database) {
    let store = database.open();
    let mut run = Run::begin(&store, "a");
    run.lease.append(&vec![warning(&"x".repeat(1000)); 5], None).unwrap();
    let page = |after, bytes| store.event_page("a", after, bytes).unwrap();
    let first = page(Position::default(), 1);
    let second = page(first[0].0, 2500);
    assert_eq!((first.len(), second.len(), page(second[2].0, 1 << 20).len()), (1, 3, 2));
}

pub fn a_server_keeps_a_run_until_it_is_released_cancelled_or_resumed_by_hand(
    database: &impl Database,
) {
    let store = database.open();
    for id in ["kept", "released", "cancelled", "resumed", "failed"] {
        let mut run = Run { server: Some("plans"), ..Run::lease(&store, id) };
        assert!(run.try_begin(None).unwrap());
        run.end(if id == "failed" { RunStatus::Failed } else { RunStatus::Interrupted }, false);
    }
    store.release("released").unwrap();
    store.send("cancelled", &[KILL]).unwrap();
    drop(Run::begin(&store, "resumed"));
    let of = |server, active_since| ids(&store, RunQuery::OfServer { server, active_since });
    assert_eq!(of("plans", Timestamp::UNIX_EPOCH), ["kept"]);
    assert!(
        of("others", Timestamp::UNIX_EPOCH).is_empty() && of("plans", Timestamp::MAX).is_empty()
    );
}

pub fn tails_last_until_their_session_ends(database: &impl Database) {
    let store = database.open();
    let run = Run::begin(&store, "a");
    for text in ["one", "two"] {
        let tails = [Tail { host: "web1".into(), step: "x".into(), text: text.into() }];
        run.lease.store_tails(&tails).unwrap();
        assert_eq!(store.tails("a").unwrap(), tails);
    }
    run.end(RunStatus::Ok, false);
    assert_eq!(store.tails("a").unwrap(), []);
}

pub fn a_new_run_does_not_begin_twice(database: &impl Database) {
    let store = database.open();
    Run::begin(&store, "a").end(RunStatus::Ok, false);
    let mut late = Run { may_exist: false, ..Run::lease(&store, "a") };
    assert!(matches!(late.try_begin(None), Err(JournalError::LeaseLost)));
    assert_eq!(story(&store, "a"), ["start"]);
}

pub fn old_runs_expire_except_for_the_newest(database: &impl Database) {
    let store = database.open();
    Run::begin(&store, "spools").end(RunStatus::Failed, true);
    Run::begin(&store, "old").end(RunStatus::Ok, false);
    Run::begin_with(&store, "recent", |run| run.started_at = Timestamp::now());
    Run::begin(&store, "newest").end(RunStatus::Ok, false);
    let expired = |limit| {
        let runs = store.expired(&Retention { keep: 1, ..Retention::default() }, limit).unwrap();
        runs.into_iter().map(|run| (run.id, run.has_spools)).collect::<Vec<_>>()
    };
    assert_eq!(expired(usize::MAX), [("old".into(), false), ("spools".into(), true)]);
    assert_eq!(expired(1), [("old".into(), false)]);

    Run::lease(&store, "old").lease.delete().unwrap();
    assert_eq!(ids(&store, RunQuery::Latest { limit: 9 }), ["newest", "recent", "spools"]);
    assert_eq!(story(&store, "old"), [""; 0]);
}
