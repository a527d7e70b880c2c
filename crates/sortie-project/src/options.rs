//! How a run is asked for: the command line's flags, as data.

use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::paths::{absolute, resolve, resolve_ssh_config};

/// Which hosts and steps to run, and how to connect. Each field is the flag of the same name;
/// what is left unset comes from `sortie.toml`.
///
/// It serialises as the journal keeps it: without `params`, the passwords, `allow_overlap` and `state_dir`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Options {
    /// `-i`: files, folders, programs, `-` or `consul://HOST:PORT`.
    pub inventories: Vec<String>,
    /// `-H`: hosts with no inventory, such as `ops@web[01:20]:2222,db1`.
    pub hosts: Vec<String>,
    /// The plan's params, as `name=value` would give them.
    #[serde(skip)]
    pub params: Vec<(String, String)>,
    /// `--only`: selectors, or `@FILE`.
    pub only: Vec<String>,
    /// `--skip`: selectors, or `@FILE`.
    pub skip: Vec<String>,
    /// `--steps`: one id each.
    pub steps: Vec<String>,
    /// `--skip-steps`: one id each.
    pub skip_steps: Vec<String>,
    /// `--tags`: one tag each.
    pub tags: Vec<String>,
    /// `-c`: how many hosts may have a task running.
    pub concurrency: Option<usize>,
    /// `--max-failures`: `2` or `5%`.
    pub max_failures: Option<String>,
    /// `--dry-run`.
    pub dry_run: bool,
    /// `--no-splay`.
    pub no_splay: bool,
    /// `--allow-overlap`. It holds for one start, so a resume needs it again.
    #[serde(skip)]
    pub allow_overlap: bool,
    /// `-u`.
    pub user: Option<String>,
    /// `--key`.
    pub key: Option<PathBuf>,
    /// `-F`.
    pub ssh_config: Option<PathBuf>,
    /// `--accept-new`.
    pub accept_new: bool,
    /// `--connect-timeout`.
    pub connect_timeout: Option<Duration>,
    /// `--reconnect-timeout`: how long to try to get back to a host whose connection was lost. 60 s by default.
    pub reconnect_timeout: Option<Duration>,
    /// The password for logging in. Never stored.
    #[serde(skip)]
    pub password: Option<Password>,
    /// The password for sudo; else `SORTIE_SUDO_PASSWORD`. Never stored.
    #[serde(skip)]
    pub sudo_password: Option<Password>,
    /// Where the journal lives; else `$SORTIE_STATE_DIR`, `$XDG_STATE_HOME/sortie` or `~/.local/state/sortie`.
    #[serde(skip)]
    pub state_dir: Option<PathBuf>,
    /// The folder that relative paths, `sortie.toml` and the default inventory are looked for in; else the current one.
    pub folder: Option<PathBuf>,
}

impl Options {
    #[doc(hidden)]
    pub fn in_folder(&self, folder: &Path) -> Self {
        Self { folder: Some(folder.to_owned()), ..self.clone() }
    }

    #[doc(hidden)]
    pub fn folder(&self) -> &Path {
        self.folder.as_deref().unwrap_or(Path::new("."))
    }
}

/// A password, which `Debug` does not show.
#[derive(Clone)]
pub struct Password(#[doc(hidden)] pub String);

impl From<String> for Password {
    fn from(text: String) -> Self {
        Self(text)
    }
}

impl From<&str> for Password {
    fn from(text: &str) -> Self {
        text.to_owned().into()
    }
}

impl std::fmt::Debug for Password {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Password(***)")
    }
}

/// One command for `Job::exec`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Exec {
    /// A script for `sh`. It is not a template.
    pub command: String,
    /// The user to run it as.
    pub sudo: Option<String>,
    /// How many attempts to make, the first included.
    pub retry: Option<u32>,
    /// How long one attempt may take.
    pub timeout: Option<Duration>,
}

impl From<String> for Exec {
    fn from(command: String) -> Self {
        Self { command, ..Self::default() }
    }
}

impl From<&str> for Exec {
    fn from(command: &str) -> Self {
        command.to_owned().into()
    }
}

/// How to go on with a run.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ResumeOptions {
    /// Start again the tasks whose outcome can't be found out.
    pub rerun_unknown: bool,
    /// Go on though a finished step was edited or removed. Its finished tasks are kept, and a warning names it.
    /// Likewise go on without a host that has left the inventory.
    pub accept_edits: bool,
    /// Of these, the state folder, the passwords, `-c`, `--max-failures`, `--no-splay`, `--allow-overlap`
    /// and the flags for connections count, and replace the recorded ones where they are set. Params
    /// are taken only where the recorded value was masked.
    pub options: Options,
}

/// The `recorded` options of a run, with those that a resume may change taken from `given`.
pub fn overridden(recorded: Options, given: &Options) -> Options {
    let here = absolute(given.folder());
    Options {
        concurrency: given.concurrency.or(recorded.concurrency),
        max_failures: given.max_failures.clone().or(recorded.max_failures),
        no_splay: given.no_splay || recorded.no_splay,
        allow_overlap: given.allow_overlap,
        user: given.user.clone().or(recorded.user),
        key: given.key.as_ref().map(|path| resolve(&here, path)).or(recorded.key),
        ssh_config: given
            .ssh_config
            .as_ref()
            .map(|path| resolve_ssh_config(&here, path))
            .or(recorded.ssh_config),
        accept_new: given.accept_new || recorded.accept_new,
        connect_timeout: given.connect_timeout.or(recorded.connect_timeout),
        reconnect_timeout: given.reconnect_timeout.or(recorded.reconnect_timeout),
        password: given.password.clone(),
        sudo_password: given.sudo_password.clone(),
        state_dir: given.state_dir.clone(),
        ..recorded
    }
}
