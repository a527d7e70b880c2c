//! `run --dry-run`: what runs, what is withheld, and what counts as drift.

use std::fs;

use serde_json::{Value, json};
use sortie_fleet::Fleet;
use sortie_tests::Project;

/// Steps run in the folder that the hosts share with the test.
fn project(fleet: &Fleet, steps: &str) -> Project {
    let plan = format!(
        "targets: all\ncwd: {}\n{}",
        fleet.shared().display(),
        sortie_tests::unindent(steps)
    );
    Project::new().fleet(fleet).plan(&plan)
}

/// The first host's steps.
fn dry_run(project: &Project) -> Value {
    let result = project.run(["run", "plan.yaml", "--dry-run", "--json"]).success().json();
    assert_eq!(result["dry_run"], true);
    result["hosts"]["host1"]["steps"].clone()
}

fn traces(fleet: &Fleet) -> Vec<String> {
    let names = fs::read_dir(fleet.shared())
        .unwrap()
        .map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let mut names: Vec<String> = names.collect();
    names.sort();
    names
}

#[test]
fn guards_and_read_only_steps_run_and_nothing_else_does() {
    let fleet = Fleet::any(1);
    let project = project(
        &fleet,
        r#"
        steps:
          - {id: look, run: touch looked; echo 7, read_only: true}
          - {id: plain, run: "touch {{ steps.look.stdout }} {{ host.name }}"}
          - {id: next, run: touch next}
          - {id: words, run: [touch, two words]}
          - {id: file, script: touch.sh}
          - {id: guarded, run: touch guarded, unless: touch asked; false}
          - {id: needless, run: touch needless, creates: /}
          - {id: unwanted, run: touch unwanted, only_if: "false"}
          - {id: marked, run: touch marked, marker: marker}
          - {id: grouped, marker: group-marker, steps: [{run: touch grouped}]}
          - {id: looped, run: "touch {{ item }}", foreach: [a, b]}
          - {id: away, run: touch away, delegate: localhost}
          - {id: restart, reboot: {command: touch rebooted}}
          - {id: fact, print: "{{ facts.cpus > 0 }} {{ run.dry_run }}"}
        always:
          - {id: tidy, run: touch tidy}
        finally:
          - {id: last, run: 'touch "$FLEET_SHARED/last"'}
        "#,
    )
    .file("touch.sh", "#!/bin/sh\ntouch scripted\n");
    let steps = dry_run(&project);
    assert_eq!(traces(&fleet), ["asked", "looked"]);
    assert_eq!(
        (&steps["look"]["status"], &steps["look"]["changed"]),
        (&json!("ok"), &json!(false))
    );
    assert_eq!(steps["plain"]["command"], "touch 7 host1");
    assert_eq!(steps["words"]["command"], "touch 'two words'");
    assert_eq!(steps["looped"]["items"][1]["command"], "touch b");
    assert_eq!(steps["fact"]["value"], "true true");
    for key in ["plain", "next", "words", "file", "guarded", "marked", "away", "restart", "tidy"] {
        assert_eq!(
            (&steps[key]["status"], &steps[key]["preview"]),
            (&json!("not_run"), &json!("would_run")),
            "{key}"
        );
    }
    for key in ["needless", "unwanted"] {
        assert_eq!(steps[key]["status"], "skipped", "{key}");
    }
}

#[test]
fn nothing_is_waited_for_locked_or_retried() {
    let fleet = Fleet::any(2);
    let project = project(
        &fleet,
        r#"
        steps:
          - wait: 1h
          - wait: {path: never}
          - approve: Go on?
          - {run: touch paused, batches: 1, pause: 1h}
          - {run: touch splayed, splay: 1000h}
          - {run: touch calm, concurrency: 1, busy: touch polled}
          - {run: touch locked, lock: deploy}
          - {id: polled, run: "true", read_only: true, retry: {attempts: 9, delay: 1h, until: "false"}}
          - {id: reached, run: touch reached}
        "#,
    );
    let events = project.run(["run", "plan.yaml", "--dry-run", "--events", "-"]).success();
    events
        .stdout_has("touch reached")
        .lacks("lock_taken")
        .lacks("task_retrying")
        .lacks("approval_requested");
    assert_eq!(traces(&fleet), [""; 0]);
}

