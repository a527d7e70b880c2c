//! Threads and errors of the operating system.

use std::io;

use sortie_syntax::Diagnostic;

/// A thread with a stack as large as the main thread's, which a deeply nested plan needs.
pub(crate) fn thread() -> std::thread::Builder {
    std::thread::Builder::new().stack_size(8 << 20)
}

pub(crate) fn cannot(what: &str) -> impl FnOnce(io::Error) -> Diagnostic {
    move |error| Diagnostic::error("schedule::system", format!("cannot {what}: {error}"))
}
