//! The journal: shared, replayed, pruned, and out of space.

use std::os::unix::fs::PermissionsExt;

use sortie_fleet::{Fleet, require};
use sortie_tests::Project;

use super::Stage;

#[test]
fn show_replays_to_the_document_that_the_run_printed() {
    let stage = Stage::new(
        2,
        "
        targets: all
        max_failures: 1
        steps:
          - {foreach: [a, b], run: 'echo {{ item }}'}
          - {run: test $FLEET_HOST = host1, retry: {attempts: 2, delay: 10ms}}
    ",
    );
    let printed = stage.run(1);
    assert_eq!(stage.project.run(["show", "--json"]).json(), printed);
    assert_eq!(stage.project.state().metadata().unwrap().permissions().mode() & 0o777, 0o700);
}

#[test]
fn many_first_runs_share_one_journal() {
    let project = Project::new();
    let runs: Vec<_> = (0..8)
        .map(|n| {
            project.sortie(["exec", "localhost", "--json", "--", &format!("echo {n}")]).spawn()
        })
        .collect();
    for run in runs {
        let printed = run.wait().success().json();
        assert_eq!(
            project.run(["show", "--json", printed["run"].as_str().unwrap()]).json(),
            printed
        );
    }
}

#[test]
#[ignore = "needs git"]
fn a_run_records_its_commit_and_whether_the_tree_was_dirty() {
    let project = Project::new().plan("targets: localhost\nsteps: [{print: hello}]");
    let git = |args: &[&str]| {
        project
            .command(require("git", "git"))
            .args(["-c", "user.name=t", "-c", "user.email=t@example.com"])
            .args(args)
            .run()
            .success()
    };
    git(&["init"]);
    git(&["add", "."]);
    git(&["commit", "-m", "Add a plan"]);
    let start = || {
        project.sortie(["run", "plan.yaml", "--events", "-"]).run().success().json_lines().remove(0)
    };
    assert_eq!(
        start()["git"],
        serde_json::json!({"commit": git(&["rev-parse", "HEAD"]).stdout.trim(), "dirty": false})
    );
    project.write("plan.yaml", project.read("plan.yaml") + "\n# edited\n");
    assert_eq!(start()["git"]["dirty"], true);
}

#[test]
#[ignore = "needs an SSH fleet"]
fn old_runs_are_pruned_and_only_then_do_their_spools_go() {
    let stage = Stage::on(
        Fleet::builder().own_files().start(),
        "targets: all\nsteps: [{run: note began; await go}]",
    );
    let spools = || stage.spools().lines().count();
    let mut running = stage.spawn();
    stage.wait_for_note(&mut running, "host1 began");
    running.kill();
    stage.give("go");
    stage.project.write("sortie.toml", "keep_days = 0\nkeep_runs = 1\n");
    let ids: Vec<_> = (0..2).map(|_| stage.run(0)["run"].as_str().unwrap().to_owned()).collect();
    stage.project.run(["show", &ids[0]]).code(2);
    stage.project.run(["runs"]).stdout_has(&ids[1]).stdout_has("interrupted");
    assert_eq!(spools(), 1);
    stage.project.run(["runs", "--prune"]).success();
    stage.project.run(["runs"]).stdout_has(&ids[1]).lacks("interrupted");
    assert_eq!(spools(), 0);
}

#[test]
#[ignore = "needs root"]
fn a_full_disk_on_the_controller_stops_new_work_and_damages_no_history() {
    let stage = Stage::new(
        1,
        "
        targets: all
        steps:
          - {id: first, run: note first; await go; seq 100000}
          - {if: steps.first.ok, run: note second}
    ",
    );
    // The state folder is a small filesystem that only this script sees.
    stage.project.write(
        "scene",
        r#"#!/bin/sh -eu
        mkdir "$SORTIE_STATE_DIR"; mount -t tmpfs -o size=8m tmpfs "$SORTIE_STATE_DIR"
        "$1" exec localhost --json -- echo history >before.json
        "$1" run plan.yaml 2>run.log & run=$!
        until grep -q first "$FLEET_SHARED/log"; do sleep 0.05; done
        cat /dev/zero >"$SORTIE_STATE_DIR/filler" 2>/dev/null || true
        : >"$FLEET_SHARED/go"
        wait $run || echo "run $?"
        "$1" run plan.yaml 2>/dev/null || echo "refused $?"
        cat "$FLEET_SHARED/log"
        rm "$SORTIE_STATE_DIR/filler"
        "$1" show --json "$(grep -oE '[0-9a-f]{12}' before.json | head -n 1)" | cmp - before.json
        "$1" resume -q
    "#,
    );
    let scene =
        stage.project.command("unshare").args(["--mount", "./scene"]).arg(sortie_tests::binary());
    scene.run().success().stdout_is("run 1\nrefused 2\nhost1 first\n");
    assert!(stage.project.read("run.log").contains("full"), "{}", stage.project.read("run.log"));
    assert_eq!(stage.notes("host1"), "first, second");
}
