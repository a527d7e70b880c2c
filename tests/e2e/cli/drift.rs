//! Drift in the history and in alerts.

use serde_json::json;

use super::local_plan;
use crate::schedule::receiver::Receiver;

const STEPS: &str = "
steps:
  - {id: same, file: {path: ., state: directory}}
  - id: files
    steps:
      - {id: conf, copy: {content: new, dest: '{{ host.name }}.conf'}}
      - {id: extra, name: 'make: extra', foreach: [a], file: {path: extra, state: directory}, if: host.name == 'web02'}
";

#[test]
fn the_history_shows_a_dry_runs_drift() {
    let project = local_plan(2, STEPS);
    project.run(["run", "plan.yaml", "--dry-run", "--fail-on-change"]).code(3);
    project.run(["runs"]).success().stdout_matches(r" drift +\S+ +plan.yaml \(dry run\)");
    let listed = project.run(["runs", "--json"]).success().json();
    assert_eq!((&listed[0]["status"], &listed[0]["drift"]), (&json!("ok"), &json!(true)));
    project.run(["show"]).success().stdout_matches(r"^Dry run \w+: drift\n");
    project.run(["report"]).success().stdout_has(r#"data-state="drift">drift<"#);

    project.run(["run", "plan.yaml"]).success();
    project.run(["run", "plan.yaml", "--dry-run", "--fail-on-change"]).success();
    project.run(["runs", "-n", "2"]).success().lacks("drift");
    project.run(["show"]).success().stdout_matches(r"^Dry run \w+: ok\n");
}

#[test]
fn an_alert_names_the_hosts_and_steps_that_drifted() {
    let receiver = Receiver::start(&[]);
    let header =
        format!("schedule: {{every: 1s, dry_run: true}}\nnotify: {{webhook: '{}'}}", receiver.url);
    let project = local_plan(5, &format!("{header}{STEPS}"));
    project.write("web01.conf", "new");
    let mut daemon = project.sortie(["schedule", "run"]).spawn();
    let place = "on web02, web03, web04 and 1 more, in conf, make: extra";
    daemon.wait_for_output(place);
    let body = receiver.body("drift").unwrap();
    let run = body["run"].as_str().unwrap();
    assert_eq!(
        body["text"],
        format!("sortie: plan.yaml found drift {} (run {run})", place.replace(':', ""))
    );
    assert_eq!(
        body["drift"][0],
        json!({"host": "web02", "steps": ["conf", "extra"], "titles": ["conf", "make: extra"]})
    );
    assert_eq!(body["drift"][3], json!({"host": "web05", "steps": ["conf"], "titles": ["conf"]}));
    project.run(["schedule", "list"]).success().stdout_matches(&format!("drift .*{place}"));
}
