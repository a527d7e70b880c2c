//! A failure in any stage of a pipeline counts, wherever a plan has a script.

use sortie_fleet::{Fleet, Sh};
use sortie_tests::Project;

use super::{Stage, assert_failure, step};

#[test]
#[ignore = "needs an SSH fleet"]
fn a_failed_stage_fails_its_step_and_a_lost_reader_does_not() {
    let fleet = Fleet::builder().hosts(3).own_files().start();
    fleet.host("host2").set_sh(Sh::Bash);
    fleet.host("host3").set_sh(Sh::BusyBox);
    let plan = r#"
        targets: all
        steps:
          - {id: backup, run: pg_dumpx app | gzip > f, allow_failure: true}
          - {id: head, run: yes | head -n1}
          - {id: bash, shell: bash, run: yes | head -n1}
          - {id: found, run: 'if seq 1000000 | grep -q 1; then echo found; fi'}
          - id: python
            run: /usr/bin/python3 -c 'for line in range(10**9):print(line)' | head -n1
          - {id: input, run: cat | tr a b, stdin: a}
          - {id: file, script: own.sh}
          - id: validated
            copy: {content: a, dest: checked, validate: checkx %s | cat}
            allow_failure: true
    "#;
    let stage = Stage::on(fleet, plan);
    stage.project.write("own.sh", "#!/bin/sh -e\nfalse | echo own\n");
    stage.project.run(["check", "--deny-warnings"]).success();
    let report = stage.run(0);
    for host in ["host1", "host2", "host3"] {
        let backup = step(&report, host, "backup");
        assert_failure(backup, "code 127");
        assert_eq!(backup["command"], "pg_dumpx app | gzip > f");
        assert_failure(step(&report, host, "validated"), "`validate` rejected");
        let printed = ["head", "bash", "found", "python", "input", "file"]
            .map(|key| step(&report, host, key)["stdout"].as_str().unwrap());
        assert_eq!(printed, ["y\n", "y\n", "found\n", "0\n", "b", "own\n"]);
    }
}

#[test]
fn a_guard_that_cannot_be_run_fails_its_step() {
    let plan = r#"
        targets: all
        steps:
          - {id: stage, unless: psqlx -l | grep -q app, run: note stage, allow_failure: true}
          - {id: negated, only_if: '! psqlx -l', run: note negated, allow_failure: true}
          - {id: inner, only_if: '[ -z "$(psqlx -l)" ]', run: note inner, allow_failure: true}
          - {id: crashed, unless: kill -9 $$, run: note crashed, allow_failure: true}
          - {id: polled, concurrency: 1, busy: psx | grep -q a, run: note polled, allow_failure: true}
          - {unless: command -v psqlx && psqlx -l | grep -q app, run: note missing}
          - {unless: (echo masked; exit 1) | grep -q masked, run: note masked}
    "#;
    let stage = Stage::new(1, plan);
    let report = stage.run(0);
    for key in ["stage", "negated", "inner"] {
        assert_failure(step(&report, "host1", key), "could not be run");
    }
    assert_failure(step(&report, "host1", "crashed"), "signal 9");
    assert_failure(step(&report, "host1", "polled"), "code 127");
    assert_eq!(stage.notes("host1"), "missing");
}

#[test]
fn exec_treats_a_pipeline_as_ssh_does() {
    let fleet = Fleet::any(1);
    let project = Project::new().fleet(&fleet);
    project.run(["exec", "all", "--", "false | echo on"]).success().stdout_has("on");
}

#[test]
fn a_failed_stage_counts_on_the_controller_too() {
    let plan = r#"
        targets: localhost
        secrets: {key: {command: passx show key | head -n1}}
        steps:
          - {run: cat, stdin: "{{ secrets.key }}"}
    "#;
    let project = Project::new().plan(plan);
    project.run(["run", "plan.yaml"]).code(2).stderr_has("passx");

    let plan =
        "targets: localhost\nnotify: {when: success, run: jqx .text | cat}\nsteps: [print: a]";
    Project::new().plan(plan).run(["run", "plan.yaml"]).success().stderr_has("was not delivered");
}
