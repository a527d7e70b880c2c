//! Jump hosts and proxy commands.

use std::fs;

use futures_util::future::{join_all, try_join_all};
use sortie_fleet::Fleet;
use sortie_remote::offline::find_route;
use sortie_remote::{ConnectOptions, Connector, Stage, Target};

use super::support::{
    ScriptedPrompter, configure, connector, eventually, host, options, refused, run, visit,
};

/// Routes every other host through `host1`, at the servers' own port, so the relay sees only the jump.
fn behind_host1(fleet: &Fleet) {
    let port = fleet.server_port();
    configure(fleet, &format!("Host * !host1\n ProxyJump host1\n Port {port}"));
    fs::write(fleet.known_hosts(), format!("* {}\n", fleet.host_keys()[0].public)).unwrap();
}

#[tokio::test]
#[ignore = "needs an SSH fleet"]
async fn many_hosts_share_one_jump_connection_and_back_off() {
    let fleet = Fleet::builder()
        .hosts(201)
        .relay()
        .sshd_config("MaxSessions 1")
        .sshd_config("MaxStartups 10:30:100")
        .start();
    behind_host1(&fleet);
    let connector = connector(&fleet);
    let targets: Vec<Target> =
        fleet.hosts()[1..].iter().map(|host| Target::named(host.name())).collect();
    let connections =
        try_join_all(targets.iter().map(|target| connector.connect(target))).await.unwrap();
    assert_eq!(run(&connections[199], "echo $FLEET_HOST").await, "host201");
    assert_eq!(fleet.relay().counts().total, 1);
    assert!(fleet.host("host1").log().contains("past MaxStartups"));

    drop(connections);
    eventually("the idle jump host is closed", || fleet.relay().counts().open == 0).await;
    visit(&connector, &targets[0]).await.unwrap();
}

#[tokio::test]
#[ignore = "needs an SSH fleet"]
async fn a_lost_jump_host_is_connected_again() {
    let fleet = Fleet::builder().hosts(2).relay().start();
    behind_host1(&fleet);
    let connector = connector(&fleet);
    let connection = connector.connect(&Target::named("host2")).await.unwrap();
    fleet.relay().cut();
    visit(&connector, &Target::named("host2")).await.unwrap();
    eventually("the first connection knows that it is lost", || connection.is_closed()).await;
    assert_eq!(fleet.relay().counts().total, 2);
}

#[tokio::test]
#[ignore = "needs an SSH fleet"]
async fn a_chain_is_followed_hop_by_hop_to_a_name_that_only_the_last_hop_knows() {
    let fleet = Fleet::builder().names(["outer", "inner", "deep"]).own_files().start();
    fleet.host("inner").sh(&format!("echo '{} hidden' >>/etc/hosts", fleet.host("deep").address()));
    fs::write(fleet.known_hosts(), format!("* {}\n", fleet.host_keys()[0].public)).unwrap();
    configure(&fleet, "Host second\n HostName inner\n ProxyJump outer");
    let listed = format!("ProxyJump ops@outer:{},ssh://inner", fleet.port());
    let via = |name: &str, earlier| Some(Box::new(Target { via: earlier, ..Target::named(name) }));
    let targets = [
        host("hidden", &[&listed]),
        host("hidden", &["ProxyJump second"]),
        Target { via: via("inner", via("outer", None)), ..host("hidden", &["ProxyCommand false"]) },
    ];
    for target in &targets {
        assert_eq!(
            run(&connector(&fleet).connect(target).await.unwrap(), "hostname").await,
            "deep"
        );
    }
    assert_eq!(fleet.host("outer").log().matches("Accepted publickey").count(), targets.len());
}

#[tokio::test]
#[ignore = "needs an SSH fleet"]
async fn a_cycle_is_an_error() {
    let fleet = Fleet::start(3);
    configure(&fleet, "Host host1\n ProxyJump host2\nHost *\n ProxyJump host1");
    refused(
        &connector(&fleet),
        &Target::named("host3"),
        Stage::Config,
        "host3 -> host1 -> host2 -> host1",
    )
    .await;
}

