//! `sortie check`

use serde_json::json;
use sortie_tests::Project;

use super::{local_project, transcript};

const GOOD: &str = "targets: web\nsteps:\n  - run: touch ran\n";

#[test]
fn every_mistake_is_shown_with_its_place() {
    let project = local_project(2).plan(
        "
        targets: web
        steps:
          - id: one
            run: echo {{ params.nope }}
            when: true
          - {id: two, run: 'true', needs: [oen]}
        ",
    );
    insta::assert_snapshot!(transcript(&project, &project.run(["check"]).code(2)));
}

#[test]
fn a_folder_is_searched_for_plans_and_inventories_alone() {
    let project = local_project(1)
        .file("plans/good.yml", GOOD)
        .file("plans/part.yaml", "steps:\n  - run: touch ran\n")
        .file("staging/hosts.ini", "[web]\nstage1\n")
        .file(".github/workflows/ci.yml", "on: push\njobs: {a: {steps: [{run: make}]}}\n")
        .file("azure-pipelines.yml", "trigger: [main]\nsteps:\n  - script: make\n")
        .file("ci/template.yml", "steps:\n  - {script: make, displayName: Build}\n")
        .file("cloudbuild.yaml", "steps:\n  - {name: builder, entrypoint: make}\n")
        .file("group_vars/all.yaml", "targets: [a]\nsteps: [1, 2]\n")
        .file("data/recipe.yaml", "steps: [mix, bake]\n")
        .file("chart/deployment.yaml", "{{- if .Values.on }}\nkind: [\n")
        .file("site.yml", "- hosts: web\n  tasks: []\n")
        .file("tox.ini", "[tox]\nenvlist = py3\n");
    let document = project.run(["check", "--json"]).success().json();
    assert_eq!(document["plans"], json!(["plans/good.yml", "plans/part.yaml"]));
    assert_eq!(document["inventories"], json!(["inventory.ini", "staging/hosts.ini"]));
    assert!(!project.exists("ran") && !project.state().exists());

    project.run(["check", "azure-pipelines.yml"]).code(2).stderr_has("trigger");
    project.run(["check", "data"]).code(2).stderr_has("found no plan");
    project.run(["check", "plans", "nowhere"]).code(2).stderr_has("nowhere");
}

#[test]
fn a_search_enters_no_link_inventory_folder_or_folder_of_another_tool() {
    let project = Project::new()
        .file("a/inventory/hosts.ini", "[web]\nweb1\n")
        .file("a/part.yaml", "steps:\n  - run: 'true'\n")
        .file("node_modules/part.yaml", "steps:\n  - run: 'true'\n");
    std::os::unix::fs::symlink("..", project.path("a/loop")).unwrap();
    let found = |folder| {
        let document = project.run(["check", folder, "--json"]).success().json();
        json!([document["plans"], document["inventories"]])
    };
    assert_eq!(found("."), json!([["a/part.yaml"], ["a/inventory"]]));
    assert_eq!(found("a/inventory"), json!([[], ["a/inventory"]]));
    assert_eq!(found("a/loop"), json!([["a/loop/a/part.yaml"], ["a/loop/a/inventory"]]));
    assert_eq!(found("node_modules"), json!([["node_modules/part.yaml"], []]));
}

#[test]
fn a_broken_plan_is_still_found() {
    for (text, cause) in [
        ("targets: web\nsteps:\n  - run: 'unclosed\n", "yaml::"),
        ("targets: web\nstesp:\n  - run: 'true'\n", "`steps`"),
        ("targtes: web\nsteps:\n  - run: 'true'\n", "`targets`"),
        ("steps:\n  - rnu: 'true'\n", "`run`"),
    ] {
        local_project(1).plan(text).run(["check"]).code(2).stderr_has(cause);
    }
}

#[test]
fn a_shared_file_is_reported_once() {
    let includer = "targets: web\nsteps:\n  - plan: ../part.yaml\n";
    let project = local_project(1)
        .file("part.yaml", "steps:\n  - {run: 'true', retyr: 3}\n")
        .file("a/plan.yaml", includer)
        .file("b/plan.yaml", includer);
    let outcome =
        project.sortie(["check", "--json", ".", "./part.yaml"]).arg(project.path("a")).run();
    assert_eq!(outcome.code(2).json()["diagnostics"].as_array().unwrap().len(), 1);
}

#[test]
fn params_and_inventories_make_the_check_stricter() {
    let project =
        Project::new().file("good.yaml", GOOD).file("lab/hosts", "[web]\na port=1\nb\n").plan(
            "
        params: {count: {type: int}}
        targets: web
        steps:
          - run: echo {{ params.count }} {{ host.vars.port }}
        ",
        );
    project.run(["check", "plan.yaml", "good.yaml", "count=3"]).success();
    project.run(["check", "plan.yaml", "count=many"]).code(2).stderr_has("many");
    project.run(["check", "cuont=1"]).code(2).stderr_has("`count`");
    project.run(["check", "plan.yaml", "-i", "lab/hosts"]).code(2).stderr_has("1 of 2 hosts");
    project.run(["check", "good.yaml", "-H", "db1"]).code(2).stderr_has("web");
    let piped = project.sortie(["check", "plan.yaml", "good.yaml", "-i", "-"]);
    piped.stdin("[web]\na port=1\n").run().success();
}

#[test]
fn warnings_fail_only_on_request() {
    let project = local_project(1).plan(&format!("params: {{unused: {{default: 1}}}}\n{GOOD}"));
    project.run(["check"]).success().stderr_has("0 errors, 1 warning");
    let document = project.run(["check", "--deny-warnings", "--json"]).code(2).json();
    assert_eq!(document["diagnostics"][0]["severity"], "warning");
}

#[test]
fn faults_in_inventories_and_settings_are_found() {
    let project =
        Project::new().file("inventory.ini", "[web\nweb01\n").file("sortie.toml", "usr = 1\n");
    project.run(["check"]).code(2).stderr_has("inventory.ini:1").stderr_has("sortie.toml:1");
}
