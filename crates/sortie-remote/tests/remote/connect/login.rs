//! Keys, the agent, certificates and passwords.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use futures_util::future::try_join_all;
use sortie_fleet::{Fleet, Key, KeyType, require};
use sortie_remote::{ConnectOptions, Connector, Password, Stage, Target};

use super::support::{
    Agent, ScriptedPrompter, certify, connector, host, new_key, options, refused, remove_identity,
    run, visit,
};

fn with_key(key: &Key) -> Target {
    Target { key: Some(key.path.clone()), ..Target::named("host1") }
}

fn with_password(password: &str) -> Target {
    Target { password: Some(Password::new(password.into())), ..Target::named("host1") }
}

#[tokio::test]
#[ignore = "needs an SSH fleet"]
async fn every_type_of_key_logs_in_from_a_file_and_from_the_agent() {
    let fleet = Fleet::start(1);
    remove_identity(&fleet);
    let keys = [KeyType::Ed25519, KeyType::Ecdsa, KeyType::Rsa]
        .map(|kind| new_key(fleet.folder(), &format!("{kind:?}"), kind));
    let agent = Agent::holding(&fleet, &keys);
    for key in &keys {
        fs::write(fleet.authorized_keys(), &key.public).unwrap();
        visit(&connector(&fleet), &with_key(key)).await.unwrap();
        visit(&agent.connector(&fleet), &Target::named("host1")).await.unwrap();
    }
    let no_rsa = Target {
        key: Some(keys[2].path.clone()),
        ..host("host1", &["PubkeyAcceptedAlgorithms -rsa*"])
    };
    refused(&connector(&fleet), &no_rsa, Stage::Login, "leaves its type out").await;
}

#[tokio::test]
#[ignore = "needs an SSH fleet"]
async fn a_default_key_needs_no_configuration() {
    let fleet = Fleet::start(1);
    remove_identity(&fleet);
    refused(&connector(&fleet), &Target::named("host1"), Stage::Login, "found no key").await;
    fleet.authorize(&new_key(fleet.client_home(), ".ssh/id_ecdsa", KeyType::Ecdsa).public);
    visit(&connector(&fleet), &Target::named("host1")).await.unwrap();
}

#[tokio::test]
#[ignore = "needs an SSH fleet"]
async fn the_configured_key_goes_before_ten_in_the_agent() {
    let fleet = Fleet::start(1);
    remove_identity(&fleet);
    let keys: Vec<Key> = (0..11)
        .map(|index| new_key(fleet.folder(), &format!("key{index}"), KeyType::Ed25519))
        .collect();
    fleet.authorize(&keys[10].public);
    let agent = Agent::holding(&fleet, &keys);
    let connector = agent.connector(&fleet);
    let error = refused(&connector, &Target::named("host1"), Stage::Login, "hung up").await;
    assert!(!error.transient && error.help.unwrap().contains("MaxAuthTries"));

    fs::remove_file(&keys[10].path).unwrap();
    let public_half = format!("IdentityFile {}.pub", keys[10].path.display());
    visit(&connector, &host("host1", &[&public_half])).await.unwrap();
    // The client remembers the key that works.
    visit(&connector, &Target::named("host1")).await.unwrap();
    refused(&connector, &host("host1", &["IdentitiesOnly yes"]), Stage::Login, "found no key")
        .await;
    refused(&connector, &host("host1", &["IdentityAgent none"]), Stage::Login, "found no key")
        .await;

    let own_agent = format!("IdentityAgent {}", agent.socket.display());
    visit(&super::support::connector(&fleet), &host("host1", &[&own_agent, &public_half]))
        .await
        .unwrap();
}

#[tokio::test]
#[ignore = "needs an SSH fleet"]
async fn the_agent_is_forwarded_only_on_request() {
    let fleet = Fleet::start(1);
    let key = new_key(fleet.folder(), "forwarded", KeyType::Ed25519);
    let agent = Agent::holding(&fleet, std::slice::from_ref(&key));
    for (setting, forwarded) in [("ForwardAgent yes", true), ("ForwardAgent no", false)] {
        let connection = agent.connector(&fleet).connect(&host("host1", &[setting])).await.unwrap();
        assert_eq!(run(&connection, "ssh-add -L").await.contains(&key.public), forwarded);
    }
}

