//! `ansible.cfg`, and the variables for `become`.

use sortie_fleet::{Fleet, Sudo};
use sortie_tests::Project;

use super::{project, run};

#[test]
fn the_projects_inventory_is_below_sortie_toml_and_a_global_one_is_below_the_default() {
    let project = Project::new()
        .file("inventory.ini", "default")
        .file("a/hosts", "one")
        .file("b", "two")
        .file("c", "toml");
    project.write(
        project.home().join(".ansible.cfg"),
        format!("[defaults]\ninventory = {}", project.path("b").display()),
    );
    project.run(["hosts"]).stdout_is("default\n");
    project.write("ansible.cfg", "[defaults]\ninventory = a/hosts, ./b\n");
    project.sortie(["hosts"]).current_dir("a").run().stdout_is("one\ntwo\n");
    project.sortie(["hosts"]).env("ANSIBLE_INVENTORY", "b").run().stdout_is("two\n");
    project.write("sortie.toml", "inventory = 'c'");
    project.run(["hosts"]).stdout_is("toml\n");
}

#[test]
fn hash_behaviour_merges_maps() {
    let project = project(
        "targets: web\ndefaults: {m: {d: 0}}\nsteps: [{print: '{{ host.vars.m | to_json }}'}]",
    )
    .file("group_vars/all.yml", "m: {a: {b: 1}}")
    .file("group_vars/web.yml", "m: {a: {c: 2}}");
    run(&project).success().stdout_has(r#"{"a": {"c": 2}}"#);
    project.write("ansible.cfg", "[defaults]\nhash_behaviour = merge");
    run(&project).success().stdout_has(r#"{"d": 0, "a": {"b": 1, "c": 2}}"#);
    project.write("ansible.cfg", "[defaults]\nhash_behaviour = mix");
    run(&project).code(2).stderr_has("ansible.cfg:2");
}

#[test]
#[ignore = "needs root and sshd"]
fn the_user_port_key_and_ssh_arguments_are_used_but_host_keys_are_still_checked() {
    let fleet = Fleet::builder().own_files().start();
    let host = fleet.host("host1");
    host.add_user("deploy");
    let project = Project::new().file("hosts", &format!("web1 ansible_host={}", host.address()));
    let settings = |known_hosts: &str| {
        let (port, key) = (host.port(), fleet.client_key().path.display());
        let defaults = format!(
            "inventory=hosts\nremote_user=deploy\nremote_port={port}\nprivate_key_file={key}\nhost_key_checking=False"
        );
        project.write("ansible.cfg", format!("[defaults]\n{defaults}\n[ssh_connection]\nssh_args = -C -o ControlMaster=auto {known_hosts}"));
    };
    let who =
        |flags: &[&str]| project.sortie(["exec", "all"]).args(flags).args(["--", "id -un"]).run();
    settings("-o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null");
    who(&[]).stderr_has("is unknown").stderr_has("host_key_checking").lacks("deploy\n");
    settings(&format!("-o UserKnownHostsFile={}", fleet.known_hosts().display()));
    who(&[]).success().stdout_has("deploy");
    who(&["-u", fleet.user()]).success().stdout_has(fleet.user());
}

#[test]
#[ignore = "needs root and sudo"]
fn sudo_becomes_the_become_user_of_the_host_that_runs_the_step() {
    let fleet = Fleet::builder().hosts(2).own_files().sudo(Sudo::NoPassword).start();
    fleet.host("host1").add_user("app");
    let project =
        Project::new().fleet(&fleet).file("host_vars/host1.yml", "ansible_become_user: app").plan(
            "
        targets: host1
        sudo: true
        steps:
          - {id: own, run: id -un}
          - {id: named, run: id -un, sudo: root}
          - {id: delegated, run: id -un, delegate: host2}
        ",
        );
    let report = project.run(["run", "plan.yaml", "--json"]).success().json();
    let users = ["own", "named", "delegated"]
        .map(|step| report["hosts"]["host1"]["steps"][step]["stdout"].as_str().unwrap().trim());
    assert_eq!(users, ["app", "root", "root"]);
    project.run(["exec", "host1", "--sudo", "--", "id -un"]).success().stdout_has("app");
}

#[test]
fn become_alone_does_not_escalate_and_another_method_is_refused() {
    let project = project("targets: all\nsteps: [{run: 'true'}, {run: 'true'}]")
        .file("group_vars/all.yml", "{ansible_become: true, ansible_become_method: doas}");
    assert_eq!(run(&project).success().stderr.matches("`ansible_become` is true").count(), 1);
    project.run(["ping"]).success().lacks("ansible_become");
    project
        .run(["exec", "all", "--sudo", "--", "true"])
        .code(2)
        .stderr_has("`doas` is not supported");
}
