//! An optional argument or key that is none is not set.

use serde_json::json;
use sortie_tests::Project;

use super::Site;

/// `NONE` stands for a template that gives none, and `LATE` for one that only the run can evaluate.
fn with_nones(text: &str) -> String {
    text.replace("NONE", r#""{{ host.vars.unset | default(none) }}""#)
        .replace("LATE", r#""{{ none if run.id else 1 }}""#)
        .replace("CONSTANT", r#""{{ none }}""#)
}

#[test]
#[ignore = "needs an SSH fleet"]
fn the_optional_arguments_of_every_action() {
    let site = Site::new();
    site.sh("echo old >/srv/file; chown nobody:adm /srv/file; chmod 640 /srv/file");
    site.project.write("tree/a", "a");
    site.project.write("count.sh", "#!/bin/sh\necho $# \"$(cat)\"\n");
    let key = site.fleet.client_key().public.trim();
    let done = site.run(&with_nones(&format!(
        r#"
        - copy: {{content: new, dest: /srv/file, owner: NONE, group: LATE, mode: NONE, validate: NONE, backup: NONE}}
        - template: {{content: new, dest: /srv/new, owner: LATE, mode: LATE}}
        - copy: {{src: tree, dest: /srv/tree, exclude: NONE, delete: NONE}}
        - file: {{path: /srv/folder, state: directory, owner: NONE, group: NONE, mode: NONE}}
        - file: {{path: /srv/file, state: NONE, target: NONE}}
        - line: {{path: /srv/lines, line: a, match: NONE, state: NONE}}
        - line: {{path: /srv/lines, line: NONE, match: b, state: absent}}
        - user: {{name: ops, shell: NONE, home: NONE, groups: NONE, system: NONE, state: NONE}}
        - authorized_key: {{key: "{key}", user: NONE, state: NONE}}
        - package: {{name: dash, version: NONE, state: NONE, update: NONE}}
        - wait: {{port: {port}, host: NONE}}
        - {{id: script, script: {{src: count.sh, args: NONE}}, stdin: NONE}}
        - {{id: assert, assert: {{that: "run.dry_run", message: NONE}}, allow_failure: true}}
        "#,
        port = site.host().port()
    )));
    let foretold = site.dry_run(&with_nones("- {id: reboot, reboot: {command: NONE}}"));
    assert_eq!(foretold["reboot"]["command"], "shutdown -r now");
    assert_eq!(site.stat("/srv/file /srv/new"), "640 nobody:adm\n644 root:root");
    assert_eq!(site.sh("ls /srv; cat /srv/lines"), "file\nfolder\nlines\nnew\ntree\na");
    assert!(site.host().exists("/root/.ssh/authorized_keys"));
    assert_eq!(done["script"]["stdout"], "0 \n");
    assert_eq!(done["assert"]["failure"]["message"], "this does not hold: \"run.dry_run\"");
}

#[test]
#[ignore = "needs an SSH fleet"]
fn a_step_key_falls_back_to_what_is_inherited() {
    let site = Site::new();
    site.sh("touch /srv/null");
    site.project
        .write("inner.yaml", "params: {port: 80}\nsteps: [{id: a, print: '{{ params.port }}'}]");
    let done = site.run(&with_nones(
        r#"
        - cwd: /srv
          shell: bash
          env: {A: outer}
          steps:
            - id: inner
              run: echo "$(id -un) $PWD ${BASH_VERSION:+bash} $A ${B-unset}"
              sudo: NONE
              cwd: LATE
              shell: NONE
              delegate: NONE
              env: {A: NONE, B: LATE}
              creates: NONE
              marker: LATE
              unless: NONE
              only_if: "{{ none | raw }}"
            - {id: whole, run: echo $A, env: NONE}
        - id: limits
          run: exit 1
          foreach: [a]
          parallel: CONSTANT
          timeout: CONSTANT
          retry: CONSTANT
          concurrency: CONSTANT
          batches: CONSTANT
          pause: CONSTANT
          splay: CONSTANT
          max_failures: CONSTANT
          allow_failure: true
        - {id: slots, run: echo free, concurrency: 1, busy: NONE, lock: NONE, patience: CONSTANT}
        - {id: near, run: echo held, lock: {name: a, host: NONE}, retry: {delay: CONSTANT}}
        - {id: constant, plan: inner.yaml, with: {port: CONSTANT}}
        - {id: each, plan: inner.yaml, with: {port: NONE}}
        "#,
    ));
    assert_eq!(done["inner"]["stdout"], "root /srv bash outer unset\n");
    assert_eq!(done["whole"]["stdout"], "outer\n");
    assert_eq!(done["limits"]["items"][0]["attempts"], 1, "{}", done["limits"]);
    assert_eq!([&done["slots"]["stdout"], &done["near"]["stdout"]], ["free\n", "held\n"]);
    assert_eq!([&done["constant/a"]["value"], &done["each/a"]["value"]], [80, 80]);
}

fn offline(steps: &str) -> Project {
    Project::new().plan(&with_nones(&format!("targets: localhost\nsteps: [{steps}]")))
}

#[test]
fn check_accepts_it_and_plan_leaves_it_out() {
    let project = offline(
        "{id: a, copy: {content: x, dest: x, owner: NONE, mode: NONE, validate: NONE}, sudo: NONE, \
         cwd: NONE, delegate: NONE, lock: NONE, unless: NONE, env: {A: NONE, B: b}}",
    );
    project.run(["check", "--deny-warnings"]).success();
    let review = project.run(["plan", "plan.yaml", "--json"]).success().json();
    let fields = review["steps"][1]["variants"][0]["tasks"][0]["fields"].as_array().unwrap();
    let names: Vec<_> = fields.iter().map(|field| &field["name"]).collect();
    assert_eq!(json!(names), json!(["env.B", "dest", "content"]));
}

#[test]
#[ignore = "needs an SSH fleet"]
fn a_required_argument_that_is_none_is_an_error() {
    const REFUSAL: &str = "this value is required, and it is none";
    for step in [
        "copy: {content: NONE, dest: x}",
        "copy: {content: x, dest: NONE}",
        "file: {path: NONE, state: directory}",
        "line: {path: x, line: NONE}",
        "service: {name: NONE, state: started}",
        "package: NONE",
        "package: {name: NONE}",
        "wait: {path: NONE}",
        "run: NONE",
        "run: echo, targets: CONSTANT",
    ] {
        offline(&format!("{{{step}}}")).run(["plan", "plan.yaml"]).code(2).stderr_has(REFUSAL);
    }
    let site = Site::new();
    let steps =
        ["copy: {content: LATE, dest: /srv/x}", "package: LATE", "run: LATE"].map(with_nones);
    site.refuses(&steps.each_ref().map(|step| (step.as_str(), REFUSAL)));
    assert_eq!(site.sh("ls /srv"), "");
}

#[test]
#[ignore = "needs an SSH fleet"]
fn a_script_that_is_the_text_null_is_set() {
    let site = Site::new();
    let done = site.run(
        r#"
        - {id: jq, run: echo null}
        - {id: guard, run: touch /srv/a, only_if: "{{ steps.jq.stdout | trim }}", allow_failure: true}
        - {id: raw, run: touch /srv/b, unless: "{{ steps.jq.stdout | raw }}", allow_failure: true}
        - {id: validate, copy: {content: a, dest: /srv/c, validate: "{{ steps.jq.stdout | trim }}"}, allow_failure: true}
        - {id: unset, run: touch /srv/d, only_if: "{{ steps.jq.stdout | from_json }}\n"}
        "#,
    );
    assert_eq!(site.sh("ls /srv"), "d", "{done}");
    let foretold = site.dry_run(r#"- {id: reboot, reboot: {command: "{{ 'null' }}"}}"#);
    assert_eq!(foretold["reboot"]["command"], "null");
}
