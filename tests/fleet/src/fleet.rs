//! A running set of hosts, and what a client needs to reach them.

use std::ffi::OsStr;
use std::fs;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use crate::builder::Builder;
use crate::client::Client;
use crate::folder::{Folder, write_file};
use crate::host::Host;
use crate::keys::Key;
use crate::machine::{Blueprint, Machine};
use crate::network::{Network, Port};
use crate::process::{clean_command, run_for_text};
use crate::relay::Relay;
use crate::server::{Endpoint, Layout, Server};
use crate::tools::{is_root, require};

/// Hosts that answer SSH on loopback, each at its own address and all on one port.
///
/// In a session, `$FLEET_HOST` is the host's name and `$FLEET_SHARED` is [`Fleet::shared`].
pub struct Fleet {
    hosts: Vec<Host>,
    relay: Option<Relay>,
    user: String,
    client: Client,
    host_keys: Vec<Key>,
    layout: Layout,
    network: Network,
    server_port: Port,
    // Last, so that it is removed after all that uses it has ended.
    folder: Folder,
}

impl Fleet {
    /// Starts `host1` to `hostN` on one OpenSSH server. They share their files.
    #[track_caller]
    pub fn start(hosts: usize) -> Self {
        Self::builder().hosts(hosts).start()
    }

    /// For any other kind of fleet.
    pub fn builder() -> Builder {
        Builder::default()
    }

    pub(crate) fn launch(settings: &Builder) -> Self {
        let network =
            if settings.private_network { Network::private() } else { Network::default() };
        network.enter(|| {
            let mut fleet = Self::without_hosts(settings, network.clone());
            fleet.start_hosts(settings);
            fleet.client.introduce(&fleet.hosts, &fleet.host_keys, &fleet.user, fleet.port());
            fleet
        })
    }

    fn without_hosts(settings: &Builder, network: Network) -> Self {
        let folder = Folder::new("sortie-fleet");
        let layout = Layout::create(folder.path());
        let client = Client::create(&folder.path().join("client"));
        write_file(&layout.authorized_keys(), &format!("{}\n", client.key.public));
        let host_keys = settings.host_keys.iter().map(|&kind| {
            Key::generate(&layout.server.join(format!("ssh_host_{}_key", kind.name())), kind, "")
        });
        let host_keys = host_keys.collect();
        let user =
            if is_root() { "ops".into() } else { run_for_text(clean_command("id").arg("-un")) };
        let (hosts, relay, server_port) = (Vec::new(), None, Port::reserve());
        Self { hosts, relay, user, client, host_keys, layout, network, server_port, folder }
    }

    fn start_hosts(&mut self, settings: &Builder) {
        let port = self.server_port.number();
        let addresses = self.server_port.host_addresses(settings.names.len());
        if settings.relay {
            self.relay = Some(Relay::for_hosts(&addresses, port, self.network.clone()));
        }
        let mut known_names = String::from("127.0.1.1 fleet\n");
        let mut endpoints: Vec<Endpoint> = Vec::new();
        for (name, &address) in settings.names.iter().zip(&addresses) {
            if settings.names_hosts_by_address() {
                endpoints.push((address.to_string(), address));
            } else {
                known_names += &format!("{address} {name}\n");
                endpoints.push((name.clone(), address));
            }
        }

        let server = Server { settings, layout: &self.layout, host_keys: &self.host_keys, port };
        let client_port = self.port();
        let home = if settings.own_files { Path::new("/home/ops") } else { &self.layout.home };
        let &Builder { private_network, systemd, .. } = settings;
        let (layout, known_names) = (&self.layout, known_names.as_str());
        let blueprint = Blueprint { layout, home, known_names, private_network, systemd };
        for group in endpoints.chunks(if settings.own_files { 1 } else { endpoints.len() }) {
            let name = if settings.own_files { &group[0].0 } else { "fleet" };
            let prepare = |folder: &Path| server.prepare(folder, group);
            let machine = Machine::start(name, &blueprint, prepare);
            let first = self.hosts.len();
            self.hosts.extend(group.iter().map(|(name, address)| Host {
                name: name.clone(),
                address: SocketAddr::from((*address, client_port)),
                home: home.to_owned(),
                machine: machine.clone(),
            }));
            settings.customise(&self.hosts[first]);
        }
    }

