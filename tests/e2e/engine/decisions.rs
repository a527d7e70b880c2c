//! What a resume leaves to the operator, and the flags that decide it.

use serde_json::Value;
use sortie_fleet::Fleet;
use sortie_tests::Finished;

use super::successors::{MENDED, edited, plan};
use super::{Stage, statuses};

/// Resumes, expects a refusal, and checks that nothing ran.
#[track_caller]
pub(super) fn refused(stage: &Stage, flags: &[&str]) -> Finished {
    let log = stage.log();
    let refusal = stage.project.sortie(["resume"]).args(flags).run().code(2);
    assert_eq!(stage.log(), log);
    refusal
}

/// Runs the command with `flag` that a refusal prints, as it is printed.
#[track_caller]
pub(super) fn follow(stage: &Stage, refusal: &Finished, flag: &str) -> Finished {
    let mut commands = refusal.stderr.lines().filter_map(|it| it.trim().strip_prefix("sortie "));
    let command = commands.find(|it| it.contains(flag)).unwrap_or_else(|| panic!("{refusal}"));
    stage.project.run(shlex::split(command).unwrap())
}

/// One line for each verdict of a dry run.
fn verdicts(preview: &Value) -> Vec<String> {
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let lines = preview["steps"].as_array().unwrap().iter().flat_map(|step| {
        step["verdicts"].as_array().unwrap().iter().map(move |it| {
            let hosts: Vec<_> = it["hosts"].as_array().unwrap().iter().map(text).collect();
            format!("{} {} {}", text(&step["key"]), text(&it["verdict"]), hosts.join(","))
        })
    });
    lines.collect()
}

#[test]
fn a_step_with_its_own_targets_in_a_group_that_restarts_needs_a_decision() {
    let steps = format!("{{id: migrate, targets: host2, run: note migrate}}, {MENDED}");
    let plans = [
        plan(&[&format!("{{steps: [{steps}], on_failure: [{{run: note undo}}]}}")]),
        plan(&[&steps]) + "\nalways: [{run: note tidy}]",
    ];
    for plan in plans {
        for (flag, notes) in [("--redo", "migrate, migrate"), ("--keep", "migrate")] {
            let stage = Stage::new(2, &plan);
            stage.run(1);
            stage.give("mended");
            let refusal = refused(&stage, &["--accept-edits"]).stderr_has("may have undone that");
            follow(&stage, &refusal, flag).success();
            assert_eq!(stage.notes("host2"), notes);
        }
    }
}

#[test]
fn a_finished_step_is_known_without_its_id() {
    let migrate = "{id: migrate, run: note migrate}";
    for after in ["{id: other, run: note migrate}", "{run: note migrate}"] {
        let stage = edited(1, &[migrate, MENDED], &[after, MENDED]);
        stage.resume(0);
        assert_eq!(stage.notes("host1"), "migrate");
    }
    let stage = edited(1, &[migrate, MENDED], &["{plan: inner.yaml}", MENDED]);
    stage.project.write("inner.yaml", format!("steps: [{migrate}]"));
    let refusal = refused(&stage, &["--accept-edits"]).stderr_has("was moved");
    follow(&stage, &refusal, "--keep").success();
    assert_eq!(stage.notes("host1"), "migrate");
}

#[test]
fn same_says_which_step_an_earlier_one_has_become() {
    let after = ["{name: One, run: note one}", "{name: Two, run: note two}", MENDED];
    let stage = edited(1, &["{name: Old, run: note old}", MENDED], &after);
    refused(&stage, &["--accept-edits"]).stderr_has("- ").stderr_has("--same");
    refused(&stage, &["--same", "Old=Two"]).stderr_has("`Two` has already run");
    stage.project.run(["resume", "--same", "Old=Two", "--keep", "Two"]).success();
    assert_eq!(stage.notes("host1"), "old, one");
}

#[test]
fn a_step_that_was_only_queued_may_be_removed() {
    let (held, queued) =
        ("{id: held, run: note began; await go}", "{id: queued, run: note queued}");
    let stage = Stage::new(1, &plan(&[held, queued]));
    let mut running = stage.spawn();
    stage.wait_for_note(&mut running, "host1 began");
    running.kill();
    stage.set_plan(&plan(&[held]));
    refused(&stage, &["--redo", "held"]).stderr_has("may still be running");
    stage.give("go");
    stage.resume(0);
    assert_eq!(stage.notes("host1"), "began");
}

#[test]
fn the_read_only_steps_that_a_failed_step_reads_run_again() {
    let steps = [
        "{id: other, run: note other, read_only: true}",
        "{id: change, run: note change}",
        "{id: look, run: 'note look; ls $FLEET_SHARED', read_only: true}",
        "{assert: steps.change.ok and 'mended' in steps.look.stdout}",
    ];
    let stage = edited(1, &steps, &steps);
    stage.project.run(["resume"]).success().stderr_has("`look` runs again on host1");
    assert_eq!(stage.notes("host1"), "other, change, look, look");
}

