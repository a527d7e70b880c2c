//! What a release accepted and stored must work in every later one. See `tests/fixtures/`.

mod format_2;

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::path::PathBuf;

use regex::Regex;
use serde_json::{Value, json};
use sortie_engine::{Event, Journal};
use sortie_fleet::{Fleet, Sudo, require};
use sortie_tests::{Project, Signal, repository};

/// A journal knows its plan by the whole path.
pub const AT_MNT: [&str; 6] =
    ["unshare", "--mount", "sh", "-c", r#"mount --bind . /mnt && exec "$@""#, "sh"];

fn fixture(path: &str) -> PathBuf {
    repository().join("tests/fixtures/format-1").join(path)
}

/// The text of one file, from each format that has it.
fn of_every_format(path: &str) -> String {
    let formats = std::fs::read_dir(repository().join("tests/fixtures")).unwrap();
    formats
        .filter_map(|format| std::fs::read_to_string(format.unwrap().path().join(path)).ok())
        .collect()
}

fn project_from(folder: &str) -> Project {
    let project = Project::new();
    project.command("cp").arg("-R").arg(fixture(folder).join(".")).arg(".").run().success();
    project
}

fn read_json(project: &Project, path: &str) -> Value {
    serde_json::from_str(&project.read(path)).unwrap()
}

/// A document may gain fields, and nothing else.
#[track_caller]
fn assert_holds(now: &Value, then: &Value, path: &str) {
    match (now, then) {
        (Value::Object(now), Value::Object(then)) => {
            for (key, value) in then {
                assert!(now.contains_key(key), "{path}.{key} is gone");
                assert_holds(&now[key], value, &format!("{path}.{key}"));
            }
        }
        (Value::Array(now), Value::Array(then)) if now.len() == then.len() => {
            now.iter()
                .zip(then)
                .for_each(|(now, then)| assert_holds(now, then, &format!("{path}[]")));
        }
        _ => assert_eq!(now, then, "at {path}"),
    }
}

fn serve_no_content() -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            BufReader::new(&stream)
                .lines()
                .map_while(Result::ok)
                .take_while(|line| !line.is_empty())
                .count();
            _ = stream.write_all(b"HTTP/1.0 204 No Content\r\n\r\n");
        }
    });
    port
}

#[test]
#[ignore = "needs an SSH fleet"]
fn the_plan_with_every_key_runs_and_keeps_its_steps_identities() {
    let fleet = Fleet::builder().own_files().sudo(Sudo::NoPassword).start();
    let project = project_from("every-key").fleet(&fleet).file("secret.txt", "second-secret\n");
    project.command(require("age-keygen", "age")).args(["-o", "key"]).run().success();
    project
        .command(require("age", "age"))
        .args(["-e", "-i", "key", "-o", "secret.age"])
        .stdin("fourth-secret")
        .run()
        .success();

    let run = project.sortie([
        "run",
        "plan.yaml",
        "--json",
        "--events",
        "events",
        &format!("port={}", serve_no_content()),
    ]);
    let report = run
        .env("FIXTURE_SECRET", "first-secret")
        .env("SORTIE_AGE_IDENTITY", "key")
        .run()
        .success()
        .lacks("first-secret")
        .json();
    let outputs = json!({
        "command": "word /etc false",
        "tool": "script one",
        "each": ["ok", "skipped"],
        "guarded": "failed",
        "included": "host1 later",
    });
    assert_eq!(report["hosts"]["host1"]["outputs"], outputs);
    assert_eq!(report["finally"]["last"]["value"], "ok ok");
    assert_eq!(project.read("fetched/host1/srv/web/app.conf"), "version = 1.10\nport = 1\n");
    let state = fleet.host("host1").sh(
        "cd /srv/current; stat -c '%a %U %G' .; ls site; cat plain; ls /etc/rc2.d | grep -c app$",
    );
    assert_eq!(state.trim(), "750 app adm\nindex.html\nplain\n1");
    assert_eq!(read_json(&project, "notified.json")["run"], report["run"]);

    let start: Value =
        serde_json::from_str(project.read("events").lines().next().unwrap()).unwrap();
    let steps = start["steps"].as_array().unwrap().iter();
    let identities: Value =
        steps.map(|step| (step["key"].as_str().unwrap(), step["fingerprint"].clone())).collect();
    assert_eq!(
        identities,
        read_json(&project, "steps.json"),
        "a resume would refuse the first release's runs: {identities:#}"
    );
}

