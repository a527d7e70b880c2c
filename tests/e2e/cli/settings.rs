//! `sortie.toml`, and the flags that override it.

use std::fs::{self, Permissions};
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;

use sortie_fleet::{Fleet, Key, KeyType};
use sortie_tests::{Project, binary};

use super::local_plan;

#[test]
fn a_bad_value_is_shown_on_its_line() {
    let project = local_plan(1, "");
    for (setting, cause) in [
        ("ssh_config = ''", "empty"),
        ("key = ''", "empty"),
        ("user = ' '", "empty"),
        ("inventory = ''", "empty"),
        ("inventory = ['inventory.ini', '']", "empty"),
        ("connect_timeout = 0", "more than zero"),
        ("reconnect_timeout = 'soon'", "soon"),
        ("concurrency = 0", "nonzero"),
    ] {
        project.write("sortie.toml", format!("\n{setting}\n"));
        project.run(["ping"]).code(2).stderr_has(cause).stderr_has("sortie.toml:2");
    }
}

#[test]
fn the_nearest_file_counts_unless_anyone_could_have_left_it() {
    let project = Project::new()
        .file("ops/sortie.toml", "inventory = 'fleet.ini'\n")
        .file("ops/fleet.ini", "near\n")
        .file("ops/plans/deep/plan.yaml", "{targets: all, steps: [{ping: true}]}");
    let hosts = || project.sortie(["hosts"]).current_dir("ops/plans/deep");
    hosts().run().success().stdout_is("near\n");
    hosts().args(["-H", "given"]).run().success().stdout_is("given\n");
    project.run(["plan", "ops/plans/deep/plan.yaml"]).success().stdout_has("near");
    fs::set_permissions(project.path("ops"), Permissions::from_mode(0o1777)).unwrap();
    hosts().run().code(2).stderr_has("no inventory");
}

#[test]
#[ignore = "needs an SSH fleet"]
fn its_keys_serve_a_login_and_flags_override_them() {
    let fleet = Fleet::start(1);
    let project = Project::new().fleet(&fleet).file("inventory.ini", "host1\n").file("sub/_", "");
    let key = Key::generate(&project.path("key"), KeyType::Ed25519, "");
    project.write(fleet.authorized_keys(), format!("{}\n", key.public));
    project.write(fleet.known_hosts(), "");
    project.write("config", format!("User stranger\n{}", project.read(fleet.ssh_config())));
    project.write(project.home().join(".ssh/config"), "NotAKeyword yes\n");
    let settings =
        "inventory = 'inventory.ini'\nssh_config = 'config'\nkey = 'key'\naccept_new = true";
    project.write("sortie.toml", format!("{settings}\nuser = '{}'\n", fleet.user()));

    let ping = || project.command(binary()).arg("ping").current_dir("sub");
    ping().run().success();
    ping().args(["-u", "stranger"]).run().code(1).stderr_has("login");
}

#[test]
fn a_silent_port_takes_no_longer_than_the_timeout() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = silent.local_addr().unwrap().to_string();
    let project =
        Project::new().file("sortie.toml", "connect_timeout = '200ms'\nssh_config = 'none'");
    let ping = || project.sortie(["ping", "-H", &address]);
    ping().run().code(1).stderr_matches(r"200ms|0\.2 ?s");
    ping().args(["--connect-timeout", "0.3"]).run().code(1).stderr_matches(r"300ms|0\.3 ?s");
}

#[test]
fn an_ssh_config_of_none_stays_none_in_a_resume_and_a_saved_plan() {
    let project = local_plan(1, "steps: [{run: test -e mended}]");
    project.run(["run", "plan.yaml", "-F", "none"]).code(1);
    project.run(["resume"]).code(1);
    project.write("mended", "");
    project.run(["resume", "-F", "none"]).success();
    project.run(["plan", "plan.yaml", "--out", "saved"]).success();
    project.run(["run", "saved", "-F", "none"]).success();
}
