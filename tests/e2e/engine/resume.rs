//! Going on with a run that failed.

use super::{Stage, assert_failure, statuses, step};

const BROKEN: &str = "
    params: {word: {type: string, default: plain}}
    targets: all
    max_failures: 100%
    steps:
      - {id: first, run: 'note first; echo {{ params.word }}'}
      - {id: second, run: note second}
      - {id: broken, run: note try; exit 1}
      - run: note last {{ steps.first.stdout }}
";

#[test]
fn a_mended_plan_goes_on_with_the_recorded_params_hosts_and_results() {
    let stage = Stage::new(2, BROKEN);
    let failed = stage.command(&["word=given", "--only", "host2"]).run().code(1).json();
    stage.edit_plan("note try; exit 1", "note mended");
    let report = stage.resume(0);
    assert_eq!(
        stage.log(),
        ["first", "second", "try", "mended", "last given"].map(|word| format!("host2 {word}"))
    );
    assert_eq!(
        (&report["run"], &step(&report, "host2", "broken")["attempts"]),
        (&failed["run"], &2.into())
    );
    stage.project.run(["resume", failed["run"].as_str().unwrap()]).code(2).stderr_has("succeeded");
}

#[test]
fn a_finished_step_that_was_edited_moved_or_removed_is_refused() {
    let stage = Stage::new(1, BROKEN);
    stage.run(1);
    let second = "      - {id: second, run: note second}\n";
    for (plan, complaint) in [
        (BROKEN.replace("note second", "note 2nd"), "was edited since"),
        (BROKEN.replace(second, ""), "removed since"),
        (
            BROKEN.replace(second, "").replace("    steps:\n", &format!("    steps:\n{second}")),
            "was moved since",
        ),
    ] {
        stage.set_plan(&plan);
        stage.project.run(["resume"]).code(2).stderr_has(complaint).stderr_has("`second`");
    }
    assert_eq!(stage.notes("host1"), "first, second, try");
}

#[test]
fn a_group_whose_handlers_began_starts_again_and_changed_stays_true() {
    let stage = Stage::new(
        1,
        "
        targets: all
        steps:
          - run: note outside
          - steps:
              - {id: config, run: note write; give written, unless: test -e $FLEET_SHARED/written}
              - run: note top; test -e $FLEET_SHARED/mended
              - {if: steps.config.changed, run: note restart}
            on_failure: [{run: note undo; give mended}]
    ",
    );
    stage.run(1);
    stage.resume(0);
    assert_eq!(stage.notes("host1"), "outside, write, top, undo, top, restart");
}

#[test]
fn a_group_whose_steps_succeeded_only_finishes_always() {
    let stage = Stage::new(
        1,
        "
        targets: all
        steps:
          - steps: [{run: note work}]
            always: [{run: note tidy}, {run: note flaky; test -e $FLEET_SHARED/mended}]
    ",
    );
    stage.run(1);
    stage.give("mended");
    stage.resume(0);
    assert_eq!(stage.notes("host1"), "work, tidy, flaky, flaky");
}

#[test]
fn finished_items_are_kept_unless_the_list_has_changed_under_them() {
    let stage = Stage::new(1, "
        targets: all
        steps: [{id: each, foreach: host.vars.list, run: 'note {{ item }}; test {{ item }} != typo'}]
    ");
    stage.set_vars(&["list=[a, typo, c]"]);
    stage.run(1);
    stage.set_vars(&["list=[b, c]"]);
    assert_failure(step(&stage.resume(1), "host1", "each"), "the list has changed");
    stage.set_vars(&["list=[a, b, c]"]);
    assert_eq!(statuses(&stage.resume(0)), "ok");
    assert_eq!(stage.notes("host1"), "a, typo, b, c");
}

#[test]
fn a_live_run_is_not_resumed() {
    let stage = Stage::new(1, "targets: all\nsteps: [{run: note began; await go}]");
    let mut running = stage.spawn();
    stage.wait_for_note(&mut running, "host1 began");
    let shown = stage.project.run(["show", "--json"]).json();
    assert_eq!(shown["status"], "running");
    stage.project.run(["resume", shown["run"].as_str().unwrap()]).code(2).stderr_has("still going");
    stage.give("go");
    running.wait().success();
}
