//! A project's libraries: the folders and git repositories whose plans it includes as `NAME:PATH`.

mod checkout;
mod lock;

use std::cell::OnceCell;
use std::path::{Path, PathBuf};

use sortie_syntax::Diagnostic;
use sortie_system::git::Checkout;

pub use crate::library_settings::Library;
pub use checkout::InCheckout;
pub use lock::Pin;

use crate::config::Config;
use crate::library_settings::Name;
use crate::paths::{canonical, resolve};
use lock::Lock;

/// The libraries that a plan sees. Nothing is read until one is asked for.
pub struct Libraries {
    start: PathBuf,
    config: OnceCell<Result<Config, Diagnostic>>,
}

/// What `update` did with one library.
pub struct Update {
    pub name: String,
    pub old: Option<Pin>,
    pub new: Pin,
}

impl Libraries {
    /// Those of the project that holds `folder`, or else of the working folder's.
    pub fn of(folder: &Path) -> Self {
        Self { start: folder.to_owned(), config: OnceCell::new() }
    }

    pub fn of_plan(path: &Path) -> Self {
        Self::of(canonical(path).parent().unwrap_or(path))
    }

    fn config(&self) -> Result<&Config, Diagnostic> {
        let find = || Config::nearest([Some(&self.start), Some(Path::new("."))]);
        self.config.get_or_init(find).as_ref().map_err(Clone::clone)
    }

    /// The files that decide where the libraries are.
    pub fn files(&self) -> Vec<PathBuf> {
        let config = self.config().ok();
        config.into_iter().flat_map(|it| it.path().into_iter().chain([Lock::path(it)])).collect()
    }

    /// Returns the library's folder, or None if there is no such library. A pinned commit is fetched if it is not here.
    pub fn folder(&self, name: &str) -> Result<Option<PathBuf>, Diagnostic> {
        let config = self.config()?;
        match config.libraries.get(name) {
            None => Ok(None),
            Some(Library::Folder(path)) => {
                let folder = canonical(&resolve(&config.folder, path));
                let message = format!(
                    "the library `{name}` is missing: {} is not a folder",
                    folder.display()
                );
                folder.is_dir().then_some(Some(folder)).ok_or_else(|| {
                    Diagnostic::error("library::missing", message)
                        .help("its `path` is relative to sortie.toml")
                })
            }
            Some(Library::Git(remote)) => {
                let pin = Lock::read(config)?.pin(name, remote)?;
                checkout::provide(name, remote, &pin.commit, &config.folder).map(Some)
            }
        }
    }

    /// Like [`Self::folder`], but a library from git stays at the commit that one of the `recorded` files is from.
    pub fn recorded_folder<'a>(
        &self,
        name: &str,
        recorded: impl IntoIterator<Item = &'a PathBuf>,
    ) -> Result<Option<PathBuf>, Diagnostic> {
        InCheckout::top_among(name, recorded).map_or_else(|| self.folder(name), |top| Ok(Some(top)))
    }

    /// Returns this machine's checkout of the commit that a run has recorded, whatever is pinned now.
    pub(crate) fn same_commit(&self, recorded: &InCheckout) -> Result<PathBuf, Diagnostic> {
        if let Some(checkout) = Checkout::open(recorded.top.to_owned()) {
            return Ok(checkout.folder);
        }
        let (config, name) = (self.config()?, recorded.library);
        let remote = config.libraries.get(name).and_then(Library::remote).ok_or_else(|| {
            Diagnostic::error(
                "library::unknown",
                format!("the library `{name}` is no longer from git"),
            )
        })?;
        checkout::provide(name, remote, recorded.commit, &config.folder)
    }

    /// Every library, with its pin if it has one that holds.
    pub fn list(&self) -> Result<Vec<(String, Library, Option<Pin>)>, Diagnostic> {
        let config = self.config()?;
        let lock = Lock::read(config)?;
        let entry = |(name, library): (&Name, &Library)| {
            let pin = library.remote().and_then(|remote| lock.pin(&name.0, remote).ok());
            (name.0.clone(), library.clone(), pin)
        };
        Ok(config.libraries.iter().map(entry).collect())
    }

    /// Pins each of `names`, or with none every library from git, to the commit that its ref has now. The lock changes
    /// only if all of them could be fetched.
    pub fn update(&self, names: &[String]) -> Result<Vec<Update>, Diagnostic> {
        let config = self.config()?;
        let remotes =
            || config.libraries.iter().filter_map(|(name, it)| Some((&*name.0, it.remote()?)));
        let help = "sortie.toml declares one under `[libraries]`, as `NAME = {git = \"URL\", ref = \"main\"}`";
        if let Some(name) = names.iter().find(|name| !remotes().any(|(known, _)| known == *name)) {
            let problem = Diagnostic::error(
                "library::unknown",
                format!("no library from git is called `{name}`"),
            );
            return Err(problem.help(help).suggesting(name, remotes().map(|(name, _)| name)));
        } else if config.libraries.is_empty() && !Lock::path(config).exists() {
            return Err(
                Diagnostic::error("library::unknown", "this project has no library").help(help)
            );
        }
        // A whole update is the way out of a lock that a merge has torn.
        let mut lock = Lock::read(config).or_else(|error| {
            match error.code == "library::lock" && names.is_empty() {
                true => Ok(Lock::default()),
                false => Err(error),
            }
        })?;
        lock.libraries.retain(|name, _| remotes().any(|(known, _)| known == name));
        let mut updates = Vec::new();
        for (name, remote) in
            remotes().filter(|(name, _)| names.is_empty() || names.iter().any(|it| it == name))
        {
            let new = Pin::new(remote, checkout::fetch(name, remote, &config.folder)?);
            let old = lock.libraries.insert(name.to_owned(), new.clone());
            updates.push(Update { name: name.to_owned(), old, new });
        }
        lock.write(config).map(|()| updates)
    }
}
