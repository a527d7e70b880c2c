//! How the daemon hands a firing to a child process.

use std::fs::{DirBuilder, File};
use std::io;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::options::Options;
use sortie_journal::{FiringRow, Sources};
use sortie_project::PlanName;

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

/// Opens or makes a private file to lock, along with its folder.
pub(super) fn lock_file(path: &Path) -> io::Result<File> {
    if let Some(folder) = path.parent() {
        DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    }
    File::options().read(true).write(true).create(true).truncate(false).mode(0o600).open(path)
}
