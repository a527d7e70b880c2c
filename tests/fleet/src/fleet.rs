//! A running set of hosts, and what a client needs to reach them.

use std::ffi::OsStr;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs, thread};

use crate::builder::Builder;
use crate::client::Client;
use crate::folder::{Folder, make_folder, write_file};
use crate::host::Host;
use crate::keys::Key;
use crate::machine::{Machine, MachineSettings};
use crate::network::{Network, Port};
use crate::process::{clean_command, run_for_text};
use crate::relay::Relay;
use crate::server::{Endpoint, Layout, Server};
use crate::tools::{is_root, require};

/// The file that appears in a local fleet's folder if sortie tries to use SSH.
const TRIED_SSH: &str = "tried-ssh";

/// Hosts that answer SSH on loopback, each at its own address and all on one port.
///
/// In a session, `$FLEET_HOST` is the host's name and `$FLEET_SHARED` is [`Fleet::shared`].
pub struct Fleet {
    hosts: Vec<Host>,
    relay: Option<Relay>,
    user: String,
    /// A local fleet has no client.
    client: Option<Client>,
    ssh_config: PathBuf,
    host_keys: Vec<Key>,
    layout: Layout,
    network: Network,
    server_port: Port,
    // This field is last, so that the folder is removed after everything that uses it has ended.
    folder: Folder,
}

impl Fleet {
    /// Starts `host1` to `hostN` on one OpenSSH server. They share their files.
    #[track_caller]
    pub fn start(hosts: usize) -> Self {
        Self::builder().hosts(hosts).start()
    }

    /// Gives `host1` to `hostN` to a test that only needs some hosts. Under `tests/run`, which sets
    /// `SORTIE_TEST_SSH`, this is [`Fleet::start`]. Otherwise the hosts are local: sortie runs their
    /// steps on this machine, as the current user, so a step must change only the test's folders.
    #[track_caller]
    pub fn any(hosts: usize) -> Self {
        if env::var_os("SORTIE_TEST_SSH").is_some() {
            return Self::start(hosts);
        }
        let mut fleet = Self::without_hosts(Network::default());
        // Sortie shows no diff of a file that other users can't read.
        [fleet.shared(), fleet.folder()].iter().for_each(|folder| make_folder(folder, 0o755));
        // A host that is not in the inventory must not be looked for on the real network.
        let refusal = format!("ProxyCommand touch {}\n", fleet.folder().join(TRIED_SSH).display());
        write_file(&fleet.ssh_config, &refusal);
        fleet.hosts.extend(Self::builder().hosts(hosts).names.into_iter().map(|name| Host {
            name,
            address: SocketAddr::from((Ipv4Addr::LOCALHOST, fleet.server_port.number())),
            home: fleet.layout.home.clone(),
            machine: None,
        }));
        fleet
    }

    /// Whether [`Fleet::any`] gave local hosts, which have no SSH server and no `$FLEET_HOST`.
    pub fn is_local(&self) -> bool {
        self.client.is_none()
    }

    /// Returns the settings for any other kind of fleet.
    pub fn builder() -> Builder {
        Builder::default()
    }

    pub(crate) fn launch(settings: &Builder) -> Self {
        let network =
            if settings.private_network { Network::private() } else { Network::default() };
        network.enter(|| {
            let mut fleet = Self::without_hosts(network.clone());
            fleet.make_keys(settings);
            fleet.start_hosts(settings);
            fleet.client().write_config(&fleet.hosts, &fleet.host_keys, &fleet.user, fleet.port());
            fleet
        })
    }

    fn without_hosts(network: Network) -> Self {
        let folder = Folder::new("sortie-fleet");
        let layout = Layout::create(folder.path());
        let user =
            if is_root() { "ops".into() } else { run_for_text(clean_command("id").arg("-un")) };
        let (hosts, host_keys, server_port) = (Vec::new(), Vec::new(), Port::reserve());
        let (relay, client) = (None, None);
        let ssh_config = folder.path().join("ssh_config");
        Self {
            hosts,
            relay,
            user,
            client,
            ssh_config,
            host_keys,
            layout,
            network,
            server_port,
            folder,
        }
    }

    fn make_keys(&mut self, settings: &Builder) {
        let client = self.client.insert(Client::create(&self.folder.path().join("client")));
        write_file(&self.layout.authorized_keys(), &format!("{}\n", client.key.public));
        self.ssh_config.clone_from(&client.config);
        self.host_keys.extend(settings.host_keys.iter().map(|&kind| {
            let path = self.layout.server.join(format!("ssh_host_{}_key", kind.name()));
            Key::generate(&path, kind, "")
        }));
    }

    #[track_caller]
    fn client(&self) -> &Client {
        self.client.as_ref().expect("local hosts have no SSH client: use Fleet::start")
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
        let machine_settings =
            MachineSettings { layout, home, known_names, private_network, systemd };
        for group in endpoints.chunks(if settings.own_files { 1 } else { endpoints.len() }) {
            let name = if settings.own_files { &group[0].0 } else { "fleet" };
            let prepare = |folder: &Path| server.prepare(folder, group);
            let machine = Machine::start(name, &machine_settings, prepare);
            let first = self.hosts.len();
            self.hosts.extend(group.iter().map(|(name, address)| Host {
                name: name.clone(),
                address: SocketAddr::from((*address, client_port)),
                home: home.to_owned(),
                machine: Some(machine.clone()),
            }));
            settings.customize(&self.hosts[first]);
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

    /// The user to log in as: `ops`, or the current user if the test is not run by root.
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
        &self.client().home
    }

    /// A file for `-F` that gives each host's address, port and user, the key and `known_hosts`.
    pub fn ssh_config(&self) -> &Path {
        &self.ssh_config
    }

    /// The file that holds every host's keys, as `[ADDRESS]:PORT`.
    pub fn known_hosts(&self) -> &Path {
        &self.client().known_hosts
    }

    /// The key that logs in, as any user of a host.
    pub fn client_key(&self) -> &Key {
        &self.client().key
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
            if self.is_local() {
                return format!("{name} ansible_connection=local\n");
            }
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
        // Dropping the hosts is not enough: while a machine reboots itself, another thread holds it too.
        self.hosts.iter().flat_map(|host| &host.machine).for_each(|machine| machine.crash());
        let tried_ssh = self.folder().join(TRIED_SSH).exists();
        assert!(!tried_ssh || thread::panicking(), "sortie tried to use SSH: use Fleet::start");
    }
}
