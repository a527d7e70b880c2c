//! What the second release stored. See `tests/fixtures/format-2/`.

use serde_json::{Value, json};
use sortie_fleet::Postgres;
use sortie_tests::Project;

use super::{AT_MNT, assert_holds, project_from, read_json};
use crate::serve::client::Server;

fn team() -> Project {
    project_from("../format-2/team").file("log", "").file("mended", "")
}

fn opens_whole_and_goes_on(project: &Project, then: &Value) {
    let id = |name: &str| then[name]["run"].as_str().unwrap();
    for name in ["finished", "failed", "killed", "preview"] {
        assert_holds(
            &project.run(["show", id(name), "--json"]).success().json(),
            &then[name],
            name,
        );
    }
    let list = project.sortie(["schedule", "list", "timed.yaml", "--history", "20", "--json"]);
    assert_holds(
        &list.under(AT_MNT).run().success().json()[0]["history"],
        &then["firings"],
        "firings",
    );

    for name in ["failed", "killed"] {
        project.run(["resume", id(name), "-c", "1", "--even-if-superseded"]).success();
    }
    assert_eq!(project.read("log"), "last web2 fixed\nlast web1 fixed\nlast web2 fixed\n");

    let server = Server::start(project, &["plan.yaml", "--listen", "127.0.0.1:0"]);
    let client = server.client(then["token"].as_str().unwrap());
    assert_holds(&client.list("/api/audit").into(), &then["audit"], "audit");
    let run = client.launch(json!({"plan": "plan.yaml", "preview": id("preview")}));
    assert_eq!(client.wait_for_status(&run, "ok")["hosts"]["web1"]["outputs"]["word"], "previewed");
}

#[test]
#[ignore = "needs root and curl"]
fn the_journal_in_sqlite() {
    let project = team();
    project.write(
        project.state().join("journal.db"),
        std::fs::read(project.path("journal.db")).unwrap(),
    );
    opens_whole_and_goes_on(&project, &read_json(&project, "sqlite.json"));
}

#[test]
#[ignore = "needs PostgreSQL and curl"]
fn the_journal_in_postgresql() {
    let (project, server) = (team(), Postgres::start());
    let dump =
        server.add_file("dump.sql", &format!("SET ROLE team;\n{}", project.read("postgres.sql")));
    let database = server.create_database();
    server.sql(&database, &format!("\\i {}", dump.display()));
    let project =
        project.env("SORTIE_JOURNAL", Postgres::url("alice", server.address().port(), &database));
    opens_whole_and_goes_on(&project, &read_json(&project, "postgres.json"));
}

#[test]
#[ignore = "needs git"]
fn a_lock_keeps_its_commit_and_a_saved_plan_its_library() {
    let project = project_from("../format-2/libraries");
    for plan in ["plan.yaml", "saved.plan"] {
        project.run(["run", plan]).success().stdout_has("pinned");
    }
    project.run(["library", "update"]).success().stdout_has("moves from 524a3b188312");
    project.run(["run", "saved.plan"]).code(2).stderr_has("common:say.yaml");
}

#[test]
fn the_test_file_with_every_key_passes() {
    project_from("../format-2/cases").run(["test"]).success().stderr_has("2 cases passed");
}
