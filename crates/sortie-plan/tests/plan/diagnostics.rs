//! The diagnostics as a person sees them.

use insta::assert_snapshot;

use crate::support::{project, steps};

#[test]
fn every_error_in_a_file_comes_at_once() {
    let plan = "\
targets: web
params:
  version: {type: strng}
vars:
  a: '{{ vars.b }}'
  b: '{{ vars.a }}'
steps:
  - id: fetch
    run: |
      echo start
      curl {{ params.verison }} {{ version }} {{ port }}
    retyr: 3
  - id: fetch
    needs: [fecth]
    service: {name: app, state: restart, sudo: true}
  - print: '{{ steps.fetch.rc }} {{ host.rack }}'
  - uptime
";
    assert_snapshot!(project(plan).rendered());
}

#[test]
fn ansible_habits_get_hints() {
    let plan = "\
hosts: web
serial: 2
steps:
  - shell: uptime
    when: x
    register: out
  - ansible.builtin.apt: {name: nginx}
  - service: name=nginx state=started
  - print: '{{ inventory_hostname }}'
";
    let playbook = project("- hosts: web\n  tasks: []\n");
    assert_snapshot!(project(plan).rendered() + &playbook.rendered());
}

#[test]
fn cycles_show_their_path() {
    let plan = "\
targets: web
steps:
  - id: a
    run: echo {{ steps.c.stdout }}
  - id: b
    run: x
  - {id: c, needs: b, run: x}
";
    let includes = steps("{plan: other.yaml}").file("other.yaml", "steps:\n  - plan: plan.yaml\n");
    assert_snapshot!(project(plan).rendered() + &includes.rendered());
}

#[test]
fn a_confined_barrier_shows_both_keys() {
    let plan = "targets: web\nconcurrency: 2\nsteps:\n  - run: x\n  - targets: lb\n    run: x\n";
    assert_snapshot!(project(plan).rendered());
}

#[test]
fn failures_on_some_hosts_name_them() {
    let plan = "\
targets: all
vars:
  url: http://localhost:{{ host.vars.port }}
steps:
  - run: curl {{ vars.url }}
  - targets: web
    wait: {port: '{{ host.vars.rack }}'}
";
    assert_snapshot!(project(plan).rendered());
}

#[test]
fn schedules_are_checked() {
    let plan = "\
params: {version: {}}
schedule:
  - {cron: 61 * * * *, params: {version: 1}}
  - {cron: 0 0 30 2 *, timezone: Europe/Berlim, params: {version: 1}}
  - {every: 15m}
notify: {when: [failed], webhook: x}
steps: [{run: x}]
";
    let newer = project("format: 2\nstages: []\n");
    assert_snapshot!(project(plan).rendered() + &newer.rendered());
}
