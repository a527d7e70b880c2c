//! The user who runs sortie, and where their SSH files are.

use std::env;
use std::path::PathBuf;

use sortie_system::identity;

use crate::ConnectOptions;

pub(super) struct Account {
    pub name: String,
    pub uid: u32,
    pub home: PathBuf,
    /// This machine's name.
    pub machine: String,
    /// Usually `/etc/ssh`.
    pub system_dir: PathBuf,
    pub agent_socket: Option<PathBuf>,
}

impl Account {
    pub fn current(options: &ConnectOptions) -> Self {
        let uid = identity::uid();
        let agent_socket = options
            .agent_socket
            .clone()
            .or_else(|| env::var_os("SSH_AUTH_SOCK").map(PathBuf::from));
        Self {
            name: identity::user_name(uid).unwrap_or_else(|| uid.to_string()),
            uid,
            home: options.home.clone().or_else(env::home_dir).unwrap_or_else(|| "/".into()),
            machine: identity::machine_name(),
            system_dir: options.system_dir.clone().unwrap_or_else(|| "/etc/ssh".into()),
            agent_socket: agent_socket.filter(|path| !path.as_os_str().is_empty()),
        }
    }

    /// Replaces a leading `~` or `~user`.
    pub fn expand_tilde(&self, path: &str) -> PathBuf {
        let Some(rest) = path.strip_prefix('~') else { return path.into() };
        let (user, rest) = rest.split_once('/').unwrap_or((rest, ""));
        let home = if user.is_empty() { Some(self.home.clone()) } else { identity::home_of(user) };
        home.map_or_else(|| path.into(), |home| home.join(rest.trim_start_matches('/')))
    }
}
