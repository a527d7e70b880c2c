//! Threads, lock files and errors of the operating system.

use std::fs::{DirBuilder, File};
use std::io;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::Path;

use sortie_syntax::Diagnostic;

/// A thread with a stack as large as the main thread's, which a deeply nested plan needs.
pub(crate) fn thread() -> std::thread::Builder {
    std::thread::Builder::new().stack_size(8 << 20)
}

/// Opens a private file to lock, and creates the file and its folder if necessary.
pub(crate) fn lock_file(path: &Path) -> io::Result<File> {
    if let Some(folder) = path.parent() {
        DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    }
    File::options().read(true).write(true).create(true).truncate(false).mode(0o600).open(path)
}

pub(crate) fn cannot(what: &str) -> impl FnOnce(io::Error) -> Diagnostic {
    move |error| Diagnostic::error("schedule::system", format!("cannot {what}: {error}"))
}
