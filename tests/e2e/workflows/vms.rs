//! plans/vms, on compute nodes whose VMs are namespaces that only their node can reach.

use std::net::TcpStream;

use serde_json::Value;
use sortie_fleet::{Fleet, Key, KeyType, Sudo};
use sortie_tests::{Invocation, Project, repository};

use super::documented;

const NODES: [&str; 2] = ["node1", "node2"];

const COMMANDS: &str = r#"
    vm_list: vm list
    vm_create: vm create "$VM" "$ADDRESS"
    vm_destroy: vm destroy "$VM"
    vm_configure: echo "configure $VM $KIND $NODE as $(id -un)" >>/var/log/history
    vm_hook: echo hook >>/var/log/history
"#;

/// The inventory of docs/vms.md: web1, web2 and db1 on node1, and web3 on node2 at web1's address.
struct Cloud {
    fleet: Fleet,
    project: Project,
}

impl Cloud {
    fn start() -> Self {
        let builder = Fleet::builder().names(NODES).own_files().private_network();
        let fleet = builder.sudo(Sudo::NoPassword).start();
        let project = Project::new()
            .fleet(&fleet)
            .file("inventory.ini", &documented("vms.md", "ini", "[vms]"))
            .file("group_vars/vms.yaml", COMMANDS);

        let (host_key, ssh) = (&fleet.host_keys()[0], project.home().join(".ssh"));
        let (mut config, mut known_hosts) = (String::new(), String::new());
        for (number, node) in (1..).zip(fleet.hosts()) {
            node.write("/usr/local/bin/vm", include_str!("vm.sh"));
            let (key, authorized) = (host_key.path.display(), fleet.authorized_keys());
            node.sh(&format!("vm node {number} {key} {}", authorized.display()));
            config += &format!("Host {}\n  HostName 10.0.{number}.2\n", node.name());
            known_hosts += &format!("10.0.{number}.2 {}\n", host_key.public);
        }
        config += &format!(
            "Host *\n  User ops\n  IdentityFile {}\n  UserKnownHostsFile {}\n  GlobalKnownHostsFile /dev/null\n",
            fleet.client_key().path.display(),
            ssh.join("known_hosts").display(),
        );
        project.write(ssh.join("config"), config);
        project.write(ssh.join("known_hosts"), known_hosts);
        for name in ["first", "second"] {
            Key::generate(&ssh.join(name), KeyType::Ed25519, "");
        }
        Self { fleet, project }
    }

    fn plan(&self, name: &str, words: &[&str]) -> Invocation<'_> {
        self.project
            .sortie(["run", "--json", "-F", "../home/.ssh/config"])
            .arg(repository().join(format!("plans/vms/{name}.yaml")))
            .args(words)
    }

    #[track_caller]
    fn run(&self, name: &str, words: &[&str]) -> Value {
        self.plan(name, words).run().success().json()
    }

    /// The VMs that exist on each node.
    fn vms(&self) -> [String; 2] {
        NODES.map(|node| self.fleet.host(node).sh("vm list").replace('\n', " "))
    }

    /// A file of a VM, read from its node. One that is missing is empty.
    fn read(&self, node: &str, vm: &str, path: &str) -> String {
        self.fleet.host(node).sh(&format!("vm enter {vm} 'cat {path} 2>/dev/null || :'"))
    }

    /// The beginning and end of each creation on a node, in order.
    fn creations(&self, node: &str) -> String {
        self.fleet.host(node).read("/var/log/vm").trim().replace('\n', ", ")
    }
}

