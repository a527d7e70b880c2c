//! A controller that is frozen past its lease, and wakes up after somebody else has its run.

use sortie_fleet::{Fleet, wait_until};
use sortie_tests::Signal;

use super::Team;

/// Alice's commands are in the journal, but are held up on their way to the host until Bob has finished the run.
fn late_commands(before_they_arrive: impl FnOnce(&Team)) -> String {
    let plan = "
        targets: all
        steps:
          - run: note first
          - approve: Go on?
          - run: note second
          - run: note third
    ";
    let team = Team::on(Fleet::builder().own_files().relay().start(), plan);
    let (fleet, bob) = (&team.stage.fleet, &team.bob);
    let (mut running, id) = team.start_until("host1 first");
    running.wait_for_output("Go on?");
    fleet.relay().drop_silently();
    let round_trips = fleet.relay().counts().round_trips;
    bob.run(["approve", &id]).success();
    let sent = "SELECT count(*) FROM sortie.events WHERE event LIKE '%command_sent%'";
    running.wait_until("its commands", || team.sql(sent) == "3");
    // It renews its lease well after it has written them to the connection.
    for _ in 0..2 {
        let expiry = team.sql("SELECT expires_at FROM sortie.leases");
        running
            .wait_until("a renewal", || team.sql("SELECT expires_at FROM sortie.leases") != expiry);
    }
    running.signal(Signal::STOP);
    team.wait_until_interrupted(&id);

    let direct =
        |text: String| text.replace(&fleet.port().to_string(), &fleet.server_port().to_string());
    let address = fleet.host("host1").address();
    bob.write(
        "inventory.ini",
        format!(
            "host1 ansible_host={address} ansible_port={} ansible_user=ops",
            fleet.server_port()
        ),
    );
    bob.write(
        "known_hosts",
        format!("[{address}]:{} {}\n", fleet.server_port(), fleet.host_keys()[0].public),
    );
    bob.write(
        "config",
        format!(
            "UserKnownHostsFile {}\n{}",
            bob.path("known_hosts").display(),
            direct(bob.read(fleet.ssh_config()))
        ),
    );
    bob.run(["resume", &id, "-F", "config", "--accept-edits"]).success();

    before_they_arrive(&team);
    fleet.relay().heal();
    wait_until("the old shell's answer", || fleet.relay().counts().round_trips > round_trips);
    running.signal(Signal::CONT);
    running.wait().code(1).stderr_has("another process has taken over this run");
    assert_eq!(team.runs(&[])[0]["status"], "ok");
    team.stage.notes("host1")
}

#[test]
#[ignore = "needs PostgreSQL"]
fn the_host_refuses_what_a_frozen_controller_had_queued() {
    assert_eq!(late_commands(|_| {}), "first, second, third");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn without_the_fence_on_the_host_a_step_would_run_twice() {
    let notes = late_commands(|team| {
        _ = team.stage.fleet.host("host1").sh("rm /var/tmp/sortie-lock.*.fence")
    });
    assert!(notes.starts_with("first, second, third, second"), "{notes}");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_frozen_controller_goes_on_unless_another_run_with_its_params_has_begun() {
    let team = Team::new(
        1,
        "targets: all\nparams: {v: {default: a}}\nsteps: [{run: note first}, {approve: 'Go on?'}, {run: note second}]",
    );
    for is_overtaken in [false, true] {
        team.stage.clear_log();
        let (mut running, id) = team.start_until("host1 first");
        running.wait_for_output("Go on?");
        running.signal(Signal::STOP);
        team.wait_until_interrupted(&id);
        team.bob.run(["resume", &id, "--dry-run"]).success();
        if is_overtaken {
            let mut other = team.bob.sortie(["run", "plan.yaml"]).spawn();
            other.wait_for_output("Go on?");
            running.signal(Signal::CONT);
            running.wait().code(1).stderr_has("taken over");
        } else {
            let mut beside = team.bob.sortie(["run", "plan.yaml", "v=b"]).spawn();
            beside.wait_for_output("Go on?");
            team.bob.run(["approve", &team.newest()]).success();
            beside.wait().success();
            running.signal(Signal::CONT);
            running.wait_until("its lease", || team.runs(&["--status", "running"]).len() == 1);
            team.bob.run(["approve", &id]).success();
            running.wait().success();
        }
    }
}
