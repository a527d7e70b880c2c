//! Lost connections, dead controllers and dead hosts.

use sortie_fleet::{Fleet, Mount, Sudo};

use super::{Stage, statuses, step};

const HELD: &str = "
    targets: all
    steps:
      - {id: held, run: note began; await go; note ended; echo result}
      - run: note queued
      - run: note read {{ steps.held.stdout }}
    on_failure: [{run: note undo}]
";

#[test]
#[ignore = "needs an SSH fleet"]
fn a_cut_connection_is_reattached_without_a_word() {
    let stage = Stage::on(Fleet::builder().own_files().relay().start(), HELD);
    let mut running = stage.spawn();
    stage.wait_for_note(&mut running, "host1 began");
    stage.fleet.relay().refuse();
    stage.fleet.relay().cut();
    stage.give("go");
    stage.wait_for_note(&mut running, "host1 ended");
    stage.fleet.relay().heal();
    assert_eq!(step(&running.wait().success().json(), "host1", "held")["attempts"], 1);
    assert_eq!(stage.notes("host1"), "began, ended, queued, read result");
    assert_eq!(stage.spools(), "");
}

#[test]
#[ignore = "needs an SSH fleet"]
fn a_step_outlives_its_controller_and_a_resume_collects_it() {
    for finishes_alone in [false, true] {
        let stage = Stage::on(Fleet::builder().own_files().start(), HELD);
        let mut running = stage.spawn();
        stage.wait_for_note(&mut running, "host1 began");
        running.kill();
        let shown = stage.project.run(["show", "--json"]).json();
        assert_eq!(
            (shown["status"].as_str(), statuses(&shown).as_str()),
            (Some("interrupted"), "unknown")
        );
        assert_ne!(stage.spools(), "");

        if finishes_alone {
            stage.give("go");
            stage.wait_alone_for_note("host1 ended");
        }
        let mut resuming = stage.project.sortie(["resume", "--events", "-"]).spawn();
        resuming.wait_for_output("task_started");
        stage.give("go");
        resuming.wait().success();
        assert_eq!(stage.notes("host1"), "began, ended, queued, read result");
        assert_eq!(stage.spools(), "");
    }
}

#[test]
#[ignore = "needs an SSH fleet"]
fn a_host_that_stays_away_is_unknown_until_a_resume_can_ask_it() {
    let stage = Stage::on(Fleet::builder().relay().start(), HELD);
    let mut running = stage.command(&["--reconnect-timeout", "1s"]).spawn();
    stage.wait_for_note(&mut running, "host1 began");
    stage.fleet.relay().refuse();
    stage.fleet.relay().cut();
    assert_eq!(statuses(&running.wait().code(1).json()), "unknown");
    assert_eq!(
        statuses(&stage.project.run(["resume", "--json", "--rerun-unknown"]).code(1).json()),
        "unknown"
    );
    stage.give("go");
    stage.fleet.relay().heal();
    stage.resume(0);
    assert_eq!(stage.notes("host1"), "began, ended, queued, read result");
}

#[test]
#[ignore = "needs an SSH fleet"]
fn a_host_that_dies_mid_step_is_unknown_and_nothing_is_rerun_unasked() {
    let stage = Stage::on(
        Fleet::builder().own_files().start(),
        &HELD.replace("id: held,", "id: held, retry: 3,"),
    );
    let mut running = stage.spawn();
    stage.wait_for_note(&mut running, "host1 began");
    stage.fleet.host("host1").reboot();
    stage.give("go");
    assert_eq!(step(&running.wait().code(1).json(), "host1", "held")["status"], "unknown");
    assert_eq!(statuses(&stage.resume(1)), "unknown");
    assert_eq!(stage.notes("host1"), "began");
    stage.project.run(["resume", "--rerun-unknown"]).success();
    assert_eq!(stage.notes("host1"), "began, began, ended, queued, read result");
}

#[test]
#[ignore = "needs an SSH fleet"]
fn an_idempotent_step_is_started_again_when_its_host_comes_back() {
    let stage = Stage::on(
        Fleet::builder().own_files().start(),
        "
        targets: all
        steps: [{run: note began; await go, idempotent: true}, {if: 'true', run: note next}]
    ",
    );
    let mut running = stage.spawn();
    stage.wait_for_note(&mut running, "host1 began");
    stage.fleet.host("host1").reboot();
    stage.give("go");
    running.wait().success();
    assert_eq!(stage.notes("host1"), "began, began, next");
}

#[test]
#[ignore = "needs an SSH fleet"]
fn a_full_disk_on_a_host_still_lets_rm_run() {
    let stage = Stage::on(
        Fleet::builder().own_files().sudo(Sudo::NoPassword).start(),
        "targets: all\nsteps: [{run: rm /srv/junk, sudo: true}]",
    );
    let host = stage.fleet.host("host1");
    host.write("/srv/junk", "x");
    for folder in ["/var/tmp", "/dev/shm", "/root", "/tmp"] {
        host.mount(folder, Mount::Full);
    }
    stage.command(&[]).run().success().stderr_has("can't be reattached");
    assert!(!host.exists("/srv/junk"));
}
