//! `sortie test`

mod expectations;
mod given;
mod isolation;
mod mistakes;
mod reality;

use sortie_tests::{Finished, Project, repository, unindent};

/// Nothing answers at this address, and nothing may ask.
const INVENTORY: &str = "
    [web]
    web[1:4]
    [lb]
    lb1
    [all:vars]
    ansible_host=127.0.0.1
    ansible_port=1
    ";

const DEPLOY: &str = r#"
    params: {version: {type: string}}
    targets: web
    steps:
      - id: roll
        batches: [1, 100%]
        concurrency: 2
        steps:
          - {id: drain, run: "drain {{ host.name }}", delegate: lb1}
          - {id: config, template: {content: "version {{ params.version }}\n", dest: /etc/app}}
          - {id: restart, service: {name: app, state: restarted}}
          - {id: health, run: check, retry: {attempts: 3, delay: 1h}}
        on_failure:
          - {id: rollback, run: rollback}
        always:
          - {id: enable, run: "enable {{ host.name }}", delegate: lb1}
    "#;

fn project(plan: &str) -> Project {
    Project::new().file("inventory.ini", INVENTORY).plan(plan)
}

/// Runs one case, whose keys are in `case`.
fn test(project: &Project, case: &str) -> Finished {
    let keys = unindent(case).replace('\n', "\n    ");
    project.write("plan.test.yaml", format!("plan: plan.yaml\ncases:\n  - name: a\n    {keys}"));
    project.run(["test"])
}

fn test_deploy(case: &str) -> Finished {
    test(&project(DEPLOY), &format!("params: {{version: 1.10}}\n{}", unindent(case)))
}

#[test]
fn every_shipped_plan_with_handlers_or_limits_has_cases_that_pass() {
    let plans = repository().join("plans");
    let tested = Project::new().sortie(["test", "--json"]).arg(&plans).run().success().json();
    let files = tested["cases"].as_array().unwrap().iter().map(|it| it["file"].as_str().unwrap());
    let files: Vec<_> = files.map(|file| file.replace("/tests/", "/")).collect();
    let checked = Project::new().sortie(["check", "--json"]).arg(&plans).run().success().json();
    let keys = regex::Regex::new(
        r"(?m)^[ -]*(on_failure|on_change|always|finally|concurrency|batches|lock|max_failures):",
    );
    for plan in checked["plans"].as_array().unwrap().iter().map(|it| it.as_str().unwrap()) {
        let text = std::fs::read_to_string(plan).unwrap();
        if text.contains("\ntargets:") && keys.as_ref().unwrap().is_match(&text) {
            assert!(files.contains(&plan.replace(".yaml", ".test.yaml")), "{plan} has no test");
        }
    }
}

#[test]
fn the_starter_project_has_cases_that_pass_from_any_of_its_folders() {
    let project = Project::new();
    project.run(["init"]).success().stderr_has("created plans/hello.test.yaml");
    project.run(["test"]).success().stderr_has("2 cases passed");
    project.sortie(["test", "hello.yaml"]).current_dir(project.path("plans")).run().success();
    Project::new().run(["test"]).code(2).stderr_has("test::nothing_found");
}

#[test]
fn the_report_for_ci_is_xml_whatever_the_names_hold() {
    let project = project(DEPLOY).file(
        "a.test.yml",
        r#"
        plan: plan.yaml
        params: {version: "<&>"}
        cases:
          - {name: "good <one> & \"more\" \e[1m", expect: {status: ok}}
          - {name: bad, expect: {file: {config: other}}}
        "#,
    );
    project.run(["test", "--junit", "out.xml"]).code(1).stderr_has("1 of 2 cases failed");
    let xml = project.read("out.xml");
    assert!(xml.contains(r#"<testsuite name="a.test.yml" tests="2""#), "{xml}");
    assert!(xml.contains("good &lt;one&gt; &amp; &quot;more&quot;") && !xml.contains('\x1b'));
    assert!(xml.contains("<failure message=") && xml.contains("version &lt;&amp;&gt;"), "{xml}");

    project.run(["test", "--junit", "a.test.yml"]).code(2).stderr_has("the report is XML");
    project.write("plan.yaml", "steps: [");
    project.run(["test", "--junit", "out.xml"]).code(2);
    assert!(!project.read("out.xml").contains("testcase"), "the old report is still there");
}
