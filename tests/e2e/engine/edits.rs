//! Resuming a plan whose finished steps were edited.

use serde_json::Value;
use sortie_tests::Finished;

use super::{Stage, statuses, step};

const PLAN: &str = "
    targets: all
    max_failures: 100%
    steps:
      - {id: first, run: note first}
      - {id: second, run: note second; test $FLEET_HOST = host1}
      - {id: last, run: note last; test -e $FLEET_SHARED/mended}
";

fn accept_edits(stage: &Stage) -> Finished {
    stage.project.run(["resume", "--json", "--accept-edits"])
}

#[test]
fn a_finished_step_that_was_edited_moved_or_removed_is_refused() {
    let stage = Stage::new(1, PLAN);
    stage.run(1);
    let first = "      - {id: first, run: note first}\n";
    for (plan, complaint) in [
        (PLAN.replace("note first", "note 1st"), "was edited since"),
        (PLAN.replace(first, ""), "removed since"),
        (PLAN.replace(first, "") + first, "was moved since"),
    ] {
        stage.set_plan(&plan);
        stage.project.run(["resume"]).code(2).stderr_has(complaint).stderr_has("`first`");
    }
    accept_edits(&stage).code(2).stdout_has("was moved since");
    assert_eq!(stage.notes("host1"), "first, second, last");
}

#[test]
fn accepted_edits_keep_the_finished_tasks_and_say_which() {
    let without_ids = PLAN.replace("id: first, ", "").replace("id: second, ", "");
    for (plan, title) in [(PLAN, "`second`"), (&without_ids, "`run: note mended`")] {
        let stage = Stage::new(2, plan);
        stage.run(1);
        stage.edit_plan("note second; test $FLEET_HOST = host1", "note mended");
        stage.project.run(["resume"]).code(2).stderr_has("--accept-edits");
        accept_edits(&stage).code(1).stderr_has(title).stderr_has("what it did on host1 is kept");
        // Once is enough.
        stage.give("mended");
        stage.project.run(["resume"]).success().lacks("was edited");
        assert_eq!(
            [stage.notes("host1"), stage.notes("host2")],
            ["first, second, last, last, last", "first, second, mended, last, last"]
        );
    }
}

#[test]
fn a_removal_is_accepted_unless_a_new_step_may_be_the_old_one() {
    let stage = Stage::new(1, &PLAN.replace("id: first, ", ""));
    stage.run(1);
    stage.edit_plan("{run: note first}", "{run: note new}\n  - {run: note 1st}");
    accept_edits(&stage).code(2).stdout_has("give an `id` to each step that is really new");
    stage.edit_plan("{run: note new}", "{id: new, run: note new}");
    stage.edit_plan("  - {id: second, run: note second; test $FLEET_HOST = host1}\n", "");
    accept_edits(&stage)
        .code(1)
        .stderr_has("`second` was edited or removed")
        .stderr_has("`run: note 1st` was edited");
    stage.give("mended");
    stage.resume(0);
    assert_eq!(stage.notes("host1"), "first, second, last, new, last, last");
}

#[test]
fn a_finished_step_may_be_renamed_with_the_plan_that_it_includes() {
    let stage =
        Stage::new(1, &PLAN.replace("id: first, run: note first", "name: Old, plan: inner.yaml"));
    stage.project.write("inner.yaml", "steps: [{name: Inner, run: note inner}]");
    stage.run(1);
    stage.edit_plan("name: Old", "name: New");
    stage.project.write("inner.yaml", "steps: [{name: Renamed, run: note inner}]");
    stage.give("mended");
    stage.resume(0);
    assert_eq!(stage.notes("host1"), "inner, second, last, last");
}

#[test]
fn a_loop_cannot_be_put_round_finished_steps() {
    let stage = Stage::new(
        1,
        "targets: all\nsteps: [{id: group, steps: [{run: note once}, {run: 'false'}]}]",
    );
    stage.run(1);
    stage.edit_plan("id: group", "id: group, foreach: [1]");
    stage.project.run(["resume"]).code(2).stderr_has("`foreach`");
    accept_edits(&stage).code(2);
    assert_eq!(stage.notes("host1"), "once");
}

#[test]
fn a_command_that_is_still_out_is_collected_and_never_dropped() {
    let plan =
        "targets: all\nsteps: [{id: held, run: note began; await go; echo old}, {print: done}]";
    let stage = Stage::new(1, plan);
    let mut running = stage.spawn();
    stage.wait_for_note(&mut running, "host1 began");
    running.kill();
    stage.give("go");
    for edit in
        ["id: other, run: 'true'", "id: held, ping: true", "id: held, foreach: [1], run: 'true'"]
    {
        stage.set_plan(&plan.replace("id: held, run: note began; await go; echo old", edit));
        accept_edits(&stage).code(2).stdout_has("what became of the command");
    }
    stage.set_plan(&plan.replace("echo old", "echo new"));
    assert_eq!(step(&accept_edits(&stage).success().json(), "host1", "held")["stdout"], "old\n");
    assert_eq!(stage.notes("host1"), "began");
}

