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

/// Starts a session on two hosts. The step `optional` has `allow_failure`.
fn start(keys: &[&str]) -> Event {
    let step = |key: &&str| {
        let is_plan = key.is_empty();
        json!({
            "key": key, "title": key, "action": "run", "group": is_plan, "section": "steps",
            "parent": (!is_plan).then_some(""), "targets": is_plan.then_some(["web1", "web2"]),
            "allow_failure": *key == "optional", "finally": false, "needs": [], "barriers": [],
            "host_count": 2, "loops": 0, "file": "", "line": 1, "source": "", "fingerprint": "",
        })
    };
    parse(json!({
        "event": "run_started", "run": "r", "kind": "plan", "resumed": false, "params": {},
        "dry_run": false, "user": "", "folder": "/", "hosts": ["web1", "web2"],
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
    for (step, result, work) in [
        ("needed", TaskResult::new(TaskStatus::Ok), Some(RecordedOutcome::Succeeded)),
        ("needed", TaskResult::new(TaskStatus::Skipped), Some(RecordedOutcome::Succeeded)),
        ("needed", TaskResult::new(TaskStatus::Failed), None),
        ("optional", TaskResult::new(TaskStatus::Failed), Some(RecordedOutcome::AllowedFailure)),
        ("optional", TaskResult::new(TaskStatus::Unknown), Some(RecordedOutcome::InFlight)),
        ("optional", TaskResult::new(TaskStatus::NotRun), Some(RecordedOutcome::InFlight)),
        ("optional", killed, None),
    ] {
        let task = task("web1", step);
        let events = [start(&[step]), sent(&task), ended(&task, result.clone())];
        let state = RunState::new(Part::Ledger).after(&events);
        let recorded: Vec<_> = state.ledger().tasks().map(|task| task.work).collect();
        assert_eq!(recorded, Vec::from_iter(work), "{step}: {result:?}");
    }
}

#[test]
fn a_session_that_starts_without_a_step_retires_only_its_earlier_work() {
    let orphans = |state: &RunState| {
        let OrphanedTasks { tasks, retired_steps } =
            state.ledger().orphaned_tasks(None, |_, _| true);
        (tasks, Vec::from_iter(retired_steps))
    };
    let (first, second) = (task("web1", "a"), task("web2", "a"));
    let state =
        RunState::new(Part::Ledger).after(&[start(&["a"]), succeeded(&first), start(&["a"])]);
    assert_eq!(orphans(&state), (vec![(first, RecordedOutcome::Succeeded)], vec![]));
    let state = state.after(&[start(&[])]);
    assert_eq!(orphans(&state), (vec![], vec!["a".into()]));
    let state = state.after(&[start(&["a"]), sent(&second)]);
    assert_eq!(orphans(&state), (vec![(second, RecordedOutcome::InFlight)], vec!["a".into()]));
}

#[test]
fn work_inside_an_included_plan_is_orphaned_under_the_including_task() {
    let caller = task("web1", "a");
    let inner = TaskRef::new("vm1".into(), "a/b".into(), Vec::new(), Some(caller.clone().into()));
    let state = RunState::new(Part::Ledger).after(&[start(&["a"]), sent(&inner)]);
    let orphans = |plan| state.ledger().orphaned_tasks(plan, |_, _| true).tasks;
    assert_eq!(orphans(None), [(caller.clone(), RecordedOutcome::InFlight)]);
    assert_eq!(orphans(Some(&caller)), [(inner, RecordedOutcome::InFlight)]);
    assert_eq!(orphans(Some(&task("web2", "a"))), []);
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
    for (part, kept) in [
        (Part::Report, (0, 0, true)),
        (Part::Progress, (0, 2, false)),
        (Part::Ledger, (2, 2, false)),
    ] {
        let RunState { ledger, progress, results, .. } = RunState::new(part).after(&events);
        let has_report = results.into_report(true).is_some();
        assert_eq!((ledger.tasks().count(), progress.steps.len(), has_report), kept, "{part:?}");
    }
}
