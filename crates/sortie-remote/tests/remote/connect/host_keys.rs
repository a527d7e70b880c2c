//! known_hosts, and what happens to a key that is not in it.

use std::fs;
use std::process::Command;

use futures_util::future::try_join_all;
use sortie_fleet::{Fleet, KeyType, require};
use sortie_remote::{ConnectOptions, Connector, Stage, Target};

use super::support::{certify, configure, connector, host, new_key, options, refused, visit};

fn recorded_name(fleet: &Fleet) -> String {
    format!("[{}]:{}", fleet.host("host1").address(), fleet.port())
}

fn openssh_logs_in(fleet: &Fleet, name: &str) -> bool {
    let strict =
        ["-o", "BatchMode=yes", "-o", "UpdateHostKeys=no", "-o", "IdentityAgent=none", "-F"];
    let mut ssh = Command::new(require("ssh", "openssh-client"));
    ssh.args(strict).arg(fleet.ssh_config()).args([name, "true"]).output().unwrap().status.success()
}

fn hash_known_hosts(fleet: &Fleet) {
    let mut keygen = Command::new(require("ssh-keygen", "openssh-client"));
    assert!(keygen.args(["-H", "-f"]).arg(fleet.known_hosts()).output().unwrap().status.success());
}

#[tokio::test]
#[ignore = "needs an SSH fleet"]
async fn known_hosts_is_read_as_openssh_reads_it() {
    let fleet =
        Fleet::builder().host_keys(&[KeyType::Ed25519, KeyType::Ecdsa, KeyType::Rsa]).start();
    let other = new_key(fleet.folder(), "other", KeyType::Ed25519).public;
    let [ed25519, ecdsa, rsa] = [0, 1, 2].map(|index| &fleet.host_keys()[index].public);
    let (name, address, port) =
        (recorded_name(&fleet), fleet.host("host1").address(), fleet.port());
    let cases = [
        (format!("# note\n\nnot a key\n  {name}\t{ed25519} comment\r\n"), None),
        (format!("{name} {ecdsa}"), None),
        (format!("elsewhere,{name} {rsa}"), None),
        (format!("[127.*]:{port} {ed25519}"), None),
        (format!("{address} {ed25519}"), None),
        (format!("{name} {other}\n{name} {ed25519}"), None),
        (format!("*,!{name},!{address} {ed25519}"), Some("is unknown")),
        (format!("[{address}]:1 {ed25519}"), Some("is unknown")),
        (format!("{address} {other}"), Some("is unknown")),
        (format!("@cert-authority * {ed25519}"), Some("is unknown")),
        (format!("\n{name} {other}\n{address} {ed25519}"), Some("known_hosts:2")),
        (format!("{name} {ed25519}\n@revoked * {ed25519}"), Some("is revoked at")),
    ];
    for (text, refusal) in cases {
        fs::write(fleet.known_hosts(), &text).unwrap();
        assert_eq!(openssh_logs_in(&fleet, "host1"), refusal.is_none(), "{text}");
        match refusal {
            None => visit(&connector(&fleet), &Target::named("host1")).await.unwrap(),
            Some(words) => drop(
                refused(&connector(&fleet), &Target::named("host1"), Stage::HostKey, words).await,
            ),
        }
    }
}

#[tokio::test]
#[ignore = "needs an SSH fleet"]
async fn a_host_is_found_among_many_hashed_ones_under_any_key_type() {
    let fleet = Fleet::builder().host_keys(&[KeyType::Ed25519, KeyType::Ecdsa]).start();
    let other = new_key(fleet.folder(), "other", KeyType::Ed25519).public;
    for (others, key) in [(0, 1), (1000, 0), (1000, 1)] {
        let mut text: String = (0..others).map(|index| format!("other{index} {other}\n")).collect();
        text += &format!("{} {}\n", recorded_name(&fleet), fleet.host_keys()[key].public);
        fs::write(fleet.known_hosts(), text).unwrap();
        hash_known_hosts(&fleet);
        visit(&connector(&fleet), &Target::named("host1")).await.unwrap();
    }
}

