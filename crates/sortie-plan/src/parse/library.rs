//! `plan: NAME:PATH`, which includes a plan of a library.

use std::path::{Path, PathBuf};

use sortie_syntax::{Diagnostic, Diagnostics, Text};

use super::real_path;
use crate::model::written::Written;
use crate::{Plan, Step, absolute};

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
        .help(
            "a library's plans use only its own files, and include those of others as `NAME:PATH`",
        ))
}

/// The same holds for the files that a library's plan names by relative paths.
pub(super) fn check_files(library: &Path, plan: &Plan) -> Diagnostics {
    let mut problems = Diagnostics::new();
    let relative =
        |text: &Text| text.as_literal().filter(|it| !it.starts_with(['/', '~'])).map(str::to_owned);
    for Written { step: Step { action, .. }, .. } in &plan.steps {
        if let Some((src, _)) = action.local_source()
            && let Some(written) = relative(src)
            && let Err(problem) =
                keep_inside(library, &absolute(&plan.folder.join(&written)), &written)
        {
            problems.push(problem.at(src.span(), ""));
        }
    }
    for path in plan.defaults.iter().filter_map(|(path, _)| path.as_ref()) {
        problems.extend(keep_inside(library, path, &path.to_string_lossy()).err());
    }
    problems
}
