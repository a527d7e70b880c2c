//! Ways to reach a host and log in.

use sortie_fleet::{Fleet, Key, KeyType};
use sortie_tests::Project;

/// Puts `lines` at the top of the fleet's ssh_config, where they win.
fn configure(project: &Project, fleet: &Fleet, lines: &str) {
    project.write(fleet.ssh_config(), format!("{lines}\n{}", project.read(fleet.ssh_config())));
}

/// Replaces the key that the fleet accepts with one that no ssh_config names.
fn only_key(project: &Project, fleet: &Fleet, passphrase: &str) {
    let key = Key::generate(&project.path("key"), KeyType::Ed25519, passphrase);
    project.write(fleet.authorized_keys(), format!("{}\n", key.public));
}

#[test]
#[ignore = "needs an SSH fleet"]
fn user_and_key_flags_beat_ssh_config() {
    let fleet = Fleet::start(1);
    let project = Project::new().fleet(&fleet).file("inventory.ini", "[web]\nhost1\n");
    only_key(&project, &fleet, "");
    configure(&project, &fleet, "User stranger");
    project.run(["ping", "-u", fleet.user()]).code(1).stderr_has("login");
    project.run(["ping", "--key", "key"]).code(1).stderr_has("login");
    project.run(["ping", "-u", fleet.user(), "--key", "key"]).success();
}

#[test]
#[ignore = "needs an SSH fleet"]
fn a_passphrase_is_asked_once_for_all_hosts_and_never_off_a_terminal() {
    let fleet = Fleet::start(4);
    let project = Project::new().fleet(&fleet);
    only_key(&project, &fleet, "open sesame");
    let command = ["exec", "all", "--key", "key", "--", "true"];
    project.run(command).code(1).stderr_has("needs a passphrase");

    let mut running = project.sortie(command).terminal(200, 24).spawn();
    running.wait_for_output("Passphrase for");
    running.type_text("open sesame\n");
    let shown = running.wait().success().stdout_has("4 ok").lacks("sesame").stdout;
    assert_eq!(shown.matches("Passphrase for").count(), 1, "{shown}");
}

#[test]
#[ignore = "needs an SSH fleet"]
fn a_first_key_is_trusted_only_by_the_flag_or_the_variable() {
    let fleet = Fleet::start(2);
    let inventory = "[web]\nhost1\nhost2 sortie_accept_new=true\n";
    let project = Project::new().fleet(&fleet).file("inventory.ini", inventory);
    project.write(fleet.known_hosts(), "");
    let report = project.run(["ping", "--json"]).code(1).json();
    assert_eq!(report["hosts"]["host1"]["status"], "unreachable");
    assert_eq!(report["hosts"]["host2"]["status"], "ok");
    project.run(["ping", "--accept-new"]).success();
    project.run(["ping"]).success();
}

#[test]
#[ignore = "needs an SSH fleet"]
fn every_way_to_name_a_jump_host_shares_one_connection_to_it() {
    let fleet = Fleet::builder().hosts(3).relay().start();
    let project = Project::new().fleet(&fleet);
    project.write(fleet.known_hosts(), format!("* {}\n", fleet.host_keys()[0].public));
    configure(&project, &fleet, "Host host3\n  ProxyJump host1");
    // The relay stands before the jump host alone, so it counts only the connections to that.
    let port = fleet.server_port();
    let ways = [
        ("host2", "sortie_via=host1"),
        ("host2", "ansible_ssh_common_args='-o ProxyJump=host1'"),
        ("host3", ""),
    ];
    for (earlier, (name, settings)) in ways.into_iter().enumerate() {
        let address = format!("{settings} ansible_host={name} ansible_port={port}");
        project.write("inventory.ini", format!("host1\n[inner]\ninner[1:3] {address}\n"));
        project
            .run(["exec", "inner", "--", "echo reached $FLEET_HOST"])
            .success()
            .stdout_has(&format!("reached {name}"));
        assert_eq!(fleet.relay().counts().total, earlier + 1, "{name} {settings}");
    }
}
