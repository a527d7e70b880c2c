//! Finds the programs and privileges that a test needs.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::{env, fs};

/// The `PATH` of everything that the fleet starts, whatever the test's own is.
pub(crate) const SYSTEM_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

/// Finds `program` on `PATH`, in the system's folders, or in `$SORTIE_TEST_TOOLS/*/bin`
/// (`/var/tmp/sortie-tools` by default). Panics, naming `package`, if it is in none of them.
#[track_caller]
pub fn require(program: &str, package: &str) -> PathBuf {
    let path = env::var_os("PATH").unwrap_or_default();
    let found = env::split_paths(&path)
        .chain(env::split_paths(SYSTEM_PATH))
        .chain(tool_folders())
        .map(|folder| folder.join(program))
        .find(|candidate| candidate.is_absolute() && is_executable(candidate));
    match found {
        Some(found) => found,
        None => panic!("`{program}` is missing: install {package}, or run `tests/run --install`"),
    }
}

/// Whether this process may make namespaces.
pub fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

/// Panics unless this process is root, saying that `what` needs it.
#[track_caller]
pub fn require_root(what: &str) {
    assert!(is_root(), "{what} needs root, to make namespaces: `tests/run` uses sudo for that");
}

fn tool_folders() -> Vec<PathBuf> {
    let tools = env::var_os("SORTIE_TEST_TOOLS").unwrap_or_else(|| "/var/tmp/sortie-tools".into());
    let entries = fs::read_dir(tools).into_iter().flatten().flatten();
    let mut folders: Vec<_> = entries.map(|entry| entry.path().join("bin")).collect();
    folders.sort();
    folders
}

fn is_executable(path: &Path) -> bool {
    path.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
}
