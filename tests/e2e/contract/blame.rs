//! Which step a host's failure is put down to.

use super::local_plan;

#[test]
fn finally_and_notifications_name_the_step_that_failed_the_host() {
    let project = local_plan(
        r#"
        steps:
          - {id: optional, run: exit 2, allow_failure: true}
          - {id: deploy, run: exit 3}
        on_failure:
          - {id: rollback, run: exit 4}
        always:
          - {id: tidy, run: exit 5, allow_failure: true}
        finally:
          - print: "{{ run.hosts.web1.failure.step }}: {{ run.hosts.web1.failure.message }}"
        notify:
          - {when: [failure], run: 'cat >"$HOME/alert"'}
        "#,
    );
    let outcome = project.run(["run", "plan.yaml", "--only", "web1"]).code(1);
    outcome.stdout_has("deploy: the command exited with code 3");
    let alert = project.read(project.home().join("alert"));
    let alert: serde_json::Value = serde_json::from_str(&alert).unwrap();
    assert_eq!(alert["failures"][0]["step"], "deploy", "{alert}");
}

#[test]
fn a_group_that_timed_out_says_so_to_finally() {
    let project = local_plan(
        r#"
        steps:
          - id: slow
            timeout: 1s
            steps: [{run: sleep 600}]
        finally:
          - print: "finally {{ run.hosts.web1.failure.step }}: {{ run.hosts.web1.failure.message }}"
        "#,
    );
    project
        .run(["run", "plan.yaml", "--only", "web1"])
        .code(1)
        .stdout_has("finally slow: timed out after 1s");
}
