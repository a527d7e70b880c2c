//! The home folder of a client that can log in to a fleet.

use std::path::{Path, PathBuf};

use crate::folder::{make_folder, write_file};
use crate::host::Host;
use crate::keys::{Key, KeyType};

pub(crate) struct Client {
    pub(crate) home: PathBuf,
    pub(crate) key: Key,
    pub(crate) config: PathBuf,
    pub(crate) known_hosts: PathBuf,
}

impl Client {
    pub(crate) fn create(home: &Path) -> Self {
        let ssh = home.join(".ssh");
        make_folder(&ssh, 0o700);
        Self {
            home: home.to_owned(),
            key: Key::generate(&ssh.join("id_ed25519"), KeyType::Ed25519, ""),
            config: ssh.join("config"),
            known_hosts: ssh.join("known_hosts"),
        }
    }

    /// Writes `config` and `known_hosts`. Hosts that are named by their addresses share one entry
    /// in each, so that `ssh` doesn't read thousands of lines for each connection.
    pub(crate) fn write_config(&self, hosts: &[Host], host_keys: &[Key], user: &str, port: u16) {
        let mut config = String::new();
        let mut patterns = Vec::new();
        for host in hosts.iter().filter(|host| host.name() != host.address().to_string()) {
            config += &format!("Host {}\n  HostName {}\n", host.name(), host.address());
            patterns.push(host.address().to_string());
        }
        if patterns.is_empty() {
            patterns.push("127.*".into());
        }
        config += &format!(
            "Host *
  User {user}
  Port {port}
  IdentityFile {}
  IdentitiesOnly yes
  UserKnownHostsFile {}
  GlobalKnownHostsFile /dev/null
",
            self.key.path.display(),
            self.known_hosts.display(),
        );
        write_file(&self.config, &config);

        let entries = patterns.iter().flat_map(|pattern| {
            host_keys.iter().map(move |key| format!("[{pattern}]:{port} {}\n", key.public))
        });
        write_file(&self.known_hosts, &entries.collect::<String>());
    }
}
