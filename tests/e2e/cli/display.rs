//! What a run prints off a terminal.

use sortie_fleet::Fleet;
use sortie_tests::Project;

use super::{WAIT_FOR_GO, local_plan, local_project, transcript};

#[test]
fn a_run_lists_its_steps_and_prints_its_results() {
    let project = local_plan(
        3,
        "
        outputs: {tier: \"{{ 'canary' if host.name == 'web01' else 'main' }}\"}
        steps:
          - {id: look, run: echo unseen, read_only: true}
          - {name: Only the canary, run: 'true', if: host.name == 'web01', barrier: true}
          - id: each
            barrier: true
            steps:
              - {id: say, print: 'port {{ item }}', foreach: [80, 443]}
        ",
    );
    insta::assert_snapshot!(transcript(&project, &project.run(["run", "plan.yaml"]).success()));
    project.run(["run", "plan.yaml", "-q"]).success().stdout_has("port 443").stderr_is("");
    project.run(["run", "plan.yaml", "--json"]).success().stderr_has("3 ok").json();
}

#[test]
fn what_finally_prints_stands_for_the_outputs() {
    let project = local_plan(
        2,
        r#"
        outputs: {size: "{{ steps.inner.outputs.size }}"}
        steps:
          - {id: inner, plan: inner.yaml}
        finally:
          - print: "{{ run.hosts | dict2items | table({'HOST': 'key', 'SIZE': 'value.outputs.size'}) }}"
        "#,
    )
    .file("inner.yaml", "{outputs: {size: 7}, steps: [{id: look, run: 'true'}]}");
    let outcome = project.run(["run", "plan.yaml"]).success().stderr_has(" inner › look ");
    outcome.stdout_is("HOST   SIZE\nweb01     7\nweb02     7\n");
    project.run(["show"]).success().stdout_has("size: 7");
}

#[test]
#[ignore = "needs an SSH fleet"]
fn exec_folds_hosts_with_the_same_output() {
    let fleet = Fleet::builder().names((1..=6).map(|number| format!("web0{number}"))).start();
    let project = Project::new().fleet(&fleet);
    let script = "case $FLEET_HOST in web03) echo odd; echo careful >&2;; web0[56]) echo partly; \
                  echo \"no disk on $FLEET_HOST\" >&2; exit 4;; *) echo same; echo again;; esac";
    insta::assert_snapshot!(transcript(
        &project,
        &project.run(["exec", "all", "-q", "--", script]).code(1)
    ));
}

#[test]
fn a_failure_shows_the_plan_the_command_and_the_way_on() {
    let project = local_plan(
        4,
        "
        max_failures: 4
        steps:
          - {id: optional, run: echo shrug >&2; exit 9, allow_failure: true}
          - id: fetch
            run: |
              seq 1 20 >&2
              echo cannot serve {{ host.name }} >&2
              test {{ host.name }} != web04 || kill -9 $$
              exit 7
            retry: {attempts: 2, delay: 1ms}
        ",
    );
    insta::assert_snapshot!(transcript(&project, &project.run(["run", "plan.yaml", "-q"]).code(1)));
    let outcome =
        project.run(["run", "plan.yaml"]).code(1).lacks("│ shrug").lacks("stderr   shrug");
    outcome.stderr_has("! optional failed, as allowed, on web[01-04] (4)");
}

#[test]
fn a_template_that_fails_late_is_shown_in_its_place() {
    let project = local_plan(
        2,
        "
        max_failures: 2
        steps:
          - {id: get, run: \"echo '{}'\", parse: json}
          - print: '{{ steps.get.value.missing }}'
        ",
    );
    insta::assert_snapshot!(transcript(&project, &project.run(["run", "plan.yaml", "-q"]).code(1)));
}

#[test]
#[ignore = "needs an SSH fleet"]
fn connection_failures_fold_and_name_their_stage() {
    let fleet = Fleet::builder().hosts(3).relay().start();
    let project = Project::new().fleet(&fleet);
    project.write(fleet.known_hosts(), "");
    let unknown =
        project.run(["exec", "all", "-q", "--", "true"]).code(1).stderr_has("--accept-new");
    unknown.stderr_has("Cannot reach host[1-3] (3)").stderr_has("stage    host key");
    fleet.relay().refuse();
    let refused = project.run(["ping", "-q"]).code(1).stdout_has("host2  unreachable");
    refused.stderr_has("Cannot reach host[1-3] (3)").stderr_has("stage    TCP").lacks("resume");
}

#[test]
fn many_different_failures_are_left_to_show() {
    let project =
        local_plan(13, "max_failures: 13\nsteps:\n  - run: exit {{ host.name[3:] | int }}\n");
    project
        .run(["run", "plan.yaml", "-q"])
        .code(1)
        .stderr_has("3 other failures on web[11-13] (3)");
    project.run(["show", "-q"]).success().stdout_has("failed on web13");
}

#[test]
fn a_retry_is_one_line_and_its_output_stays_in_show() {
    let project = local_plan(
        1,
        "
        steps:
          - id: agent
            run: if [ -e tried ]; then echo applied; else touch tried; printf 'in %s\\n' progress; exit 1; fi
            retry: {attempts: 10, delay: 20ms}
        ",
    );
    let outcome = project.run(["run", "plan.yaml", "-v"]).success().lacks("in progress");
    outcome
        .stderr_has("↻ agent on web01: exit code 1; retry in 20ms, 9 attempts left\n")
        .stderr_has("web01 │ applied");
    project.run(["show"]).success().stdout_has("in progress");
}

#[test]
fn verbose_output_arrives_while_the_step_runs() {
    let project = local_project(1);
    let script = format!("cd {}; echo early; {WAIT_FOR_GO}; echo late", project.path("").display());
    let mut running = project.sortie(["exec", "web", "-v", "--", &script]).spawn();
    running.wait_for_output("early");
    project.write("go", "");
    running.wait().success().stdout_is("web01 │ early\nweb01 │ late\n");
}

#[test]
fn batches_and_a_wind_down_are_announced() {
    let steps = "steps:\n  - {id: roll, batches: [1, 2], pause: 1ms, run: 'test {{ host.name }} = web01'}\n";
    let outcome = local_plan(5, steps).run(["run", "plan.yaml"]).code(1);
    let outcome =
        outcome.stderr_has("roll: batch 2 of 3: web[02-03] (2)").stderr_has("pause of 1ms");
    outcome.stderr_has("Stopping:").stderr_has("5 hosts: 1 ok, 2 failed, 2 stopped");
}

#[test]
fn a_dry_run_shows_commands_and_what_is_undecided() {
    let project = local_plan(
        3,
        "
        steps:
          - {id: build, run: make all}
          - {id: seed, run: 'touch {{ host.name }}', creates: '{{ host.name }}'}
          - {id: report, run: 'echo {{ steps.build.stdout }}'}
        ",
    );
    project.write("web01", "");
    project.write("web02", "");
    let outcome = project.run(["run", "plan.yaml", "--dry-run"]).success();
    insta::assert_snapshot!(transcript(&project, &outcome));
    project.run(["run", "plan.yaml", "--dry-run", "--fail-on-change"]).code(3);
    project.run(["run", "plan.yaml", "-n", "--fail-on-change", "--skip", "web03"]).success();
    assert!(!project.exists("web03"));
}

#[test]
fn what_a_host_prints_stays_text() {
    let project = local_plan(
        1,
        r#"
        outputs: {said: "{{ steps.say.stdout }}"}
        steps:
          - {id: say, run: 'printf "a\033[2J\033]0;b\007\033[31mc\rd\302\233\b\177"'}
          - print: "{{ steps.say.stdout }}"
          - {run: "echo {{ steps.say.stdout }} >&2; test ! -e fail"}
        "#,
    );
    for fail in [false, true] {
        if fail {
            project.write("fail", "");
        }
        for line in ["run plan.yaml -v", "run plan.yaml --json", "run plan.yaml --events -", "show"]
        {
            let outcome = project.run(line.split(' '));
            let printed = outcome.stdout.clone() + &outcome.stderr;
            assert!(printed.contains("]0;b"), "{outcome}");
            assert!(!printed.contains(|c: char| c.is_control() && c != '\n'), "{outcome}");
        }
    }
    let result = project.run(["show", "--json"]).json();
    assert_eq!(
        result["hosts"]["web01"]["steps"]["say"]["stdout"],
        "a\x1b[2J\x1b]0;b\x07\x1b[31mc\rd\u{9b}\x08\x7f"
    );
}

#[test]
fn events_are_json_lines() {
    let project = local_plan(2, "steps:\n  - {id: say, print: hello}\n");
    let events = project.run(["run", "plan.yaml", "--events", "-"]).success().json_lines();
    assert_eq!(events[0]["event"], "run_started");
    assert_eq!(events.last().unwrap()["event"], "run_finished");
    project.run(["run", "plan.yaml", "--events", "log", "--json"]).success().json();
    assert_eq!(project.read("log").lines().count(), events.len());
    project
        .run(["run", "plan.yaml", "--events", "/dev/full"])
        .code(1)
        .stderr_has("cannot write events");
}

#[test]
fn a_wait_is_announced_with_its_reason() {
    let steps = "steps:\n  - {id: patch, concurrency: 2, busy: test ! -e idle, run: 'true'}\n";
    let project = local_plan(2, steps);
    let mut running = project.sortie(["run", "plan.yaml"]).spawn();
    running.wait_for_output("patch waits on web");
    project.write("idle", "");
    running.wait().success().stderr_has("busy");
}

#[test]
fn a_large_fleet_takes_a_few_lines() {
    let project = Project::new()
        .file("inventory.ini", "[web]\nweb[0001:2000] ansible_connection=local\n")
        .plan(
            "
        targets: web
        max_failures: 100%
        splay: 1s
        steps:
          - {id: say, print: hello}
          - id: odd
            assert: {that: host.name == 'web0007', message: '{{ host.name }} is not the one'}
        ",
        );
    let outcome =
        project.run(["run", "plan.yaml"]).code(1).stdout_is("web[0001-2000] (2000): hello\n");
    let outcome =
        outcome.stderr_has("odd failed on web[0001-0006,0008-2000] (1999), as on web0001");
    assert!(outcome.stderr.matches("splay").count() < 5, "{outcome}");
    assert!(outcome.stderr.lines().count() < 100, "{outcome}");
}

#[test]
fn a_plan_with_its_own_inventory_is_named_after_its_step() {
    let steps = "
        steps:
          - id: made
            plan: part.yaml
            inventory: {all: {hosts: {new1: {sortie_connection: local}}}}
        ";
    let project = local_plan(1, steps).file("part.yaml", "steps:\n  - {id: boot, run: exit 5}\n");
    let outcome = project.run(["run", "plan.yaml"]).code(1);
    outcome.stderr_matches("made › boot +1 failed").stderr_has("made › boot failed on new1\n");
}

#[test]
fn a_dry_run_shows_a_diff_once_for_the_hosts_that_share_it() {
    let steps = "
        steps:
          - {id: config, line: {path: app.conf, line: port=80, match: ^port=}, diff: true}
          - {id: restart, run: touch restarted, if: steps.config.changed}
        ";
    let project = local_plan(3, steps).file("app.conf", "name=app\nport=8080\n");
    let outcome = project.run(["run", "plan.yaml", "--dry-run", "--fail-on-change"]).code(3);
    insta::assert_snapshot!(transcript(&project, &outcome));
    assert_eq!(project.read("app.conf"), "name=app\nport=8080\n");
    project.run(["run", "plan.yaml", "-v", "--only", "web01"]).success().stderr_has("│ +port=80");
}

#[test]
fn a_retry_says_why_and_a_failed_dry_run_does_not_rule_out_drift() {
    let steps = "steps: [{run: 'true', read_only: true, fail_if: result.stdout == '', retry: {attempts: 2, delay: 1ms}}]";
    let project = local_plan(1, steps);
    project.run(["run", "plan.yaml"]).code(1).stderr_has("holds: result.stdout == ''; retry in");
    project.run(["run", "plan.yaml", "-n"]).code(1).stderr_has("dry run, incomplete");
}
