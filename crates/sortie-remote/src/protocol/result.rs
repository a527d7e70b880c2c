//! The results and errors of requests.

use std::borrow::Cow;
use std::time::Duration;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CommandResult {
    pub exit: Exit,
    pub stdout: Output,
    pub stderr: Output,
    pub duration: Duration,
    /// The step was killed or timed out, but some of its processes could not be ended.
    pub survivors: bool,
}

impl From<Exit> for CommandResult {
    /// The result of a command that printed nothing.
    fn from(exit: Exit) -> Self {
        let (stdout, stderr, duration, survivors) = Default::default();
        Self { exit, stdout, stderr, duration, survivors }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Code(i32),
    /// A shell can't tell this from an exit with 128 plus the signal's number.
    Signal(i32),
    TimedOut,
    Killed,
}

impl Exit {
    pub fn from_status(status: u8) -> Self {
        match status {
            129..=159 => Self::Signal(i32::from(status) - 128),
            _ => Self::Code(status.into()),
        }
    }

    /// The status as `$?` gives it, which is what `ok_codes` are compared with.
    pub fn code(self) -> Option<i32> {
        match self {
            Self::Code(code) => Some(code),
            Self::Signal(signal) => Some(128 + signal),
            Self::TimedOut | Self::Killed => None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stream {
    Stdout,
    Stderr,
}

/// What was kept of a stream.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Output {
    /// The start of the stream, followed by its end.
    pub bytes: Vec<u8>,
    pub cut: Option<Cut>,
    /// The host could not keep all of the stream: its disk filled up, or the spool was damaged.
    pub incomplete: bool,
}

impl Output {
    /// The bytes, with those that aren't UTF-8 replaced.
    pub fn text(&self) -> Cow<'_, str> {
        String::from_utf8_lossy(&self.bytes)
    }
}

/// `dropped` bytes are missing before `bytes[at]`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cut {
    pub at: usize,
    pub dropped: u64,
}

/// The answer to a request that was sent.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reply {
    Finished(CommandResult),
    /// The request did not start, and this lane will never start it.
    Dropped,
}

/// A lane broke. Use `attach` to find the results of its requests.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{reason}")]
pub struct Lost {
    pub reason: String,
    /// The reason without any text from the host, for the log.
    pub(crate) summary: &'static str,
    /// The host sent garbage, or fell silent on a connection that has not ended.
    pub misbehaved: bool,
}

impl Lost {
    pub(crate) fn new(summary: &'static str) -> Self {
        Self { reason: summary.to_owned(), summary, misbehaved: false }
    }

    pub(crate) fn because(summary: &'static str, cause: impl std::fmt::Display) -> Self {
        Self { reason: format!("{summary}: {cause}"), ..Self::new(summary) }
    }

    pub(crate) fn misbehaviour(reason: &'static str) -> Self {
        Self { misbehaved: true, ..Self::new(reason) }
    }

    pub(crate) fn silence() -> Self {
        Self::misbehaviour("the host's shell stopped answering")
    }

    pub(crate) fn garbage() -> Self {
        Self::misbehaviour("the host sent something that is not a reply")
    }
}

/// A failure of a session's operation that opens its own lane.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SessionError {
    #[error(transparent)]
    Connect(#[from] crate::ConnectError),
    #[error(transparent)]
    Lost(#[from] Lost),
    /// Trying again will not help.
    #[error("{0}")]
    Failed(String),
}