#[test]
fn every_key_of_the_schema_is_in_a_fixture() {
    fn gather(schema: &Value, keys: &mut BTreeSet<String>) {
        keys.extend(
            schema
                .get("properties")
                .and_then(Value::as_object)
                .into_iter()
                .flat_map(|known| known.keys().cloned()),
        );
        let inside = schema
            .as_object()
            .into_iter()
            .flat_map(|fields| fields.values())
            .chain(schema.as_array().into_iter().flatten());
        inside.for_each(|part| gather(part, keys));
    }
    let mut keys = BTreeSet::new();
    gather(&Project::new().run(["schema"]).success().json(), &mut keys);
    assert!(keys.len() > 100);
    gather(&Project::new().run(["schema", "--test"]).success().json(), &mut keys);
    let plans = of_every_format("every-key/plan.yaml") + &of_every_format("cases/plan.test.yaml");
    keys.retain(|key| !Regex::new(&format!(r"\b{key}:")).unwrap().is_match(&plans));
    assert_eq!(keys, BTreeSet::new());
}

/// A project with the first release's journal, and what that release showed of the run `name`.
pub fn with_first_journal(name: &str) -> (Project, Value) {
    let project = project_from("journal").file("mended", "").file("log", "");
    project.write(
        project.state().join("journal.db"),
        std::fs::read(fixture("journal/journal.db")).unwrap(),
    );
    let then = read_json(&project, &format!("{name}.json"));
    (project, then)
}

#[test]
fn the_first_journal_opens_whole() {
    for name in ["finished", "failed", "killed"] {
        let (project, then) = with_first_journal(name);
        let id = then["run"].as_str().unwrap();
        assert_holds(&project.run(["show", id, "--json"]).success().json(), &then, name);
        project.run(["runs"]).success().stdout_has(id);
        project.run(["report", id]).success().stdout_has("web2");
    }
}

#[test]
#[ignore = "needs root"]
fn the_first_journals_runs_resume() {
    for (name, expected) in
        [("failed", "last web2 fixed\n"), ("killed", "last web1 fixed\nlast web2 fixed\n")]
    {
        let (project, then) = with_first_journal(name);
        let id = then["run"].as_str().unwrap();
        // All three runs are of one plan.
        let resume = project.sortie(["resume", id, "-c", "1", "--even-if-superseded"]);
        resume.under(AT_MNT).run().success();
        assert_eq!(project.read("log"), expected);
    }
}

#[test]
#[ignore = "needs root"]
fn a_stored_selector_that_would_be_refused_if_typed_keeps_its_meaning() {
    const RUN: &str = "f30e814dbbcb";
    let stored = || {
        let project = project_from("../format-1-selectors").file("fixed", "");
        let journal = std::fs::read(project.path("journal.db")).unwrap();
        project.write(project.state().join("journal.db"), journal);
        project
    };
    for words in [&["run", "saved.plan"][..], &["resume", RUN]] {
        let project = stored();
        project.sortie(words).under(AT_MNT).run().success();
        let mut log: Vec<_> = project.read("log").lines().map(str::to_owned).collect();
        log.sort();
        let expected = "all db2, all web1, all web2, all web3, late db2, late web1, late web2";
        assert_eq!(log.join(", "), expected, "{words:?}");
    }

    let project = stored();
    project.run(["run", "plan.yaml", "late=web"]).code(2).stderr_has("selector::ambiguous");
    let added = "  - {targets: 'db, not canary', print: new}\n";
    project.write("plan.yaml", project.read("plan.yaml") + added);
    project.sortie(["resume", RUN]).under(AT_MNT).run().code(2).stderr_has("`db and not canary`");
}

