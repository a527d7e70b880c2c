//! Streams of any length, to a host and from it.

use sortie_remote::{CommandResult, Request, SessionError};
use tokio::io::{AsyncRead, AsyncWrite};

use super::{Halt, TaskHost, locks};
use crate::connections::{Tries, lost_failure};

/// A network that drops every connection after some minutes would keep a long transfer going forever.
const MAX_DISCONNECTS: u32 = 20;

/// One transfer, over all its tries. A try's inner error is for [`Transfer::retry_after_disconnect`].
pub(crate) struct Transfer {
    tries: Tries,
    disconnects: u32,
}

impl Transfer {
    pub fn new(host: &TaskHost) -> Self {
        Self { tries: host.execution.connections.tries(&host.control), disconnects: 0 }
    }

    /// Returns when it is time to start the transfer again, or gives up.
    pub async fn retry_after_disconnect(
        &mut self,
        host: &TaskHost,
        error: SessionError,
    ) -> Result<(), Halt> {
        if let SessionError::Lost(lost) = &error {
            self.disconnects += 1;
            if self.disconnects == MAX_DISCONNECTS {
                let help = format!("the transfer was cut {MAX_DISCONNECTS} times");
                return Err(lost_failure(lost.clone()).help(help).into());
            }
        }
        self.tries.after(error).await?;
        locks::ensure_held(host).await
    }
}

/// Tries once to run `request` with `length` bytes of `source` as its input.
pub(crate) async fn upload(
    host: &TaskHost,
    request: &Request,
    source: impl AsyncRead + Send + Unpin,
    length: u64,
) -> Result<Result<CommandResult, SessionError>, Halt> {
    let handle = host.execution.connections.session_handle(host.on).await?;
    let sudo = host.settings.sudo.as_deref();
    Ok(handle.session.upload(sudo, request, source, length, host.control.clone()).await)
}

/// Tries once to run `request` with its output written to `sink`.
pub(crate) async fn download(
    host: &TaskHost,
    request: &Request,
    sink: impl AsyncWrite + Send + Unpin,
) -> Result<Result<CommandResult, SessionError>, Halt> {
    let handle = host.execution.connections.session_handle(host.on).await?;
    let sudo = host.settings.sudo.as_deref();
    Ok(handle.session.download(sudo, request, sink, host.control.clone()).await)
}
