//! What the daemon tells when a plan does not run as its author expects.

use serde_json::{Value, json};
use sortie_tests::{Project, Signal};

use super::receiver::Receiver;
use super::{local_plan, start_daemon};

fn plan(receiver: &Receiver, schedule: &str) -> String {
    format!("notify: {{webhook: '{}'}}\n{}", receiver.url, local_plan(schedule, "true"))
}

fn reason(body: &Value) -> &str {
    body["reason"].as_str().unwrap()
}

#[test]
#[ignore = "slow"]
fn a_rejected_edit_and_a_new_plan_that_never_compiled_are_told_once() {
    let (receiver, project) = (Receiver::start(&[]), Project::new());
    let good = plan(&receiver, "{every: 1s}");
    project.write("inventory.ini", "[web]\nweb1 ansible_connection=local\n");
    project.write("old.yaml", &good);
    let mut daemon = start_daemon(&project, &[]);
    project.write("old.yaml", "steps: [unclosed");
    daemon.wait_until("the first alert", || !receiver.bodies().is_empty());
    project.write("old.yaml", good.replace("steps:", "stepz:"));
    daemon.wait_for_output("stepz");
    project.write("new.yaml", good.replace("localhost", "wbe"));
    daemon.wait_until("the second", || receiver.bodies().iter().any(|it| it["plan"] == "new.yaml"));

    // The last good version has gone on succeeding, which is no recovery.
    let [old, new] = &receiver.bodies()[..] else { panic!("{:?}", receiver.bodies()) };
    assert_eq!(old["text"], "sortie: old.yaml is not scheduled in its latest version");
    assert!(reason(old).contains("old.yaml:1") && reason(new).contains("wbe"), "{old} {new}");
    for body in [old, new] {
        assert_eq!((&body["status"], &body["when"]), (&json!("rejected"), &json!(["failure"])));
    }
}

#[test]
fn a_missing_secret_is_told() {
    let (receiver, project) = (Receiver::start(&[]), Project::new());
    project.write("plan.yaml", plan(&receiver, "{every: 1s}") + "secrets: {key: {env: KEY}}\n");
    let mut daemon = start_daemon(&project, &[]);
    daemon.wait_until("the alert", || receiver.body("invalid").is_some());
    let body = receiver.body("invalid").unwrap();
    assert!(
        reason(&body).contains("`KEY` is not set") && body["scheduled_at"].is_string(),
        "{body}"
    );
}

#[test]
fn a_firing_that_gets_no_process_and_a_journal_that_fails_are_told() {
    let (receiver, project) = (Receiver::start(&[]), Project::new());
    project.write("plan.yaml", plan(&receiver, "{every: 1s}"));
    std::fs::create_dir(project.path("here")).unwrap();
    let daemon = project.sortie(["schedule", "run"]).arg(project.path("plan.yaml"));
    let mut daemon = daemon.current_dir(project.path("here")).spawn();
    daemon.wait_for_output("started; plans with a schedule");
    std::fs::remove_dir(project.path("here")).unwrap();
    daemon.wait_until("the alert", || {
        receiver.bodies().iter().any(|body| {
            body["status"] == "invalid" && reason(body).contains("can't start a process")
        })
    });

    // The daemon makes the folder again whenever it finds none.
    let locks = project.state().join("locks");
    daemon.wait_until("a file in place of the locks", || {
        _ = std::fs::remove_dir_all(&locks);
        std::fs::write(&locks, "").is_ok()
    });
    daemon.wait_until("the next alert", || receiver.body("stalled").is_some());
    assert!(reason(&receiver.body("stalled").unwrap()).contains("locks"));
}

#[test]
fn a_journal_that_a_newer_release_has_migrated_is_told_and_left_alone() {
    // The second is told long before its next firing.
    for schedule in ["{every: 1s}", "{cron: '0 0 29 2 *'}"] {
        let (receiver, project) = (Receiver::start(&[]), Project::new());
        project.write("plan.yaml", plan(&receiver, schedule));
        let mut daemon = start_daemon(&project, &[]);
        let journal = rusqlite::Connection::open(project.state().join("journal.db")).unwrap();
        let commits =
            || journal.pragma_query_value(None, "data_version", |row| row.get::<_, i64>(0));
        journal.pragma_update(None, "user_version", 99).unwrap();
        let before = commits();
        daemon.wait_until("the alert", || receiver.body("stalled").is_some());
        assert!(reason(&receiver.body("stalled").unwrap()).contains("format 99"));
        daemon.signal(Signal::TERM);
        daemon.wait().success().stderr_has("nothing can start: a newer sortie");
        assert_eq!(commits(), before);
    }
}
