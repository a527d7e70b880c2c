use std::fs;

use sortie_fleet::{Fleet, Key, KeyType, require};

use crate::{failure, ssh, stdout};

#[test]
#[ignore = "needs an SSH fleet"]
fn one_server_answers_as_many_hosts() {
    let fleet = Fleet::start(300);
    for name in ["host1", "host255", "host300"] {
        let seen = ssh(&fleet, name, "set -- $SSH_CONNECTION; echo $FLEET_HOST $3 $(id -un)");
        assert_eq!(seen, format!("{name} {} {}", fleet.host(name).address(), fleet.user()));
    }
}

#[test]
#[ignore = "needs an SSH fleet"]
fn the_home_is_empty_and_the_test_sees_it() {
    let fleet = Fleet::start(1);
    assert_eq!(ssh(&fleet, "host1", "ls -A; echo a >file; echo b >$FLEET_SHARED/file"), "");
    assert_eq!(fs::read_to_string(fleet.host("host1").home().join("file")).unwrap(), "a\n");
    assert_eq!(fs::read_to_string(fleet.shared().join("file")).unwrap(), "b\n");
}

#[test]
#[ignore = "needs an SSH fleet"]
fn servers_listen_on_loopback_only() {
    for (hosts, expected) in [(1, "127."), (20, "0.0.0.0%lo:")] {
        let fleet = Fleet::start(hosts);
        let filter = format!("sport = :{}", fleet.port());
        let sockets = stdout(fleet.command(require("ss", "iproute2")).args(["-Hltn", &filter]));
        assert_eq!(sockets.lines().count(), 1, "{sockets}");
        assert!(sockets.split_whitespace().nth(3).unwrap().starts_with(expected), "{sockets}");
    }
}

#[test]
#[ignore = "needs an SSH fleet"]
fn extra_configuration_wins_and_may_hold_match_blocks() {
    let config = "PubkeyAuthentication no\nMatch User ops\n  PubkeyAuthentication yes";
    let fleet = Fleet::builder().sshd_config(config).start();
    assert_eq!(ssh(&fleet, "ops@host1", "echo $FLEET_HOST"), "host1");
    assert!(failure(fleet.ssh("root@host1").arg("true")).contains("Permission denied"));
}

#[test]
#[ignore = "needs an SSH fleet"]
#[should_panic(expected = "Bad configuration option: Nonsense")]
fn a_server_that_cannot_start_says_why() {
    Fleet::builder().sshd_config("Nonsense yes").start();
}

#[test]
#[ignore = "needs an SSH fleet"]
fn both_servers_present_the_chosen_host_keys() {
    for builder in [Fleet::builder(), Fleet::builder().dropbear()] {
        let fleet = builder.hosts(2).host_keys(&[KeyType::Ecdsa, KeyType::Rsa]).start();
        let with = |algorithm: &str| {
            let mut command = fleet.ssh("host2");
            command.arg(format!("-oHostKeyAlgorithms={algorithm}")).arg("echo $FLEET_HOST");
            command
        };
        assert_eq!(stdout(&mut with("ecdsa-sha2-nistp256")), "host2");
        assert_eq!(stdout(&mut with("rsa-sha2-256")), "host2");
        assert!(failure(&mut with("ssh-ed25519")).contains("no matching host key type"));
    }
}

#[test]
#[ignore = "needs an SSH fleet"]
fn dropbear_is_dropbear() {
    let fleet = Fleet::builder().dropbear().start();
    let log = failure(fleet.ssh("host1").args(["-v", "false"]));
    assert!(log.contains("remote software version dropbear"), "{log}");
}

#[test]
#[ignore = "needs an SSH fleet"]
fn another_key_logs_in_once_it_is_authorized() {
    let fleet = Fleet::start(1);
    let key = Key::generate(&fleet.folder().join("other"), KeyType::Ecdsa, "");
    fs::remove_file(&fleet.client_key().path).unwrap();
    let mut login = fleet.ssh("host1");
    login.arg("-i").arg(&key.path).arg("echo in");
    assert!(failure(&mut login).contains("Permission denied"));
    fleet.authorize(&key.public);
    assert_eq!(stdout(&mut login), "in");
}

#[test]
#[ignore = "needs an SSH fleet"]
fn a_private_network_holds_ten_thousand_hosts_and_a_relay() {
    let fleet = Fleet::builder().hosts(10_000).private_network().relay().start();
    let last = fleet.hosts().last().unwrap();
    fleet.relay().refuse();
    fleet.relay().heal();
    assert_eq!(ssh(&fleet, last.name(), "set -- $SSH_CONNECTION; echo $3"), last.name());
    assert_eq!(fleet.relay().counts().total, 1);

    let network = || fs::read_link("/proc/thread-self/ns/net").unwrap();
    assert_ne!(fleet.enter(network), network());
    assert_eq!(last.sh("readlink /proc/self/ns/net"), fleet.enter(network).to_str().unwrap());
}

#[test]
#[should_panic(expected = "`no-such-program` is missing: install its-package")]
fn a_missing_program_names_its_package() {
    require("no-such-program", "its-package");
}
