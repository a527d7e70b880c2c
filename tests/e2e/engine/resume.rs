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

#[test]
#[ignore = "needs an SSH fleet"]
fn the_flags_for_inventories_steps_and_connections_are_the_recorded_ones() {
    let stage = Stage::over_ssh(1, BROKEN);
    let inventory = stage.project.read("inventory.ini");
    stage.project.write("other.ini", inventory);
    stage.project.write("inventory.ini", "[nobody]\n");
    let ssh_config = stage.project.home().join(".ssh/config");
    std::fs::rename(ssh_config, stage.project.path("ssh_config")).unwrap();
    stage.edit_plan("run: note last {{ steps.first.stdout }}", "{id: last, run: note last}");
    stage.command(&["-i", "other.ini", "-F", "ssh_config", "--skip-steps", "last"]).run().code(1);
    stage.edit_plan("note try; exit 1", "note mended");
    stage.resume(0);
    assert_eq!(stage.notes("host1"), "first, second, try, mended");
}

#[test]
fn a_value_comes_back_from_the_journal_as_it_was() {
    let stage = Stage::new(
        1,
        "
        targets: all
        steps:
          - {id: nothing, run: echo null, parse: json}
          - {run: test -e $FLEET_SHARED/mended}
          - run: note {{ steps.nothing.value is none }}
    ",
    );
    stage.run(1);
    stage.give("mended");
    stage.resume(0);
    assert_eq!(stage.notes("host1"), "true");
}

#[test]
fn a_rack_keeps_its_failed_hosts_slot_inside_a_loop() {
    let plan = "
        targets: all
        max_failures: 100%
        steps:
          - foreach: [a, b]
            steps: [{concurrency: {max: 1, per: host.vars.rack}, run: 'note {{ item }}; test -e $FLEET_SHARED/mended'}]
    ";
    let stage = Stage::new(2, plan);
    stage.set_vars(&["rack=r1", "rack=r1"]);
    assert_eq!(statuses(&stage.run(1)), "failed stopped");
    // The failed host now fails before it gets back to its slot.
    stage.set_plan(
        &plan.replace("- foreach", "- run: test $FLEET_HOST = host2\n          - foreach"),
    );
    assert_eq!(statuses(&stage.resume(1)), "failed stopped");
    assert_eq!(stage.log(), ["host1 a"]);
    // A key that reads the item can't be had ahead of the host, and that fails nothing.
    stage.edit_plan("per: host.vars.rack", "per: host.vars.rack ~ item");
    stage.edit_plan("- run: test $FLEET_HOST = host2", "- run: 'true'");
    stage.give("mended");
    stage.project.run(["resume", "--accept-edits"]).success();
}

#[test]
fn a_failure_that_a_group_allowed_on_another_host_is_kept() {
    let stage = Stage::new(
        2,
        "
        targets: host1
        steps:
          - {allow_failure: true, steps: [{targets: host2, run: note migrate; false}]}
          - run: note deploy; test -e $FLEET_SHARED/mended
    ",
    );
    assert_eq!(statuses(&stage.run(1)), "failed ok");
    stage.give("mended");
    assert_eq!(statuses(&stage.resume(0)), "ok ok");
    assert_eq!(stage.log(), ["host2 migrate", "host1 deploy", "host1 deploy"]);
}