#[tokio::test]
#[ignore = "needs an SSH fleet"]
async fn a_passphrase_is_asked_for_once_and_only_for_a_key_that_fits() {
    let fleet = Fleet::start(4);
    remove_identity(&fleet);
    let unwanted =
        Key::generate(&fleet.client_home().join(".ssh/id_ecdsa"), KeyType::Ecdsa, "unwanted");
    let key =
        Key::generate(&fleet.client_home().join(".ssh/id_ed25519"), KeyType::Ed25519, "sesame");
    fleet.authorize(&key.public);
    refused(&connector(&fleet), &Target::named("host1"), Stage::Login, "needs a passphrase").await;

    let prompter = ScriptedPrompter::new(&["wrong", "sesame"]);
    let connector = prompter.connector(options(&fleet));
    refused(&connector, &host("host1", &["BatchMode yes"]), Stage::Login, "needs a passphrase")
        .await;
    let targets: Vec<Target> =
        fleet.hosts().iter().map(|host| Target::named(host.name())).collect();
    try_join_all(targets.iter().map(|target| visit(&connector, target))).await.unwrap();
    let questions = prompter.questions();
    assert_eq!(questions.len(), 2);
    assert!(
        questions[1].starts_with("Wrong")
            && !questions[0].contains(unwanted.path.to_str().unwrap()),
        "{questions:?}"
    );

    let unwilling = ScriptedPrompter::new(&[]);
    let connector = unwilling.connector(options(&fleet));
    for target in &targets {
        refused(&connector, target, Stage::Login, "no passphrase was given").await;
    }
    assert_eq!(unwilling.questions().len(), 1);
}

#[tokio::test]
#[ignore = "needs an SSH fleet"]
async fn an_old_pem_key_logs_in_with_or_without_a_passphrase() {
    let fleet = Fleet::start(1);
    remove_identity(&fleet);
    let key = new_key(fleet.folder(), "cloud.pem", KeyType::Rsa);
    fleet.authorize(&key.public);
    fs::remove_file(key.path.with_added_extension("pub")).unwrap();
    for passphrase in ["", "sesame"] {
        let mut keygen = Command::new(require("ssh-keygen", "openssh-client"));
        keygen.args(["-p", "-m", "PEM", "-P", "", "-N", passphrase, "-f"]).arg(&key.path);
        assert!(keygen.output().unwrap().status.success());
        visit(&ScriptedPrompter::new(&[passphrase]).connector(options(&fleet)), &with_key(&key))
            .await
            .unwrap();
    }
}

#[tokio::test]
#[ignore = "needs an SSH fleet"]
async fn a_user_certificate_logs_in() {
    let fleet = Fleet::start(1);
    remove_identity(&fleet);
    let authority = new_key(fleet.folder(), "authority", KeyType::Ed25519);
    fleet.authorize(&format!("cert-authority {}", authority.public));
    for kind in [KeyType::Ed25519, KeyType::Rsa] {
        let key = new_key(fleet.folder(), &format!("{kind:?}"), kind);
        refused(&connector(&fleet), &with_key(&key), Stage::Login, "tried").await;
        let certificate = certify(&authority, &key, &["-n", fleet.user()]);
        visit(&connector(&fleet), &with_key(&key)).await.unwrap();
        let agent = Agent::holding(&fleet, std::slice::from_ref(&key));
        visit(&agent.connector(&fleet), &Target::named("host1")).await.unwrap();

        let moved = fleet.folder().join("moved");
        fs::rename(certificate, &moved).unwrap();
        let named = host("host1", &[&format!("CertificateFile {}", moved.display())]);
        visit(&connector(&fleet), &Target { key: Some(key.path.clone()), ..named.clone() })
            .await
            .unwrap();
        visit(&agent.connector(&fleet), &named).await.unwrap();
        fs::remove_file(&agent.socket).unwrap();
    }
}

