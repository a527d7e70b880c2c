//! Writes output without panicking when the reader has closed it.

use std::os::fd::AsFd;
use std::time::Duration;

use rustix::io::Errno;

/// An unbuffered file that ignores all writes after its first error.
pub struct Writer<F> {
    file: F,
    error: Option<Errno>,
}

impl<F: AsFd> Writer<F> {
    pub fn new(file: F) -> Self {
        Writer { file, error: None }
    }

    pub fn write(&mut self, text: &str) {
        let mut rest = text.as_bytes();
        while !rest.is_empty() && self.error.is_none() {
            match rustix::io::write(&self.file, rest) {
                Ok(written) => rest = &rest[written..],
                Err(Errno::INTR) => {}
                // Another program that shares the file has made it non-blocking.
                Err(Errno::AGAIN) => std::thread::sleep(Duration::from_millis(5)),
                Err(error) => self.error = Some(error),
            }
        }
    }

    /// Returns the error that lost some output. A closed pipe or terminal does not count, as nobody was reading.
    pub fn lost_output(&self) -> Option<std::io::Error> {
        let lost_terminal = |error| error == Errno::IO && !is_regular(&self.file);
        self.error.filter(|&error| error != Errno::PIPE && !lost_terminal(error)).map(Into::into)
    }
}

fn is_regular(file: impl AsFd) -> bool {
    rustix::fs::fstat(file)
        .is_ok_and(|stat| rustix::fs::FileType::from_raw_mode(stat.st_mode).is_file())
}
