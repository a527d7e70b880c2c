//! Refuses the placeholders that a git checkout leaves for content that it has not fetched.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use sortie_system::git;

use super::content::FileContent;
use super::tree::{LocalEntry, LocalTree};
use crate::error::ActionError;

pub(super) fn refuse_placeholders(root: &Path, tree: &LocalTree) -> Result<(), ActionError> {
    let mut folders = vec![root.to_owned()];
    for (name, local) in tree {
        let path = root.join(name).components().collect::<PathBuf>();
        match local {
            LocalEntry::Folder { .. } => folders.push(path),
            LocalEntry::File { content, .. } if is_lfs_pointer(content)? => {
                let message = format!("{} is a Git LFS pointer, not the file", path.display());
                return Err(ActionError::new(message).help("run `git lfs pull`"));
            }
            LocalEntry::File { .. } | LocalEntry::Link(_) => {}
        }
    }
    let empty = folders.iter().filter(|folder| is_empty(folder));
    let empty: Vec<_> = empty.filter_map(|folder| folder.canonicalize().ok()).collect();
    if empty.is_empty() {
        return Ok(());
    }
    let mut submodules = declared_above(&empty)?;
    submodules.extend(gitlinks(root).into_iter().flatten());
    match empty.iter().find(|&folder| submodules.contains(folder)) {
        Some(folder) => {
            let message =
                format!("{} is a git submodule that is not checked out", folder.display());
            Err(ActionError::new(message)
                .help("run `git submodule update --init --recursive`, or `exclude` it"))
        }
        None => Ok(()),
    }
}

fn is_lfs_pointer(content: &FileContent) -> Result<bool, ActionError> {
    Ok(git::LFS_POINTER_SIZES.contains(&content.size()) && git::is_lfs_pointer(&content.bytes()?))
}

/// An interrupted checkout leaves only `.git`.
fn is_empty(folder: &Path) -> bool {
    fs::read_dir(folder).is_ok_and(|all| all.flatten().all(|entry| entry.file_name() == ".git"))
}

/// Returns the submodules that any `.gitmodules` above `folders` names. An archive of a repository has that file, but
/// no index.
fn declared_above(folders: &[PathBuf]) -> Result<HashSet<PathBuf>, ActionError> {
    let tops: HashSet<_> = folders.iter().flat_map(|folder| folder.ancestors().skip(1)).collect();
    let mut submodules = HashSet::new();
    for top in tops {
        let declared = git::submodules(top).map_err(|error| {
            let file = top.join(".gitmodules");
            ActionError::new(format!("git could not read {}: {error}", file.display()))
                .help("it tells whether an empty folder is a submodule that is not checked out")
        })?;
        submodules.extend(declared.keys().map(|path| top.join(path)));
    }
    Ok(submodules)
}

/// The submodules that git's index has at `root` or under it, which `.gitmodules` may lack.
fn gitlinks(root: &Path) -> Option<HashSet<PathBuf>> {
    let root = root.canonicalize().ok()?;
    // git refuses to work inside a submodule that is not checked out.
    let (folder, name) = match is_empty(&root) {
        true => (root.parent()?, root.file_name()?),
        false => (root.as_path(), ".".as_ref()),
    };
    let links = git::Git::unattended().current_dir(folder).gitlinks(name).ok()?;
    Some(links.iter().map(|link| folder.join(&link.path)).collect())
}