#[tokio::test]
#[ignore = "needs an SSH fleet"]
async fn an_unknown_key_is_refused_with_its_fingerprint_and_the_way_to_accept_it() {
    let fleet = Fleet::start(1);
    let known = fs::read(fleet.known_hosts()).unwrap();
    fs::remove_file(fleet.known_hosts()).unwrap();
    let mut keygen = Command::new(require("ssh-keygen", "openssh-client"));
    let listing = keygen
        .arg("-lf")
        .arg(fleet.host_keys()[0].path.with_added_extension("pub"))
        .output()
        .unwrap()
        .stdout;
    let fingerprint = String::from_utf8(listing).unwrap().split(' ').nth(1).unwrap().to_owned();

    let connector = connector(&fleet);
    let error = refused(&connector, &Target::named("host1"), Stage::HostKey, &fingerprint).await;
    assert!(!error.transient && error.help.unwrap().contains("sortie ping host1 --accept-new"));
    assert!(!fleet.known_hosts().exists() && !fleet.host("host1").log().contains("Accepted"));

    fs::write(fleet.known_hosts(), known).unwrap();
    visit(&connector, &Target::named("host1")).await.unwrap();
}

#[tokio::test]
#[ignore = "needs an SSH fleet"]
async fn new_keys_are_recorded_once_in_a_form_that_openssh_reads() {
    for hash in ["no", "yes"] {
        let fleet = Fleet::start(3);
        configure(&fleet, &format!("HashKnownHosts {hash}"));
        fs::write(fleet.known_hosts(), "# no newline").unwrap();
        let connector =
            Connector::new(ConnectOptions { accept_new: true, ..options(&fleet) }).unwrap();
        let targets = ["host1", "host2", "host3", "host1"].map(Target::named);
        try_join_all(targets.iter().map(|target| visit(&connector, target))).await.unwrap();
        let text = fs::read_to_string(fleet.known_hosts()).unwrap();
        assert_eq!((text.lines().count(), text.contains("127.")), (4, hash == "no"), "{text}");
        assert!(openssh_logs_in(&fleet, "host2"));
    }
}

#[tokio::test]
#[ignore = "needs an SSH fleet"]
async fn a_key_that_cannot_be_recorded_is_trusted_only_if_checking_is_off() {
    let fleet = Fleet::start(1);
    configure(
        &fleet,
        &format!("UserKnownHostsFile {}/not-a-folder", fleet.known_hosts().display()),
    );
    let connector = connector(&fleet);
    for _ in 0..2 {
        refused(
            &connector,
            &host("host1", &["StrictHostKeyChecking accept-new"]),
            Stage::HostKey,
            "can't record",
        )
        .await;
    }
    visit(&connector, &host("host1", &["StrictHostKeyChecking no"])).await.unwrap();
    visit(
        &connector,
        &host("host1", &["StrictHostKeyChecking no", "UserKnownHostsFile /dev/null"]),
    )
    .await
    .unwrap();
}

#[tokio::test]
#[ignore = "needs an SSH fleet"]
async fn a_key_recorded_under_a_name_with_capitals_is_found_again() {
    let fleet = Fleet::start(1);
    let proxy = format!(
        "ProxyCommand ssh -o IdentityAgent=none -F {} -W {}:%p host1",
        fleet.ssh_config().display(),
        fleet.host("host1").address()
    );
    let target = host("host1", &["HostName fe80::1%%Eth0", &proxy]);
    visit(&connector(&fleet), &Target { accept_new: true, ..target.clone() }).await.unwrap();
    visit(&connector(&fleet), &target).await.unwrap();
}

