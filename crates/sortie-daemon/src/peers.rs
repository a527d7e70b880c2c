//! Keeps two daemons from sharing a plan's firings if they would run it on different hosts.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use sortie_inventory::InventorySource;
use sortie_plan::{Params, absolute};
use sortie_project::config::Config;
use sortie_project::paths::resolve;
use sortie_project::{Options, inputs};
use sortie_syntax::Diagnostic;

use crate::discover;
use crate::settings::{Origin, Settings};
use crate::system::{cannot, lock_file};

/// What a daemon runs, and where.
#[derive(Serialize, Deserialize)]
struct Workload {
    repository: Option<String>,
    /// Each path, with the default inventory that its plans read, which may depend on the working folder.
    paths: Vec<(PathBuf, Option<Vec<String>>)>,
    /// The flags that select the hosts.
    flags: serde_json::Value,
}

impl Workload {
    fn of(Settings { origin, paths, options, .. }: &Settings) -> Self {
        let (repository, folder) = match origin {
            Origin::Git { remote, .. } => (Some(remote.id()), Path::new("/")),
            Origin::Files => (None, options.folder()),
        };
        let paths = paths.iter().map(|path| {
            let path = absolute(&resolve(folder, path));
            let inventory = repository.is_none().then(|| default_inventory(options, &path));
            (path, inventory.flatten())
        });
        let inventories = absolute_sources(&options.inventories, folder);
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

/// The default inventory of the plans at `path`. Returns `None` if the flags, or all those plans, name their own hosts.
fn default_inventory(options: &Options, path: &Path) -> Option<Vec<String>> {
    if !options.inventories.is_empty() || !options.hosts.is_empty() {
        return None;
    }
    let (plans, _) = discover::load_all(&[path.to_owned()]);
    let reader = match plans.iter().find(|it| matches!(it.inventory(&Params::new()), Ok(None))) {
        Some(plan) => absolute(&plan.path),
        // This path stands for a plan that is added later.
        None if plans.is_empty() && path.is_dir() => path.join("plan.yaml"),
        None if plans.is_empty() => path.to_owned(),
        None => return None,
    };
    let config = Config::find(options, Some(&reader)).unwrap_or_default();
    let (arguments, folder) = inputs::default_inventory(options, &config);
    Some(absolute_sources(&arguments, folder))
}

/// Spells the arguments of `-i` so that they are the same from any folder.
fn absolute_sources(arguments: &[String], folder: &Path) -> Vec<String> {
    let name = |argument: &String| match inputs::source(argument, folder) {
        InventorySource::Path(path) => absolute(&path).to_string_lossy().into_owned(),
        _ => argument.clone(),
    };
    arguments.iter().map(name).collect()
}

/// Makes the daemon known to later daemons, for as long as the returned file is open.
pub(crate) fn register(settings: &Settings, state_dir: &Path) -> Result<File, Diagnostic> {
    let registered = try_register(&Workload::of(settings), &state_dir.join("daemons"));
    registered.map_err(cannot("look for other daemons"))?.ok_or_else(|| {
        let message = format!(
            "another daemon on {} runs these plans on other hosts, and each firing would reach only one of the two",
            state_dir.display()
        );
        Diagnostic::error("schedule::other_hosts", message)
            .help("give this daemon a SORTIE_STATE_DIR of its own, or the same inventory, `-H`, `--only` and `--skip`")
    })
}

/// Returns `None` if a live daemon has a conflicting workload.
fn try_register(workload: &Workload, folder: &Path) -> io::Result<Option<File>> {
    let lock = lock_file(&folder.join("turn"))?;
    lock.lock()?;
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        if path.extension().is_none_or(|extension| extension != "json") {
            continue;
        }
        let file = File::open(&path)?;
        if file.try_lock().is_ok() {
            fs::remove_file(&path)?;
        } else if workload.conflicts_with(&serde_json::from_reader(io::BufReader::new(file))?) {
            return Ok(None);
        }
    }
    let mut file = lock_file(&folder.join(format!("{:016x}.json", fastrand::u64(..))))?;
    file.lock()?;
    file.write_all(&serde_json::to_vec(workload)?)?;
    Ok(Some(file))
}
