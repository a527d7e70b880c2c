//! `notify`, for runs started by hand.

use serde_json::{Value, json};
use sortie_fleet::{Fleet, require};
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
    let (fleet, receiver) = (Fleet::any(1), Receiver::start(&[]));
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

#[test]
fn the_body_has_these_fields() {
    let receiver = Receiver::start(&[]);
    let project = Project::new().plan(&format!(
        "targets: localhost\nnotify: {{webhook: '{}'}}\nsteps: [{{id: dump, run: 'echo full >&2; exit 3'}}]",
        receiver.url
    ));
    let run = project.run(["run", "plan.yaml", "--json"]).code(1).json()["run"].clone();
    let body = receiver.body("failed").unwrap();
    let failure = json!({
        "host": "localhost", "step": "dump", "message": "the command exited with code 3", "stderr": "full",
    });
    let expected = json!({
        "format": 1,
        "text": format!("sortie: plan.yaml failed on localhost: 1 failed (run {})", run.as_str().unwrap()),
        "plan": "plan.yaml", "status": "failed", "when": ["failure", "change"], "run": run,
        "counts": {"failed": 1}, "changed": true, "dry_run": false,
        "duration_s": body["duration_s"].as_f64().unwrap(),
        "scheduled_at": null, "commit": null, "reason": null, "failures": [failure], "drift": [],
    });
    assert_eq!(body, expected);
}

/// As when cron or a systemd timer calls `sortie run`.
#[test]
fn a_run_that_exits_2_is_a_failure() {
    let receiver = Receiver::start(&[]);
    let project = Project::new().env("HOOK", &receiver.url).plan(
        "
        targets: web
        secrets: {hook: {env: HOOK}, password: {command: 'echo >>asked; cat password'}}
        notify: [{webhook: '{{ secrets.hook }}'}, {when: failure, webhook: '{{ secrets.hook }}'}]
        steps: [{run: 'true', read_only: true}]
        ",
    );
    project.write("inventory.ini", "[web\n");
    project.run(["run", "plan.yaml", "--dry-run"]).code(2);
    project.run(["plan", "plan.yaml"]).code(2);
    project.run(["run", "plan.yaml"]).code(2);
    assert!(!project.exists("asked"), "a secret that `notify` doesn't use may be what hangs");
    project.write("inventory.ini", "[web]\nweb1 ansible_connection=local\n");
    project.run(["run", "plan.yaml"]).code(2);
    project.write("password", "hunter2");
    project.run(["run", "plan.yaml"]).success();

    let bodies = receiver.bodies();
    let told: Vec<_> = bodies.iter().map(|body| json!([body["status"], body["when"][0]])).collect();
    assert_eq!(
        json!(told),
        json!([["invalid", "failure"], ["invalid", "failure"], ["ok", "recovery"]])
    );
    for (body, reason) in bodies.iter().zip(["inventory.ini:1", "can't get the secret `password`"])
    {
        assert!(body["reason"].as_str().unwrap().contains(reason), "{body}");
    }
    let unset = project.sortie(["run", "plan.yaml"]).env_remove("HOOK").run();
    unset.code(2).stderr_has("was not delivered: can't get the secret `hook`");
}

#[test]
#[ignore = "needs openssl"]
fn https_takes_a_trusted_authority_and_the_right_name() {
    let project = Project::new();
    let openssl = |name: &str, more: &str| {
        let arguments = format!(
            "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN={name} \
             -keyout {name}.key -out {name}.pem {more}"
        );
        project
            .command(require("openssl", "openssl"))
            .args(arguments.split_whitespace())
            .run()
            .success();
    };
    openssl("ours", "");
    openssl("other", "");
    openssl(
        "hook",
        "-CA ours.pem -CAkey ours.key -addext basicConstraints=CA:false -addext subjectAltName=IP:127.0.0.1",
    );
    let receiver = Receiver::start_tls(&project.path("hook.pem"), &project.path("hook.key"));
    let project = project.env("HOOK", &receiver.url).plan(
        "
        targets: localhost
        secrets: {hook: {env: HOOK}}
        notify: {when: success, webhook: '{{ secrets.hook }}'}
        steps: [{print: done}]
        ",
    );
    let run = || project.sortie(["run", "plan.yaml"]);
    let trusting = |file: &str| run().env("SSL_CERT_FILE", project.path(file));
    for (invocation, complaint) in [
        (run(), "no trusted authority"),
        (trusting("other.pem"), "no trusted authority"),
        (trusting("missing.pem"), "can't read the trusted certificates"),
        (
            trusting("ours.pem").env("HOOK", receiver.url.replace("127.0.0.1", "localhost")),
            "not valid for name",
        ),
    ] {
        invocation.run().success().stderr_has(complaint).lacks(TOKEN);
    }
    assert!(receiver.bodies().is_empty());
    trusting("ours.pem").run().success().lacks("not delivered");
    assert_eq!(receiver.bodies().len(), 1);
}

#[test]
fn each_chat_service_gets_its_own_body_with_names_as_text() {
    let receivers = ["slack", "discord", "teams"].map(|format| (format, Receiver::start(&[])));
    let entry = |(format, to): &(_, Receiver)| json!({"webhook": to.url, "format": format});
    let plan = json!({
        "targets": "all",
        "inventory": {"all": {"hosts": {"_@everyone_<!here>": {"ansible_connection": "local"}}}},
        "notify": receivers.iter().map(entry).collect::<Vec<_>>(),
        "steps": [{"run": "exit 1"}],
    });
    let failed = Project::new().plan(&plan.to_string()).run(["run", "plan.yaml", "--json"]).code(1);
    let run = failed.json()["run"].as_str().unwrap().to_owned();
    let text = format!("sortie: plan.yaml failed on _?everyone_??here?: 1 failed (run {run})");
    let [slack, discord, teams] = receivers.map(|(_, receiver)| receiver.bodies().remove(0));
    assert_eq!((&slack["text"], &slack["mrkdwn"]), (&json!(text), &json!(false)));
    assert_eq!(
        discord,
        json!({"content": text.replace('_', r"\_"), "allowed_mentions": {"parse": []}, "flags": 4})
    );
    let attachment = &teams["attachments"][0];
    assert_eq!(
        [&teams["type"], &attachment["contentType"], &attachment["content"]["type"]],
        ["message", "application/vnd.microsoft.card.adaptive", "AdaptiveCard"]
    );
    assert_eq!(
        attachment["content"]["body"][0]["inlines"],
        json!([{"type": "TextRun", "text": text}])
    );
}

#[test]
fn a_format_is_a_known_one_and_belongs_to_a_webhook() {
    let receiver = Receiver::start(&[]);
    for (notify, cause) in [
        ("{webhook: '{{ secrets.hook }}', format: irc}", "slack, discord, teams"),
        ("{run: cat, format: slack}", "without `webhook`"),
    ] {
        project(&receiver, notify).run(["check", "plan.yaml"]).code(2).stderr_has(cause);
    }
}
