//! A run belongs to the journal, whatever happens to its server or its process.

use serde_json::json;
use sortie_fleet::{Fleet, Postgres, wait_until};
use sortie_tests::{Browser, Project, Signal};

use super::Stage;
use super::client::{Server, events};

#[test]
#[ignore = "needs root and Chromium"]
fn after_a_kill_the_page_and_the_stream_catch_up_and_each_step_has_run_once() {
    let stage = Stage::new();
    let (server, token) = (stage.serve(), stage.token("ci", &["--role", "operator"]));
    let (run, address) =
        (server.client(&token).launch(json!({"plan": "held.yaml"})), server.address());
    let path = format!("/api/runs/{run}/events");
    let (mut watcher, mut browser) =
        (server.client(&token).curl(&path).spawn(), Browser::start(&stage.project));
    browser.open(&format!("{}&next=/runs/{run}", server.link()));
    browser.wait_for_text("#outputs", "still hello");
    watcher.wait_for_output("task_finished");

    server.crash();
    browser.wait_for_text("#connection", "can't be reached");
    let mut seen = events(&watcher.wait().stdout);
    stage.touch("go");
    wait_until("the run to go on by itself", || stage.notes().len() == 6);
    let server = Server::start(&stage.project, &["plans", "--listen", &address]);
    browser.wait_for_text("#summary", "2 ok");
    browser.wait_until(
        "document.querySelectorAll('#grid [data-state=changed]').length === 6 && connection.hidden",
    );

    let resumed =
        server.client(&token).header(&format!("Last-Event-ID: {}", seen.last().unwrap().0));
    seen.extend(events(&resumed.get(&path).body));
    assert_eq!(seen, events(&server.client(&token).get(&path).body));
    assert_eq!(seen.last().unwrap().1["event"], "run_finished");
    stage.assert_each_step_ran_once();
}

#[test]
#[ignore = "needs root and curl"]
fn the_next_server_resumes_a_run_whose_process_died_with_the_last_as_it_was_planned() {
    let stage = Stage::new();
    let (mut server, token) = (stage.serve(), stage.token("ci", &["--role", "operator"]));
    let run = server.client(&token).launch(json!({"plan": "held.yaml"}));
    stage.wait_until_held();
    server.process.signal(Signal::STOP);
    server.signal_runs(Signal::KILL);
    server.crash();
    stage.project.write(
        "plans/held.yaml",
        stage.project.read("plans/held.yaml").replace("echo after", "echo edited"),
    );
    stage.touch("go");
    let server = stage.serve();
    server.client(&token).get(&format!("/api/runs/{run}/events")).has("run_finished");
    server.client(&token).wait_for_status(&run, "ok");
    stage.assert_each_step_ran_once();
    assert_eq!(server.client(&token).list("/api/runs")[0]["user"], "ci@token");
}

#[test]
#[ignore = "needs root and curl"]
fn a_run_that_somebody_stopped_stays_stopped() {
    let stage = Stage::new().with("plans/also.yaml", super::ASKS);
    let server = stage.serve();
    let owner = server.owner();
    let signalled = owner.launch(json!({"plan": "asks.yaml"}));
    owner.wait_for_question(&signalled);
    server.signal_runs(Signal::TERM);
    owner.wait_for_status(&signalled, "interrupted");
    let cancelled = owner.launch(json!({"plan": "also.yaml"}));
    stage.project.run(["cancel", &cancelled]).success();
    owner.wait_for_status(&cancelled, "interrupted");

    // Once this run is back, the server has looked at the other two as well.
    let crashed = owner.launch(json!({"plan": "held.yaml"}));
    stage.wait_until_held();
    server.signal_runs(Signal::KILL);
    stage.touch("go");
    owner.wait_for_status(&crashed, "ok");
    assert_eq!(owner.list("/api/runs?status=interrupted").len(), 2);
    assert!(owner.audit().iter().any(|line| line.ends_with(" cancel plans/also.yaml")));
}

#[test]
#[ignore = "needs PostgreSQL and curl"]
fn with_postgresql_another_server_shows_a_run_and_takes_it_over_but_not_another_project() {
    let (stage, database) = (Stage::on(Fleet::start(2)), Postgres::start());
    let url = Postgres::url("alice", database.pooler(), &database.create_database());
    let member = |project: Project, name: &str| {
        let project = project.env("SORTIE_JOURNAL", &url).env("SORTIE_LEASE_SECONDS", "2");
        project.file("sortie.toml", &format!("project = '{name}'"))
    };
    let stage = Stage { project: member(stage.project, "fleet"), ..stage };
    let checkout = |name| {
        member(Project::new().fleet(&stage.fleet), name).file("plans/held.yaml", super::HELD)
    };
    let (second, staging) = (checkout("fleet"), checkout("staging"));
    let [mut first, second, staging] = [&stage.project, &second, &staging]
        .map(|it| Server::start(it, &["plans", "--listen", "127.0.0.1:0"]));
    let token = stage.token("ci", &["--role", "operator", "--plan", "plans/held.yaml"]);
    let run = first.client(&token).launch(json!({"plan": "held.yaml"}));
    let watcher = second.client(&token).curl(&format!("/api/runs/{run}/events")).spawn();
    wait_until("live output", || {
        second.client(&token).get(&format!("/runs/{run}")).is(200).body.contains("still hello")
    });
    staging.client(&token).get("/api/runs").is(401);
    staging.owner().post(&format!("/api/runs/{run}/cancel"), json!({})).is(404);
    assert_eq!(staging.owner().list("/api/runs").len(), 0);
    staging.owner().get("/audit").is(200).lacks("ci@token");

    stage.wait_until_held();
    first.process.signal(Signal::STOP);
    first.signal_runs(Signal::KILL);
    first.crash();
    stage.touch("go");
    second.client(&token).wait_for_status(&run, "ok");
    stage.assert_each_step_ran_once();
    assert_eq!(events(&watcher.wait().stdout).last().unwrap().1["event"], "run_finished");
    second.client(&token).get("/host?host=host1").is(200).has("ci@token").has("echo after");
}
