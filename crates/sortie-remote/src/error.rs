//! Why a host could not be reached.

use std::{fmt, io};

use rustix::io::Errno;
use serde::{Deserialize, Serialize};

use crate::text::printable;

/// The stage at which a connection failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stage {
    Config,
    Name,
    Tcp,
    Jump,
    HostKey,
    Login,
    Shell,
    Sudo,
}

impl fmt::Display for Stage {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Config => "SSH settings",
            Self::Name => "name",
            Self::Tcp => "TCP",
            Self::Jump => "jump host",
            Self::HostKey => "host key",
            Self::Login => "login",
            Self::Shell => "shell",
            Self::Sudo => "sudo",
        })
    }
}

/// A failure to connect, with advice for the user.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{stage}: {message}")]
pub struct ConnectError {
    pub stage: Stage,
    pub message: String,
    pub help: Option<String>,
    /// Whether the same attempt might succeed later.
    pub transient: bool,
}

impl ConnectError {
    /// A failure that a retry will not fix.
    pub fn new(stage: Stage, message: impl Into<String>) -> Self {
        Self { stage, message: printable(&message.into()), help: None, transient: false }
    }

    /// A failure that is worth retrying.
    pub fn transient(stage: Stage, message: impl Into<String>) -> Self {
        Self { transient: true, ..Self::new(stage, message) }
    }

    #[must_use]
    pub(crate) fn with_help(mut self, help: impl Into<String>) -> Self {
        self.help = Some(help.into());
        self
    }

    /// This machine failed to do `what`. The failure is transient if it ran out of file descriptors.
    pub(crate) fn from_io(stage: Stage, what: impl fmt::Display, error: &io::Error) -> Self {
        let message = format!("{what}: {error}");
        if out_of_descriptors(error) {
            Self::transient(stage, message).with_help("raise `ulimit -n`, or lower -c")
        } else {
            Self::new(stage, message)
        }
    }
}

pub(crate) fn out_of_descriptors(error: &io::Error) -> bool {
    matches!(Errno::from_io_error(error), Some(Errno::MFILE | Errno::NFILE))
}

/// Why a command could not be started on a connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum OpenError {
    /// The connection works, but accepts no more channels (`MaxSessions`).
    #[error("the host refused another channel")]
    Refused,
    #[error("the connection was lost")]
    Lost,
    #[error("the host did not answer a request for a channel")]
    Unanswered,
}
