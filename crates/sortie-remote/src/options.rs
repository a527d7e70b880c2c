//! What to connect to, and the settings that a whole run shares.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

/// One host. Its settings override [`ConnectOptions`], which override ssh_config.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Target {
    /// The name in the inventory.
    pub name: String,
    /// The destination as `ssh` would take it, if that differs from `name`. It is looked up in ssh_config.
    pub address: Option<String>,
    pub port: Option<u16>,
    pub user: Option<String>,
    /// A private key to try before all others.
    pub key: Option<PathBuf>,
    pub password: Option<Password>,
    /// Run on this machine, without SSH.
    pub local: bool,
    /// Keywords and values, as `ssh -o` takes them.
    pub options: Vec<(String, String)>,
    /// The host to jump through.
    pub via: Option<Box<Target>>,
    /// Trust and record the host's key if it has none in known_hosts.
    pub accept_new: bool,
}

impl Target {
    /// A host reached over SSH by its name.
    pub fn named(name: impl Into<String>) -> Self {
        Self { name: name.into(), ..Self::default() }
    }

    /// A host that is this machine.
    pub fn local(name: impl Into<String>) -> Self {
        Self { local: true, ..Self::named(name) }
    }
}

/// A secret that `Debug` does not show.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Password(Arc<str>);

impl Password {
    pub fn new(text: String) -> Self {
        Self(text.into())
    }

    pub fn expose(&self) -> &str {
        &self.0
    }
}

impl fmt::Debug for Password {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("Password(hidden)")
    }
}

/// Asks a person for a passphrase, a password or a one-time code.
pub trait Prompter: Send + Sync {
    /// Blocks until there is an answer; `None` declines. Calls never overlap.
    fn ask_secret(&self, prompt: &str) -> Option<String>;
}

/// The settings that all of a run's connections share.
#[derive(Clone, Default)]
pub struct ConnectOptions {
    pub user: Option<String>,
    pub key: Option<PathBuf>,
    /// Read this file instead of the user's and the system's, as `ssh -F` does.
    pub ssh_config: Option<PathBuf>,
    /// Trust and record the key of any host that has none in known_hosts.
    pub accept_new: bool,
    /// The time allowed for reaching a host and logging in, less any time at a prompt.
    pub connect_timeout: Option<Duration>,
    /// How long a pipe's output may stay unread while that blocks the connection's other pipes. The default is 20 s.
    pub stall_timeout: Option<Duration>,
    pub password: Option<Password>,
    pub prompter: Option<Arc<dyn Prompter>>,
    /// The folder that holds `.ssh`, instead of `$HOME`.
    pub home: Option<PathBuf>,
    /// The folder of the system's `ssh_config` and `ssh_known_hosts`, instead of `/etc/ssh`.
    pub system_dir: Option<PathBuf>,
    /// The agent's socket, instead of `$SSH_AUTH_SOCK`. An empty path means no agent.
    pub agent_socket: Option<PathBuf>,
}

impl ConnectOptions {
    /// Options that read only `home/.ssh`, and use neither the agent nor `/etc/ssh`.
    pub fn isolated(home: impl Into<PathBuf>) -> Self {
        let home = home.into();
        Self {
            system_dir: Some(home.join("etc/ssh")),
            home: Some(home),
            agent_socket: Some(PathBuf::new()),
            ..Self::default()
        }
    }
}

impl fmt::Debug for ConnectOptions {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("ConnectOptions")
            .field("user", &self.user)
            .field("key", &self.key)
            .field("ssh_config", &self.ssh_config)
            .field("accept_new", &self.accept_new)
            .field("connect_timeout", &self.connect_timeout)
            .finish_non_exhaustive()
    }
}

/// Names sessions of a run, so that a host obeys only the latest.
#[derive(Clone, Debug, Default)]
pub struct Fences {
    /// This session. Its shells end once another session has fenced it.
    pub own: Option<String>,
    /// The sessions that each new shell fences.
    pub earlier: Vec<String>,
}

/// The settings of a run on one host.
#[derive(Clone, Debug)]
pub struct SessionOptions {
    /// The run's id.
    pub run: String,
    pub fences: Fences,
    pub sudo_password: Option<Password>,
    /// Spools and locks go in the first of these folders that can be written. Runs exclude each other only if they use
    /// the same folders.
    pub folders: Vec<String>,
    /// Whether a spool may go in the user's home when none of `folders` can be written.
    pub spool_in_home: bool,
    /// How long a lane may be silent before a second lane checks on it. The check repeats at this interval.
    pub silence_limit: Duration,
}

impl Default for SessionOptions {
    fn default() -> Self {
        Self {
            run: String::new(),
            fences: Fences::default(),
            sudo_password: None,
            folders: ["/var/tmp", "/tmp", "/dev/shm"].map(str::to_owned).into(),
            spool_in_home: true,
            silence_limit: Duration::from_secs(60),
        }
    }
}
