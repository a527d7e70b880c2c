//! The user whom we run as, and where their SSH files are.

use std::env;
use std::path::PathBuf;

use uzers::os::unix::UserExt;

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
        let uid = rustix::process::getuid().as_raw();
        let agent_socket = options
            .agent_socket
            .clone()
            .or_else(|| env::var_os("SSH_AUTH_SOCK").map(PathBuf::from));
        Self {
            name: uzers::get_user_by_uid(uid)
                .map_or_else(|| uid.to_string(), |user| user.name().to_string_lossy().into_owned()),
            uid,
            home: options.home.clone().or_else(env::home_dir).unwrap_or_else(|| "/".into()),
            machine: rustix::system::uname().nodename().to_string_lossy().into_owned(),
            system_dir: options.system_dir.clone().unwrap_or_else(|| "/etc/ssh".into()),
            agent_socket: agent_socket.filter(|path| !path.as_os_str().is_empty()),
        }
    }

    /// Replaces a leading `~` or `~user`.
    pub fn expand_tilde(&self, path: &str) -> PathBuf {
        let Some(rest) = path.strip_prefix('~') else { return path.into() };
        let (user, rest) = rest.split_once('/').unwrap_or((rest, ""));
        let home = if user.is_empty() {
            Some(self.home.clone())
        } else {
            uzers::get_user_by_name(user).map(|user| user.home_dir().to_owned())
        };
        home.map_or_else(|| path.into(), |home| home.join(rest.trim_start_matches('/')))
    }
}
