//! Leases as file locks, which the kernel releases when their process dies.

use std::fs::{self, File, TryLockError};
use std::io::{self, Seek, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use sortie_system::lock::lock_file;

use crate::database::Lease;
use crate::error::JournalError;

pub(super) struct FileLock {
    file: File,
    path: PathBuf,
}

impl FileLock {
    /// Returns None if the lock is held.
    pub(super) fn take(path: &Path) -> Result<Option<Self>, JournalError> {
        let file = lock_file(path).map_err(JournalError::at(path))?;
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
}

impl Lease for FileLock {
    /// A frozen process keeps its lock.
    fn token(&self) -> Option<&str> {
        None
    }

    /// Somebody may have deleted the file, and another process then made and locked a new one.
    fn check(&self) -> Result<(), JournalError> {
        match (self.file.metadata(), self.path.metadata()) {
            (Ok(ours), Ok(current)) if ours.ino() != current.ino() => Err(JournalError::LeaseLost),
            _ => Ok(()),
        }
    }

    /// The locked file itself carries the input, so the child inherits the lock.
    fn share(&self, input: Vec<u8>) -> io::Result<Stdio> {
        let mut file = self.file.try_clone()?;
        file.set_len(0)?;
        file.rewind()?;
        file.write_all(&input)?;
        file.rewind()?;
        Ok(file.into())
    }

    /// While a lock is still needed its file must stay, or two processes could hold it.
    fn remove(self: Box<Self>) {
        // A file that stays behind does no harm.
        _ = fs::remove_file(&self.path);
    }
}
