//! Local archives, each of which a run unpacks once.

use std::collections::HashMap;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use parking_lot::Mutex;
use tempfile::TempDir;

use super::content::unreadable;
use super::{Exclusions, LocalEntry, LocalTree, SourceReader, tree};
use crate::error::ActionError;

/// A private folder for each archive's digest.
pub(super) type Archives = Mutex<HashMap<String, TempDir>>;

impl SourceReader {
    /// Returns what the archive at `path` holds. `unpack` fills an empty folder with that.
    pub(crate) fn archive(
        &self,
        path: &Path,
        unpack: impl FnOnce(&Path) -> Result<(), ActionError>,
    ) -> Result<LocalTree, ActionError> {
        let digest = self.file(path)?.0.digest()?;
        let mut archives = self.sources.archives.lock();
        if !archives.contains_key(&digest) {
            let folder = TempDir::with_prefix("sortie-unpack-").map_err(|error| {
                ActionError::new(format!("can't make a temporary folder: {error}"))
            })?;
            unpack(folder.path())?;
            archives.insert(digest.clone(), folder);
        }
        let root = archives[&digest].path().join("files");
        drop(archives);
        let mut tree = tree::walk(&root, &Exclusions::new(&[])?, &self.sources.digests)?;
        for (name, entry) in &mut tree {
            if let LocalEntry::File { content, .. } = entry {
                content.modified =
                    Some(root.join(name).metadata().map_err(unreadable(name))?.mtime());
            }
        }
        Ok(tree)
    }
}
