//! Resuming a plan in which steps without an `id` came, went or changed.

use super::Stage;

pub(super) const MENDED: &str = "{id: gate, run: test -e $FLEET_SHARED/mended}";

pub(super) fn plan(steps: &[&str]) -> String {
    format!("targets: host1\nsteps: [{}]", steps.join(", "))
}

/// Runs the first list until it fails, and puts the second in its place.
pub(super) fn edited(hosts: usize, before: &[&str], after: &[&str]) -> Stage {
    let stage = Stage::new(hosts, &plan(before));
    stage.run(1);
    stage.set_plan(&plan(after));
    stage.give("mended");
    stage
}

#[test]
fn a_step_never_takes_the_result_of_another() {
    let half_done = "{steps: [{run: note once}, {run: test -e $FLEET_SHARED/mended}]}";
    let cases: [(&[&str], &[&str], &str); 5] = [
        (
            &[half_done, "{id: prepare, run: note prepare}"],
            &["{id: prepare, run: note prepare}", half_done],
            "once, prepare",
        ),
        (
            &["{name: Migrate, run: note migrate}", "{name: Check, run: 'false'}"],
            &["{name: Drain, run: note drain}", "{name: Migrate it, run: note migrate}"],
            "migrate, drain",
        ),
        (
            &["{run: note reload}", "{id: config, run: 'false'}", "{run: note reload}"],
            &["{id: config, run: note config}", "{run: note reload}"],
            "reload, config, reload",
        ),
        (
            &["{steps: [{run: note backup}]}", "{steps: [{id: migrate, run: 'false'}]}"],
            &["{steps: [{id: migrate, run: note migrate}]}"],
            "backup, migrate",
        ),
        (
            &["{steps: [{run: note backup}]}", MENDED],
            &["{steps: [{run: note new}]}", "{steps: [{run: note backup}]}", MENDED],
            "backup, new",
        ),
    ];
    for (before, after, notes) in cases {
        let stage = edited(1, before, after);
        stage.project.run(["resume", "--accept-edits"]).success();
        assert_eq!(stage.notes("host1"), notes);
    }
}

#[test]
fn where_it_is_unclear_which_step_is_which_nothing_runs() {
    let twins = "{steps: [{run: note once}, {run: note once}]}";
    let cases: [(&[&str], &[&str]); 6] = [
        (&["{run: note once}", MENDED], &["{run: note new}", twins, MENDED]),
        (&["{run: note once}", MENDED], &[MENDED, "{run: note once -v}"]),
        (&["{run: note once}", "{run: 'false'}"], &["{run: note migrate}", "{run: note verify}"]),
        (
            &["{run: note once}", "{run: 'false'}", "{run: note once}"],
            &["{run: note config}", "{run: note once}"],
        ),
        (
            &["{steps: [{run: note once}]}", MENDED],
            &["{steps: [{run: note new}]}", "{steps: [{run: note once -v}]}", MENDED],
        ),
        (&["{run: note once}", MENDED], &["{run: note once}", "{run: note once}", MENDED]),
    ];
    for (before, after) in cases {
        let stage = edited(1, before, after);
        stage.project.run(["resume"]).code(2);
        stage.project.run(["resume", "--accept-edits"]).code(2).stderr_has("give an `id`");
        assert_eq!(stage.notes("host1"), "once");
    }
}

#[test]
fn twins_stay_in_doubt_though_an_earlier_version_had_only_one() {
    let once = "{run: 'test -e $FLEET_SHARED/first && note once'}";
    let stage =
        edited(1, &[once, "{id: last, run: 'false'}"], &[once, once, "{id: last, run: 'false'}"]);
    stage.give("first");
    stage.resume(1);
    stage.set_plan(&plan(&[once, "{id: last, run: 'true'}"]));
    stage.project.run(["resume", "--accept-edits"]).code(2).stderr_has("this may be it");
}