    /// Every host, in order.
    pub fn hosts(&self) -> &[Host] {
        &self.hosts
    }

    /// The host of this name.
    #[track_caller]
    pub fn host(&self, name: &str) -> &Host {
        match self.hosts.iter().find(|host| host.name() == name) {
            Some(host) => host,
            None => panic!("the fleet has no host named {name}"),
        }
    }

    /// Whom to log in as: `ops`, or the current user if that isn't root.
    pub fn user(&self) -> &str {
        &self.user
    }

    /// The port that clients connect to: the relay's, if there is one.
    pub fn port(&self) -> u16 {
        self.relay.as_ref().map_or(self.server_port(), Relay::port)
    }

    /// The servers' own port, behind any relay.
    pub fn server_port(&self) -> u16 {
        self.server_port.number()
    }

    /// The relay that [`Builder::relay`] asked for.
    #[track_caller]
    pub fn relay(&self) -> &Relay {
        self.relay.as_ref().expect("this fleet was started without .relay()")
    }

    /// A folder that the test and every user of every host can write, under the same path.
    pub fn shared(&self) -> &Path {
        &self.layout.shared
    }

    /// A folder for the test's own files, removed with the fleet. Hosts don't see it.
    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// A home folder for the client, with `.ssh/config`, `.ssh/known_hosts` and `.ssh/id_ed25519`.
    pub fn client_home(&self) -> &Path {
        &self.client.home
    }

    /// A file for `-F` that gives each host's address, port and user, the key and `known_hosts`.
    pub fn ssh_config(&self) -> &Path {
        &self.client.config
    }

    /// The file that holds every host's keys, as `[ADDRESS]:PORT`.
    pub fn known_hosts(&self) -> &Path {
        &self.client.known_hosts
    }

    /// The key that logs in, as any user of a host.
    pub fn client_key(&self) -> &Key {
        &self.client.key
    }

    /// The keys that every host presents.
    pub fn host_keys(&self) -> &[Key] {
        &self.host_keys
    }

    /// The `authorized_keys` file of all users, which OpenSSH reads at each login.
    pub fn authorized_keys(&self) -> PathBuf {
        self.layout.authorized_keys()
    }

    /// Adds a line, such as [`Key::public`], to [`Fleet::authorized_keys`].
    pub fn authorize(&self, line: &str) {
        let path = self.authorized_keys();
        let keys = fs::read_to_string(&path).expect("cannot read authorized_keys");
        write_file(&path, &format!("{keys}{line}\n"));
    }

    /// An INI inventory of all hosts, in no group, with their addresses, port and user.
    pub fn inventory(&self) -> String {
        let lines = self.hosts.iter().map(|host| {
            let (name, address, port) = (host.name(), host.address(), host.port());
            format!(
                "{name} ansible_host={address} ansible_port={port} ansible_user={}\n",
                self.user
            )
        });
        lines.collect()
    }

    /// The real `ssh`, set to log in to `destination` without asking anything. Add the command.
    pub fn ssh(&self, destination: &str) -> Command {
        let mut ssh = self.command(require("ssh", "openssh-client"));
        ssh.env_remove("SSH_AUTH_SOCK").stdin(Stdio::null());
        ssh.arg("-F").arg(self.ssh_config()).args(["-o", "BatchMode=yes", destination]);
        ssh
    }

    /// A command on this machine, in the fleet's network.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let Some(namespace) = self.network.path() else { return Command::new(program) };
        let mut command = Command::new(require("nsenter", "util-linux"));
        command.arg(format!("--net={namespace}")).arg("--").arg(program);
        command
    }

    /// Runs `work` in the fleet's network. Sockets, threads and processes that it makes stay there.
    pub fn enter<T: Send>(&self, work: impl FnOnce() -> T + Send) -> T {
        self.network.enter(work)
    }
}

impl Drop for Fleet {
    fn drop(&mut self) {
        // A machine that is rebooting itself is held by another thread too.
        self.hosts.iter().for_each(Host::crash);
    }
}
