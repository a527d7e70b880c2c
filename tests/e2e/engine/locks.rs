//! `lock`, between runs and between hosts.

use sortie_fleet::Fleet;

use super::{Stage, assert_failure, step};

const LOCKED: &str = "
    params: {who: {type: string, default: first}}
    targets: all
    steps:
      - id: locked
        lock: deploy
        steps:
          - run: note {{ params.who }} in; await {{ params.who }}
          - {id: second, if: 'true', lock: deploy, run: 'note {{ params.who }} out'}
";

#[test]
#[ignore = "needs an SSH fleet"]
fn a_second_run_waits_and_is_told_who_holds_the_lock() {
    let stage = Stage::over_ssh(1, LOCKED);
    let mut first = stage.spawn();
    stage.wait_for_note(&mut first, "host1 first in");
    let id = stage.project.run(["show", "--json"]).json()["run"].as_str().unwrap().to_owned();
    stage.give("other");
    let mut other = stage
        .command(&["who=other"])
        .env("SORTIE_STATE_DIR", stage.project.path("elsewhere"))
        .spawn();
    other.wait_for_output(&format!("held by run {id}"));
    stage.give("first");
    first.wait().success();
    other.wait().success();
    assert_eq!(stage.notes("host1"), "first in, first out, other in, other out");
}

#[test]
#[ignore = "needs an SSH fleet"]
fn a_dead_controllers_step_keeps_the_lock_and_its_resume_fails_if_another_had_it_since() {
    let stage = Stage::over_ssh(1, LOCKED);
    let mut first = stage.spawn();
    stage.wait_for_note(&mut first, "host1 first in");
    let id = stage.project.run(["show", "--json"]).json()["run"].as_str().unwrap().to_owned();
    first.kill();
    stage.give("other");
    stage.edit_plan("id: locked\n", "id: locked\n    patience: 1s\n");
    assert_failure(
        step(&stage.command(&["who=other"]).run().code(1).json(), "host1", "locked"),
        "waited 1s for the lock `deploy`",
    );
    stage.edit_plan("patience: 1s", "patience: 5m");
    stage.give("first");
    stage.command(&["who=other"]).run().success();

    let resume = || stage.project.run(["resume", &id, "--even-if-superseded", "--json"]);
    assert_failure(step(&resume().code(1).json(), "host1", "locked"), "was lost");
    resume().success();
    assert_eq!(stage.notes("host1"), "first in, other in, other out, first out");
}

#[test]
#[ignore = "needs an SSH fleet"]
fn a_lock_is_retaken_after_a_cut_and_after_a_crash() {
    let stage = Stage::on(Fleet::builder().relay().start(), LOCKED);
    let mut running = stage.spawn();
    stage.wait_for_note(&mut running, "host1 first in");
    stage.fleet.relay().cut();
    stage.give("first");
    running.wait().success();

    let mut running = stage.command(&["who=crash"]).spawn();
    stage.wait_for_note(&mut running, "host1 crash in");
    running.kill();
    stage.give("crash");
    stage.resume(0);
    assert_eq!(stage.notes("host1"), "first in, first out, crash in, crash out");
}

#[test]
fn a_lock_on_one_host_lets_the_others_through_one_at_a_time() {
    let stage = Stage::new(
        3,
        "
        targets: all
        steps: [{lock: {name: schema, host: host1}, run: note in; sleep 0.2; note out}]
    ",
    );
    stage.run(0);
    assert_eq!((stage.log().len(), stage.peak(|_| true)), (6, 1));
}