#[tokio::test]
#[ignore = "needs an SSH fleet"]
async fn a_changed_key_is_refused_whatever_the_settings() {
    let fleet = Fleet::start(1);
    for kind in [KeyType::Ed25519, KeyType::Ecdsa] {
        let text = format!(
            "# old\n{} {}\n",
            recorded_name(&fleet),
            new_key(fleet.folder(), &format!("{kind:?}"), kind).public
        );
        fs::write(fleet.known_hosts(), &text).unwrap();
        let target = Target { accept_new: true, ..host("host1", &["StrictHostKeyChecking no"]) };
        let location = format!("{}:2", fleet.known_hosts().display());
        let error = refused(&connector(&fleet), &target, Stage::HostKey, &location).await;
        assert!(
            error.message.contains("has changed") && error.help.unwrap().contains("ssh-keygen -f")
        );
        assert_eq!(fs::read_to_string(fleet.known_hosts()).unwrap(), text);
    }
}

#[tokio::test]
#[ignore = "needs an SSH fleet"]
async fn other_settings_say_where_a_key_is_looked_up() {
    let fleet = Fleet::builder().host_keys(&[KeyType::Rsa]).start();
    let (key, other) =
        (&fleet.host_keys()[0].public, new_key(fleet.folder(), "other", KeyType::Ed25519).public);
    let (global, revoked) = (fleet.folder().join("global"), fleet.folder().join("revoked"));
    fs::write(&global, format!("shared {key}\n{} {other}\n", recorded_name(&fleet))).unwrap();
    fs::write(&revoked, format!("{other}\n{key}\n")).unwrap();
    fs::write(fleet.known_hosts(), "").unwrap();
    configure(&fleet, &format!("GlobalKnownHostsFile {}\nHostKeyAlias shared", global.display()));
    let connector = connector(&fleet);
    visit(&connector, &Target::named("host1")).await.unwrap();
    let revoke = format!("RevokedHostKeys {}", revoked.display());
    for (option, words) in [
        ("CheckHostIP yes", "global:2"),
        (revoke.as_str(), "revoked:2"),
        ("RequiredRSASize 3072", "2048 bits"),
        ("HostKeyAlgorithms ssh-ed25519", "it offers rsa-sha2-512"),
    ] {
        refused(&connector, &host("host1", &[option]), Stage::HostKey, words).await;
    }
    fs::write(&revoked, format!("\u{feff}\u{feff}{key}\n")).unwrap();
    refused(&connector, &host("host1", &[&revoke]), Stage::HostKey, "revoked:1").await;
}

#[tokio::test]
#[ignore = "needs an SSH fleet"]
async fn a_certificate_counts_if_it_is_current_and_for_this_host() {
    let fleet = Fleet::builder().sshd_config("HostCertificate /etc/ssh/host-cert.pub").start();
    let authority = new_key(fleet.folder(), "authority", KeyType::Ed25519);
    let stranger = new_key(fleet.folder(), "stranger", KeyType::Ed25519);
    let address = fleet.host("host1").address().to_string();
    let trust = format!("@cert-authority [127.*]:* {}\n", authority.public);
    let revoke = format!("{trust}@revoked * {}\n", authority.public);
    let cases = [
        (&authority, [address.as_str(), "-1d:+1d"], &trust, None),
        (&authority, ["elsewhere", "-1d:+1d"], &trust, Some("names other hosts")),
        (&authority, [&address, "-2d:-1d"], &trust, Some("has expired")),
        (&stranger, [&address, "-1d:+1d"], &trust, Some("unknown authority")),
        (&authority, [&address, "-1d:+1d"], &revoke, Some("is revoked")),
    ];
    for (signer, [principal, validity], known_hosts, refusal) in cases {
        let certificate =
            certify(signer, &fleet.host_keys()[0], &["-h", "-n", principal, "-V", validity]);
        // sshd reads its keys again for each connection.
        fleet.host("host1").write("/etc/ssh/host-cert.pub", fs::read(certificate).unwrap());
        fs::write(fleet.known_hosts(), known_hosts).unwrap();
        assert_eq!(openssh_logs_in(&fleet, "host1"), refusal.is_none(), "{refusal:?}");
        match refusal {
            None => visit(&connector(&fleet), &Target::named("host1")).await.unwrap(),
            Some(words) => drop(
                refused(&connector(&fleet), &Target::named("host1"), Stage::HostKey, words).await,
            ),
        }
    }
}
