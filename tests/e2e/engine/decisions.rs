//! What a resume leaves to the operator, and the flags that decide it.

use serde_json::Value;
use sortie_fleet::{Fleet, KeyType};
use sortie_tests::Finished;

use super::successors::{MENDED, edited, plan};
use super::{Stage, statuses};

/// Resumes, expects a refusal, and checks that nothing ran.
#[track_caller]
fn refused(stage: &Stage, flags: &[&str]) -> Finished {
    let log = stage.log();
    let refusal = stage.project.sortie(["resume"]).args(flags).run().code(2);
    assert_eq!(stage.log(), log);
    refusal
}

/// Runs the command with `flag` that a refusal prints, as it is printed.
#[track_caller]
fn follow(stage: &Stage, refusal: &Finished, flag: &str) -> Finished {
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

const VERSIONED: &str = "
    params: {v: {type: string}}
    targets: all
    steps: [{run: 'test -e $FLEET_SHARED/mended && note {{ params.v }}'}]
";

#[test]
fn a_superseded_run_is_resumed_only_by_its_id_and_a_flag() {
    let stage = Stage::new(1, VERSIONED);
    let first = stage.command(&["v=1"]).run().code(1).json();
    stage.command(&["v=2"]).run().code(1);
    stage.give("mended");
    stage.resume(0);
    refused(&stage, &[]).stderr_has("resume::superseded");
    refused(&stage, &["--even-if-superseded"]).stderr_has("required");
    let refusal = refused(&stage, &[first["run"].as_str().unwrap()]);
    follow(&stage, &refusal, "--even-if-superseded").success();
    assert_eq!(stage.notes("host1"), "2, 1");
}

#[test]
fn only_a_real_run_of_the_same_plan_on_the_same_hosts_supersedes() {
    let stage = Stage::new(2, VERSIONED);
    stage.command(&["v=1", "--only", "host1"]).run().code(1);
    stage.give("mended");
    stage.project.write("other.yaml", stage.project.read("plan.yaml"));
    stage.project.run(["run", "other.yaml", "v=other"]).success();
    stage.command(&["v=dry", "--dry-run"]).run().success();
    stage.command(&["v=2", "--only", "host2"]).run().success();
    stage.resume(0);
    assert_eq!(stage.notes("host1"), "other, 1");
}

#[test]
fn a_look_with_exec_does_not_take_the_plans_place() {
    let stage = Stage::new(1, VERSIONED);
    stage.command(&["v=1"]).run().code(1);
    let look = format!("test -e {}", stage.shared("mended").display());
    stage.project.run(["exec", "all", "--", &look]).code(1);
    stage.give("mended");
    stage.resume(0);
    assert_eq!(stage.notes("host1"), "1");
}

#[test]
fn a_changed_template_is_an_edit() {
    let send = "{id: send, template: {src: app.j2, dest: '{{ host.vars.to }}'}}";
    for (flag, first) in [("--redo", "new\n"), ("--keep", "old\n"), ("--accept-edits", "old\n")] {
        let stage =
            Stage::new(2, &format!("targets: all\nconcurrency: 1\nsteps: [{send}, {MENDED}]"));
        let files = ["one", "two"].map(|name| stage.shared(name));
        let vars = files.each_ref().map(|file| format!("to={}", file.display()));
        stage.set_vars(&vars.each_ref().map(String::as_str));
        stage.project.write("app.j2", "old\n");
        stage.run(1);
        stage.give("mended");
        stage.project.write("app.j2", "new\n");
        let refusal = refused(&stage, &[]).stderr_has("depends on the file app.j2");
        follow(&stage, &refusal, flag).success();
        assert_eq!(files.map(|file| stage.project.read(file)), [first, "new\n"]);
    }
}

#[test]
fn all_that_decides_what_a_step_does_counts_as_an_edit() {
    let files = [
        ("plan.yaml", "X: one", "X: two", "`env`"),
        ("plan.yaml", "cwd: /tmp", "cwd: /", "`cwd`"),
        ("plan.yaml", "shell: sh", "shell: bash", "`shell`"),
        ("plan.yaml", "cwd: /tmp", "cwd: /tmp, sudo: true", "`sudo`"),
        ("inner.yaml", "default: one", "default: two", "`params.p`"),
        ("inner.yaml", "v: one", "v: two", "`vars.v`"),
        ("host_vars/host1.yaml", "port: 1", "port: 2", "`host.vars.port`"),
    ];
    let group = "{env: {X: one}, cwd: /tmp, shell: sh, steps: [{plan: inner.yaml}]}";
    let stage = Stage::new(1, &plan(&[group, MENDED]));
    stage.project.write(
        "inner.yaml",
        "params: {p: {default: one}}\nvars: {v: one}\n\
         steps: [{run: 'note {{ params.p }} {{ vars.v }} {{ host.vars.port }}'}]",
    );
    stage.project.write("host_vars/host1.yaml", "port: 1\nunread: 1");
    stage.run(1);
    for (file, from, to, name) in files {
        let text = stage.project.read(file);
        stage.project.write(file, text.replace(from, to));
        refused(&stage, &[]).stderr_has(&format!("depends on {name}"));
        stage.project.write(file, text);
    }
    stage.project.write("host_vars/host1.yaml", "port: 1\nunread: 2");
    stage.give("mended");
    stage.resume(0);
    assert_eq!(stage.notes("host1"), "one one 1");
}

#[test]
#[ignore = "needs an SSH fleet"]
fn a_host_that_is_another_machine_now_needs_a_decision() {
    for (flag, notes) in [("--restart", "first, last"), ("--accept-edits", "last")] {
        let steps = ["{run: note first}", MENDED, "{run: note last}"];
        let stage = Stage::over_ssh(2, &plan(&steps));
        stage.run(1);
        stage.give("mended");
        let inventory = stage.fleet.inventory();
        let second = inventory.lines().nth(1).unwrap().replacen("host2", "host1", 1);
        stage.project.write("inventory.ini", second);
        let refusal = refused(&stage, &[]).stderr_has("host1 is not the machine");
        follow(&stage, &refusal, flag).success();
        assert_eq!([stage.notes("host1"), stage.notes("host2")], ["first", notes]);
    }
}

#[test]
#[ignore = "needs an SSH fleet"]
fn a_new_host_key_at_the_same_address_is_another_machine() {
    let fleet = Fleet::builder().host_keys(&[KeyType::Ed25519, KeyType::Ecdsa]).start();
    let stage = Stage::on(fleet, &plan(&["{run: note first}", MENDED]));
    let known = stage.project.read(stage.fleet.known_hosts());
    let trust = |kind: &str| {
        let lines = known.lines().filter(|line| line.contains(kind));
        stage.project.write(stage.fleet.known_hosts(), lines.collect::<Vec<_>>().join("\n"));
    };
    trust("ssh-ed25519");
    stage.run(1);
    trust("ecdsa-");
    refused(&stage, &[]).stderr_has("resume::host_changed").stderr_matches(r"\+ .*SHA256:");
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
