//! A test connects to nothing, runs no command, reads no real secret and writes no journal.

use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;

use sortie_tests::Project;

use super::{project, test};

#[test]
fn a_plan_that_reaches_for_everything_leaves_no_trace() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let port = listener.local_addr().unwrap().port();
    let project = Project::new().env("TOKEN", "the-real-one");
    let trace = project.path("trace");
    let touch = format!("touch {}", trace.display());
    let project = project.file("inventory.ini", &format!("web1 ansible_host=127.0.0.1 ansible_port={port}\nhere ansible_connection=local")).plan(&format!(
        r#"
        targets: all
        secrets: {{token: {{env: TOKEN}}, made: {{command: {touch}}}, gone: {{file: gone}}}}
        notify: [{{when: [success], run: {touch}}}, {{when: [success], webhook: "http://127.0.0.1:{port}/"}}]
        steps:
          - {{id: a, run: "echo {{{{ secrets.token }}}} {{{{ secrets.made }}}}", unless: {touch}, marker: trace}}
          - {{run: {touch}, delegate: localhost, lock: l, busy: {touch}, concurrency: 1}}
          - {{copy: {{content: a, dest: {0}}}, on_change: [{{run: {touch}}}]}}
          - {{fetch: {{src: /etc/hostname, dest: trace}}}}
          - {{http: {{url: "http://127.0.0.1:{port}/"}}}}
          - {{unpack: {{src: inventory.ini, dest: /a}}}}
          - {{ping: true}}
          - {{reconnect: true}}
          - {{wait: {{ssh: true}}}}
        finally: [{{run: {touch}}}]
        "#,
        trace.display()
    ));
    let case = "given: [{secrets: {made: mine}}]\nexpect: {status: ok, command: {a: echo secret-token mine}}";
    test(&project, case).success();
    assert!(!project.exists("trace") && !project.exists(project.state().join("journal.db")));
    assert!(listener.accept().is_err());
}

#[test]
fn an_inventory_program_is_not_run() {
    let project = Project::new().plan("{inventory: hosts, targets: all, steps: [{run: a}]}");
    project.write("hosts", format!("#!/bin/sh\ntouch {}\n", project.path("trace").display()));
    std::fs::set_permissions(project.path("hosts"), PermissionsExt::from_mode(0o755)).unwrap();
    test(&project, "expect: {status: ok}").code(2).stderr_has("test::inventory");
    assert!(!project.exists("trace"));
}

#[test]
fn what_is_encrypted_stays_closed_and_an_inventory_in_place_stands_in() {
    let project = project("{targets: web1, steps: [{id: a, run: 'a {{ host.vars.password }}'}]}")
        .file("group_vars/all/vault.yaml", "$ANSIBLE_VAULT;1.1;AES256\n3132\n")
        .file("group_vars/all/vars.yaml", "password: '{{ vault_password }}'")
        .file("sortie.toml", "vault_password_file = 'missing'")
        .file(
            "plan.test.yaml",
            "
            plan: plan.yaml
            inventory: [inventory.ini, {all: {vars: {vault_password: mine}}}]
            cases: [{name: a, expect: {command: {a: a mine}}}]
            ",
        );
    project.run(["test"]).success();
}
