//! What `given` can say of steps and hosts.

use super::{project, test, test_deploy};

#[test]
fn a_step_with_no_given_succeeds_whatever_the_plan_looks_for() {
    let plan = "
        targets: web
        steps:
          - {id: a, run: a, ok_codes: [3], parse: json, fail_if: result.stdout != 'x'}
          - {id: b, run: b, retry: {attempts: 2, until: result.stdout == 'x'}, changed_if: false}
          - {id: c, run: c, creates: /c, lock: l, busy: busy, concurrency: 1, marker: /m}
          - {wait: {port: 80}}
          - {wait: 30d}
          - {reboot: true}
          - {approve: Go on?}
          - {package: nginx, on_change: [{id: d, run: d}]}
        ";
    test(&project(plan), "expect: {status: ok, ran: {c: all, d: all}, changed: {a: all, b: []}}")
        .success();
}

#[test]
fn given_output_is_judged_as_the_plan_says() {
    let project = project(
        "
        targets: web
        max_failures: 100%
        steps:
          - {id: a, run: a, parse: json, ok_codes: [0, 2], fail_if: result.value.n > 1, changed_if: result.exit_code == 2}
        ",
    );
    let case = r#"
        given:
          - {step: a, stdout: '{"n": 1}'}
          - {step: a, hosts: web2, exit_code: 2}
          - {step: a, hosts: web3, stdout: '{"n": 2}'}
          - {step: a, hosts: web4, stdout: '{{ torn'}
        expect: {failed: {a: [web3, web4]}, changed: {a: [web2]}}
        "#;
    test(&project, case).success();
}

#[test]
fn attempts_are_counted_across_the_retries_of_a_step_and_of_its_group() {
    let case = "
        given: [{step: health, hosts: web1, attempts: [{failed: true}, {exit_code: 7}, {stdout: up}]}]
        expect: {status: ok, that: \"steps.health.attempts == (3 if host.name == 'web1' else 1)\"}
        ";
    test_deploy(case).success();
    let plan = "{targets: web1, steps: [{id: g, retry: 3, steps: [{id: a, run: a}]}]}";
    let case =
        "given: [{step: a, attempts: [{failed: true}, {}]}]\nexpect: {that: steps.g.attempts == 2}";
    test(&project(plan), case).success();
}

#[test]
fn a_duration_meets_timeouts_in_virtual_time() {
    let project = project(
        "
        targets: web
        max_failures: 100%
        steps:
          - {id: g, timeout: 3h, steps: [{id: a, run: a, timeout: 2h}, {id: b, run: b}], on_failure: [{id: why, print: '{{ failure.message }}'}]}
        ",
    );
    let case = "
        given:
          - {step: a, duration: 119m}
          - {step: a, hosts: web1, duration: 121m}
          - {step: b, hosts: web2, duration: 2h}
        expect:
          failed: {a: web1, b: web2}
          that:
            - {hosts: web1, that: \"'timed out after 2h' in steps.why.value\"}
            - {hosts: web3, that: steps.g.duration_s | round == 119 * 60}
        ";
    test(&project, case).success();
}

#[test]
fn a_host_is_unreachable_from_the_start_or_from_a_step_on() {
    test_deploy("given: [{hosts: web1, unreachable: true}]\nexpect: {hosts: {web1: unreachable}, ran: {drain: web1, config: []}}").success();
    let case = "
        given: [{step: restart, hosts: web1, unreachable: true}]
        expect: {ran: {config: web1, restart: [], rollback: [], enable: web1}}
        ";
    test_deploy(case).success();
    test_deploy("given: [{hosts: lb1, unreachable: true}]\nexpect: {failed: {drain: web1}}")
        .success();
}

#[test]
fn facts_select_hosts_and_are_never_made_up() {
    let plan = "{targets: web and facts.os.family=debian, steps: [{id: a, run: 'a {{ facts.cpus }} {{ facts.ansible.fqdn }}'}]}";
    let case = "
        given:
          - {facts: {os: {family: debian}, cpus: 2, ansible: {fqdn: x}}}
          - {hosts: web2, facts: {os: {family: redhat}}}
        expect: {ran: {a: web and not web2}, command: {a: a 2 x}}
        ";
    test(&project(plan), case).success();
    test(&project(plan), "expect: {ran: {a: []}}").code(1).stdout_has("the case gives none");
}

#[test]
fn approvals_guards_values_and_groups() {
    let project = project(
        "
        targets: web
        max_failures: 100%
        steps:
          - {id: ask, approve: 'Go on with {{ host.name }}?'}
          - {id: look, stat: /a}
          - {id: g, creates: /g, if: steps.look.value.exists, steps: [{id: a, run: a, unless: b}, {name: Last one, run: c}]}
        ",
    );
    let case = "
        given:
          - {step: ask, hosts: web1, approved: false}
          - {step: look, value: {exists: true}}
          - {step: g, hosts: web2, skipped: true}
          - {step: a, hosts: web3, skipped: true}
          - {step: g, hosts: web4, failed: true}
        expect: {failed: {ask: web1, a: web4}, ran: {g: [web3, web4], a: web4, Last one: web3}}
        ";
    test(&project, case).success();
}

#[test]
fn a_refusal_for_a_group_is_only_for_its_approval() {
    let plan =
        "{targets: web1, steps: [{id: g, steps: [{id: a, ping: true}, {id: b, approve: Go?}]}]}";
    test(&project(plan), "given: [{step: g, approved: false}]\nexpect: {failed: {a: [], b: web1}}")
        .success();
}

#[test]
fn hosts_that_share_a_lock_take_turns() {
    let plan = "{targets: web, steps: [{id: a, run: a, lock: {name: l, host: lb1}}, {id: b, run: b, lock: l, barrier: true}]}";
    test(&project(plan), "expect: {status: ok, most_at_once: {a: 1, b: 4}}").success();
}

#[test]
fn a_plan_on_hosts_that_a_step_names_is_simulated_too() {
    let plan = "{targets: lb1, steps: [{id: make, run: make, parse: json}, {id: new, plan: inner.yaml, inventory: steps.make.value}]}";
    let project = project(plan)
        .file("inner.yaml", "{targets: all, max_failures: 100%, steps: [{id: set_up, run: a}]}");
    let case = "
        given: [{step: make, value: [vm1, vm2]}, {step: set_up, hosts: vm2, failed: true}]
        expect: {ran: {new/set_up: 'vm[1:2]'}, failed: {set_up: vm2, new: lb1}}
        ";
    test(&project, case).success();
    test(&project, &case.replacen("hosts: vm2", "hosts: vms", 1))
        .code(1)
        .stdout_has("no included plan ran on vms");
}

#[test]
fn a_wait_for_ssh_times_out_and_the_controller_is_not_rebooted() {
    let plan = "{targets: web1, unreachable: skip, steps: [{id: a, wait: {ssh: true}}]}";
    test(&project(plan), "given: [{unreachable: true}]\nexpect: {hosts: {web1: failed}}").success();
    test(&project("{targets: localhost, steps: [{reboot: true}]}"), "expect: {status: failed}")
        .success();
}
