//! What the daemon was asked to do.

use std::ffi::OsString;
use std::net::SocketAddr;
use std::os::unix::process::CommandExt;
use std::path::{Component, Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use sortie_plan::absolute;
use sortie_project::Options;
use sortie_project::journal::portable_name;
use sortie_project::paths::resolve;
use sortie_syntax::Diagnostic;

use crate::log::Log;
use crate::remote::Remote;
use crate::system::cannot;

/// Where the plans come from.
pub enum Origin {
    Files,
    Git { remote: Remote, poll: Duration },
}

pub struct Settings {
    /// The plans and their folders, on this machine or within the repository.
    pub paths: Vec<PathBuf>,
    pub origin: Origin,
    /// The options of every run.
    pub options: Options,
    /// The absolute folder that holds the copies of repositories.
    pub state_dir: PathBuf,
    /// How many runs may go at once.
    pub max_runs: Option<usize>,
    /// Where to serve `/healthz` and `/metrics`.
    pub listen: Option<SocketAddr>,
    /// The `sortie` binary.
    pub program: PathBuf,
    /// The arguments that make the binary call [`fire`](crate::fire).
    pub fire_arguments: Vec<OsString>,
    pub log: Log,
}

impl Settings {
    /// Refuses unusable paths, and makes local paths absolute, since a run may start in another folder.
    pub(crate) fn resolve_paths(&mut self) -> Result<(), Diagnostic> {
        let folder = absolute(self.options.folder());
        let resolved = |path: &PathBuf| absolute(&resolve(&folder, path));
        self.options.key = self.options.key.as_ref().map(resolved);
        self.options.ssh_config = self.options.ssh_config.as_ref().map(resolved);
        self.options.resolve_vault_paths();
        for path in &mut self.paths {
            let escapes =
                || path.is_absolute() || path.components().any(|part| part == Component::ParentDir);
            match self.origin {
                Origin::Git { .. } if escapes() => {
                    let message = format!("{} is not a path within the repository", path.display());
                    return Err(Diagnostic::error("usage::git_path", message));
                }
                Origin::Git { .. } => {}
                Origin::Files => {
                    resolved(path)
                        .metadata()
                        .map_err(cannot(&format!("read {}", path.display())))?;
                    *path = resolved(path);
                }
            }
        }
        self.options.folder = Some(folder);
        Ok(())
    }

    /// The child has its own process group, so that Ctrl-C reaches it only through the daemon.
    pub(crate) fn child_command(&self, folder: &Path) -> Command {
        let mut command = Command::new(&self.program);
        command.arg0("sortie").args(&self.fire_arguments).current_dir(folder).process_group(0);
        command
    }

    /// Names what this daemon watches. The store keeps it as the owner of the daemon's plans.
    pub(crate) fn owner(&self) -> String {
        let remote = match &self.origin {
            Origin::Files => None,
            Origin::Git { remote, .. } => Some(remote.id()),
        };
        let name = |path: &PathBuf| match remote {
            Some(_) => path.to_string_lossy().into_owned(),
            None => portable_name(path, self.options.folder()),
        };
        remote.iter().cloned().chain(self.paths.iter().map(name)).collect::<Vec<_>>().join(" ")
    }
}
