//! `sortie journal copy`

use sortie_fleet::Postgres;
use sortie_tests::{Project, Signal};

use super::Team;
use crate::compatibility::{AT_MNT, with_first_journal};

#[test]
#[ignore = "needs PostgreSQL"]
fn the_first_releases_failed_run_is_copied_and_resumed_from_another_checkout() {
    let ((project, then), server) = (with_first_journal("failed"), Postgres::start());
    let (id, url) = (
        then["run"].as_str().unwrap(),
        Postgres::url("alice", server.address().port(), &server.create_database()),
    );
    let copy = || project.sortie(["journal", "copy", "local", &url]).under(AT_MNT).run().success();
    copy().stderr_has("Copied 3 runs").stderr_has("name it, and copy again");
    project.write("sortie.toml", "project = \"fleet\"\n");
    copy().stderr_has("Copied 0 runs").lacks("name it");
    let show =
        |journal: &str| project.run(["show", id, "--json", "--journal", journal]).success().json();
    assert_eq!(show(&url), show("local"));

    let resume = || project.sortie(["resume", id, "--journal", &url]);
    resume().run().code(2).stderr_has("resume::superseded");
    resume().arg("--even-if-superseded").run().success();
    assert_eq!(project.read("log"), "last web2 fixed\n");
    copy().stderr_has("Copied 0 runs");
    project.run(["journal", "copy", &url, "local"]).success().stderr_has("Copied 1 run");
    assert_eq!((show("local"), &show("local")["status"]), (show(&url), &"ok".into()));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_copy_keeps_the_order_of_time_and_leaves_out_what_is_going_or_has_diverged() {
    let team = Team::new(1, "targets: all\nsteps: [{run: note in; await go; false}]");
    let (alice, url) =
        (team.alice(), Postgres::url("alice", team.server.address().port(), &team.database));
    let copy = || alice.run(["journal", "copy", "local", &url]);
    copy().code(2).stderr_has("journal::missing");
    let mut running = alice.sortie(["run", "plan.yaml", "--journal", "local"]).spawn();
    team.stage.wait_for_note(&mut running, "host1 in");
    copy().code(1).stderr_has("is still going");
    team.stage.give("go");
    running.wait().code(1);
    team.bob.run(["run", "plan.yaml"]).code(1);
    copy().success();

    let runs = team.runs(&["--plan", "plan.yaml"]);
    assert_eq!(
        runs.iter().map(|run| run["role"].as_str()).collect::<Vec<_>>(),
        [Some("bob"), None]
    );
    let id = runs[1]["id"].as_str().unwrap();
    team.bob.run(["resume", id]).code(2).stderr_has("resume::superseded");
    team.bob.run(["resume", id, "--even-if-superseded"]).code(1);
    alice.run(["resume", id, "--journal", "local"]).code(1);
    copy().code(1).stderr_has("resumed in both journals");

    for is_cancelled in [false, true] {
        team.sql(&format!("UPDATE sortie.runs SET cancelled = {}", u8::from(is_cancelled)));
        alice.run(["journal", "copy", &url, "./backup"]).success();
        let runs = alice.run(["runs", "--json", "--journal", "./backup"]).success().json();
        assert_eq!(runs[0]["cancelled"], is_cancelled);
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_daemon_goes_on_from_copied_schedule_state_in_either_direction() {
    let server = Postgres::start();
    let url = Postgres::url("alice", server.address().port(), &server.create_database());
    let project =
        Project::new().plan("targets: localhost\nschedule: {every: 1s}\nsteps: [{print: a}]");
    let history = |journal: &str| {
        let list =
            project.run(["schedule", "list", "--history", "99", "--json", "--journal", journal]);
        list.success().json()[0]["history"].as_array().unwrap().clone()
    };
    let run_daemon = |journal: &str| {
        let mut daemon = project.sortie(["schedule", "run", "--journal", journal]).spawn();
        daemon.wait_for_output(": ok");
        daemon.signal(Signal::TERM);
        daemon.wait().success();
        history(journal)
    };
    let before = run_daemon("local");
    project.write("sortie.toml", "project = \"fleet\"\n");
    project.run(["journal", "copy", "local", &url]).success();
    assert_eq!(history(&url), before);
    std::thread::sleep(std::time::Duration::from_secs(2));
    let after = run_daemon(&url);
    assert!(
        after.iter().any(|firing| firing["status"] == "missed"),
        "the cursor was copied: {after:?}"
    );
    for _ in 0..2 {
        project.run(["journal", "copy", &url, "./backup"]).success();
        assert_eq!(history("./backup"), after);
    }
}