#[test]
fn every_event_that_a_release_stored_is_read_whole() {
    let project = project_from("journal");
    let path = project.state().join("journal.db");
    project.write(&path, std::fs::read(fixture("journal/journal.db")).unwrap());
    let id = read_json(&project, "finished.json")["run"].as_str().unwrap().to_owned();
    let stored = of_every_format("events.jsonl");
    // They go in as rows of format 1, so that every later migration has to carry them.
    let database = rusqlite::Connection::open(path).unwrap();
    database.execute_batch("BEGIN; DELETE FROM events").unwrap();
    for line in stored.lines() {
        let insert = "INSERT INTO events (run, event) SELECT key, ?2 FROM runs WHERE id = ?1";
        database.execute(insert, [&id, line]).unwrap();
    }
    database.execute_batch("COMMIT").unwrap();

    let mut read = Vec::new();
    let journal = Journal::open(Some(&project.state())).unwrap();
    journal.replay(&id, |event| read.push(serde_json::to_value(event).unwrap())).unwrap();
    assert_eq!(read.len(), stored.lines().count());
    for (now, line) in read.iter().zip(stored.lines()) {
        let then: Value = serde_json::from_str(line).unwrap();
        assert_holds(now, &then, then["event"].as_str().unwrap());
    }
}

#[test]
fn a_dry_run_that_the_first_release_stored_is_listed_with_its_drift() {
    let project = project_from("journal");
    let path = project.state().join("journal.db");
    project.write(&path, std::fs::read(fixture("journal/journal.db")).unwrap());
    let drifted = read_json(&project, "finished.json")["run"].clone();
    let database = rusqlite::Connection::open(path).unwrap();
    let to_dry_runs = "UPDATE runs SET summary = json_set(summary, '$.dry_run', json('true'))";
    database.execute(to_dry_runs, []).unwrap();
    let add_drift = "UPDATE events SET event = json_set(event, '$.result.drift', json('true'))
        WHERE event ->> 'event' = 'task_finished' AND run = (SELECT key FROM runs WHERE id = ?1)";
    database.execute(add_drift, [drifted.as_str()]).unwrap();
    drop(database);

    let runs = project.run(["runs", "--json"]).success().json();
    let with_drift = runs.as_array().unwrap().iter().filter(|run| run["drift"] == true);
    assert_eq!(with_drift.map(|run| &run["id"]).collect::<Vec<_>>(), [&drifted]);
}

#[test]
fn a_scheduler_goes_on_from_what_the_first_release_stored() {
    let project = project_from("scheduled");
    let path = project.state().join("journal.db");
    project.write(&path, std::fs::read(fixture("scheduled/journal.db")).unwrap());
    let moves = [
        "UPDATE scheduled_plans SET id = ?1, owner = ?1, sources = replace(sources, id, ?1)",
        "UPDATE timetables SET plan = ?1",
        "UPDATE firings SET plan = ?1",
        "UPDATE verdicts SET plan = ?1",
    ];
    let database = rusqlite::Connection::open(path).unwrap();
    database.pragma_update(None, "foreign_keys", false).unwrap();
    for sql in moves {
        database.execute(sql, [project.path("plan.yaml").to_str()]).unwrap();
    }
    drop(database);
    let list = project.run(["schedule", "list", "plan.yaml", "--history", "20", "--json"]);
    let history = &list.success().json()[0]["history"];
    assert_holds(history, &read_json(&project, "history.json"), "history");

    // Only the stored version can run now, and only the stored failure makes that a recovery.
    project.write("plan.yaml", "schedule: {every: 2s}\nsteps: [");
    project.write("healthy", "");
    let mut daemon = project.sortie(["schedule", "run", "plan.yaml"]).spawn();
    daemon.wait_for_file("recovered");
    daemon.signal(Signal::TERM);
    daemon.wait();
    assert_eq!(project.read("ran"), "stored\n");
}

#[test]
fn every_kind_of_stored_event_is_in_a_fixture() {
    // The complaint about an unknown kind lists all the known ones.
    let unknown = json!({"at": "2030-01-01T00:00:00Z", "event": "?"});
    let complaint = serde_json::from_value::<Event>(unknown).unwrap_err().to_string();
    let quoted = Regex::new(r"`(\w+)`").unwrap();
    let mut kinds: BTreeSet<_> =
        quoted.captures_iter(&complaint).map(|found| found[1].to_owned()).collect();
    assert!(kinds.remove("task_printed"), "the one kind that is never stored: {complaint}");
    for line in of_every_format("events.jsonl").lines() {
        kinds.remove(serde_json::from_str::<Value>(line).unwrap()["event"].as_str().unwrap());
    }
    assert_eq!(kinds, BTreeSet::new());
}
