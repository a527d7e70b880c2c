//! Watches a folder or a repository, and publishes a catalog of its valid plans after each change.

mod files;
mod git;
mod validate;

use std::sync::Arc;

use sortie_journal::Store;
use sortie_syntax::Diagnostic;
use tokio::sync::watch;

use self::files::FileWatcher;
use self::git::GitWatcher;
use crate::catalog::Catalog;
use crate::settings::{Origin, Settings};
use crate::system::{self, cannot};

/// The latest catalog, once there is one.
pub(crate) type Catalogs = watch::Receiver<Option<Arc<Catalog>>>;

/// The watcher has its own thread, since a fetch or an inventory may hang.
pub(crate) fn start(settings: &Settings, store: &Store) -> Result<Catalogs, Diagnostic> {
    let (sender, catalogs) = watch::channel(None);
    let publish = move |catalog| sender.send(Some(Arc::new(catalog))).is_ok();
    let (paths, options, log) =
        (settings.paths.clone(), settings.options.clone(), settings.log.clone());
    let (store, state_dir) = (store.clone(), settings.state_dir.clone());
    let started = match &settings.origin {
        Origin::Files => {
            let watcher = FileWatcher { paths, options, store, log };
            system::thread().spawn(move || watcher.watch(publish))
        }
        Origin::Git { remote, poll } => {
            let (remote, poll) = (remote.clone(), *poll);
            let watcher = GitWatcher { remote, poll, paths, options, store, state_dir, log };
            system::thread().spawn(move || watcher.watch(publish))
        }
    };
    started.map_err(cannot("start a thread"))?;
    Ok(catalogs)
}
