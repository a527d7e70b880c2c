//! `sortie serve --git`

use serde_json::json;
use sortie_fleet::{require, wait_until};
use sortie_tests::Signal;

use super::Stage;
use super::client::Server;

/// The project's folder is the repository. Returns the commit.
fn commit(stage: &Stage) -> String {
    let git = |line: &str| {
        stage.project.command(require("git", "git")).args(line.split(' ')).run().success().stdout
    };
    for line in ["init -q", "add -A", "-c user.name=t -c user.email=t@example.com commit -qm edit"]
    {
        git(line);
    }
    git("rev-parse HEAD").trim().to_owned()
}

fn serve(stage: &Stage) -> Server<'_> {
    Server::start(
        &stage.project,
        &["--git", ".", "plans", "--poll", "100ms", "--listen", "127.0.0.1:0"],
    )
}

fn put_in_force(stage: &Stage, server: &Server, file: &str, text: &str) -> String {
    stage.project.write(file, text);
    let commit = commit(stage);
    wait_until("the commit", || server.owner().list("/api/plans")[0]["commit"] == commit);
    commit
}

#[test]
#[ignore = "needs root, git and curl"]
fn a_run_keeps_its_commit_and_a_preview_ends_with_its_own() {
    let stage = Stage::new();
    let first = commit(&stage);
    let server = serve(&stage);
    let owner = server.owner();
    let preview = owner.launch(json!({"plan": "held.yaml", "dry_run": true}));
    owner.wait_for_status(&preview, "ok");
    let run = owner.launch(json!({"plan": "held.yaml"}));
    stage.wait_until_held();
    for word in ["two", "three", "four"] {
        put_in_force(&stage, &server, "README", word);
    }
    owner
        .post("/api/runs", json!({"plan": "held.yaml", "preview": preview}))
        .is(409)
        .has("another commit");
    put_in_force(&stage, &server, "plans/held.yaml", "{targets: all, steps: [{run: 'false'}]}");
    server.signal_runs(Signal::KILL);
    stage.touch("go");
    owner.wait_for_status(&run, "ok");
    stage.assert_each_step_ran_once();
    let listed = owner.list("/api/runs?plan=plans/held.yaml");
    assert_eq!((listed.len(), &listed[0]["git"]["commit"]), (2, &json!(first)));
    owner.get("/host?host=web1").has(&first).has("plans&#x2f;held.yaml");

    stage.project.write("plans/held.yaml", "targets: all\nsteps: [{runn: x}]");
    commit(&stage);
    wait_until("the rejection", || {
        owner.get("/plans").body.contains("The latest commit is not in force")
    });
}

#[test]
#[ignore = "needs root, git and curl"]
fn a_resume_takes_the_fix_that_was_pushed() {
    let stage = Stage::new().with("sortie.toml", "project = 'fleet'");
    commit(&stage);
    let server = serve(&stage);
    let run = server.owner().launch(json!({"plan": "fails.yaml"}));
    server.owner().wait_for_status(&run, "failed");
    let fixed = stage.project.read("plans/fails.yaml").replace("test -e", "test ! -e");
    put_in_force(&stage, &server, "plans/fails.yaml", &fixed);
    server.owner().post(&format!("/api/runs/{run}/resume"), json!({})).is(200);
    server.owner().wait_for_status(&run, "ok");
    assert_eq!(stage.notes(), ["first web1", "first web2"]);
}
