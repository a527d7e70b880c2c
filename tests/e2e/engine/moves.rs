//! Resuming a plan whose steps went to another list, or to other hosts.

use super::Stage;
use super::successors::{MENDED, edited, plan};

const ONCE: &str = "{id: once, run: note once}";
const LATE: &str = "{id: late, run: note late}";
const TIDY: &str = ", always: [{id: tidy, run: 'true'}]";
const ROLLBACK: &str = ", on_failure: [{id: rollback, run: 'true'}]";

fn group(id: &str, steps: &[&str], more: &str) -> String {
    format!("{{id: {id}, steps: [{}]{more}}}", steps.join(", "))
}

#[track_caller]
fn assert_refused(stage: &Stage, complaint: &str) {
    let log = stage.log();
    stage.project.run(["resume", "--accept-edits"]).code(2).stderr_has(complaint);
    assert_eq!(stage.log(), log);
}

#[test]
fn finished_work_cannot_move_into_a_group_that_is_still_to_run() {
    let half_done = group("half", &[ONCE, MENDED], "");
    for more in ["", ROLLBACK] {
        let after = group("deploy", &[ONCE, MENDED], more);
        let stage = edited(1, &[ONCE, &group("deploy", &[MENDED], more)], &[&after]);
        assert_refused(&stage, "`once` has already run on host1, and was moved");
        let stage = edited(1, &[&half_done], &[&group("outer", &[&half_done], more)]);
        assert_refused(&stage, "`half` has already run on host1, and was moved");
    }
}

#[test]
fn an_unfinished_step_cannot_move_into_a_list_that_has_ended() {
    let prepare = |steps: &[&str]| group("prepare", steps, TIDY);
    let before = [&prepare(&[ONCE]), MENDED, LATE];
    let stage = edited(1, &before, &[&prepare(&[ONCE, LATE]), MENDED]);
    assert_refused(&stage, "`late` would never run on host1");
    stage.set_plan(&plan(&[&prepare(&[ONCE, MENDED]), LATE]));
    assert_refused(&stage, "`gate` would never run on host1");

    stage.set_plan(&plan(&[&prepare(&[ONCE]), &group("new", &[MENDED, LATE], "")]));
    stage.resume(0);
    assert_eq!(stage.notes("host1"), "once, late");
}

#[test]
fn a_step_with_its_own_targets_cannot_move_into_a_group_that_no_host_enters() {
    let own = "{id: own, targets: host2, run: 'test -e $FLEET_SHARED/mended && note own'}";
    let stage = edited(2, &[ONCE, own], &[ONCE, &group("new", &[own], "")]);
    assert_refused(&stage, "`new` would never run on host1");
    stage.project.run(["resume", "--redo", "new"]).success();
    assert_eq!(stage.log(), ["host1 once", "host2 own"]);
}

#[test]
fn only_a_step_that_has_not_finished_may_gain_or_lose_its_targets() {
    let own = |step: &str| step.replace("run:", "targets: host2, run:");
    for (before, after) in [(ONCE, &*own(ONCE)), (&own(ONCE), ONCE)] {
        let stage = edited(2, &[before, MENDED], &[after, MENDED]);
        assert_refused(&stage, "gained or lost its `targets`");
    }
    let stage = edited(2, &[MENDED, LATE], &[MENDED, &own(LATE)]);
    stage.resume(0);
    assert_eq!(stage.log(), ["host2 late"]);
}

#[test]
fn a_command_that_is_still_out_keeps_its_host() {
    let stage = Stage::new(2, &plan(&["{id: held, run: note began; await go}"]));
    let mut running = stage.spawn();
    stage.wait_for_note(&mut running, "host1 began");
    running.kill();
    stage.give("go");
    stage.edit_plan("id: held", "id: held, targets: host2");
    assert_refused(&stage, "gained or lost its `targets`");
}

#[test]
fn no_rollback_starts_while_a_new_step_keeps_a_command_from_being_collected() {
    let (held, undo) =
        ("{id: held, run: note began; await go}", "\non_failure: [{run: note undo}]");
    let stage = Stage::new(1, &(plan(&[held, LATE]) + undo));
    let mut running = stage.spawn();
    stage.wait_for_note(&mut running, "host1 began");
    running.kill();
    stage.set_plan(&(plan(&[MENDED, held, LATE]) + undo));
    assert_eq!(super::statuses(&stage.resume(1)), "unknown");
    stage.give("go");
    stage.resume(1);
    stage.give("mended");
    stage.resume(0);
    assert_eq!(stage.notes("host1"), "began, late");
}

