//! One Puppet server and four agents. They are slow to start, so the tests take turns with them.
//!
//! Facter would ask a cloud's metadata service, so it and Puppet run only in a private network.

use std::fs;
use std::path::PathBuf;
use std::process::{Child, Stdio};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::{Duration, Instant};
use std::{panic, thread};

use sortie_fleet::{Fleet, Host, Sudo, require};
use sortie_tests::{Invocation, Project, repository, wait_until};

pub const AGENTS: [&str; 4] = ["dev1", "dev2", "web1", "web2"];

/// A lock that names a live process which is not Puppet, as after a crash and a reboot.
pub const REUSED_PID: &str = "1";

/// A JVM on a loaded machine needs more than the usual deadline.
const SERVER_DEADLINE: Duration = Duration::from_secs(900);

/// A test's turn. Each agent is enabled and idle, has run before, and has one change to make.
pub struct Site {
    pub project: Project,
    fleet: &'static Fleet,
    _turn: MutexGuard<'static, ()>,
}

impl Site {
    pub fn take() -> Site {
        static TURN: Mutex<()> = Mutex::new(());
        static FLEET: OnceLock<Option<Fleet>> = OnceLock::new();
        let turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
        let fleet = FLEET.get_or_init(|| panic::catch_unwind(start).ok());
        let fleet = fleet.as_ref().expect("Puppet did not start: the first test to fail says why");
        let project = Project::new().fleet(fleet);
        let inventory = fleet.inventory();
        let agents = inventory.split_inclusive('\n').filter(|line| !line.starts_with("puppet "));
        project.write("inventory.ini", agents.collect::<String>());
        let site = Site { project, fleet, _turn: turn };
        site.reset();
        site
    }

    fn reset(&self) {
        for name in AGENTS {
            // Ends whatever a failed test left running.
            self.host(name).reboot();
            self.host(name).sh(r#"rm -f /etc/done /etc/broken "$FLEET_SHARED"/*/"$FLEET_HOST"
                rm -f /etc/facter/facts.d/password.txt
                cd /; tar -xf /root/state.tar
                rm -f /var/cache/puppet/state/agent_disabled.lock /srv/*/agent_disabled_lockfile"#);
        }
    }

    pub fn host(&self, name: &str) -> &'static Host {
        self.fleet.host(name)
    }

    /// Prepares to run one of `plans/puppet/`.
    pub fn plan(&self, name: &str, args: &[&str]) -> Invocation<'_> {
        let plan = repository().join(format!("plans/puppet/{name}.yaml"));
        self.project.sortie(["run", plan.to_str().unwrap()]).args(args)
    }

    /// Keeps the agent's runs from ending, until [`Site::release`].
    pub fn hold(&self, name: &str) {
        fs::write(self.shared("holds", name), "").unwrap();
    }

    pub fn release(&self, name: &str) {
        fs::remove_file(self.shared("holds", name)).unwrap();
    }

    /// Starts a run without sortie, and returns once it is being held.
    pub fn start_by_hand(&self, name: &str) -> Child {
        self.hold(name);
        let mut puppet = self.host(name).command("puppet");
        let run = puppet.args(["agent", "--test"]).stdout(Stdio::null()).spawn().unwrap();
        wait_until("the run that was started by hand", || self.runs(name) == 1);
        run
    }

    pub fn disable_by_hand(&self, name: &str, reason: &str) {
        self.host(name).sh(&format!("puppet agent --disable '{reason}'"));
    }

    /// How many runs have got the agent's lock in this turn.
    pub fn runs(&self, name: &str) -> usize {
        fs::read(self.shared("runs", name)).map_or(0, |lines| lines.len())
    }

    pub fn lock_file(&self, name: &str) -> PathBuf {
        self.shared("locks", name)
    }

    fn shared(&self, kind: &str, name: &str) -> PathBuf {
        self.fleet.shared().join(kind).join(name)
    }
}

fn start() -> Fleet {
    require("facter", "facter");
    require("puppet", "puppet-agent");
    require("puppetserver", "puppetserver");
    let names = AGENTS.into_iter().chain(["puppet"]);
    let fleet =
        Fleet::builder().names(names).own_files().private_network().sudo(Sudo::NoPassword).start();
    for kind in ["locks", "runs", "holds"] {
        fs::create_dir(fleet.shared().join(kind)).unwrap();
    }
    let server = fleet.host("puppet");
    server.sh(include_str!("server.sh"));
    wait_for_server(server);
    thread::scope(|scope| {
        for name in AGENTS {
            let agent = fleet.host(name);
            scope.spawn(move || {
                agent.sh(include_str!("agent.sh"));
                agent.sh("puppet agent --test >&2 || [ $? = 2 ]
                    tar -C / -cf /root/state.tar etc/puppet/puppet.conf var/cache/puppet srv");
            });
        }
    });
    fleet
}

fn wait_for_server(server: &Host) {
    let started = Instant::now();
    // It writes 1 to this file when it is ready.
    while server.sh("cat /run/puppetserver/restart 2>/dev/null || true") != "1" {
        assert!(
            !server.exists("/run/puppetserver/ended") && started.elapsed() < SERVER_DEADLINE,
            "puppetserver did not start:\n{}",
            server.sh("tail -n 40 /var/log/puppetserver/*.log")
        );
        thread::sleep(Duration::from_millis(500));
    }
}
