//! The user whom we run as, and where their SSH files are.

use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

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
            name: user_name(uid),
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
            passwd_field(NAME, user, HOME).map(PathBuf::from)
        };
        home.map_or_else(|| path.into(), |home| home.join(rest.trim_start_matches('/')))
    }
}

const NAME: usize = 0;
const UID: usize = 2;
const HOME: usize = 5;

fn passwd_field(by: usize, value: &str, wanted: usize) -> Option<String> {
    let passwd = fs::read_to_string("/etc/passwd").ok()?;
    let line = passwd.lines().find(|line| line.split(':').nth(by) == Some(value))?;
    line.split(':').nth(wanted).map(str::to_owned)
}

fn user_name(uid: u32) -> String {
    // `id` also knows the users of a directory service.
    let ask_id = || {
        let output =
            Command::new("id").arg("-un").output().ok().filter(|output| output.status.success())?;
        Some(String::from_utf8_lossy(&output.stdout).trim().to_owned())
    };
    passwd_field(UID, &uid.to_string(), NAME)
        .or_else(ask_id)
        .or_else(|| env::var("USER").ok())
        .unwrap_or_else(|| uid.to_string())
}
