//! Files that hold a run's commands and output, and so are as private as the journal.

use std::fs::{File, Permissions};
use std::io;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::Path;

/// Opens a file for writing. An existing file is unchanged until [`reset`] is called.
pub fn open(path: &Path) -> io::Result<File> {
    File::options().write(true).create(true).truncate(false).mode(0o600).open(path)
}

/// Empties the file and makes it private. A pipe or a device is left alone.
pub fn reset(file: &File) -> io::Result<()> {
    if file.metadata()?.is_file() {
        // Some filesystems have no modes to set.
        _ = file.set_permissions(Permissions::from_mode(0o600));
        file.set_len(0)?;
    }
    Ok(())
}
