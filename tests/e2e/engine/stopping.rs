//! The three Ctrl-Cs, and `cancel`.

use std::time::Duration;

use sortie_fleet::Fleet;
use sortie_tests::Signal;

use super::{Stage, statuses, step};

const PLAIN: &str = "
    targets: all
    steps:
      - steps:
          - {id: held, run: note began; await go; note ended}
          - run: note queued
        on_failure: [{run: note undo}]
        always: [{run: note tidy}]
      - run: note last
";

#[test]
fn the_first_interrupt_starts_nothing_new_not_even_what_was_sent_ahead() {
    let stage = Stage::new(
        1,
        "targets: all\nsteps: [{run: note began; await-recall; note ended}, {run: note queued}]",
    );
    let mut running = stage.spawn();
    stage.wait_for_note(&mut running, "host1 began");
    running.signal(Signal::INT);
    running.wait_for_output("starting nothing new");
    let report = running.wait().code(130).json();
    assert_eq!(
        (report["status"].as_str(), statuses(&report).as_str()),
        (Some("interrupted"), "stopped")
    );
    assert_eq!(stage.notes("host1"), "began, ended");
    stage.resume(0);
    assert_eq!(stage.notes("host1"), "began, ended, queued");
}

#[test]
#[ignore = "needs an SSH fleet"]
fn steps_that_are_quicker_than_the_recall_do_not_outrun_it() {
    let steps: String = (0..16)
        .map(|n| format!("  - run: note {n}; test -e $FLEET_SHARED/go || sleep 0.4\n"))
        .collect();
    let stage =
        Stage::on(Fleet::builder().relay().start(), &format!("targets: all\nsteps:\n{steps}"));
    let mut running = stage.spawn();
    stage.wait_for_note(&mut running, "host1 0");
    stage.fleet.relay().set_delay(Duration::from_millis(250));
    running.signal(Signal::INT);
    running.wait().code(130);
    assert!(stage.log().len() < 16, "they all ran");
    stage.fleet.relay().set_delay(Duration::ZERO);
    stage.give("go");
    stage.resume(0);
    assert_eq!(stage.log(), (0..16).map(|n| format!("host1 {n}")).collect::<Vec<_>>());
}

#[test]
#[ignore = "needs an SSH fleet"]
fn a_step_that_was_still_logging_in_does_not_start() {
    let stage = Stage::on(
        Fleet::builder().relay().start(),
        "
        targets: all
        steps:
          - {id: command, run: note ran}
          - {id: state, needs: [], file: {path: ~/made, state: directory}}
    ",
    );
    stage.fleet.relay().drop_silently();
    let mut running = stage.spawn();
    running.wait_until("a connection", || stage.fleet.relay().counts().total > 0);
    running.signal(Signal::INT);
    running.wait_for_output("starting nothing new");
    stage.fleet.relay().heal();
    let report = running.wait().code(130).json();
    assert_eq!((statuses(&report), stage.notes("host1")), ("stopped".into(), String::new()));
    assert_eq!(step(&report, "host1", "state")["status"], "not_run");
    assert_eq!(step(&stage.resume(0), "host1", "state")["changed"], true);
    assert_eq!(stage.notes("host1"), "ran");
}

#[test]
fn a_host_inside_a_limited_group_finishes_it() {
    let stage = Stage::new(2, &PLAIN.replace("- steps:", "- concurrency: 1\n        steps:"));
    let mut running = stage.spawn();
    stage.wait_for_note(&mut running, "host1 began");
    running.signal(Signal::TERM);
    running.wait_for_output("starting nothing new");
    stage.give("go");
    running.wait().code(130);
    assert_eq!(
        (stage.notes("host1"), stage.notes("host2")),
        ("began, ended, queued, tidy".into(), String::new())
    );
    stage.resume(0);
    assert!(
        ["host1", "host2"]
            .iter()
            .all(|host| stage.notes(host) == "began, ended, queued, tidy, last")
    );
}

#[test]
fn a_second_cancel_kills_the_step_and_runs_the_handlers_and_finally() {
    let stage = Stage::new(
        1,
        &format!("{PLAIN}    finally: [{{run: 'echo {{{{ run.status }}}} >>finally'}}]"),
    );
    let mut running = stage.spawn();
    stage.wait_for_note(&mut running, "host1 began");
    let id = stage.project.run(["show", "--json"]).json()["run"].as_str().unwrap().to_owned();
    stage.project.run(["cancel", &id]).success();
    running.wait_for_output("starting nothing new");
    stage.project.run(["cancel", &id[..6]]).success();
    assert_eq!(
        step(&running.wait().code(130).json(), "host1", "held")["failure"]["kind"],
        "killed"
    );
    assert_eq!(
        (stage.notes("host1"), stage.project.read("finally")),
        ("began, undo, tidy".into(), "interrupted\n".into())
    );
    stage.give("go");
    stage.resume(0);
    assert_eq!(stage.notes("host1"), "began, undo, tidy, began, ended, queued, tidy, last");
}

#[test]
fn a_killed_step_runs_again_on_resume_even_if_it_may_fail() {
    let stage = Stage::new(
        1,
        "targets: all\nsteps: [{run: note began; await go; note ended, allow_failure: true}]",
    );
    let mut running = stage.spawn();
    stage.wait_for_note(&mut running, "host1 began");
    running.signal(Signal::INT);
    running.wait_for_output("starting nothing new");
    running.signal(Signal::INT);
    running.wait().code(130);
    stage.give("go");
    stage.resume(0);
    assert_eq!(stage.notes("host1"), "began, began, ended");
}

#[test]
fn a_step_that_its_groups_timeout_killed_runs_again_on_a_retry_even_if_it_may_fail() {
    let stage = Stage::new(
        1,
        "
        targets: all
        steps:
          - run: note connected
          - timeout: 2s
            retry: {attempts: 2, delay: 10ms}
            steps: [{run: note began; await never, allow_failure: true}]
        ",
    );
    stage.run(1);
    assert_eq!(stage.notes("host1"), "connected, began, began");
}

#[test]
fn the_third_interrupt_leaves_at_once_and_a_resume_goes_on() {
    let stage = Stage::new(1, &PLAIN.replace("note undo", "note undo; await undone"));
    let mut running = stage.spawn();
    stage.wait_for_note(&mut running, "host1 began");
    running.signal(Signal::INT);
    running.wait_for_output("starting nothing new");
    running.signal(Signal::INT);
    stage.wait_for_note(&mut running, "host1 undo");
    running.signal(Signal::INT);
    running.wait().code(130);
    stage.give("undone");
    stage.give("go");
    stage.resume(0);
    assert!(
        stage.notes("host1").starts_with("began, undo, ")
            && stage.notes("host1").ends_with("began, ended, queued, tidy, last")
    );
    assert_eq!(stage.notes("host1").matches("undo").count(), 1);
}
