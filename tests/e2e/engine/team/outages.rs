//! A run whose database goes away.

use sortie_fleet::{Fleet, Postgres, Relay};
use sortie_tests::Signal;

use super::Team;

const PLAN: &str = "
    targets: all
    steps:
      - run: note first; await-recall; note recalled
      - run: note second
      - {run: note third, unless: note guard; false, timeout: 2s}
";

#[test]
#[ignore = "needs PostgreSQL"]
fn nothing_new_starts_until_the_database_is_back() {
    for is_pooled in [false, true] {
        let server = Postgres::start();
        let port = if is_pooled { server.pooler() } else { server.address().port() };
        let team = Team::through(server, [port, port], Fleet::start(1), PLAN);
        let (mut running, id) = team.start_until("host1 first");
        let mut watching = team.bob.sortie(["show", &id, "--follow"]).spawn();
        watching.wait_for_output("Running");
        team.server.crash();
        running.wait_for_output("nothing new starts until it is back");
        team.stage.wait_for_note(&mut running, "host1 recalled");
        // This outlasts the lease.
        std::thread::sleep(std::time::Duration::from_secs(3));
        assert_eq!(team.stage.notes("host1"), "first, recalled");
        team.server.recover();
        running.wait().success().stderr_has("the journal is back");
        assert_eq!(team.stage.notes("host1"), "first, recalled, second, guard, third");
        watching.wait().success().stdout_has("1 ok");
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_database_that_goes_silent_is_away_too() {
    let server = Postgres::start();
    let relay = Relay::start(server.address());
    let ports = [relay.port(), server.address().port()];
    let team = Team::through(server, ports, Fleet::start(1), PLAN);
    let (mut running, _) = team.start_until("host1 first");
    relay.drop_silently();
    running.wait_for_output("it did not answer within 3 s; running steps go on");
    team.stage.wait_for_note(&mut running, "host1 recalled");
    relay.cut();
    relay.heal();
    running.wait().success();
    assert_eq!(team.stage.notes("host1"), "first, recalled, second, guard, third");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_second_ctrl_c_stops_waiting_and_a_resume_loses_nothing() {
    let team = Team::new(1, PLAN);
    let (mut running, id) = team.start_until("host1 first");
    team.server.crash();
    team.stage.wait_for_note(&mut running, "host1 recalled");
    running.wait_for_output("nothing new starts until it is back");
    // The step's result has arrived once the next is called back.
    std::thread::sleep(std::time::Duration::from_secs(1));
    running.signal(Signal::INT);
    running.wait_for_output("Stopping");
    running.signal(Signal::INT);
    running.wait().code(1).stderr_has("can't reach the journal");
    team.server.recover();
    team.wait_until_interrupted(&id);
    team.bob.run(["resume", &id]).success();
    assert_eq!(team.stage.notes("host1"), "first, recalled, second, guard, third");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_run_stops_once_its_database_has_lost_events_or_is_of_a_newer_format() {
    let plan = "targets: all\nsteps: [{id: a, run: note first; await go}, {if: steps.a.ok, run: note second}]";
    for (change, cause) in [
        ("DELETE FROM sortie.events WHERE key > 1", "has lost events"),
        ("UPDATE sortie.format SET version = 99", "format 99"),
    ] {
        let team = Team::new(1, plan);
        let (running, _) = team.start_until("host1 first");
        team.sql(change);
        team.stage.give("go");
        running.wait().code(1).stderr_has(cause);
        assert_eq!(team.stage.notes("host1"), "first");
    }
}
