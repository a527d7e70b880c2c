//! Each expectation holds when it should, and otherwise says what happened.

use super::{DEPLOY, project, test, test_deploy};

const BAD_CANARY: &str = "given: [{step: health, hosts: web1, exit_code: 1}]";

#[test]
fn each_kind_passes_and_fails() {
    #[rustfmt::skip]
    let rows = [
        (BAD_CANARY, "status: failed", "status: ok", "the run ended as failed"),
        (BAD_CANARY, "hosts: {web1: failed, 'web[2-4]': stopped}", "hosts: {all: failed}", "web[2-4] (3) ended as stopped"),
        (BAD_CANARY, "ran: {restart: web1, rollback: [web1]}", "ran: {rollback: []}", "`rollback` ran on web1, not on no host"),
        ("", "ran: {restart: all, rollback: []}", "ran: {restart: web1}", "ran on web[1-4] (4), not on web1"),
        (BAD_CANARY, "failed: {health: web1, roll: web1}", "failed: {health: web2}", "`health` failed on web1"),
        ("given: [{step: config, hosts: web2, changed: false}]", "changed: {config: web and not web2}", "changed: {config: all}", "`config` changed web[1,3-4]"),
        (BAD_CANARY, "that: steps.drain.ok == steps.enable.ok", "that: steps.health.ok", "does not hold on web[1-4]"),
        (BAD_CANARY, "that: {hosts: web1, that: steps.health.attempts == 3}", "that: host.vars.absent", "can't be evaluated on web1"),
        ("", "command: {drain: {hosts: web2, is: drain web2}}", "command: {drain: drain web1}", "drain web2"),
        ("", "command: {drain: [{contains: drain}, {lacks: lb1}]}", "command: {drain: {lacks: web3}}", "the command on web3 has this"),
        ("", "file: {config: version 1.10}", "file: {config: {contains: '1.1\n'}}", "version 1.10"),
        (BAD_CANARY, "command: {rollback: rollback}", "command: {rollback: {hosts: web2, lacks: x}}", "did not run on web2"),
        ("", "order: [drain, restart, enable]", "order: [restart, drain]", "`drain` began on web1 before `restart` had ended"),
        ("", "order: [{step: enable, hosts: web1}, {step: drain, hosts: web2}]", "order: [{step: enable, hosts: web2}, {step: drain, hosts: web3}]", "began on web3"),
        ("", "order: [drain, health]", "order: [drain, rollback]", "`rollback` ran on no host"),
        ("", "most_at_once: {roll: 2, rollback: 0}", "most_at_once: {roll: 1}", "at once were 2"),
    ];
    for (given, right, wrong, told) in rows {
        test_deploy(&format!("{given}\nexpect: {{{right}}}")).success();
        let wrong = wrong.replace('\n', " ");
        test_deploy(&format!("{given}\nexpect: {{{wrong}}}")).code(1).stdout_has(told);
    }
}

#[test]
fn a_failed_case_points_at_its_line_and_tells_what_each_host_did() {
    let failed = test_deploy(&format!("{BAD_CANARY}\nexpect:\n  ran:\n    restart: web"));
    failed
        .code(1)
        .stdout_has("plan.test.yaml:8:9")
        .stdout_has("web[2-4] (3) ended as stopped and ran no step")
        .stdout_has("web1 ended as failed and ran drain, config, restart, health (failed), rollback, enable");
}

const NONE_STAYS_DRAINED: &str = "
    params: {version: 2}
    for_every_failure: true
    expect: {that: not steps.drain.ok or steps.enable.ok}
    ";

#[test]
fn every_failure_is_tried_and_the_one_that_breaks_the_expectation_is_named() {
    test(&project(DEPLOY), NONE_STAYS_DRAINED).success().stdout_has("21 runs");
    // A rollback that enables the server itself forgets the runs in which the last step fails.
    let careless = r#"
        params: {version: 1}
        targets: web
        steps:
          - {id: drain, run: drain}
          - {id: risky, steps: [{run: install}], on_failure: [{id: undo, run: enable}]}
          - {id: warm, run: warm, ok_codes: [0, 1], if: host.name == 'web3'}
          - {id: enable, run: enable}
        max_failures: 100%
        "#;
    let case = NONE_STAYS_DRAINED.replace("enable.ok", "enable.ok or steps.undo.ok");
    let failed = test(&project(careless), &case).code(1);
    failed.stdout_has("if `warm` fails on web3, this does not hold on web3").lacks("if `install`");
}

#[test]
fn a_failure_on_one_host_is_tried_while_the_others_are_half_way() {
    let plan = "
        params: {version: 1}
        targets: web
        steps:
          - {id: drain, run: drain}
          - {id: work, steps: [{run: install}], on_failure: [{id: enable, run: enable}]}
          - {id: done, run: enable, barrier: true, allow_failure: true}
        ";
    let case =
        NONE_STAYS_DRAINED.replace("enable.ok", "enable.ok or steps.done.status != 'not_run'");
    test(&project(plan), &case).code(1).stdout_has("fails on web1, this does not hold on web[2-4]");
}