#[test]
fn a_queued_command_that_ran_unrecorded_holds_back_a_rollback_too() {
    let (held, undo) =
        ("{id: held, run: note began; await go}", "\non_failure: [{run: note undo}]");
    let stage = Stage::new(1, &(plan(&[held, LATE]) + undo));
    // As the controller is only frozen, the host still starts what it has queued.
    let mut running = stage.spawn();
    stage.wait_for_note(&mut running, "host1 began");
    running.signal(sortie_tests::Signal::STOP);
    stage.give("go");
    stage.wait_alone_for_note("host1 late");
    running.kill();
    stage.set_plan(&(plan(&[held, MENDED, LATE]) + undo));
    assert_eq!(super::statuses(&stage.resume(1)), "unknown");
    stage.give("mended");
    stage.resume(0);
    assert_eq!(stage.notes("host1"), "began, late");
}

#[test]
fn a_new_step_is_warned_of_wherever_its_list_has_ended() {
    let always = format!(", always: [{MENDED}]");
    let second_fails = "{id: gate, run: 'test {{ item }} = a || test -e $FLEET_SHARED/mended'}";
    let cases = [
        (ONCE, &*always, "on host1, where its list of steps has ended", "once"),
        (
            second_fails,
            ", foreach: [a, b]",
            "on host1, where its list of steps has ended for some items",
            "late",
        ),
    ];
    for (step, more, warning, notes) in cases {
        let stage = edited(1, &[&group("g", &[step], more)], &[&group("g", &[step, LATE], more)]);
        stage
            .project
            .run(["resume"])
            .success()
            .stderr_has(&format!("`late` does not run {warning}"));
        assert_eq!(stage.notes("host1"), notes);
    }
}

#[test]
fn a_new_loop_in_a_list_that_has_ended_is_warned_of() {
    let looped = group("each", &[LATE], ", foreach: [a]");
    let after = [&*group("g", &[ONCE, &looped], ""), MENDED];
    let stage = edited(1, &[&group("g", &[ONCE], ""), MENDED], &after);
    stage.project.run(["resume"]).success().stderr_has("`late` does not run on host1");
}

#[test]
fn a_step_that_is_put_back_into_a_list_that_has_ended_is_warned_of() {
    let with = |steps: &[&str]| plan(&[&group("g", steps, ""), MENDED]);
    let failing = "{id: failing, run: 'false'}";
    let stage = Stage::new(1, &with(&[ONCE, failing, LATE]));
    stage.run(1);
    stage.set_plan(&with(&[ONCE]));
    stage.resume(1);
    stage.set_plan(&with(&[ONCE, LATE]));
    stage.project.run(["resume"]).code(1).stderr_has("`late` does not run on host1");
    stage.project.run(["resume", "--redo", "late"]).code(1);
    assert_eq!(stage.notes("host1"), "once, late");
}

#[test]
#[ignore = "needs an SSH fleet"]
fn a_half_finished_included_plan_keeps_its_shape() {
    let roll = |more| format!("{{id: roll, plan: inner.yaml{more}}}");
    let own = roll(", inventory: [host1]");
    let cases = [
        (&own, roll(", inventory: [host1], foreach: [1]"), "`foreach`"),
        (&own, roll(""), "may have become one of the new steps"),
        (&roll(""), own.clone(), "may have become one of the new steps"),
        (&own, group("outer", &[&own], ROLLBACK), "was moved"),
    ];
    for (before, after, complaint) in cases {
        let stage = Stage::over_ssh(1, &plan(&[before]));
        let note = stage.shared("bin/note");
        let once =
            format!("FLEET_SHARED={} {} once", stage.fleet.shared().display(), note.display());
        stage.project.write("inner.yaml", format!("steps: [{{run: {once}}}, {{run: 'false'}}]"));
        stage.run(1);
        assert_eq!(stage.notes("host1"), "once");
        stage.set_plan(&plan(&[&after]));
        assert_refused(&stage, complaint);
    }
}

#[test]
fn unfinished_steps_that_are_put_back_move_no_finished_one() {
    let (one, two) = ("{id: one, run: 'false'}", "{id: two, run: note two}");
    let stage = Stage::new(1, &plan(&[one, two, ONCE, MENDED]));
    stage.run(1);
    stage.set_plan(&plan(&[ONCE, MENDED]));
    stage.resume(1);
    stage.set_plan(&plan(&[&one.replace("false", "true"), two, ONCE, MENDED]));
    stage.give("mended");
    stage.resume(0);
    assert_eq!(stage.notes("host1"), "once, two");
}
