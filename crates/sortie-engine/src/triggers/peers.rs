//! Keeps two daemons from sharing a plan's firings if they would run it on different hosts.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use sortie_inventory::InventorySource;
use sortie_plan::{Params, absolute};
use sortie_syntax::Diagnostic;

use super::catalog;
use super::daemon::{Daemon, Origin, system};
use super::order::lock_file;
use crate::config::Config;
use crate::job::inputs;
use crate::options::Options;
use sortie_project::paths::resolve;

/// What a daemon runs, and where.
#[derive(Serialize, Deserialize)]
struct Scope {
    repository: Option<String>,
    /// Each with the default inventory that its plans read, which may depend on the working folder.
    paths: Vec<(PathBuf, Option<Vec<String>>)>,
    /// The flags that decide its hosts.
    flags: serde_json::Value,
}

impl Scope {
    fn of(Daemon { origin, paths, options, .. }: &Daemon) -> Self {
        let (repository, folder) = match origin {
            Origin::Git(remote, _) => (Some(remote.id()), Path::new("/")),
            Origin::Files => (None, options.folder()),
        };
        let paths = paths.iter().map(|path| {
            let path = absolute(&resolve(folder, path));
            let inventory = repository.is_none().then(|| default_inventory(options, &path));
            (path, inventory.flatten())
        });
        let inventories = whole_names(&options.inventories, folder);
        let flags = serde_json::json!([inventories, options.hosts, options.only, options.skip]);
        Self { paths: paths.collect(), repository, flags }
    }

    fn conflicts_with(&self, other: &Self) -> bool {
        let mut pairs =
            self.paths.iter().flat_map(|ours| other.paths.iter().map(move |theirs| (ours, theirs)));
        self.repository == other.repository
            && pairs.any(|((ours, our_default), (theirs, their_default))| {
                let defaults = our_default.as_ref().zip(their_default.as_ref());
                (ours.starts_with(theirs) || theirs.starts_with(ours))
                    && (self.flags != other.flags || defaults.is_some_and(|(a, b)| a != b))
            })
    }
}

/// None if the flags, or else all the plans at `path`, name their own hosts.
fn default_inventory(options: &Options, path: &Path) -> Option<Vec<String>> {
    if !options.inventories.is_empty() || !options.hosts.is_empty() {
        return None;
    }
    let (plans, _) = catalog::load_all(&[path.to_owned()]);
    let reader = match plans.iter().find(|it| matches!(it.inventory(&Params::new()), Ok(None))) {
        Some(plan) => absolute(&plan.path),
        // It stands for a plan that is put there later.
        None if plans.is_empty() && path.is_dir() => path.join("plan.yaml"),
        None if plans.is_empty() => path.to_owned(),
        None => return None,
    };
    let config = Config::find(options, Some(&reader)).unwrap_or_default();
    let (arguments, folder) = inputs::default_inventory(options, &config);
    Some(whole_names(&arguments, folder))
}

/// Arguments of `-i`, spelled the same from any folder.
fn whole_names(arguments: &[String], folder: &Path) -> Vec<String> {
    let name = |argument: &String| match inputs::source(argument, folder) {
        InventorySource::Path(path) => absolute(&path).to_string_lossy().into_owned(),
        _ => argument.clone(),
    };
    arguments.iter().map(name).collect()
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
            .help("give this daemon a SORTIE_STATE_DIR of its own, or the same inventory, `-H`, `--only` and `--skip`")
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
