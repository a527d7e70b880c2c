//! Leases as file locks, which the kernel releases when their process dies.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::{self, Seek, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::process::Stdio;

use crate::error::JournalError;
use crate::schedules::FiringLease;

pub(super) struct FileLock {
    file: File,
    path: PathBuf,
}

impl FileLock {
    /// Returns None if the lock is held.
    pub(super) fn take(path: &Path) -> Result<Option<Self>, JournalError> {
        let file = create(path).map_err(JournalError::at(path))?;
        match file.try_lock() {
            Ok(()) => Ok(Some(Self { file, path: path.to_owned() })),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(JournalError::at(path)(error)),
        }
    }

    pub(super) fn is_held(path: &Path) -> bool {
        File::open(path)
            .is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
    }

    /// Whether somebody deleted the file, and another process then made and locked a new one.
    pub(super) fn is_replaced(&self) -> bool {
        matches!(
            (self.file.metadata(), self.path.metadata()),
            (Ok(ours), Ok(current)) if ours.ino() != current.ino()
        )
    }

    /// Deletes the file. While a lock is still needed its file must stay, or two processes could hold it.
    pub(super) fn remove(self) {
        // A file that stays behind does no harm.
        _ = fs::remove_file(&self.path);
    }
}

fn create(path: &Path) -> io::Result<File> {
    if let Some(folder) = path.parent() {
        DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    }
    File::options().read(true).write(true).create(true).truncate(false).mode(0o600).open(path)
}

impl FiringLease for FileLock {
    /// The locked file itself carries the input, so the child inherits the lock.
    fn share(&self, input: &[u8]) -> io::Result<Stdio> {
        let mut file = self.file.try_clone()?;
        file.set_len(0)?;
        file.rewind()?;
        file.write_all(input)?;
        file.rewind()?;
        Ok(file.into())
    }

    fn finish(self: Box<Self>) {
        self.remove();
    }
}
