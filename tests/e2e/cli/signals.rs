//! The three Ctrl-Cs, and readers that go away.

use sortie_tests::{Project, Signal, binary};

use super::{WAIT_FOR_GO, local_plan, newest_run};

/// The `if` keeps the next step from being sent ahead, which a stop takes a moment to undo.
fn slow_then_next() -> Project {
    local_plan(
        1,
        &format!(
            "steps:\n  - {{id: slow, run: '{WAIT_FOR_GO}; touch done'}}\n  - {{run: touch next, if: steps.slow.ok}}\n"
        ),
    )
}

#[test]
fn the_first_signal_lets_the_running_step_finish() {
    for signal in [Signal::INT, Signal::TERM, Signal::HUP] {
        let project = slow_then_next();
        let mut running = project.sortie(["run", "plan.yaml"]).spawn();
        running.wait_for_file("started");
        running.signal(signal);
        running.wait_for_output("Waiting for slow on web01");
        // A terminal that closes sends more than one.
        running.signal(Signal::HUP);
        project.write("go", "");
        running.wait().code(130).stderr_has("sortie resume").stderr_has("1 stopped");
        assert!(project.exists("done") && !project.exists("next"));
        project.run(["resume"]).success();
        assert!(project.exists("next"));
    }
}

#[test]
fn the_second_kills_and_the_third_leaves() {
    let project = local_plan(
        1,
        "
        steps:
          - run: touch started; sleep 600
        always:
          - run: touch tidying; until [ -e go ]; do sleep 0.05; done; touch tidied
        ",
    );
    let mut running = project.sortie(["run", "plan.yaml"]).spawn();
    running.wait_for_file("started");
    running.signal(Signal::INT);
    running.wait_for_output("Ctrl-C again kills");
    running.signal(Signal::INT);
    running.wait_for_file("tidying");
    running.signal(Signal::INT);
    let left = running.wait().code(130);
    project.write("go", "");
    left.stderr_has(&format!("sortie resume {}", newest_run(&project)));
    project.wait_for_file("tidied");
}

#[test]
fn under_nohup_a_hangup_changes_nothing() {
    let project = slow_then_next();
    let mut running = project.sortie(["run", "plan.yaml"]).under(["nohup"]).spawn();
    running.wait_for_file("started");
    running.signal(Signal::HUP);
    project.write("go", "");
    running.wait().success();
}

#[test]
fn a_closed_pipe_neither_panics_nor_abandons_the_run() {
    let project = local_plan(
        1,
        "
        steps:
          - run: until [ -e closed ]; do sleep 0.05; done; seq 1000
          - print: hello
          - run: touch last
        ",
    );
    let script = r#"{ "$0" run plan.yaml -v 2>&1; echo $? > code; } | { exec <&-; touch closed; }"#;
    project.command("sh").args(["-c", script]).arg(binary()).run().success();
    assert_eq!(project.read("code"), "0\n");
    assert!(project.exists("last"));
}

#[test]
fn a_result_that_cannot_be_written_is_a_failure() {
    let project = slow_then_next();
    let outcome =
        project.command("sh").args(["-c", r#""$0" hosts > /dev/full"#]).arg(binary()).run();
    outcome.code(1).stderr_has("cannot write to stdout");
}
