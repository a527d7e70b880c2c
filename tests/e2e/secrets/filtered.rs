//! A run needs only the secrets that its steps can read.

use sortie_tests::Project;

use super::TELLTALE;

fn project() -> Project {
    Project::new()
        .plan(
            r#"
            targets: localhost
            secrets:
              unset: {env: NOT_SET}
              asked: {command: "exit 1"}
              fetched: {command: "echo FETCHED-XYZZY | tr A-Z a-z"}
              passed: {env: NOT_SET}
              there: {file: there.txt}
            vars: {login: "{{ secrets.unset }} {{ secrets.asked }} {{ secrets.there }} {{ secrets.fetched }}"}
            steps:
              - {id: plain, print: is there-xyzzy fetched-xyzzy}
              - {id: login, print: "{{ vars.login }}"}
              - {id: inner, plan: inner.yaml, with: {key: "{{ secrets.passed }}"}}
            "#,
        )
        .file(
            "inner.yaml",
            r#"
            params: {key: {}}
            secrets: {own: {env: NOT_SET}}
            steps:
              - {id: plain, print: inside}
              - {id: login, print: "{{ params.key }} {{ secrets.own }}"}
            "#,
        )
        .file("there.txt", "there-xyzzy")
}

#[test]
fn a_secret_that_only_filtered_steps_read_may_be_missing() {
    let project = project();
    for filter in [
        &["--steps", "plain"][..],
        &["--steps", "plain", "--steps", "inner/plain"],
        &["--skip-steps", "login", "--skip-steps", "inner"],
    ] {
        let run = project.sortie(["run", "plan.yaml"]).args(filter).run();
        run.success().stdout_has("is *** ***").lacks(TELLTALE);
    }
}

#[test]
fn one_that_a_kept_step_reads_may_not() {
    let project = project();
    let missing = |step: &str| {
        let refusal = project.run(["run", "plan.yaml", "--json", "--steps", step]).code(2).json();
        let messages = refusal["diagnostics"].as_array().unwrap().iter();
        let names = messages.map(|it| it["message"].as_str().unwrap().split('`').nth(1).unwrap());
        names.collect::<Vec<_>>().join(" ")
    };
    assert_eq!(missing("inner/login"), "passed own");
    assert_eq!(missing("login"), "unset asked");
}
