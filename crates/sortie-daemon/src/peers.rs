//! Keeps two daemons from sharing a plan's firings if they would run it on different hosts.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use sortie_inventory::InventorySource;
use sortie_journal::{JournalError, Registration, Store};
use sortie_plan::{Params, absolute};
use sortie_project::config::Config;
use sortie_project::journal::project_of;
use sortie_project::paths::{canonical, resolve};
use sortie_project::{Options, inputs};
use sortie_syntax::Diagnostic;

use crate::discover;
use crate::settings::{Origin, Settings};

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
            (if repository.is_none() { portable(&path) } else { path }, inventory.flatten())
        });
        let inventories = portable_sources(&options.inventories, folder);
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
    Some(portable_sources(&arguments, folder))
}

/// Spells the arguments of `-i` so that they are the same from any folder and checkout.
fn portable_sources(arguments: &[String], folder: &Path) -> Vec<String> {
    let name = |argument: &String| match inputs::source(argument, folder) {
        InventorySource::Path(path) => portable(&absolute(&path)).to_string_lossy().into_owned(),
        _ => argument.clone(),
    };
    arguments.iter().map(name).collect()
}

/// A path in a project starts from that project's name, so that it is the same in every checkout.
fn portable(path: &Path) -> PathBuf {
    let real = canonical(path);
    let project = project_of(&real, None).ok().flatten();
    let inside = project.and_then(|it| {
        Some(Path::new(&format!("{}:", it.name)).join(real.strip_prefix(it.folder).ok()?))
    });
    inside.unwrap_or_else(|| path.to_owned())
}

/// Makes a daemon known to the others.
pub(crate) struct Membership {
    store: Store,
    owner: String,
    workload: Workload,
    registration: Option<Registration>,
}

impl Membership {
    pub fn join(settings: &Settings, store: &Store) -> Result<Self, Diagnostic> {
        let (store, owner, workload) = (store.clone(), settings.owner(), Workload::of(settings));
        let mut membership = Self { store, owner, workload, registration: None };
        if membership.keep()? { Ok(membership) } else { Err(membership.conflict()) }
    }

    /// Registers the daemon unless it still is registered. Returns false if a live daemon conflicts with it.
    pub fn keep(&mut self) -> Result<bool, JournalError> {
        if self.registration.as_ref().is_none_or(Registration::is_lost) {
            let conflicts = |other| {
                serde_json::from_value(other)
                    .is_ok_and(|other| self.workload.conflicts_with(&other))
            };
            let stored = serde_json::to_value(&self.workload).unwrap_or_default();
            self.registration =
                self.store.schedules().register_daemon(&self.owner, &stored, conflicts)?;
        }
        Ok(self.registration.is_some())
    }

    pub fn conflict(&self) -> Diagnostic {
        let journal = self.store.location();
        let message = format!(
            "another daemon on {journal} runs these plans on other hosts, and each firing would reach only one of the two"
        );
        let apart = if journal.is_shared() { "journal or a `project`" } else { "SORTIE_STATE_DIR" };
        Diagnostic::error("schedule::other_hosts", message)
            .help(format!("give this daemon a {apart} of its own, or the same inventory, `-H`, `--only` and `--skip`"))
    }
}
