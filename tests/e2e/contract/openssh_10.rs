//! What OpenSSH 10 has that older servers lack: penalties, and ML-KEM.

use std::path::PathBuf;

use sortie_fleet::{Fleet, require, wait_until};
use sortie_tests::Project;

/// Every port is free in a private network.
const PORT: u16 = 2210;

/// A host with a second server, whose default penalties apply unless `config` changes them.
struct Server {
    project: Project,
    fleet: Fleet,
}

impl Server {
    fn start(config: &str) -> Self {
        let sshd = require("sshd-10", "OpenSSH 10 from conda-forge");
        let fleet = Fleet::builder().own_files().private_network().start();
        let (host, shared) = (fleet.host("host1"), fleet.shared().display());
        let config = format!(
            "{config}\nListenAddress {}:{PORT}\nHostKey {}\nAuthorizedKeysFile {shared}/keys\n\
             StrictModes no\nPasswordAuthentication no\nKbdInteractiveAuthentication no\n\
             PidFile none\nLogLevel DEBUG1\n",
            host.address(),
            fleet.host_keys()[0].path.display(),
        );
        host.write("/etc/sshd-10", config);
        host.sh(&format!(
            "mkdir -p /var/empty; {} -f /etc/sshd-10 -E {shared}/log >/dev/null 2>&1",
            sshd.display()
        ));
        let inventory = format!("host1 ansible_port={PORT} sortie_accept_new=true");
        let project = Project::new().fleet(&fleet).file("inventory.ini", &inventory);
        let server = Self { project, fleet };
        wait_until("sshd listens", || server.log().contains("Server listening"));
        server
    }

    fn path(&self, name: &str) -> PathBuf {
        self.fleet.shared().join(name)
    }

    fn log(&self) -> String {
        self.project.read(self.path("log"))
    }

    fn authorize(&self) {
        self.project.write(self.path("keys"), self.project.read(self.fleet.authorized_keys()));
    }
}

#[test]
#[ignore = "needs OpenSSH 10"]
fn the_key_exchange_is_post_quantum() {
    let server = Server::start("");
    server.authorize();
    server.project.run(["ping"]).success();
    assert!(server.log().contains("kex: algorithm: mlkem768x25519-sha256"), "{}", server.log());
}

#[test]
#[ignore = "needs OpenSSH 10"]
fn a_penalty_is_named_and_waited_out() {
    let server = Server::start("PerSourcePenalties authfail:600 min:1");
    server.project.run(["ping"]).code(1).stderr_has("login");
    wait_until("the penalty", || server.log().contains("active penalty"));
    server.authorize();
    let refused = server.project.run(["ping", "--connect-timeout", "3s"]).code(1);
    refused.stderr_has("PerSourcePenalties").lacks("raise its MaxStartups");

    let server = Server::start("PerSourcePenalties authfail:4 min:1");
    server.project.run(["ping"]).code(1);
    wait_until("the penalty", || server.log().contains("active penalty"));
    server.authorize();
    server.project.run(["ping"]).success();
}

/// As with a new machine, whose sshd is up before its keys are.
#[test]
#[ignore = "needs OpenSSH 10"]
fn waiting_for_ssh_earns_no_penalty() {
    let server = Server::start("");
    server.project.write("plan.yaml", "{targets: all, steps: [{wait: {ssh: true}}]}");
    let mut run = server.project.sortie(["run", "plan.yaml"]).spawn();
    // Four failures in quick succession would pass sshd's threshold.
    run.wait_until("four failed logins", || {
        server.log().matches("penalty of").count() + server.log().matches("already exists").count()
            >= 4
    });
    server.authorize();
    run.wait().success();
    let log = server.log();
    assert!(!log.contains("activating") && !log.contains("drop connection"), "{log}");
}
