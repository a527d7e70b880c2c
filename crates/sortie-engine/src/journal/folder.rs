//! The state folder: where it is, and that only its owner can read the journal.

use std::fs::{self, DirBuilder, File, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use super::JournalError;
use crate::environment::path_in;

const DATABASE: &str = "journal.db";

pub(super) fn default() -> Option<PathBuf> {
    path_in("SORTIE_STATE_DIR")
        .or_else(|| Some(path_in("XDG_STATE_HOME")?.join("sortie")))
        .or_else(|| Some(std::env::home_dir()?.join(".local/state/sortie")))
}

/// Makes what is missing, and returns the database's path. A folder that exists keeps its mode, as it
/// may hold more than ours.
pub(super) fn prepare(folder: &Path) -> Result<PathBuf, JournalError> {
    let locks = folder.join("locks");
    DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(locks)
        .map_err(JournalError::at(folder))?;
    let database = folder.join(DATABASE);
    // Made here for its mode. An existing one is never opened: closing it would drop SQLite's locks.
    if let Err(error) = File::options().write(true).create_new(true).mode(0o600).open(&database)
        && error.kind() != ErrorKind::AlreadyExists
    {
        return Err(JournalError::at(folder)(error));
    }
    // A journal that was copied here may have any mode. SQLite gives the files beside it the same.
    for suffix in ["", "-wal", "-shm"] {
        let path = folder.join(format!("{DATABASE}{suffix}"));
        if let Err(error) = make_private(&path)
            && error.kind() != ErrorKind::NotFound
        {
            return Err(JournalError::at(&path)(error));
        }
    }
    Ok(database)
}

fn make_private(path: &Path) -> io::Result<()> {
    let mode = path.metadata()?.permissions().mode();
    if mode & 0o077 == 0 {
        return Ok(());
    }
    fs::set_permissions(path, Permissions::from_mode(mode & 0o700))
}
