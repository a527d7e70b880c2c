//! A temporary folder that goes away even if its owner is killed.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use crate::process::{ScopedChild, clean_command};

/// A private folder in `/tmp`, removed on drop or when this process dies.
pub struct Folder {
    path: PathBuf,
    _cleanup: ScopedChild,
}

impl Folder {
    /// Makes `/tmp/PREFIX-XXXXXX`. `TMPDIR` is ignored: the path goes unquoted into configuration
    /// files and scripts, and must be short enough for a socket.
    pub fn new(prefix: &str) -> Self {
        let (cleanup, mut status) = ScopedChild::spawn(
            clean_command("sh")
                .args(["-c", include_str!("scripts/folder.sh"), "folder", prefix])
                .stderr(Stdio::null()),
        );
        let path = status.next().expect("cannot make a folder in /tmp").into();
        Self { path, _cleanup: cleanup }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }
}

/// Makes a folder with exactly this mode, whatever the umask.
pub(crate) fn make_folder(path: &Path, mode: u32) {
    fs::create_dir_all(path)
        .and_then(|()| fs::set_permissions(path, Permissions::from_mode(mode)))
        .unwrap_or_else(|error| panic!("cannot make {}: {error}", path.display()));
}

/// Writes a file that every user of a host may read.
pub(crate) fn write_file(path: &Path, text: &str) {
    fs::write(path, text)
        .and_then(|()| fs::set_permissions(path, Permissions::from_mode(0o644)))
        .unwrap_or_else(|error| panic!("cannot write {}: {error}", path.display()));
}
