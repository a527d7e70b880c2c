//! Keeps two daemons from sharing a plan's firings if they would run it on different hosts.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use sortie_syntax::Diagnostic;

use super::daemon::{Daemon, Origin, system};
use super::order::lock_file;
use crate::config::resolve;

/// What a daemon runs, and where.
#[derive(Serialize, Deserialize)]
struct Scope {
    repository: Option<String>,
    paths: Vec<PathBuf>,
    /// All that decides its hosts.
    hosts: serde_json::Value,
}

impl Scope {
    fn of(Daemon { origin, paths, options, .. }: &Daemon) -> Self {
        let (repository, folder) = match origin {
            Origin::Git(remote, _) => (Some(remote.id()), Path::new("/")),
            Origin::Files => (None, options.folder()),
        };
        let whole = |path: &Path| sortie_plan::absolute(&resolve(folder, path));
        let mut inventories: Vec<_> =
            options.inventories.iter().map(|it| whole(it.as_ref())).collect();
        if inventories.is_empty() && options.hosts.is_empty() {
            // The default inventory is looked for there.
            inventories.push(folder.to_owned());
        }
        let inventories: Vec<_> = inventories.iter().map(|path| path.to_string_lossy()).collect();
        let hosts = serde_json::json!([inventories, options.hosts, options.only, options.skip]);
        Self { repository, paths: paths.iter().map(|path| whole(path)).collect(), hosts }
    }

    fn conflicts_with(&self, other: &Self) -> bool {
        let is_shared = |ours: &PathBuf| {
            other.paths.iter().any(|theirs| ours.starts_with(theirs) || theirs.starts_with(ours))
        };
        self.repository == other.repository
            && self.hosts != other.hosts
            && self.paths.iter().any(is_shared)
    }
}

/// Makes the daemon known to later ones, for as long as the returned file is open.
pub(super) fn join(daemon: &Daemon, state_dir: &Path) -> Result<File, Diagnostic> {
    let joined = try_to_join(&Scope::of(daemon), &state_dir.join("daemons"));
    joined.map_err(system("look for other daemons"))?.ok_or_else(|| {
        let message = format!(
            "another daemon on {} runs these plans on other hosts, and each firing would reach only one of the two",
            state_dir.display()
        );
        Diagnostic::error("schedule::other_hosts", message)
            .help("give this daemon a SORTIE_STATE_DIR of its own, or the same folder, `-i`, `-H`, `--only` and `--skip`")
    })
}

/// None if a live daemon is in the way.
fn try_to_join(scope: &Scope, folder: &Path) -> io::Result<Option<File>> {
    let turn = lock_file(&folder.join("turn"))?;
    turn.lock()?;
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        if path.extension().is_none_or(|extension| extension != "json") {
            continue;
        }
        let file = File::open(&path)?;
        if file.try_lock().is_ok() {
            fs::remove_file(&path)?;
        } else if scope.conflicts_with(&serde_json::from_reader(io::BufReader::new(file))?) {
            return Ok(None);
        }
    }
    let mut file = lock_file(&folder.join(format!("{:016x}.json", fastrand::u64(..))))?;
    file.lock()?;
    file.write_all(&serde_json::to_vec(scope)?)?;
    Ok(Some(file))
}
