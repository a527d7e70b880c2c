//! Refuses the stand-ins that a git checkout leaves for content that it has not fetched.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use super::local::Content;
use super::look::path_of;
use super::survey::{Local, Tree};
use crate::event::Failure;

const LFS_VERSION: &[u8] = b"version https://git-lfs.github.com/spec/v1";
/// The specification of Git LFS keeps a pointer below 1,024 bytes, and its digest alone takes 64.
const LFS_SIZES: std::ops::Range<u64> = 100..1024;

/// It blocks.
pub(super) fn refuse_placeholders(root: &Path, tree: &Tree) -> Result<(), Failure> {
    let mut folders = vec![root.to_owned()];
    for (name, local) in tree {
        let path = root.join(name).components().collect::<PathBuf>();
        match local {
            Local::Folder { .. } => folders.push(path),
            Local::File { content, .. } if is_lfs_pointer(content)? => {
                let message = format!("{} is a Git LFS pointer, not the file", path.display());
                return Err(Failure::action(message).help("run `git lfs pull`"));
            }
            Local::File { .. } | Local::Link(_) => {}
        }
    }
    let empty = folders.iter().filter(|folder| is_empty(folder));
    let empty: Vec<_> = empty.filter_map(|folder| folder.canonicalize().ok()).collect();
    if empty.is_empty() {
        return Ok(());
    }
    let recorded = gitlinks(root).unwrap_or_default();
    match empty.iter().find(|&folder| recorded.contains(folder) || is_declared(folder)) {
        Some(folder) => {
            let message =
                format!("{} is a git submodule that is not checked out", folder.display());
            Err(Failure::action(message)
                .help("run `git submodule update --init --recursive`, or `exclude` it"))
        }
        None => Ok(()),
    }
}

fn is_lfs_pointer(content: &Content) -> Result<bool, Failure> {
    if !LFS_SIZES.contains(&content.size()) {
        return Ok(false);
    }
    let bytes = content.bytes_now()?;
    let mut lines = bytes.split(|&byte| byte == b'\n');
    Ok(bytes.starts_with(LFS_VERSION) && lines.any(|line| line.starts_with(b"oid sha256:")))
}

/// A checkout that was cut short leaves only `.git`.
fn is_empty(folder: &Path) -> bool {
    fs::read_dir(folder).is_ok_and(|all| all.flatten().all(|entry| entry.file_name() == ".git"))
}

/// Whether a `.gitmodules` above it names it. An archive of a repository has that, and no index.
fn is_declared(folder: &Path) -> bool {
    folder.ancestors().skip(1).any(|top| {
        let modules = fs::read_to_string(top.join(".gitmodules")).unwrap_or_default();
        modules.lines().filter_map(|line| line.split_once('=')).any(|(key, path)| {
            key.trim() == "path" && top.join(path.trim().trim_matches('"')) == folder
        })
    })
}

/// The submodules that git's index has at `root` or under it, which `.gitmodules` may lack.
fn gitlinks(root: &Path) -> Option<HashSet<PathBuf>> {
    let root = root.canonicalize().ok()?;
    // git refuses to work inside a submodule that is not checked out.
    let (folder, name) = match is_empty(&root) {
        true => (root.parent()?, root.file_name()?),
        false => (root.as_path(), ".".as_ref()),
    };
    let listing = Command::new("git")
        .args(["--literal-pathspecs", "ls-files", "--stage", "-z", "--"])
        .arg(name)
        .current_dir(folder)
        .stdin(Stdio::null())
        .output()
        .ok()?;
    let links = listing.stdout.split(|&byte| byte == 0).filter(|row| row.starts_with(b"160000 "));
    let names = links.filter_map(|row| row.splitn(2, |&byte| byte == b'\t').nth(1));
    Some(names.map(|name| folder.join(path_of(name))).collect())
}