#[test]
#[ignore = "needs an SSH fleet"]
fn vms_are_created_provisioned_and_destroyed() {
    let cloud = Cloud::start();
    let preview = cloud.run("orchestrate", &["node=node1", "--dry-run"]);
    assert_eq!((preview["drift"].as_bool(), cloud.vms()), (Some(true), ["", ""].map(String::from)));

    // Neither node can create a VM until both have begun to.
    let create = format!(
        r#"create=cd {}; : >"$NODE"; until [ -e node1 ] && [ -e node2 ]; do sleep 0.05; done
        cd /; vm create "$VM" "$ADDRESS""#,
        cloud.fleet.shared().display()
    );
    cloud.run("orchestrate", &["node=/node/", &create]);
    assert_eq!(cloud.vms(), ["db1 web1 web2", "web3"]);
    let one_at_a_time = "begin web1, end web1, begin web2, end web2, begin db1, end db1";
    assert_eq!(cloud.creations("node1"), one_at_a_time);
    for (node, vm, kind) in
        [("node1", "web1", "web"), ("node1", "db1", "db"), ("node2", "web3", "web")]
    {
        assert_eq!(cloud.read(node, vm, "/etc/vm-node /etc/vm-kind"), format!("{node}\n{kind}"));
        let history = format!("configure {vm} {kind} {node} as root\nhook");
        assert_eq!(cloud.read(node, vm, "/var/log/history"), history);
    }

    // The controller has no way to a VM but through its node, and each of its keys logs in.
    assert!(cloud.fleet.enter(|| TcpStream::connect("192.168.122.11:22")).is_err());
    for key in ["first", "second"] {
        let jump = "ProxyCommand=ssh -F ../home/.ssh/config -W %h:%p node2";
        let ssh = cloud.project.command("ssh").args(["-F", "none", "-o", jump]);
        ssh.args(["-o", "UserKnownHostsFile=../home/.ssh/known_hosts", "-o", "HostKeyAlias=web3"])
            .args(["-o", "BatchMode=yes", "-o", "IdentitiesOnly=yes", "-i"])
            .args([&format!("../home/.ssh/{key}"), "ops@192.168.122.11", "hostname"])
            .run()
            .success()
            .stdout_is("web3\n");
    }

    assert_eq!(cloud.run("provision", &["node=/node/"])["changed"], false);
    cloud.run("orchestrate", &["node=node1", "hook=echo again >>/var/log/history"]);
    assert_eq!(cloud.creations("node1"), one_at_a_time);
    let history = "configure db1 db node1 as root\nhook\nagain";
    assert_eq!(cloud.read("node1", "db1", "/var/log/history"), history);

    // A node that can't list its VMs has not lost them.
    cloud.plan("destroy", &["node=node1", "list=false"]).run().code(1);
    cloud.run("destroy", &["node=node1", "--skip", "db1"]);
    assert_eq!(cloud.vms(), ["db1", "web3"]);

    // A new VM of the same name has another host key, and is configured afresh.
    cloud.run("provision", &["node=node1", "--only", "web1"]);
    assert_eq!(cloud.read("node1", "web1", "/var/log/history"), "configure web1 web node1 as root");

    cloud.run("destroy", &["node=/node/"]);
    assert_eq!(cloud.vms(), ["", ""]);
    assert_eq!(cloud.project.read("../home/.ssh/known_hosts").lines().count(), NODES.len());
}

#[test]
#[ignore = "needs an SSH fleet"]
fn any_step_runs_alone() {
    let cloud = Cloud::start();
    cloud.plan("destroy", &["node=nod1"]).run().code(2);
    let on_db1 =
        |plan, words: &[&str]| cloud.plan(plan, &["node=node1", "--only", "db1"]).args(words).run();
    let read = |path| cloud.read("node1", "db1", path);

    on_db1("provision", &["--steps", "create"]).success();
    assert_eq!(cloud.vms(), ["db1", ""]);
    assert_eq!(read("/etc/vm-kind"), "");

    on_db1("orchestrate", &["--steps", "provision/wait,provision/mark,post_provision/ping"])
        .success()
        .stderr_has("provision › mark");
    assert_eq!(read("/etc/vm-kind"), "db");
    assert_eq!(read("/home/ops/.ssh/authorized_keys").lines().count(), 1);

    on_db1("provision", &["--steps", "keys"]).success();
    assert_eq!(read("/home/ops/.ssh/authorized_keys").lines().count(), 3);
    assert_eq!(read("/var/log/history"), "");

    // Only a configuration that succeeded counts as the one time.
    on_db1("provision", &["--steps", "configure", "configure=false"]).code(1);
    for _ in 0..2 {
        on_db1("provision", &["--steps", "configure"]).success();
    }
    on_db1("post_provision", &[]).success();
    assert_eq!(read("/var/log/history"), "configure db1 db node1 as root\nhook");

    // No hook runs on a VM that does not answer.
    let outcome = cloud.plan("post_provision", &["node=node2"]).run().code(1);
    assert_eq!(outcome.json()["hosts"]["web3"]["status"], "unreachable");
    assert_eq!(outcome.json()["hosts"]["web3"]["steps"]["hook"]["status"], "not_run");
}

#[test]
#[ignore = "needs an SSH fleet"]
fn two_runs_take_turns_on_a_node() {
    let cloud = Cloud::start();
    let shared = cloud.fleet.shared();
    let held = format!(
        r#"create=: >{0}/begun; until [ -e {0}/go ]; do sleep 0.05; done; vm create "$VM" "$ADDRESS""#,
        shared.display()
    );
    let mut first = cloud.plan("provision", &["node=node1", "--only", "web1", &held]).spawn();
    first.wait_for_file(shared.join("begun"));
    let words = ["node=node1", "--only", "web2", "--events", "events"];
    let mut second = cloud.plan("provision", &words).spawn();
    second.wait_until("the second run to wait for the lock", || {
        cloud.project.exists("events") && cloud.project.read("events").contains("task_waiting")
    });
    cloud.project.write(shared.join("go"), "");
    first.wait().success();
    second.wait().success();
    assert_eq!(cloud.creations("node1"), "begin web1, end web1, begin web2, end web2");
}