#[test]
fn a_var_keeps_its_time_whatever_its_plan_is_renamed_to() {
    let stage = Stage::new(1, &plan(&["{name: Old, plan: inner.yaml}"]));
    let note = "run: 'note {{ vars.release }}'";
    let steps = format!("[{{id: make, {note}}}, {MENDED}, {{id: link, {note}}}]");
    let vars = "vars: {release: '{{ now() }}'}";
    stage.project.write("inner.yaml", format!("{vars}\nsteps: {steps}"));
    stage.run(1);
    // The time has whole seconds.
    std::thread::sleep(std::time::Duration::from_millis(1100));
    stage.edit_plan("name: Old", "name: New");
    stage.give("mended");
    stage.resume(0);
    let log = stage.log();
    assert!(log.len() == 2 && log[0] == log[1], "{log:?}");
}

#[test]
fn what_a_sensitive_step_printed_stays_hidden_after_a_resume() {
    const SECRET: &str = "correct-horse-battery";
    let print = "run: cat $FLEET_SHARED/token";
    let (first, later) =
        (format!("{{{print}, sensitive: true}}"), format!("{{id: later, {print}}}"));
    let stage = Stage::new(1, &plan(&[&first, MENDED, &later]));
    stage.project.write(stage.shared("token"), SECRET);
    stage.run(1);
    stage.give("mended");
    stage.project.run(["resume", "-v", "--json", "--events", "events"]).success().lacks(SECRET);
    stage.project.run(["show", "--json"]).lacks(SECRET);
    let search = stage.project.command("grep").args(["-r", SECRET, "events"]);
    search.arg(stage.project.state()).run().code(1);
}

#[test]
fn a_dry_run_shows_the_whole_decision_and_changes_nothing() {
    let stage = Stage::new(
        2,
        "
        targets: all
        max_failures: 100%
        steps:
          - {id: first, run: note first}
          - steps:
              - {id: inner, run: note inner}
              - {id: held, run: 'test $FLEET_HOST = host2 && note held && await go'}
            on_failure: [{run: note undo}]
          - {id: last, run: note last}
    ",
    );
    let mut running = stage.spawn();
    stage.wait_for_note(&mut running, "host1 undo");
    stage.wait_for_note(&mut running, "host2 held");
    // The host starts a queued step before the journal has the result of the one before it.
    running.wait_until("the result of `inner`", || {
        let report = stage.project.run(["show", "--json"]).json();
        report["hosts"]["host2"]["steps"]["inner"]["status"] == "ok"
    });
    running.kill();
    let (log, report) = (stage.log(), stage.project.run(["show", "--json"]).json());

    let preview = stage.project.run(["resume", "--dry-run", "--json"]).success().json();
    let expected = [
        "first kept host1,host2",
        "inner kept host2",
        "inner run_again host1",
        "held collected host2",
        "held run host1",
    ];
    assert_eq!(verdicts(&preview)[..5], expected);
    assert!(verdicts(&preview).last().unwrap().starts_with("last "));
    stage.project.run(["resume", "-n"]).stdout_matches("run again +host1: the group .* restarts");

    stage.edit_plan("note first", "note 1st");
    let refusal = refused(&stage, &["--dry-run"]).stdout_matches("first +undecided +host");
    refusal.stderr_matches(r"- .*note first\}\n *\+ .*note 1st");
    stage.project.run(["resume", "--dry-run", "--accept-edits"]).success();
    refused(&stage, &[]);
    assert_eq!((stage.log(), stage.project.run(["show", "--json"]).json()), (log, report));
    stage.give("go");
}

#[test]
fn a_decision_holds_for_later_resumes() {
    let steps = ["{id: a, run: note a}", "{id: b, run: note b}", MENDED];
    let stage = Stage::on(Fleet::any(2), &plan(&steps).replace("host1", "all\nmax_failures: 100%"));
    stage.run(1);
    let resume = stage.project.run(["resume", "--redo", "a", "--restart", "host2"]).code(1);
    resume.stderr_has("`a` runs again on host").stderr_has("`b` runs again on host2: `--restart`");
    stage.give("mended");
    assert_eq!(statuses(&stage.resume(0)), "ok ok");
    assert_eq!([stage.notes("host1"), stage.notes("host2")], ["a, b, a", "a, b, a, b"]);
}

#[test]
fn a_step_that_read_what_is_redone_needs_a_decision_too() {
    let steps = ["{id: a, run: note a}", "{id: b, run: 'note b{{ steps.a.stdout }}'}", MENDED];
    let stage = edited(1, &steps, &steps);
    let refusal = refused(&stage, &["--redo", "a"]).stderr_has("read the result of `a`");
    follow(&stage, &refusal, "--redo b").success();
    assert_eq!(stage.notes("host1"), "a, b, a, b");
}

