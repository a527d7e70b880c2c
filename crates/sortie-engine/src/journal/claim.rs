//! Tells a live run from a dead one: its controller holds a file lock, which dies with it.

use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::JournalError;

/// The sole right to write a run's events.
#[derive(Debug)]
pub(crate) struct Claim {
    _file: File,
}

pub(super) fn path(state_dir: &Path, run: &str) -> PathBuf {
    state_dir.join("locks").join(run)
}

impl Claim {
    pub(super) fn take(state_dir: &Path, run: &str) -> Result<Self, JournalError> {
        let path = path(state_dir, run);
        let fault = JournalError::at(&path);
        let file = File::create(&path).map_err(&fault)?;
        // `is_held` takes the lock for an instant, which is not a live run.
        for _ in 0..20 {
            match file.try_lock() {
                Ok(()) => return Ok(Self { _file: file }),
                Err(TryLockError::WouldBlock) => std::thread::sleep(Duration::from_millis(10)),
                Err(TryLockError::Error(error)) => return Err(fault(error)),
            }
        }
        Err(JournalError::Alive(run.to_owned()))
    }

    pub(super) fn is_held(state_dir: &Path, run: &str) -> bool {
        File::open(path(state_dir, run))
            .is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
    }
}
