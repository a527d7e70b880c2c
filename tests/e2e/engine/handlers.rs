//! `on_failure`, `always`, `finally`, and what a group's retry and timeout do.

use super::{Stage, assert_failure, statuses, step};

#[test]
fn handlers_see_the_failure_and_the_host_stays_failed() {
    let stage = Stage::new(
        2,
        "
        targets: all
        max_failures: 1
        steps:
          - steps:
              - {id: risky, run: test $FLEET_HOST = host2}
              - {id: later, run: note later}
            on_failure:
              - run: note undo {{ failure.step }} {{ failure.message }} {{ steps.later.status }}
            always:
              - run: note always {{ failure is none }}
          - run: note after
    ",
    );
    assert_eq!(statuses(&stage.run(1)), "failed ok");
    assert_eq!(
        stage.notes("host1"),
        "undo risky the command exited with code 1 not_run, always false"
    );
    assert_eq!(stage.notes("host2"), "later, always true, after");
}

#[test]
fn a_groups_retry_runs_its_handlers_and_starts_from_the_top() {
    let stage = Stage::new(
        1,
        "
        targets: all
        steps:
          - id: group
            retry: {attempts: 3, delay: 10ms, if: result.exit_code == 4}
            steps:
              - run: note top
              - run: test -e $FLEET_SHARED/second || exit 4
            on_failure:
              - run: note undo; give second
    ",
    );
    assert_eq!(step(&stage.run(0), "host1", "group")["attempts"], 2);
    assert_eq!(stage.notes("host1"), "top, undo, top");
}

#[test]
fn a_groups_timeout_kills_its_step_and_runs_its_handlers() {
    let stage = Stage::new(
        1,
        "
        targets: all
        steps:
          - id: group
            timeout: 1s
            steps: [{run: await never}, {run: note late}]
            on_failure: [{run: 'note undo {{ failure.message }}'}]
    ",
    );
    assert_failure(step(&stage.run(1), "host1", "group"), "timed out after 1s");
    assert_eq!(stage.notes("host1"), "undo timed out after 1s");
}

#[test]
fn finally_runs_once_on_the_controller_and_sees_every_host() {
    let stage = Stage::new(2, "
        targets: all
        max_failures: 1
        steps: [{id: work, run: test $FLEET_HOST = host1; echo 7}]
        outputs: {size: '{{ steps.work.stdout }}'}
        finally:
          - id: summary
            run: echo {{ run.status }} {{ run.hosts.host1.outputs.size }} {{ run.hosts.host2.status }} {{ run.hosts.host2.failure.step }} >>summary
    ");
    let report = stage.run(1);
    assert_eq!(stage.project.read("summary"), "failed 7 failed work\n");
    assert_eq!(report["finally"]["summary"]["status"], "ok");
}

#[test]
fn a_failure_in_finally_fails_the_run() {
    let stage =
        Stage::new(1, "targets: all\nsteps: [{run: note ran}]\nfinally: [{run: test -e mended}]");
    assert_eq!(statuses(&stage.run(1)), "ok");
    stage.project.write("mended", "");
    stage.resume(0);
    assert_eq!(stage.notes("host1"), "ran");
}
