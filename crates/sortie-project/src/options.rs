//! The options of a run: the command line's flags, as data.

use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::paths::{canonical, resolve, resolve_ssh_config};

/// Which hosts and steps to run, and how to connect. Each field is the flag of the same name;
/// what is left unset comes from `sortie.toml`.
///
/// It serialises as the journal stores it: without `params`, the passwords, `allow_overlap`, `journal` and `state_dir`.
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
    /// `--allow-overlap`. It applies to one session, so a resume needs it again.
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
    /// `--reconnect-timeout`: how long to try to reconnect to a host whose connection was lost. The default is 60 s.
    pub reconnect_timeout: Option<Duration>,
    /// The password for logging in. It is never stored.
    #[serde(skip)]
    pub password: Option<Password>,
    /// The password for sudo. The default is `SORTIE_SUDO_PASSWORD`. It is never stored.
    #[serde(skip)]
    pub sudo_password: Option<Password>,
    /// `--vault-password-file`: files that hold a password of Ansible Vault, or programs that print one.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub vault_password_files: Vec<PathBuf>,
    /// `--vault-id`: `LABEL@FILE` each.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub vault_ids: Vec<String>,
    /// Passwords of Ansible Vault, each after its vault id if it has one. They are never stored.
    #[serde(skip)]
    pub vault_passwords: Vec<(Option<String>, Password)>,
    /// The command only looks at plans and inventories, so it can do without the passwords of Ansible Vault.
    #[doc(hidden)]
    #[serde(skip)]
    pub runs_no_step: bool,
    /// Whoever gives the params can't read the inventory, as on a server.
    #[doc(hidden)]
    #[serde(skip)]
    pub guards_secrets: bool,
    /// `--journal`: a `postgres://` URL, which may hold a password. The default is `state_dir` if that is set, else
    /// `$SORTIE_JOURNAL`, else `journal` in `sortie.toml`.
    #[serde(skip)]
    pub journal: Option<Password>,
    /// The journal's folder. The default is `$SORTIE_STATE_DIR`, `$XDG_STATE_HOME/sortie` or `~/.local/state/sortie`.
    #[serde(skip)]
    pub state_dir: Option<PathBuf>,
    /// The folder in which relative paths, `sortie.toml` and the default inventory are looked up. The default is the
    /// current folder.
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

    /// Makes the Vault flags mean the same from any folder.
    #[doc(hidden)]
    pub fn resolve_vault_paths(&mut self) {
        let here = canonical(self.folder());
        self.vault_password_files.iter_mut().for_each(|path| *path = resolve(&here, path));
        for id in &mut self.vault_ids {
            let (label, source) = split_vault_id(id);
            *id = format!(
                "{}@{}",
                label.unwrap_or_default(),
                resolve(&here, source.as_ref()).display()
            );
        }
    }
}

/// Splits `LABEL@SOURCE`, in which the label is optional.
#[doc(hidden)]
pub fn split_vault_id(id: &str) -> (Option<&str>, &str) {
    id.split_once('@')
        .map_or((None, id), |(label, source)| (Some(label).filter(|it| !it.is_empty()), source))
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
    /// The user to run it as, or `true` for the host's `ansible_become_user`, which is root by default.
    pub sudo: Option<String>,
    /// How many attempts to make, the first included.
    pub retry: Option<u32>,
    /// How long one attempt may take.
    pub timeout: Option<Duration>,
    /// `command` is one step in YAML, as for `--step`.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_step: bool,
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

/// How to resume a run.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ResumeOptions {
    /// Rerun the tasks whose outcome can't be determined.
    pub rerun_unknown: bool,
    /// Continue even if a finished step was edited or removed. Its finished tasks are kept, and a warning names it.
    /// Also continue without a host that has left the inventory, and with one that is now another machine.
    pub accept_edits: bool,
    /// `--redo`: the steps that run again where they have finished. Each is a key or a name.
    pub redo: Vec<String>,
    /// `--keep`: the steps that don't run again where they have finished.
    pub keep: Vec<String>,
    /// `--restart`: selectors of the hosts that start from the top.
    pub restart: Vec<String>,
    /// `--same`: a step's old key or name, and the step that it has become.
    pub same: Vec<(String, String)>,
    /// Continue even if a later run of the plan has worked on the same hosts.
    pub even_if_superseded: bool,
    /// Only the journal, the folders, the passwords, `-c`, `--max-failures`, `--no-splay`, `--allow-overlap` and the connection
    /// and Vault flags are used. Those that are set replace the recorded options. A param is used only if its recorded value was
    /// masked.
    pub options: Options,
}

/// The `recorded` options of a run, overridden by the options in `given` that a resume may change.
pub fn overridden(recorded: Options, given: &Options) -> Options {
    let here = canonical(given.folder());
    let mut given = given.clone();
    given.resolve_vault_paths();
    let names_vault = !given.vault_ids.is_empty()
        || !given.vault_password_files.is_empty()
        || !given.vault_passwords.is_empty();
    Options {
        vault_password_files: if names_vault {
            given.vault_password_files
        } else {
            recorded.vault_password_files
        },
        vault_ids: if names_vault { given.vault_ids } else { recorded.vault_ids },
        vault_passwords: given.vault_passwords,
        concurrency: given.concurrency.or(recorded.concurrency),
        max_failures: given.max_failures.clone().or(recorded.max_failures),
        no_splay: given.no_splay || recorded.no_splay,
        allow_overlap: given.allow_overlap,
        guards_secrets: given.guards_secrets,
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
        journal: given.journal.clone(),
        state_dir: given.state_dir.clone(),
        ..recorded
    }
}