#[test]
fn a_step_between_twins_is_mended_without_a_flag() {
    let steps = |config| ["{run: note reload}", config, "{run: note reload}"];
    let stage = edited(1, &steps("{steps: [{run: 'false'}]}"), &steps("{steps: [{run: note ok}]}"));
    stage.resume(0);
    assert_eq!(stage.notes("host1"), "reload, ok, reload");
}

#[test]
#[ignore = "needs an SSH fleet"]
fn a_renamed_or_mended_step_keeps_its_hosts() {
    let finished = "{name: Backup, targets: db, run: note backup}";
    let stage =
        Stage::over_ssh(3, &plan(&[finished, "{targets: db, run: note try; false}", MENDED]));
    stage.project.write("inventory.ini", "host1\n[db]\nhost2\n");
    stage.run(1);
    stage.edit_plan("name: Backup", "name: Dump");
    stage.edit_plan("note try; false}", "note migrate}, {run: 'true'}");

    stage.project.write("inventory.ini", "host1\n[db]\n");
    stage.project.run(["resume", "--accept-edits"]).code(2).stderr_has("has no host left");
    stage.project.write("inventory.ini", "host1\n[db]\nhost2\nhost3\n");
    stage.resume(1);
    stage.give("mended");
    stage.resume(0);
    assert_eq!(stage.log(), ["host2 backup", "host2 try", "host2 migrate"]);
}

#[test]
fn a_step_that_names_other_hosts_does_not_inherit_the_old_ones() {
    let stage =
        edited(3, &["{targets: host2, run: 'false'}"], &["{targets: host3, run: note new}"]);
    stage.resume(0);
    assert_eq!(stage.log(), ["host3 new"]);
}

#[test]
fn an_edit_that_has_no_effect_is_warned_of() {
    let stage = edited(
        3,
        &["{id: group, steps: [{run: note old}]}", "{id: own, targets: host2, run: 'false'}"],
        &[
            "{id: group, steps: [{run: note old}, {id: late, run: note late}]}",
            "{id: own, targets: host3, run: note own}",
        ],
    );
    let resumed = stage.project.run(["resume"]).success();
    resumed.stderr_has("`late` does not run on host1").stderr_has("`own` has new `targets`");
    assert_eq!(stage.log(), ["host1 old", "host2 own"]);
}

#[test]
fn a_step_that_was_left_out_by_its_count_stays_left_out() {
    let wipe = "{steps: [{run: note wipe}]}";
    let stage = Stage::new(1, &plan(&[wipe, MENDED]));
    stage.command(&["--skip-steps", "group-1"]).run().code(1);
    stage.set_plan(&plan(&["{steps: [{run: note a}]}", "{steps: [{run: note b}]}", MENDED]));
    stage.project.run(["resume", "--accept-edits"]).code(2).stderr_has("`--skip-steps group-1`");
    stage.set_plan(&plan(&["{steps: [{run: note new}]}", wipe, MENDED]));
    stage.resume(1);
    stage.give("mended");
    stage.resume(0);
    assert_eq!(stage.notes("host1"), "new");
}

#[test]
#[ignore = "needs an SSH fleet"]
fn a_plan_on_its_own_inventory_is_not_started_again_under_another_key() {
    let roll = |key| plan(&[&format!("{{{key}, plan: inner.yaml, inventory: [host2]}}")]);
    let stage = Stage::over_ssh(2, &roll("name: Roll"));
    stage.project.write("inner.yaml", "steps: [{run: note began; await go}, {run: 'false'}]");
    let mut running = stage.spawn();
    stage.wait_for_note(&mut running, "host2 began");
    running.kill();
    stage.give("go");
    stage.set_plan(&roll("id: roll"));
    stage.resume(1);
    stage.set_plan(&roll("name: Roll"));
    stage.resume(1);
    assert_eq!(stage.log(), ["host2 began"]);
}

