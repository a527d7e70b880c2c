//! Lists a folder of the controller.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use super::content::{Digests, FileContent, unreadable};
use super::exclusions::Exclusions;
use crate::error::ActionError;

#[derive(Clone)]
pub(crate) enum LocalEntry {
    Folder { mode: u32 },
    File { content: FileContent, mode: u32 },
    Link(PathBuf),
}

/// The keys are paths within the folder, so a folder sorts before what it holds.
pub(crate) type LocalTree = BTreeMap<PathBuf, LocalEntry>;

pub(super) fn walk(
    root: &Path,
    exclusions: &Exclusions,
    digests: &Digests,
) -> Result<LocalTree, ActionError> {
    // With the last slash, a root that is not a folder is an error, and not an empty tree.
    let entries = WalkDir::new(root.join("")).min_depth(1).into_iter();
    let entries = entries
        .filter_entry(|entry| !exclusions.cover(entry.relative_path(), entry.file_type().is_dir()));
    let mut tree = LocalTree::new();
    for entry in entries {
        let entry = entry.map_err(|error| {
            let path = error.path().unwrap_or(root).to_owned();
            unreadable(&path)(
                error.into_io_error().unwrap_or_else(|| std::io::ErrorKind::Other.into()),
            )
        })?;
        let path = entry.path();
        let meta = path.symlink_metadata().map_err(unreadable(path))?;
        let local = if meta.is_dir() {
            LocalEntry::Folder { mode: meta.mode() }
        } else if meta.is_symlink() {
            LocalEntry::Link(path.read_link().map_err(unreadable(path))?)
        } else if meta.is_file() {
            LocalEntry::File { content: digests.content(path.to_owned(), &meta), mode: meta.mode() }
        } else {
            let message = format!("{} is not a file, a folder or a link", path.display());
            return Err(ActionError::new(message).help("leave it out with `exclude`"));
        };
        tree.insert(entry.relative_path().to_owned(), local);
    }
    Ok(tree)
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::os::unix::fs::symlink;

    use super::*;

    fn names(root: &Path, exclude: &str) -> Result<Vec<PathBuf>, ActionError> {
        let tree = walk(root, &Exclusions::new(&[exclude.to_owned()])?, &Digests::default())?;
        Ok(tree.into_keys().collect())
    }

    /// With `delete`, a source that was wrongly listed as empty would empty the host's folder.
    #[test]
    fn the_root_is_never_excluded_or_taken_for_empty() {
        let top = tempfile::tempdir().unwrap();
        let (root, link) = (top.path().join("root"), top.path().join("link"));
        fs::create_dir_all(root.join("folder/inner")).unwrap();
        fs::write(root.join("file"), "").unwrap();
        symlink(&root, &link).unwrap();
        assert_eq!(names(&root, "*/").unwrap(), [Path::new("file")]);
        assert_eq!(names(&link, "folder").unwrap(), [Path::new("file")]);
        assert!(names(&root.join("file"), "x").is_err());
    }
}
