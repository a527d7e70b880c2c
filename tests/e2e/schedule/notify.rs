//! `notify`, for runs started by hand.

use serde_json::{Value, json};
use sortie_fleet::Fleet;
use sortie_tests::Project;

use super::lines;
use super::receiver::{Receiver, TOKEN};

fn project(receiver: &Receiver, notify: &str) -> Project {
    Project::new().env("HOOK", &receiver.url).plan(&format!(
        "
        targets: localhost
        params: {{code: {{default: 0}}}}
        secrets: {{hook: {{env: HOOK}}}}
        notify: {notify}
        steps: [{{run: 'exit {{{{ params.code }}}}', read_only: true}}]
        "
    ))
}

#[test]
fn a_failure_and_the_recovery_after_it_are_told_and_a_dry_run_by_hand_is_not() {
    let receiver = Receiver::start(&[]);
    let project = project(&receiver, "{webhook: '{{ secrets.hook }}'}");
    project.run(["run", "plan.yaml"]).success();
    let failed = project.run(["run", "plan.yaml", "code=1", "--json"]).code(1).json();
    project.run(["run", "plan.yaml", "--dry-run"]).success();
    project.run(["run", "plan.yaml", "code=1", "--dry-run"]).code(1);
    project.run(["run", "./plan.yaml"]).success();
    project.run(["run", "plan.yaml"]).success();

    let bodies = receiver.bodies();
    let told: Vec<_> = bodies.iter().map(|body| body["when"].clone()).collect();
    assert_eq!(told, [json!(["failure"]), json!(["recovery", "success"])]);
    let run = failed["run"].as_str().unwrap();
    assert_eq!((&bodies[0]["run"], &bodies[0]["counts"]), (&json!(run), &json!({"failed": 1})));
    assert_eq!(
        bodies[0]["text"],
        format!("sortie: plan.yaml failed on localhost: 1 failed (run {run})")
    );
}

#[test]
fn a_delivery_is_retried_and_its_failure_is_only_a_warning() {
    let receiver = Receiver::start(&[503, 200, 404]);
    // Written out, the URL is no declared secret, and must stay out of sight all the same.
    let project = project(&receiver, &format!("{{when: success, webhook: '{}'}}", receiver.url));
    project.run(["run", "plan.yaml"]).success().lacks("not delivered");
    assert_eq!(receiver.bodies().len(), 2);
    project
        .run(["run", "plan.yaml", "--events", "-"])
        .success()
        .stderr_has("answered with status 404")
        .lacks(TOKEN);
    assert_eq!(receiver.bodies().len(), 3, "a refusal is final");
}

#[test]
fn a_script_gets_the_body_on_stdin_and_its_complaint_is_masked() {
    let receiver = Receiver::start(&[]);
    let notify = "[{when: [failure, change], run: 'cat >>bodies; echo {{ run.status }} >status'}, \
                  {run: 'echo {{ secrets.hook }} is down >&2; false'}]";
    let project = project(&receiver, notify);
    project.run(["run", "plan.yaml"]).success();
    assert!(!project.exists("bodies"), "nothing failed or changed");
    project.run(["run", "plan.yaml", "code=3"]).code(1).stderr_has("*** is down").lacks(TOKEN);
    let bodies: Vec<Value> =
        lines(&project, "bodies").iter().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!((bodies.len(), &bodies[0]["status"]), (1, &json!("failed")));
    assert_eq!(project.read("status"), "failed\n");
}

#[test]
fn what_a_host_printed_stays_text_and_secrets_stay_masked() {
    let (fleet, receiver) = (Fleet::start(1), Receiver::start(&[]));
    let project = Project::new().fleet(&fleet).env("HOOK", &receiver.url).env("PASSWORD", "hunter2-x").file(
        "<!here> @all *.yaml",
        r#"
        targets: all
        secrets: {hook: {env: HOOK}, password: {env: PASSWORD}}
        notify: {webhook: "{{ secrets.hook }}"}
        steps:
          - id: shout
            run: printf '<!channel> "@everyone" \033]0;title\007 %s\n' {{ secrets.password }} >&2; false
        "#,
    );
    project.run(["run", "<!here> @all *.yaml"]).code(1);
    let body = receiver.body("failed").unwrap();
    let (text, failure) = (body["text"].as_str().unwrap(), &body["failures"][0]);
    assert!(text.contains("failed on host1") && !text.contains(['<', '@', '*', '\x1b']), "{text}");
    assert_eq!(failure["step"], "shout");
    let stderr = failure["stderr"].as_str().unwrap();
    assert!(stderr.starts_with("<!channel> \"@everyone\"") && stderr.ends_with("***"), "{stderr}");
    assert!(!stderr.contains(char::is_control) && !body.to_string().contains("hunter2"), "{body}");
}