#[test]
fn a_step_that_shares_its_first_line_with_its_heir_does_not_take_the_key_back() {
    let script = |line| format!(r#"{{run: "set -e\n{line}"}}"#);
    let (install, deps) =
        (script("test -e $FLEET_SHARED/mended; note install"), script("note deps"));
    let stage = Stage::new(1, &plan(&[&install, MENDED]));
    stage.run(1);
    stage.set_plan(&plan(&[&deps, MENDED]));
    stage.resume(1);
    stage.set_plan(&plan(&[&deps, &install, MENDED]));
    stage.give("mended");
    stage.resume(0);
    assert_eq!(stage.notes("host1"), "deps, install");
}

#[test]
fn a_finished_step_that_is_removed_and_put_back_does_not_run_again() {
    let (once, renamed) = ("{run: note once}", "{name: Once, run: note once}");
    let cases: [[&[&str]; 3]; 2] = [
        [&[once, MENDED, once], &[once, MENDED, once], &[MENDED, once]],
        [&[once, MENDED], &[renamed, MENDED], &[MENDED]],
    ];
    for [first, whole, without] in cases {
        let stage = Stage::new(1, &plan(first));
        stage.run(1);
        for steps in [whole, without] {
            stage.set_plan(&plan(steps));
            stage.project.run(["resume", "--accept-edits"]).code(1);
        }
        stage.set_plan(&plan(whole));
        stage.project.run(["resume", "--accept-edits"]).code(2).stderr_has("but may be back");
        assert_eq!(stage.notes("host1"), "once");

        stage.set_plan(&plan(&[&["{id: again, run: note once}"], without].concat()));
        stage.project.run(["resume", "--redo", "again"]).code(1);
        assert_eq!(stage.notes("host1"), "once, once");
    }
}

#[test]
#[ignore = "needs an SSH fleet"]
fn a_step_that_is_put_back_has_its_old_hosts() {
    let steps = ["{id: migrate, targets: 'db[0]', run: note migrate}", MENDED];
    let stage = Stage::over_ssh(3, &plan(&steps));
    stage.project.write("inventory.ini", "host1\n[db]\nhost3\n");
    stage.run(1);
    stage.set_plan(&plan(&[MENDED]));
    stage.project.run(["resume", "--accept-edits"]).code(1);
    stage.project.write("inventory.ini", "host1\n[db]\nhost2\nhost3\n");
    stage.set_plan(&plan(&steps));
    stage.give("mended");
    stage.resume(0);
    assert_eq!(stage.log(), ["host3 migrate"]);
}

#[test]
fn a_step_that_was_left_out_by_its_name_stays_left_out() {
    for first in ["Reboot", "Renamed"] {
        let steps = [MENDED, "{name: Reboot, run: note one}", "{name: Reboot, run: note two}"];
        let stage = Stage::new(1, &plan(&steps));
        stage.command(&["--skip-steps", "Reboot"]).run().code(1);
        stage.give("mended");
        stage.edit_plan("Reboot, run: note two}", "Again, run: note other}");
        stage.project.run(["resume"]).code(2).stderr_has("`--skip-steps Reboot`");
        stage.edit_plan("note other}", "note two}, {id: new, run: note new}");
        stage.edit_plan("name: Reboot", &format!("name: {first}"));
        stage.resume(0);
        assert_eq!(stage.notes("host1"), "new");
    }
}

#[test]
fn a_failure_that_was_allowed_counts_as_finished() {
    let allowed = |id| format!("{{id: {id}, run: note once; false, allow_failure: true}}");
    let stage = edited(1, &[&allowed("old"), MENDED], &[&allowed("new"), MENDED]);
    stage.project.run(["resume"]).success().stderr_has("`new` is taken for `old`");
    assert_eq!(stage.notes("host1"), "once");
}

#[test]
fn a_failure_that_is_allowed_only_now_is_tried_again_once() {
    let steps = |flag| format!("{{id: group{flag}, steps: [{{run: note try; false}}]}}");
    let stage = Stage::new(1, &plan(&[&steps(""), MENDED]));
    stage.run(1);
    stage.set_plan(&plan(&[&steps(", allow_failure: true"), MENDED]));
    stage.resume(1);
    stage.give("mended");
    stage.resume(0);
    assert_eq!(stage.notes("host1"), "try, try");
}
