//! Resolves the paths that users give.

use std::path::{Path, PathBuf};

/// Resolves `path` against `folder`, and expands `~/`. If `folder` is `.`, the path stays as it was typed.
pub fn resolve(folder: &Path, path: &Path) -> PathBuf {
    match (path.strip_prefix("~"), std::env::home_dir()) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ if folder == Path::new(".") => path.to_owned(),
        _ => folder.join(path),
    }
}

/// As with `ssh -F`, `none` does not name a file.
pub fn resolve_ssh_config(folder: &Path, path: &Path) -> PathBuf {
    if path.as_os_str() == "none" { path.to_owned() } else { resolve(folder, path) }
}

/// `path` made absolute, with its links resolved if it exists.
pub fn canonical(path: &Path) -> PathBuf {
    path.canonicalize().or_else(|_| std::path::absolute(path)).unwrap_or_else(|_| path.to_owned())
}
