//! The settings that choose what kind of fleet to start.

use crate::fleet::Fleet;
use crate::host::{Host, Sh, Sudo};
use crate::keys::KeyType;
use crate::tools::{require, require_root};

/// The settings of a [`Fleet`]. By default: one host, OpenSSH, an Ed25519 host key, login by key.
#[derive(Clone, Debug)]
#[must_use]
pub struct Builder {
    pub(crate) names: Vec<String>,
    pub(crate) dropbear: bool,
    pub(crate) sshd_config: Vec<String>,
    pub(crate) host_keys: Vec<KeyType>,
    pub(crate) own_files: bool,
    pub(crate) systemd: bool,
    pub(crate) relay: bool,
    pub(crate) private_network: bool,
    pub(crate) password: Option<String>,
    sudo: Option<Sudo>,
    sh: Option<Sh>,
    setup: Vec<String>,
}

impl Default for Builder {
    fn default() -> Self {
        Self {
            names: vec!["host1".into()],
            dropbear: false,
            sshd_config: Vec::new(),
            host_keys: vec![KeyType::Ed25519],
            own_files: false,
            systemd: false,
            relay: false,
            private_network: false,
            password: None,
            sudo: None,
            sh: None,
            setup: Vec::new(),
        }
    }
}

impl Builder {
    /// Serves `host1` to `hostN`.
    pub fn hosts(self, count: usize) -> Self {
        self.names((1..=count).map(|number| format!("host{number}")))
    }

    /// Serves hosts with these names.
    pub fn names(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.names = names.into_iter().map(Into::into).collect();
        self
    }

    /// Serves with Dropbear, which keeps `.ssh/authorized_keys` in the user's home. Needs root.
    pub fn dropbear(mut self) -> Self {
        self.dropbear = true;
        self
    }

    /// Adds lines to `sshd_config`. They override the fleet's own lines, and may end in `Match` blocks. The fleet's own
    /// lines turn off PAM and keyboard-interactive login, and set `MaxStartups 1000`.
    pub fn sshd_config(mut self, lines: &str) -> Self {
        self.sshd_config.extend(lines.lines().map(String::from));
        self
    }

    /// Sets the types of host key. All hosts have the same keys.
    pub fn host_keys(mut self, types: &[KeyType]) -> Self {
        self.host_keys = types.to_vec();
        self
    }

    /// Gives each host its own server, files, name and processes. Needs root.
    pub fn own_files(mut self) -> Self {
        self.own_files = true;
        self
    }

    /// Boots each host with this machine's systemd, which starts only the journal, D-Bus and the SSH
    /// server. Implies [`own_files`](Self::own_files) and [`private_network`](Self::private_network).
    pub fn systemd(mut self) -> Self {
        self.systemd = true;
        self.own_files().private_network()
    }

    /// Puts a [`Relay`](crate::Relay) in front of the hosts. The client's files and
    /// [`Fleet::port`] then lead to it.
    pub fn relay(mut self) -> Self {
        self.relay = true;
        self
    }

    /// Serves from a network namespace that only [`Fleet::enter`] and [`Fleet::command`] reach.
    /// Nothing can leave it, every port is free, and hosts may make further networks. Needs root.
    ///
    /// Without [`own_files`](Self::own_files), such a fleet can have thousands of hosts. They are named by their
    /// addresses, and have no `$FLEET_HOST` (`$SSH_CONNECTION` holds the address).
    pub fn private_network(mut self) -> Self {
        self.private_network = true;
        self
    }

    /// Gives `ops` a password, for sudo and for logging in. Needs root.
    pub fn password(mut self, password: &str) -> Self {
        self.password = Some(password.into());
        self
    }

    /// Lets `ops` use sudo. Needs root.
    pub fn sudo(mut self, sudo: Sudo) -> Self {
        self.sudo = Some(sudo);
        self
    }

    /// Chooses `/bin/sh`, which is also the login shell of `ops`. Needs root.
    pub fn sh(mut self, sh: Sh) -> Self {
        self.sh = Some(sh);
        self
    }

    /// Runs a script as root on each host, or once if they share their files. Needs root.
    pub fn setup(mut self, script: &str) -> Self {
        self.setup.push(script.into());
        self
    }

    /// Starts the fleet, and returns once every host takes connections.
    #[track_caller]
    pub fn start(self) -> Fleet {
        assert!(!self.names.is_empty(), "a fleet needs a host");
        for name in &self.names {
            let allowed = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
            let starts_well = name.starts_with(|c: char| c.is_ascii_alphanumeric());
            assert!(starts_well && name.chars().all(allowed), "{name:?} is not a host name");
        }
        if self.own_files {
            require_root("a host with its own files");
        }
        if self.systemd {
            require("systemctl", "systemd");
            require("dbus-daemon", "dbus");
        }
        if self.dropbear {
            require_root("a Dropbear host");
            assert!(self.sshd_config.is_empty(), "Dropbear has no sshd_config");
        }
        Fleet::launch(&self)
    }

    pub(crate) fn names_hosts_by_address(&self) -> bool {
        self.private_network && !self.own_files
    }

    /// Applies the settings that are changes to a running host.
    pub(crate) fn customize(&self, host: &Host) {
        if let Some(password) = &self.password {
            host.set_password("ops", password);
        }
        if let Some(sudo) = self.sudo {
            host.allow_sudo("ops", sudo);
        }
        for script in &self.setup {
            host.sh(script);
        }
        if let Some(sh) = self.sh {
            host.set_sh(sh);
        }
    }
}
