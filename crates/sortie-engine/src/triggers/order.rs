//! How the daemon hands a firing to a child process.

use std::fs::{DirBuilder, File, TryLockError};
use std::io;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::journal::{FiringRow, JournalError, Sources};
use crate::notify::PlanName;
use crate::options::Options;

/// All that a child needs. If the firing is running it runs or resumes it; else it only notifies.
#[derive(Serialize, Deserialize)]
pub(super) struct Order {
    pub row: FiringRow,
    pub name: PlanName,
    pub sources: Sources,
    /// Which entry of the plan's schedule it is for, if the plan still has it.
    pub entry: Option<usize>,
    pub options: Options,
    pub state_dir: PathBuf,
    /// The daemon's process id.
    pub parent: u32,
}

/// The sole right to act on a firing: a file lock. The file carries the order as the child's
/// standard input, so the lock lasts for as long as the daemon or the child does.
#[derive(Debug)]
pub(super) struct Lease {
    pub file: File,
    path: PathBuf,
}

impl Lease {
    fn path(state_dir: &Path, firing: i64) -> PathBuf {
        state_dir.join("locks").join(format!("firing-{firing}"))
    }

    /// None if somebody holds it.
    pub(super) fn take(state_dir: &Path, firing: i64) -> Result<Option<Self>, JournalError> {
        let path = Self::path(state_dir, firing);
        let file = lock_file(&path).map_err(unusable(&path))?;
        match file.try_lock() {
            Ok(()) => Ok(Some(Self { file, path })),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(unusable(&path)(error)),
        }
    }

    pub(super) fn is_held(state_dir: &Path, firing: i64) -> bool {
        let file = File::open(Self::path(state_dir, firing));
        file.is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
    }

    /// For a firing that is over. While one is open its file must stay, or two could lock it.
    pub(super) fn remove(self) {
        // A file that stays behind harms nothing.
        _ = std::fs::remove_file(&self.path);
    }
}

/// Opens or makes a private file to lock, along with its folder.
pub(super) fn lock_file(path: &Path) -> io::Result<File> {
    if let Some(folder) = path.parent() {
        DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    }
    File::options().read(true).write(true).create(true).truncate(false).mode(0o600).open(path)
}

fn unusable(path: &Path) -> impl FnOnce(io::Error) -> JournalError {
    move |error| JournalError::Folder { path: path.to_owned(), reason: error.to_string() }
}
