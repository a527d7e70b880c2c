//! Who starts a run, and from which commit.

use std::path::Path;
use std::process::{Command, Stdio};

use crate::event::GitState;

/// `user@machine`. Under sudo it is the person, not root.
pub(crate) fn operator() -> String {
    let named =
        ["SUDO_USER", "USER", "LOGNAME"].into_iter().filter_map(|name| std::env::var(name).ok());
    let user = named.into_iter().find(|user| !user.is_empty()).unwrap_or_else(|| {
        let uid = rustix::process::getuid();
        if uid.is_root() { "root".to_owned() } else { format!("uid {}", uid.as_raw()) }
    });
    format!("{user}@{}", rustix::system::uname().nodename().to_string_lossy())
}

/// None outside a repository, before its first commit, or without git.
pub(crate) fn git_state(folder: &Path) -> Option<GitState> {
    let output = Command::new("git")
        .args(["--no-optional-locks", "status", "--porcelain=v2", "--branch", "--no-ahead-behind"])
        .current_dir(folder)
        .stdin(Stdio::null())
        .stderr(Stdio::null())
        .output()
        .ok()
        .filter(|output| output.status.success())?;
    let status = String::from_utf8_lossy(&output.stdout);
    let commit = status
        .lines()
        .find_map(|line| line.strip_prefix("# branch.oid "))
        .filter(|id| *id != "(initial)")?;
    Some(GitState {
        commit: commit.to_owned(),
        dirty: status.lines().any(|line| !line.starts_with('#')),
    })
}