#[test]
fn a_chain_of_names_that_multiply_is_an_error() {
    let error = find_route("ProxyJump %h%h%h%h%h%h%h%h", "web").unwrap().unwrap_err();
    assert_eq!(error.message, "config:1: ProxyJump expands to more than 64 KiB");
}

#[tokio::test]
#[ignore = "needs an SSH fleet"]
async fn a_jump_hosts_failure_is_named_and_not_repeated_for_each_host() {
    let fleet = Fleet::builder().hosts(4).relay().start();
    let connector = connector(&fleet);
    let targets = ["host2", "host3", "host4"].map(|name| host(name, &["ProxyJump stranger@host1"]));
    join_all(
        targets.iter().map(|target| {
            refused(&connector, target, Stage::Jump, "login: can't log in as stranger")
        }),
    )
    .await;
    assert_eq!(fleet.relay().counts().total, 1);

    fs::write(fleet.known_hosts(), "").unwrap();
    let through = host("host2", &["ProxyJump host1"]);
    refused(&super::support::connector(&fleet), &through, Stage::Jump, "is unknown").await;
    let accepting = Connector::new(ConnectOptions { accept_new: true, ..options(&fleet) }).unwrap();
    visit(&accepting, &through).await.unwrap();
}

#[tokio::test]
#[ignore = "needs an SSH fleet"]
async fn a_jump_host_that_cannot_forward_says_why() {
    let closed = sortie_fleet::Port::reserve();
    let fleet = Fleet::start(2);
    let target = Target { port: Some(closed.number()), ..host("host2", &["ProxyJump host1"]) };
    assert!(refused(&connector(&fleet), &target, Stage::Tcp, "can't connect to").await.transient);

    let fleet = Fleet::builder().hosts(2).sshd_config("AllowTcpForwarding no").start();
    let error = refused(
        &connector(&fleet),
        &host("host2", &["ProxyJump host1"]),
        Stage::Jump,
        "will not forward",
    )
    .await;
    assert!(!error.transient);
}

#[tokio::test]
#[ignore = "needs an SSH fleet"]
async fn a_jump_hosts_questions_are_put_to_a_person_once() {
    let settings = "UsePAM yes\nKbdInteractiveAuthentication yes\nPasswordAuthentication no";
    let fleet = Fleet::builder().hosts(3).password("sesame").sshd_config(settings).start();
    configure(&fleet, "Host host1\n PubkeyAuthentication no\nHost * !host1\n ProxyJump host1");
    let prompter = ScriptedPrompter::new(&["sesame"]);
    let connector = prompter.connector(options(&fleet));
    let targets = ["host2", "host3"].map(Target::named);
    try_join_all(targets.iter().map(|target| visit(&connector, target))).await.unwrap();
    assert_eq!(
        prompter.questions(),
        [format!("(ops@{}) Password: ", fleet.host("host1").address())]
    );
}

#[tokio::test]
#[ignore = "needs an SSH fleet"]
async fn a_proxy_command_carries_the_connection_and_ends_with_it() {
    let fleet = Fleet::builder().hosts(2).relay().start();
    let command = format!(
        "ProxyCommand ssh -o IdentityAgent=none -F {} -W %h:%p host1",
        fleet.ssh_config().display()
    );
    visit(&connector(&fleet), &host("host2", &[&command])).await.unwrap();
    assert_eq!(fleet.relay().counts().total, 2);
    eventually("the command has ended", || fleet.relay().counts().open == 0).await;

    let failing = host("host2", &["ProxyCommand sh -c 'echo no route for %n >&2'"]);
    refused(&connector(&fleet), &failing, Stage::Jump, "no route for host2").await;
}