#[test]
fn what_depends_on_a_withheld_step_is_not_guessed() {
    let fleet = Fleet::any(2);
    let project = project(
        &fleet,
        r#"
        steps:
          - {id: build, run: touch built, parse: lines}
          - {id: on_output, run: touch a, if: "'x' in steps.build.stdout"}
          - {id: on_change, run: touch b, if: steps.build.changed}
          - {id: on_success, run: touch c, if: steps.build.ok}
          - {id: defaulted, run: "touch {{ steps.build.stdout | default('d') }}"}
          - {id: each, run: "touch {{ item }}", foreach: "{{ steps.build.value }}"}
          - {id: chained, run: touch e, if: steps.on_output.skipped}
          - if: steps.build.changed
            steps: [{id: inner, run: touch f, read_only: true}]
          - {id: probe, run: cat built, read_only: true}
          - {id: claim, assert: {that: steps.build.exit_code == 0}}
          - {id: certain, run: touch g}
        outputs:
          built: "{{ steps.build.stdout }}"
        "#,
    );
    let steps = dry_run(&project);
    for key in [
        "on_output",
        "on_change",
        "on_success",
        "defaulted",
        "each",
        "chained",
        "inner",
        "probe",
        "claim",
    ] {
        assert_eq!(steps[key]["preview"], "decided_at_run_time", "{key}: {:#}", steps[key]);
    }
    assert_eq!(steps["certain"]["preview"], "would_run");
    assert_eq!(traces(&fleet), [""; 0]);
    project
        .run(["run", "plan.yaml", "--dry-run", "--fail-on-change"])
        .success()
        .stdout_has("decided at run time")
        .stdout_matches(r"host\[1-2\] \(2\).*\n.*\$ touch g");
}

#[test]
fn a_probe_that_fails_before_any_withheld_change_is_a_failure() {
    let fleet = Fleet::any(1);
    let project = project(
        &fleet,
        "
        steps:
          - {id: probe, run: 'false', read_only: true}
        on_failure:
          - {run: touch undone}
        ",
    );
    let result =
        project.run(["run", "plan.yaml", "--dry-run", "--fail-on-change", "--json"]).code(1).json();
    assert_eq!(result["hosts"]["host1"]["steps"]["probe"]["status"], "failed");

    project.run(["resume"]).code(2);
    project.run(["resume", result["run"].as_str().unwrap()]).code(2).stderr_has("dry run");
    assert_eq!(traces(&fleet), [""; 0]);
}

#[test]
fn drift_is_a_command_that_its_condition_or_guard_would_let_run() {
    let fleet = Fleet::any(1);
    let cases = [
        ("{run: touch a}", 0),
        ("{run: touch a, creates: /}", 0),
        ("{run: touch a, if: 'false'}", 0),
        ("{run: 'true', read_only: true, if: 'true'}", 0),
        ("{wait: 1h, if: 'true'}", 0),
        ("{approve: Sure, if: 'true'}", 0),
        ("{run: touch a, creates: a}", 3),
        ("{run: touch a, unless: 'false'}", 3),
        ("{run: touch a, only_if: 'true'}", 3),
        ("{run: touch a, marker: a}", 3),
        ("{run: touch a, if: facts.cpus > 0}", 3),
        ("{run: 'touch {{ item }}', foreach: [/, a], creates: '{{ item }}'}", 3),
        ("{steps: [{run: touch a}], creates: a}", 3),
    ];
    for (step, code) in cases {
        let outcome = project(&fleet, &format!("steps: [{step}]")).run([
            "run",
            "plan.yaml",
            "--dry-run",
            "--fail-on-change",
            "--json",
        ]);
        assert_eq!(
            (outcome.status.code(), &outcome.json()["drift"]),
            (Some(code), &json!(code == 3)),
            "{step}\n{outcome}"
        );
    }
    assert_eq!(traces(&fleet), [""; 0]);
}

#[test]
fn a_probe_decides_what_depends_on_its_change() {
    let fleet = Fleet::any(1);
    let project = project(
        &fleet,
        r#"
        steps:
          - {id: config, copy: {content: "port 81\n", dest: app.conf}}
          - {id: restart, run: touch restarted, if: steps.config.changed}
        "#,
    );
    let check = ["run", "plan.yaml", "--dry-run", "--fail-on-change"];
    project.write(fleet.shared().join("app.conf"), "port 80\n");
    project.run(check).code(3).stdout_has("-port 80").stdout_has("+port 81");
    let steps = dry_run(&project);
    assert_eq!(
        (&steps["config"]["preview"], &steps["restart"]["preview"]),
        (&json!("would_change"), &json!("would_run"))
    );
    assert_eq!(project.read(fleet.shared().join("app.conf")), "port 80\n");

    project.write(fleet.shared().join("app.conf"), "port 81\n");
    project.run(check).success();
    assert_eq!(dry_run(&project)["restart"]["status"], "skipped");
    assert_eq!(traces(&fleet), ["app.conf"]);
}

#[test]
fn a_run_mends_the_drift_that_a_dry_run_finds() {
    let fleet = Fleet::any(2);
    let project =
        project(&fleet, "steps: [{run: 'touch {{ host.name }}', creates: '{{ host.name }}'}]");
    let check = ["run", "plan.yaml", "--dry-run", "--fail-on-change"];
    project.run(["run", "plan.yaml", "--fail-on-change"]).code(2);
    project.run(["run", "plan.yaml", "--dry-run"]).success();
    project.run(["run", "plan.yaml", "--only", "host1"]).success();
    project.run(check).code(3).stdout_has("touch host2").lacks("touch host1");
    project.run(["run", "plan.yaml"]).success();
    project.run(check).success();
}