#[test]
fn a_case_does_not_pass_because_its_plan_stopped_early() {
    let plan =
        "{targets: web, steps: [{id: a, run: a, parse: json}, {run: 'b {{ steps.a.value.x }}'}]}";
    for case in ["expect: {status: failed}", "for_every_failure: true\nexpect: {that: 'true'}"] {
        test(&project(plan), case)
            .code(1)
            .stdout_has("can't be rendered")
            .stdout_has("plan.yaml:1");
    }
    let idle = project("{targets: web, steps: [{print: a}]}");
    test(&idle, "for_every_failure: true\nexpect: {status: ok}").code(1).stdout_has("no step ran");
}

#[test]
fn a_rollback_that_can_not_be_rendered_is_found() {
    let plan = DEPLOY.replace("run: rollback", "run: 'rollback {{ steps.health.stdout | int }}'");
    let case = "params: {version: 2}\nfor_every_failure: true\nexpect: {status: failed}";
    test(&project(&plan), case).code(1).stdout_has("if `drain` fails on web1, a template can't be");
}

#[test]
fn a_loop_also_fails_part_of_the_way() {
    let plan = "
        targets: web1
        steps: [{id: drain, foreach: [lb1, lb2], run: 'drain {{ item }}'}]
        always: [{id: enable, if: steps.drain.ok, run: enable}]
        ";
    let case =
        "for_every_failure: true\nexpect: {that: 'not steps.drain.items[0].ok or steps.enable.ok'}";
    test(&project(plan), case).code(1).stdout_has("if `drain` fails on web1 at item 1");
    let case = "given: [{step: drain, item: 1, failed: true}]\nexpect: {status: failed, that: 'steps.drain.items[0].ok'}";
    test(&project(plan), case).success();
}

#[test]
fn a_sensitive_value_is_found_in_a_command_and_not_shown() {
    let plan = "{targets: web1, steps: [{id: a, run: a, sensitive: true}, {id: b, run: 'b {{ steps.a.stdout }}'}]}";
    let case = "given: [{step: a, stdout: the-token}]\nexpect: {command: {b: {lacks: token}}}";
    test(&project(plan), case).code(1).stdout_has("b ***");
}

#[test]
fn what_must_hold_after_every_failure_must_hold_without_one() {
    let plan = "
        params: {version: 1}
        targets: web1
        steps: [{id: drain, run: drain}, {id: never, run: a, if: 'false'}, {run: work}]
        on_failure: [{id: enable, run: enable}]
        ";
    let failed = test(&project(plan), NONE_STAYS_DRAINED).code(1);
    failed.stdout_has("if no step fails, this does not hold").stdout_has("did not run: `never`");
    test(&project(plan), &NONE_STAYS_DRAINED.replace("{that", "{status: failed, that")).success();
    let case = "given: [{step: never, failed: true}]\nexpect: {status: ok}";
    test(&project(plan), case)
        .success()
        .stdout_has("line 4 gives a result to a step that did not run");
}

#[test]
fn the_steps_of_a_loop_or_an_included_plan_are_read_from_inside() {
    let project =
        project("{targets: web1, steps: [{id: each, foreach: [a, b], plan: inner.yaml}]}");
    let case = "for_every_failure: true\nexpect: {that: {in: each, that: not steps.drain.ok or steps.enable.ok}}";
    project.write(
        "inner.yaml",
        "{steps: [{id: drain, run: a}, {run: b}], always: [{id: enable, run: c}]}",
    );
    test(&project, case).success();
    project.write("inner.yaml", "steps: [{id: drain, run: a}, {run: b}, {id: enable, run: c}]");
    test(&project, case).code(1).stdout_has("if `run: b` fails on web1");
    project.write(
        "plan.yaml",
        "{targets: web1, steps: [{id: each, foreach: [a, b], steps: [{id: drain, run: a}]}]}",
    );
    test(&project, "expect: {that: not steps.drain.ok}").code(2).stderr_has("{in: GROUP");
    test(&project, "expect: {that: {in: each, that: steps.drain.ok and item in 'ab'}}").success();
    test(&project, "expect: {that: {in: each, that: item == 'a'}}").code(1);
}

#[test]
fn an_order_does_not_hold_by_chance() {
    let plan = "{targets: web1, steps: [{run: a}, {id: b, run: b}, {id: backup, run: c, needs: []}, {id: wipe, run: d, needs: [b]}]}";
    test(&project(plan), "expect: {order: [backup, wipe]}")
        .code(1)
        .stdout_has("if `backup` is slow");
}
