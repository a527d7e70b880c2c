//! Connections to hosts, over SSH or to this machine, and the commands started on them.

mod error;
mod local;
mod target;

use std::sync::Arc;

use tokio::io::{AsyncRead, AsyncWrite};

pub use error::{ConnectError, OpenError, Stage};
pub use target::{ConnectOptions, Password, Prompter, Target};

/// Makes a run's connections, and holds what they share.
pub struct Connector {}

impl Connector {
    pub fn new(_options: ConnectOptions) -> Result<Arc<Self>, ConnectError> {
        Ok(Arc::new(Self {}))
    }

    /// Reaches `target` and logs in.
    pub async fn connect(&self, target: &Target) -> Result<Connection, ConnectError> {
        if !target.local {
            return Err(ConnectError::new(Stage::Config, "only local hosts are supported"));
        }
        Ok(Connection {})
    }
}

/// A logged-in connection to one host.
pub struct Connection {}

impl Connection {
    /// Starts `command` under the login shell, on a terminal if `pty`.
    pub async fn open(&self, command: &str, _pty: bool) -> Result<Pipe, OpenError> {
        local::open(command).map_err(|_| OpenError::Lost)
    }

    pub fn is_closed(&self) -> bool {
        false
    }

    pub async fn close(self) {}
}

/// The streams of a started command.
///
/// Shutting `stdin` down sends end of file. Dropping all three closes the channel.
/// When the connection is lost, reads end and writes fail.
pub struct Pipe {
    pub stdin: Box<dyn AsyncWrite + Send + Unpin>,
    pub stdout: Box<dyn AsyncRead + Send + Unpin>,
    pub stderr: Box<dyn AsyncRead + Send + Unpin>,
}
