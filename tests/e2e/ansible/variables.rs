//! Inventory variables, a plan's `defaults`, and inventory plugins.

use sortie_fleet::require;

use super::{project, run};

#[test]
fn a_variable_sees_the_item_and_the_facts_wherever_it_is_read() {
    let project = project(
        r#"
        targets: web1
        vars: {flag: "{{ host.vars.ssl }}"}
        steps:
          - foreach: host.vars.sites
            print: "{{ item.name }} {{ host.vars.ssl }} {{ vars.flag }} {{ host.vars.argument }}"
          - {foreach: host.vars.sites, if: host.vars.ssl, print: "only {{ item.name }} on {{ item.system }}"}
        "#,
    )
    .file(
        "group_vars/all.yml",
        r#"
        sites: [{name: a}, {name: b, ssl: {enabled: true}, system: "{{ ansible_system }}"}]
        ssl: "{{ item.ssl is defined and item.ssl.enabled }}"
        argument: "--ssl={{ ssl }}"
        "#,
    );
    let result = run(&project)
        .success()
        .stdout_has("a false false --ssl=False")
        .stdout_has("b true true --ssl=True");
    result.stdout_has("only b on Linux").lacks("only a");
}

#[test]
fn bare_names_are_overridden_by_vars_params_and_the_item_in_that_order() {
    let project = project(
        r#"
        targets: web1
        defaults: {a: default, b: default, c: default, d: default, e: default, all: "{{ [a, b, c, d, e] | join(' ') }}"}
        vars: {c: var, d: var, e: var}
        params: {d: param, e: param}
        steps:
          - {template: {content: "{{ all }}", dest: out, dialect: ansible}, foreach: [item], as: e}
        "#,
    )
    .file("group_vars/all.yml", "{b: inventory, c: inventory, d: inventory, e: inventory}");
    run(&project).success().lacks("unused_param");
    assert_eq!(project.read("out"), "default inventory var param item");
}

#[test]
fn an_included_plan_adds_its_defaults_to_those_of_its_caller() {
    let project = project(
        r#"
        targets: all
        defaults: [one.yml, two.yml]
        steps: [{plan: role.yaml}, {print: "outer {{ host.vars.b }} {{ host.vars.c is defined }}"}]
        "#,
    )
    .file("one.yml", "{a: one, b: one}")
    .file("two.yml", "{b: two}")
    .file("host_vars/db1.yml", "c: own")
    .file("role.yaml", "defaults: {c: '{{ a }}'}\nsteps: [{print: 'inner {{ host.name }} {{ host.vars.b }} {{ host.vars.c }}'}]");
    run(&project)
        .success()
        .stdout_has("inner web1 two one")
        .stdout_has("inner db1 two own")
        .stdout_has("outer two false");

    project.write("two.yml", "- a list");
    run(&project).code(2).stderr_has("two.yml");
    std::fs::remove_file(project.path("two.yml")).unwrap();
    run(&project).code(2).stderr_has("two.yml");
}

#[test]
fn a_resume_notices_what_a_finished_template_read() {
    let files = [
        (
            "defaults.yml",
            "port: 80\naddress: '{{ ansible_system }}:{{ port }}:{{ zone }}'\nunread: 1\n",
        ),
        ("group_vars/all.yml", "zone: 80\n"),
        ("part.j2", "80 {{ address }} {{ lookup('file', 'key.pub') }} {{ ansible_managed }}"),
        ("key.pub", "80"),
        ("ansible.cfg", "[defaults]\nansible_managed = 80"),
    ];
    for (edited, text) in files {
        let plan = "targets: web1\ndefaults: defaults.yml\nsteps: [{template: {src: a.j2, dest: out, dialect: ansible}}, {run: test -e go}]";
        let project =
            files.iter().fold(project(plan), |project, (path, text)| project.file(path, text));
        project.write("a.j2", "{% include 'part.j2' %}");
        run(&project).code(1);
        project.write("go", "");
        project.write(edited, text.replace("80", "81"));
        project.run(["resume"]).code(2).stderr_has("--redo");
        project.write(edited, text.replace("unread: 1", "unread: 2"));
        project.run(["resume"]).success();
    }
}

#[test]
fn a_template_that_a_program_left_unevaluated_is_not_deployed() {
    let project =
        project("targets: all\nsteps: [{copy: {content: '{{ host.vars.password }}', dest: out}}]");
    let listing = r#"{"all": {"hosts": ["a"]}, "_meta": {"hostvars": {"a": {"ansible_connection": "local", "password": "{{ vault_password }}"}}}}"#;
    project
        .sortie(["run", "plan.yaml", "-i", "-"])
        .stdin(listing)
        .run()
        .code(2)
        .stderr_has("inventory::unevaluated");
    assert!(!project.exists("out"));
}

#[test]
#[ignore = "needs Ansible"]
fn a_plugin_gives_its_hosts_through_ansible_inventory() {
    let project = project("targets: made\nsteps: [{print: '{{ host.name }} {{ host.vars.url }}'}]")
        .file("cloud/hosts.yml", "plugin: ansible.builtin.generator\nhosts: {name: 'app{{ n }}', parents: [{name: made}]}\nlayers: {n: ['1', '2']}")
        .file("cloud/group_vars/made.yml", "{ansible_connection: local, url: 'http://{{ inventory_hostname }}'}");
    let tools = require("ansible-inventory", "ansible from PyPI");
    let run = |folder: &std::path::Path| {
        let path = format!("{}:/usr/bin:/bin", folder.display());
        project
            .sortie(["run", "plan.yaml", "-i", "cloud/hosts.yml"])
            .env("LC_ALL", "C.UTF-8")
            .env("PATH", path)
            .run()
    };
    project.write("broken/ansible-inventory", "#!/bin/sh\nexit 1\n");
    run(&project.path("broken")).code(2).stderr_has("must be installed");
    run(tools.parent().unwrap()).success().stdout_has("app2 http://app2");
}