#[test]
fn a_flag_that_can_do_nothing_is_refused() {
    let steps = ["{id: first, run: note first}", MENDED];
    let stage = edited(2, &steps, &steps);
    let cases: [(&[&str], &str); 6] = [
        (&["--redo", "frist"], "the plan has no step `frist`"),
        (&["--keep", "gate"], "it has not finished on any host"),
        (&["--redo", "first", "--keep", "first"], "`--redo` names it too"),
        (&["--restart", "host2"], "it selects no host of the run"),
        (&["--same", "gone=first"], "the run has no step `gone`"),
        (&["--same", "first"], "expected OLD=NEW"),
    ];
    for (flags, complaint) in cases {
        refused(&stage, flags).stderr_has(complaint);
    }
}

#[test]
fn a_record_of_how_things_were_before_a_change_is_not_read_again() {
    let before =
        "{id: before, run: test -e $FLEET_SHARED/v2 && echo v2 || echo v1, read_only: true}";
    let switch = "give v2";
    let clean = "test -e $FLEET_SHARED/mended && note {{ steps.before.stdout }}";
    let rollback = "on_failure: [{run: ': {{ steps.before.stdout }}'}]";
    for rest in [
        format!("{{run: '{switch}'}}, {{run: '{clean}'}}"),
        format!("{{steps: [{{run: '{switch}; {clean}'}}], {rollback}}}"),
    ] {
        let stage = Stage::new(1, &plan(&[before, &rest]));
        stage.run(1);
        stage.give("mended");
        stage.project.run(["resume"]).success().stderr_has("`--redo before` reads again");
        assert_eq!(stage.notes("host1"), "v1");
    }
}

#[test]
fn a_restart_keeps_a_change_and_the_vars_of_a_kept_step() {
    let stamp = "run: 'note {{ vars.stamp }}'";
    let steps = format!(
        "{{id: make, {stamp}}}, {{id: once, run: give made, creates: '{{{{ vars.made }}}}'}}, {MENDED}, \
         {{if: steps.once.changed, {stamp}}}"
    );
    let stage = Stage::new(1, "");
    let made = stage.shared("made");
    let vars =
        format!("{{made: '{}', stamp: '{{{{ host.name }}}}-{{{{ now() }}}}'}}", made.display());
    stage.set_plan(&format!("{}\nvars: {vars}", plan(&[&steps])));
    stage.run(1);
    std::thread::sleep(std::time::Duration::from_millis(1100));
    stage.give("mended");
    stage.project.run(["resume", "--restart", "host1", "--keep", "make"]).success();
    let log = stage.log();
    assert!(log.len() == 2 && log[0] == log[1], "{log:?}");
}

#[test]
fn an_approval_that_a_flag_runs_again_is_asked_for_again() {
    let stage = Stage::new(1, &plan(&["{id: ask, approve: Wipe it}", "{run: note wipe}", MENDED]));
    let running = stage.spawn();
    stage.project.run(["approve", &stage.wait_for_question("Wipe it")]).success();
    running.wait().code(1);
    let resuming = stage.project.sortie(["resume", "--restart", "host1"]).spawn();
    stage.project.run(["approve", "--deny", &stage.wait_for_question("Wipe it")]).success();
    resuming.wait().code(1);
    assert_eq!(stage.notes("host1"), "wipe");
}

#[test]
fn a_refusal_leaves_the_results_that_are_waiting_on_a_host() {
    let steps = ["{id: first, run: note first}", "{run: note began; await go; note ended}"];
    let stage = Stage::new(1, &plan(&steps));
    let mut running = stage.spawn();
    stage.wait_for_note(&mut running, "host1 began");
    running.kill();
    stage.give("go");
    stage.wait_alone_for_note("host1 ended");
    let by_facts = "{targets: 'host1 and facts.os.id=none', run: 'true'}";
    stage.set_plan(&plan(&["{id: first, run: note 1st}", steps[1], by_facts]));
    refused(&stage, &[]);
    stage.set_plan(&plan(&steps));
    stage.resume(0);
    assert_eq!(stage.notes("host1"), "first, began, ended");
}

#[test]
#[ignore = "needs an SSH fleet"]
fn a_flag_for_an_included_plan_holds_until_that_plan_is_reached() {
    for flags in [["--redo", "sub/one"], ["--restart", "host2"]] {
        let check = "{id: check, run: 'test ! -e $FLEET_SHARED/broken'}";
        let include = "{id: sub, plan: inner.yaml, inventory: [host2]}";
        let stage = Stage::over_ssh(2, &plan(&[check, include, MENDED]));
        stage.project.write("inner.yaml", "steps: [{id: one, run: note one}]");
        stage.run(1);
        stage.give("broken");
        stage.project.sortie(["resume", "--redo", "check"]).args(flags).run().code(1);
        stage.edit_plan("test ! -e", "test -e");
        stage.resume(1);
        stage.give("mended");
        stage.resume(0);
        assert_eq!(stage.notes("host2"), "one, one");
    }
}

#[test]
fn keep_does_not_bring_back_a_masked_output() {
    let steps = [
        "{id: make, run: echo token, sensitive: true}",
        MENDED,
        "{run: ': {{ steps.make.stdout }}'}",
    ];
    refused(&edited(1, &steps, &steps), &["--keep", "make"]).stderr_has("resume::masked");
}
