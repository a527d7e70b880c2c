//! One command on hosts that globs pick from Consul: by hand, from a script and from Rust.

use std::env;

use serde_json::json;
use sortie_fleet::{Fleet, require};
use sortie_tests::{Project, Running, binary};

use super::{documented, shipped};

const CHOSEN: [&str; 3] = ["census-01a4c2e9", "consul-0090ff8a", "consul-00d17b35"];
const OTHER: &str = "census-02b7d410";
const DOMAIN: &str = "node.dc1.consul";
/// Facter passes over loopback, so the hosts' common network gets this address too.
const ADDRESS: &str = "192.0.2.10";

/// Facter may ask a cloud's metadata service, so it runs only where nothing can leave the network.
fn start_fleet() -> Fleet {
    require("facter", "facter");
    let names = CHOSEN.into_iter().chain([OTHER]).map(|name| format!("{name}.{DOMAIN}"));
    let fleet = Fleet::builder().names(names).own_files().private_network().start();
    fleet.hosts()[0].sh(&format!(
        "ip link add eth0 type bridge; ip address add {ADDRESS}/32 dev eth0; ip link set eth0 up"
    ));
    fleet
}

/// Starts Consul at its default address in the fleet's network, as the only inventory.
fn start_consul<'a>(project: &'a Project, fleet: &Fleet) -> Running<'a> {
    std::fs::remove_file(project.path("inventory.ini")).unwrap();
    let mut consul = project
        .command(require("consul", "consul from conda-forge"))
        .args(["agent", "-dev", "-node", "agent", "-bind", "127.0.0.1"])
        .env("CHECKPOINT_DISABLE", "1")
        .spawn();
    for host in fleet.hosts() {
        let node = json!({"Node": host.name(), "Address": host.address()}).to_string();
        consul.wait_until("Consul to take a node", || {
            let curl = project.command(require("curl", "curl")).args(["-fsX", "PUT", "-d", &node]);
            curl.arg("http://127.0.0.1:8500/v1/catalog/register").run().status.success()
        });
    }
    consul
}

fn facts_of(name: &str) -> String {
    format!("hostname => {name}\nipaddress => {ADDRESS}\n")
}

#[test]
#[ignore = "needs Consul"]
fn globs_pick_hosts_from_consul() {
    let fleet = start_fleet();
    let project = Project::new().fleet(&fleet);
    let _consul = start_consul(&project, &fleet);
    project.write("sortie.toml", documented("coming-from-salt.md", "toml", "consul://"));
    let exec = |command| project.run(["exec", "census-01*,consul-00*", "--", command]);

    let text = exec("facter hostname ipaddress").success().lacks(OTHER);
    for name in CHOSEN {
        let lines =
            format!(r"{name}\.{DOMAIN}.*\n\s*hostname => {name}\n\s*ipaddress => {ADDRESS}");
        text.clone().stdout_matches(&lines);
    }

    // This ends only if all three run at once.
    exec(r#"cd "$FLEET_SHARED"; : >"$(hostname)"; until [ "$(ls | wc -l)" = 3 ]; do sleep 0.05; done"#)
        .success();

    require("jq", "jq");
    project.write("addresses", documented("coming-from-salt.md", "sh", "#!/bin/sh"));
    let path = format!("{}:{}", binary().parent().unwrap().display(), env::var("PATH").unwrap());
    let script = || project.command(project.path("addresses")).env("PATH", &path).run();
    let lines = CHOSEN.map(|name| format!("{name}.{DOMAIN} {ADDRESS}\n"));
    script().success().stdout_is(&lines.concat());

    fleet.hosts()[1].crash();
    let down = format!("{}.{DOMAIN} unreachable\n", CHOSEN[1]);
    script().code(1).stdout_is(&format!("{}{down}{}", lines[0], lines[2]));
}

mod example {
    include!("../../../crates/sortie-engine/examples/exec.rs");

    pub fn run() {
        main().unwrap();
    }
}

/// Cargo builds no examples for this test, so the test's own program stands in: started again in
/// the fleet's network, it runs the example's `main`.
#[test]
#[ignore = "needs Consul"]
fn the_rust_example_does_the_same() {
    const AS_EXAMPLE: &str = "SORTIE_TEST_AS_EXAMPLE";
    if env::var_os(AS_EXAMPLE).is_some() {
        return example::run();
    }
    let source = shipped("crates/sortie-engine/examples/exec.rs");
    assert!(source.ends_with(&documented("library.md", "rust,no_run", "fn main")));

    let fleet = start_fleet();
    let project = Project::new().fleet(&fleet);
    let _consul = start_consul(&project, &fleet);
    fleet.hosts()[2].crash();
    let this_test = "workflows::exec_by_glob::the_rust_example_does_the_same";
    let example = project.command(env::current_exe().unwrap()).env(AS_EXAMPLE, "1");
    let [first, second, down] = CHOSEN;
    example
        .args(["--ignored", "--exact", this_test, "--nocapture"])
        .run()
        .success()
        .lacks(OTHER)
        .stdout_has(&format!(
            "{first}.{DOMAIN}: ok\n{}{second}.{DOMAIN}: ok\n{}{down}.{DOMAIN}: unreachable\n",
            facts_of(first),
            facts_of(second),
        ));
}