#[test]
#[ignore = "needs an SSH fleet"]
fn a_failed_step_that_is_removed_leaves_the_report_with_its_only_host() {
    let stays = "  - {id: stays, run: note stays}\n";
    let failing = [
        "  - {id: gone, targets: host2, run: 'false'}\n",
        "  - {id: gone, plan: inner.yaml, inventory: [host2]}\n",
    ];
    for gone in failing {
        let stage = Stage::over_ssh(2, &format!("targets: host1\nsteps:\n{stays}{gone}"));
        stage.project.write("inner.yaml", "steps: [{run: 'false'}]");
        assert_eq!(stage.run(1)["hosts"]["host2"]["status"], "failed");
        stage.edit_plan(gone, "");
        let report = stage.resume(0);
        assert_eq!(statuses(&report), "ok", "{gone}");
        assert_eq!(stage.project.run(["show", "--json"]).json()["hosts"], report["hosts"]);
        assert_eq!(stage.log(), ["host1 stays"]);
    }
}

#[test]
#[ignore = "needs an SSH fleet"]
fn the_report_follows_edits_to_a_plan_that_has_its_own_inventory() {
    let stage = Stage::over_ssh(
        3,
        "targets: host1\nsteps: [{id: x, plan: inner.yaml, inventory: [host2]}]",
    );
    let inner = |steps: &str| stage.project.write("inner.yaml", format!("steps: [{steps}]"));
    inner("{id: gone, run: 'false'}, {id: last, run: note last}");
    stage.run(1);
    stage.edit_plan("[host2]", "[host3]");
    inner("{id: new, run: note new}, {id: last, run: note last}");
    let report = stage.resume(0);
    let keys = |map: &Value| map.as_object().unwrap().keys().cloned().collect::<Vec<_>>();
    assert_eq!(keys(&report["hosts"]), ["host1", "host3"]);
    assert_eq!(keys(&report["hosts"]["host3"]["steps"]), ["x/new", "x/last"]);
}

#[test]
fn a_group_that_has_begun_takes_a_new_condition_only_with_a_warning() {
    let steps = "steps: [{run: test -e $FLEET_SHARED/mended}, {run: note wipe}]";
    let stage = Stage::new(1, &format!("targets: all\nsteps: [{{id: group, {steps}}}]"));
    stage.run(1);
    stage.edit_plan("id: group", "id: group, cwd: /");
    stage.resume(1);
    stage.edit_plan("id: group", "id: group, if: host.name != 'host1'");
    stage.give("mended");
    stage.project.run(["resume"]).code(2).stderr_has("was edited after it began on host1");
    assert_eq!(stage.notes("host1"), "");
    accept_edits(&stage).success().stderr_has("goes on there whatever its `if` says");
    assert_eq!(stage.notes("host1"), "wipe");
}

#[test]
fn new_params_for_a_half_finished_plan_are_an_edit() {
    let stage = Stage::new(1, "targets: all\nsteps: [{id: x, plan: inner.yaml, with: {v: old}}]");
    let steps = "[{run: 'note a {{ params.v }}'}, {run: 'note b {{ params.v }}; test {{ params.v }} = new'}]";
    stage.project.write("inner.yaml", format!("params: {{v: {{type: string}}}}\nsteps: {steps}"));
    stage.run(1);
    stage.edit_plan("v: old", "v: new");
    stage.project.run(["resume"]).code(2).stderr_has("depends on `params.v`, which has changed");
    accept_edits(&stage).success().stderr_has("what it did on host1 is kept");
    assert_eq!(stage.notes("host1"), "a old, b old, b new");
}

#[test]
#[ignore = "needs an SSH fleet"]
fn an_edit_that_is_refused_inside_an_included_plan_is_no_failure_of_it() {
    for (allowed, handlers) in [(true, ""), (false, "on_failure: [{run: note destroy}]")] {
        let roll =
            format!("{{id: x, plan: inner.yaml, inventory: [host2], allow_failure: {allowed}}}");
        let stage = Stage::over_ssh(2, &format!("targets: host1\nsteps: [{roll}]\n{handlers}"));
        let inner = |steps| stage.project.write("inner.yaml", format!("steps: [{steps}]"));
        inner("{id: once, run: note once}, {id: ask, approve: Go on}");
        let running = stage.spawn();
        stage.wait_for_question("Go on");
        running.kill();
        inner("{id: once, run: note edited}, {id: last, run: note last}");
        let refused = stage.resume(1);
        assert_eq!(step(&refused, "host1", "x")["status"], "unknown");
        accept_edits(&stage).success();
        assert_eq!(stage.log(), ["host2 once", "host2 last"]);
    }
}

#[test]
fn an_approval_holds_only_for_the_question_that_was_asked() {
    let stage = Stage::new(
        1,
        "
        targets: all
        vars: {version: v1}
        steps:
          - {id: ask, approve: 'Deploy {{ vars.version }}?'}
          - run: note {{ vars.version }}; false
        on_failure: [{run: 'true'}]
    ",
    );
    let running = stage.spawn();
    stage.project.run(["approve", &stage.wait_for_question("Deploy v1?")]).success();
    running.wait().code(1);
    stage.resume(1);
    stage.edit_plan("version: v1", "version: v2");
    let resuming = stage.project.sortie(["resume"]).spawn();
    stage.project.run(["approve", "--deny", &stage.wait_for_question("Deploy v2?")]).success();
    resuming.wait().code(1);
    assert_eq!(stage.notes("host1"), "v1, v1");
}
