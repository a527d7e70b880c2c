//! Creates the journal's files so that only their owner can read them.

use std::fs::{self, DirBuilder, File, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::Path;

use crate::error::JournalError;

pub(crate) const DATABASE: &str = "journal.db";
pub(super) const LOCKS: &str = "locks";

/// Creates what is missing. A folder that exists keeps its mode, as it may hold other files too.
pub(super) fn prepare(folder: &Path) -> Result<(), JournalError> {
    DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(folder.join(LOCKS))
        .map_err(JournalError::at(folder))?;
    let database = folder.join(DATABASE);
    // The file is created here to set its mode. An existing file must not be opened, because
    // closing it would drop SQLite's locks.
    if let Err(error) = File::options().write(true).create_new(true).mode(0o600).open(&database)
        && error.kind() != ErrorKind::AlreadyExists
    {
        return Err(JournalError::at(folder)(error));
    }
    // A journal that was copied here may have any mode. SQLite gives its mode to the files beside it.
    for suffix in ["", "-wal", "-shm"] {
        let path = folder.join(format!("{DATABASE}{suffix}"));
        if let Err(error) = make_private(&path)
            && error.kind() != ErrorKind::NotFound
        {
            return Err(JournalError::at(&path)(error));
        }
    }
    Ok(())
}

fn make_private(path: &Path) -> io::Result<()> {
    let mode = path.metadata()?.permissions().mode();
    if mode & 0o077 == 0 {
        return Ok(());
    }
    fs::set_permissions(path, Permissions::from_mode(mode & 0o700))
}
