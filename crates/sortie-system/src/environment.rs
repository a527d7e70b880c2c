//! Paths that the environment names.

use std::path::PathBuf;

/// An empty variable counts as unset.
pub fn path_in(variable: &str) -> Option<PathBuf> {
    std::env::var_os(variable).filter(|value| !value.is_empty()).map(PathBuf::from)
}
