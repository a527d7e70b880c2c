//! `plan: NAME:PATH`, which includes a plan of a library.

use std::path::{Path, PathBuf};

use sortie_syntax::Diagnostic;

use super::real_path;
use crate::absolute;

/// Gives the absolute folder of the library with this name, or None if there is no such library.
pub type FindLibrary<'a> = &'a dyn Fn(&str) -> Result<Option<PathBuf>, Diagnostic>;

pub fn is_library_name(name: &str) -> bool {
    !name.is_empty() && name.chars().all(|it| it.is_ascii_alphanumeric() || "_-".contains(it))
}

/// Splits a path that has the form `NAME:PATH`.
pub fn split_library(written: &str) -> Option<(&str, &str)> {
    written.split_once(':').filter(|(name, _)| is_library_name(name) && *name != "std")
}

/// Returns the library's folder and the file, if `written` is in a library.
pub fn in_library(
    written: &str,
    find: FindLibrary,
) -> Result<Option<(PathBuf, PathBuf)>, Diagnostic> {
    let Some((name, inside)) = split_library(written) else { return Ok(None) };
    let Some(folder) = find(name)? else { return Ok(None) };
    let path = absolute(&folder.join(inside));
    keep_inside(&folder, &path, written).map(|()| Some((folder, path)))
}

/// What is outside a library is not pinned with it.
pub(super) fn keep_inside(library: &Path, path: &Path, written: &str) -> Result<(), Diagnostic> {
    if path.starts_with(library)
        && (!path.exists() || real_path(path).starts_with(real_path(library)))
    {
        return Ok(());
    }
    Err(Diagnostic::error("library::outside", format!("`{written}` leads out of its library"))
        .help("a library's plans include only its own files, `std:NAME` and `LIBRARY:PATH`"))
}
