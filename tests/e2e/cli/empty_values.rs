//! What an unset shell variable leaves empty.

use sortie_engine::{Job, Options};

use super::{local_plan, local_project};

fn plan(declaration: &str) -> String {
    format!(
        "targets: web\nparams: {{p: {declaration}}}\nsteps: [{{print: '<{{{{ params.p }}}}>'}}]"
    )
}

#[test]
fn an_empty_param_is_refused_unless_the_plan_declares_an_empty_value() {
    let project = local_project(1);
    let kinds = ["string", "int", "number", "bool", "list", "map", "duration", "selector"];
    let others = ["staging", "[a]"].map(str::to_owned);
    for declaration in kinds.map(|kind| format!("{{type: {kind}}}")).iter().chain(&others) {
        project.write("plan.yaml", plan(declaration));
        project.run(["run", "plan.yaml", "p="]).code(2).stderr_has("param `p` is empty");
    }
    project.write("plan.yaml", plan("{type: list}"));
    project.run(["run", "plan.yaml", "p=a,"]).code(2).stderr_has("plan::empty_param");
    project.run(["check", "plan.yaml", "p="]).code(2).stderr_has("plan::empty_param");
    let mut options = Options::default();
    (options.folder, options.params) = (Some(project.path("")), vec![("p".into(), String::new())]);
    assert_eq!(Job::plan("plan.yaml", &options).unwrap_err().code(), "plan::empty_param");

    for (declaration, given, printed) in [
        ("{default: ''}", "p=", "<>"),
        ("{choices: [a, '']}", "p=", "<>"),
        ("{type: string, default: null}", "p=", "<>"),
        ("[]", "p=", "<[]>"),
        ("{type: list}", "p=[]", "<[]>"),
        ("{type: string}", "p= ", "< >"),
    ] {
        project.write("plan.yaml", plan(declaration));
        project.run(["run", "plan.yaml", given]).success().stdout_has(printed);
    }
}

#[test]
fn the_help_says_how_to_have_a_default_and_allow_an_empty_value() {
    let declaration = "{type: string, default: null}";
    let read = "{{ 'DEFAULT' if params.p is none else params.p }}";
    let project = local_project(1).plan(&plan("staging"));
    project
        .run(["check", "plan.yaml", "p=", "--json"])
        .code(2)
        .stdout_has(declaration)
        .stdout_has(read);
    let steps = format!("steps: [{{print: \"<{read}>\"}}]");
    project.write("plan.yaml", format!("targets: web\nparams: {{p: {declaration}}}\n{steps}"));
    project.run(["run", "plan.yaml"]).success().stdout_has("<DEFAULT>");
    project.run(["run", "plan.yaml", "p="]).success().stdout_has("<>");
}

#[test]
fn with_and_a_schedule_can_not_leave_a_required_param_empty() {
    let project = local_project(1).file("inner.yaml", &plan("{type: string}"));
    let own = "inventory: {all: {hosts: {made: {ansible_connection: local}}}}";
    for (step, code) in [
        ("with: {p: ''}", 2),
        ("with: {p: '{{ params.blank }}'}", 2),
        ("with: {p: '{{ host.vars.unset | default(params.blank) }}'}", 2),
        ("with: {p: '{{ steps.quiet.stdout }}'}", 1),
        (&format!("with: {{p: '{{{{ steps.quiet.stdout }}}}'}}, {own}"), 1),
    ] {
        let steps = format!("[{{id: quiet, run: 'true'}}, {{plan: inner.yaml, {step}}}]");
        project.write("plan.yaml", format!("targets: web\nparams: {{blank: ''}}\nsteps: {steps}"));
        project.run(["run", "plan.yaml"]).code(code).stderr_has("param `p` is empty").lacks("<>");
    }
    project.write("plan.yaml", plan("{type: string}") + "\nschedule: {every: 1h, params: {p: ''}}");
    project.run(["check", "plan.yaml"]).code(2).stderr_has("param `p` is empty");
}

#[test]
fn a_run_that_was_stored_with_an_empty_param_resumes() {
    let project =
        local_plan(1, "params: {p: {default: ''}}\nsteps: [{run: 'test -e fixed{{ params.p }}'}]");
    project.run(["run", "plan.yaml", "p="]).code(1);
    project.write("plan.yaml", project.read("plan.yaml").replace("default: ''", "type: string"));
    project.write("fixed", "");
    project.run(["resume"]).success();
}

#[test]
fn no_empty_flag_passes_for_no_flag() {
    let project = local_plan(2, "steps: [{id: a, tags: t, run: touch ran}]");
    for flag in [
        "--tags",
        "--steps",
        "--skip-steps",
        "--only",
        "--skip",
        "-H",
        "-i",
        "-u",
        "--max-failures",
    ] {
        for value in ["", " "] {
            project.run(["run", "plan.yaml", flag, value]).code(2);
        }
    }
    assert!(!project.exists("ran"));
    let fields: [fn(&mut Options) -> &mut Vec<String>; 7] = [
        |options| &mut options.tags,
        |options| &mut options.steps,
        |options| &mut options.skip_steps,
        |options| &mut options.only,
        |options| &mut options.skip,
        |options| &mut options.hosts,
        |options| &mut options.inventories,
    ];
    for field in fields {
        let mut options = Options::default();
        options.folder = Some(project.path(""));
        field(&mut options).push(String::new());
        assert!(Job::plan("plan.yaml", &options).is_err(), "{options:?}");
    }
}
