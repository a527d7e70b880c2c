//! Who starts a run, and from which commit.

use std::path::Path;
use std::process::{Command, Stdio};

use crate::event::GitState;

/// `user@machine`, as the operating system has it. Anyone can set a variable, so none is read.
pub(crate) fn operator() -> String {
    let uid = uzers::get_current_uid();
    // Under sudo the person is whoever logged in, which Linux records for each process.
    let person = || std::fs::read_to_string("/proc/self/loginuid").ok()?.trim().parse().ok();
    let mut uids = (uid == 0).then(person).flatten().into_iter().chain([uid]);
    let user = uids
        .find_map(uzers::get_user_by_uid)
        .map_or_else(|| format!("uid {uid}"), |user| user.name().to_string_lossy().into_owned());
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