#[tokio::test]
#[ignore = "needs an SSH fleet"]
async fn a_password_is_sent_once_by_whichever_method_the_host_takes() {
    let interactive = "UsePAM yes\nKbdInteractiveAuthentication yes";
    for settings in ["", interactive, &format!("{interactive}\nPasswordAuthentication no")] {
        let fleet = Fleet::builder().password("sesame").sshd_config(settings).start();
        remove_identity(&fleet);
        let prompter = ScriptedPrompter::new(&[]);
        let connector = prompter.connector(options(&fleet));
        visit(&connector, &with_password("sesame")).await.unwrap();
        let error =
            refused(&connector, &with_password("hunter2"), Stage::Login, "tried the password;")
                .await;
        assert!(!error.transient && !format!("{error:?}").contains("hunter2"));
        let error =
            refused(&connector, &Target::named("host1"), Stage::Login, "can't log in as ops").await;
        assert!(error.help.unwrap().contains("--ask-pass") && prompter.questions().is_empty());
    }
}

#[tokio::test]
#[ignore = "needs an SSH fleet"]
async fn a_host_may_want_both_a_key_and_a_password() {
    let fleet = Fleet::builder()
        .password("sesame")
        .sshd_config("AuthenticationMethods publickey,password")
        .start();
    visit(&connector(&fleet), &with_password("sesame")).await.unwrap();
    refused(&connector(&fleet), &Target::named("host1"), Stage::Login, "accepted, but not enough")
        .await;
}

#[tokio::test]
#[ignore = "needs an SSH fleet"]
async fn a_hosts_own_user_beats_the_runs_which_beats_ssh_config() {
    let fleet = Fleet::builder().setup("useradd -m -p '*' run; useradd -m -p '*' own").start();
    let for_run =
        Connector::new(ConnectOptions { user: Some("run".into()), ..options(&fleet) }).unwrap();
    let (plain, own) =
        (Target::named("host1"), Target { user: Some("own".into()), ..Target::named("host1") });
    for (connector, target, user) in
        [(&connector(&fleet), &plain, "ops"), (&for_run, &plain, "run"), (&for_run, &own, "own")]
    {
        assert_eq!(run(&connector.connect(target).await.unwrap(), "id -un").await, user);
    }
}

#[tokio::test]
#[ignore = "needs an SSH fleet"]
async fn a_hosts_own_key_beats_the_runs_which_beats_ssh_config() {
    let fleet = Fleet::start(1);
    let [for_run, own] = ["run", "own"].map(|name| {
        let key = new_key(fleet.folder(), name, KeyType::Ed25519);
        fleet.authorize(&format!("command=\"echo {name}\" {}", key.public));
        key
    });
    let connector =
        Connector::new(ConnectOptions { key: Some(for_run.path), ..options(&fleet) }).unwrap();
    assert_eq!(
        run(&connector.connect(&Target::named("host1")).await.unwrap(), "true").await,
        "run"
    );
    assert_eq!(run(&connector.connect(&with_key(&own)).await.unwrap(), "true").await, "own");
}

#[tokio::test]
#[ignore = "needs an SSH fleet"]
async fn a_key_that_cannot_be_used_is_explained() {
    let fleet = Fleet::start(1);
    remove_identity(&fleet);
    let key = new_key(fleet.folder(), "key", KeyType::Ed25519);
    fleet.authorize(&key.public);
    fs::set_permissions(&key.path, fs::Permissions::from_mode(0o644)).unwrap();
    refused(&connector(&fleet), &with_key(&key), Stage::Login, "chmod 600").await;
    fs::set_permissions(&key.path, fs::Permissions::from_mode(0o600)).unwrap();
    fs::write(&key.path, "-----BEGIN OPENSSH PRIVATE KEY-----\nAAAA\n").unwrap();
    refused(&connector(&fleet), &with_key(&key), Stage::Login, "not a usable key").await;
    fs::remove_file(&key.path).unwrap();
    refused(&connector(&fleet), &with_key(&key), Stage::Login, "No such file").await;
    let missing = Connector::new(ConnectOptions { key: Some(key.path), ..options(&fleet) });
    assert_eq!(missing.err().map(|error| error.stage), Some(Stage::Config));
}
