//! What both transports return for a command.

use tokio::io::{AsyncRead, AsyncWrite};

/// The streams of a started command.
///
/// Shutting `stdin` down sends end of file. Dropping all three closes the channel.
/// When the connection is lost, reads end and writes fail.
pub struct Pipe {
    pub stdin: Box<dyn AsyncWrite + Send + Unpin>,
    pub stdout: Box<dyn AsyncRead + Send + Unpin>,
    pub stderr: Box<dyn AsyncRead + Send + Unpin>,
}
