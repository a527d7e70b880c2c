//! The header, and the names that templates see in a run.

use serde_json::{Value, json};
use sortie_tests::Project;

use super::local_plan;

fn run(project: &Project, flags: &[&str]) -> Value {
    project.sortie(["run", "plan.yaml", "--json"]).args(flags).run().success().json()
}

#[test]
fn flags_replace_the_plans_inventory() {
    let project = Project::new().file("other.ini", "other\n").file("inventory.ini", "default\n");
    let project =
        project.plan("inventory: {all: {hosts: {own: }}}\ntargets: all\nsteps: [{ping: true}]");
    for (flags, host) in
        [(&[][..], "own"), (&["-i", "other.ini"], "other"), (&["-H", "listed"], "listed")]
    {
        let review =
            project.sortie(["plan", "plan.yaml", "--json"]).args(flags).run().success().json();
        assert_eq!(review["hosts"], json!([host]));
    }
}

#[test]
fn templates_see_the_host_the_run_and_each_field_of_a_result() {
    let project = local_plan(
        r#"
        params: {version: {type: number}}
        vars: {unread: "{{ host.vars.missing }}", own: "{{ host.name }} of {{ host.groups }}"}
        steps:
          - id: twice
            run: |
              echo {{ params.version }}; echo; echo late >&2
              test -e {{ host.name }} || { touch {{ host.name }}; exit 1; }
            retry: {attempts: 2, delay: 0}
          - {id: never, if: no, run: "true"}
        outputs:
          own: "{{ vars.own }}"
          result: "{{ dict(steps.twice, duration_s=steps.twice.duration_s is number) }}"
          skipped: "{{ [steps.never.status, steps.never.skipped, steps.never.stdout is defined] }}"
          run: "{{ [run.id, run.started_at | timestamp <= now() | timestamp, run.scheduled_at, run.dry_run] }}"
        always: []
        finally: []
        "#,
    );
    let report = run(&project, &["version=1.10"]);
    let expected = json!({
        "own": r#"web2 of ["web"]"#,
        "result": {
            "status": "ok", "ok": true, "failed": false, "skipped": false, "changed": true,
            "exit_code": 0, "stdout": "1.10", "stderr": "late", "attempts": 2, "duration_s": true,
        },
        "skipped": ["skipped", true, false],
        "run": [report["run"], true, null, false],
    });
    assert_eq!(report["hosts"]["web2"]["outputs"], expected);
    project.run(["run", "plan.yaml", "version=1", "version=2"]).code(2).stderr_has("twice");
}

#[test]
fn host_filters_spare_a_delegate() {
    let project = local_plan("steps: [{id: a, delegate: db1, run: 'echo {{ host.name }}'}]");
    for flags in [["--only", "web1"], ["--skip", "db1,web2"]] {
        let task = &run(&project, &flags)["hosts"]["web1"]["steps"]["a"];
        assert_eq!((&task["delegate"], &task["stdout"]), (&json!("db1"), &json!("web1\n")));
    }
}

#[test]
fn a_stream_keeps_its_first_and_last_512_kib() {
    let project = local_plan("steps: [{id: a, run: seq -w 1000000}]");
    let report = run(&project, &["--only", "web1"]);
    let stdout = report["hosts"]["web1"]["steps"]["a"]["stdout"].as_str().unwrap();
    // Each line has 8 bytes.
    for (line, is_kept) in
        [(1, true), (65_536, true), (65_537, false), (934_464, false), (934_465, true)]
    {
        assert_eq!(stdout.contains(&format!("{line:07}\n")), is_kept, "line {line}");
    }
}
