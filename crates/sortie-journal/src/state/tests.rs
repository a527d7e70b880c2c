use std::sync::Arc;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::*;
use crate::event::{Failure, FailureKind, TaskRef, TaskResult, TaskStatus, new};

fn event(kind: impl Into<EventKind>) -> Event {
    Event::new(Timestamp::UNIX_EPOCH, kind)
}

fn parse(mut json: Value) -> Event {
    json["at"] = json!(Timestamp::UNIX_EPOCH);
    serde_json::from_value(json).expect("the event is valid")
}

fn start(keys: &[&str]) -> Event {
    resume(keys, Value::Null)
}

/// Starts a session on two hosts.
fn resume(keys: &[&str], baseline: Value) -> Event {
    let step = |key: &&str| {
        let is_plan = key.is_empty();
        json!({
            "key": key, "title": key, "action": "run", "group": is_plan, "section": "steps",
            "parent": (!is_plan).then_some(""), "targets": is_plan.then_some(["web1", "web2"]),
            "finally": false, "needs": [], "barriers": [],
            "host_count": 2, "loops": 0, "file": "", "line": 1, "source": "", "fingerprint": "",
        })
    };
    parse(json!({
        "event": "run_started", "run": "r", "kind": "plan", "resumed": false, "params": {},
        "dry_run": false, "user": "", "folder": "/", "hosts": ["web1", "web2"], "baseline": baseline,
        "steps": std::iter::once(&"").chain(keys).map(step).collect::<Vec<_>>(),
    }))
}

fn task(host: &str, step: &str) -> TaskRef {
    TaskRef::new(host.into(), step.into(), Vec::new(), None)
}

fn sent(task: &TaskRef) -> Event {
    parse(json!({"event": "command_sent", "task": task, "on": task.host, "receipt": {"id": "1"}}))
}

fn ended(task: &TaskRef, result: TaskResult) -> Event {
    event(new::TaskFinished { task: task.clone(), result: Arc::new(result) })
}

fn succeeded(task: &TaskRef) -> Event {
    ended(task, TaskResult::new(TaskStatus::Ok))
}

#[test]
fn a_sent_command_is_in_flight_until_a_result_says_how_it_ended() {
    let mut killed = TaskResult::new(TaskStatus::NotRun);
    killed.failure = Some(Box::new(Failure::new(FailureKind::Killed, "it was killed")));
    for (result, is_in_flight) in [
        (TaskResult::new(TaskStatus::Ok), false),
        (TaskResult::new(TaskStatus::Skipped), false),
        (TaskResult::new(TaskStatus::Failed), false),
        (TaskResult::new(TaskStatus::Unknown), true),
        (TaskResult::new(TaskStatus::NotRun), true),
        (killed, false),
    ] {
        let task = task("web1", "a");
        let events = [start(&["a"]), sent(&task), ended(&task, result.clone())];
        assert_eq!(!InFlight::after(&events).is_empty(), is_in_flight, "{result:?}");
    }
}

#[test]
fn results_and_commands_follow_their_steps_to_new_keys() {
    let caller = |step| Some(Arc::new(task("web1", step)));
    let inner = |key: &str, step| TaskRef::new("vm1".into(), key.into(), Vec::new(), caller(step));
    let keys = json!({"steps": {"a": "b", "b": "a", "x": "y"}, "includers": {"x": "y"}});
    let events = [
        start(&["a", "b", "x"]),
        succeeded(&task("web1", "a")),
        sent(&inner("x/fetch", "x")),
        resume(&["a", "b", "y"], json!({"keys": keys})),
    ];
    let report = RunState::new(Part::Report).after(&events).into_report(true).expect("it started");
    let statuses = ["a", "b"].map(|key| report.hosts["web1"].steps[key].result.status);
    assert_eq!(statuses, [TaskStatus::NotRun, TaskStatus::Ok]);
    assert_eq!(*InFlight::after(&events).commands()[0].0, inner("y/fetch", "y"));
}

#[test]
fn work_that_a_resume_sets_aside_counts_as_not_run() {
    let (first, second) = (task("web1", "a"), task("web2", "a"));
    let decision = json!({"redone": [first], "restarted": ["web2"], "dropped": ["1"]});
    let events = [
        start(&["a", "b"]),
        succeeded(&first),
        succeeded(&second),
        sent(&task("web2", "b")),
        resume(&["a", "b"], json!({"decision": decision})),
    ];
    let report = RunState::new(Part::Report).after(&events).into_report(true).expect("it started");
    assert!(report.hosts.values().all(|host| host.steps["a"].result.status == TaskStatus::NotRun));
    let state = RunState::new(Part::Progress).after(&events);
    assert_eq!(state.progress().steps["a"].count(StepState::Pending), 2);
    assert!(InFlight::after(&events).is_empty());
}

#[test]
fn a_resume_counts_what_finished_and_completes_the_step_with_its_last_host() {
    let (first, second) = (task("web1", "a"), task("web2", "a"));
    let failed = ended(&second, TaskResult::new(TaskStatus::Failed));
    let events = [start(&["a"]), succeeded(&first), failed, start(&["a"])];
    let mut state = RunState::new(Part::Progress).after(&events);
    let step = &state.progress().steps["a"];
    assert_eq!([StepState::Ok, StepState::Pending].map(|it| step.count(it)), [1, 1]);
    assert_eq!(state.apply(&succeeded(&second)), [1]);
    let state = RunState::new(Part::Report).after(&events).after(&[succeeded(&second)]);
    let report = state.into_report(true).expect("the run has started");
    assert!(report.hosts.values().all(|host| host.steps["a"].result.status == TaskStatus::Ok));
}

#[test]
fn a_state_does_no_work_for_the_parts_that_it_does_not_keep() {
    let (first, second) = (task("web1", "a"), task("web2", "a"));
    let events = [start(&["a"]), succeeded(&first), sent(&second)];
    for (part, kept) in [(Part::Report, (0, true)), (Part::Progress, (2, false))] {
        let RunState { progress, results, .. } = RunState::new(part).after(&events);
        assert_eq!((progress.steps.len(), results.into_report(true).is_some()), kept, "{part:?}");
    }
}
