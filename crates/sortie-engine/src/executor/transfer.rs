//! Streams of any length, to a host and from it. The inner error is the session's, for [`Task::get_over`].

use sortie_remote::{CommandResult, Request, SessionError};
use tokio::io::{AsyncRead, AsyncWrite};

use super::{Halt, Task};
use crate::connections::{Tries, lost_failure};

/// A network that cuts every connection after some minutes would keep a long transfer going for ever.
const MOST_CUTS: u32 = 20;

/// What one transfer has been through.
pub(crate) struct Cuts {
    tries: Tries,
    count: u32,
}

impl Task {
    pub fn cuts(&self) -> Cuts {
        Cuts { tries: self.execution.hosts.tries(&self.control), count: 0 }
    }

    /// Returns when it is time to start the transfer again, or gives up.
    pub async fn get_over(&self, cuts: &mut Cuts, error: SessionError) -> Result<(), Halt> {
        if let SessionError::Lost(lost) = &error {
            cuts.count += 1;
            if cuts.count == MOST_CUTS {
                let help = format!("the transfer was cut {MOST_CUTS} times");
                return Err(lost_failure(lost.clone()).help(help).into());
            }
        }
        cuts.tries.after(error).await?;
        self.hold_locks().await
    }

    /// One try at running `request` with `length` bytes of `source` as its input.
    pub async fn upload(
        &self,
        request: &Request,
        source: impl AsyncRead + Send + Unpin,
        length: u64,
    ) -> Result<Result<CommandResult, SessionError>, Halt> {
        let lease = self.execution.hosts.lease(self.on).await?;
        let sudo = self.settings.sudo.as_deref();
        Ok(lease.session.upload(sudo, request, source, length, self.control()).await)
    }

    /// One try at running `request` with its output written to `sink`.
    pub async fn download(
        &self,
        request: &Request,
        sink: impl AsyncWrite + Send + Unpin,
    ) -> Result<Result<CommandResult, SessionError>, Halt> {
        let lease = self.execution.hosts.lease(self.on).await?;
        let sudo = self.settings.sudo.as_deref();
        Ok(lease.session.download(sudo, request, sink, self.control()).await)
    }
}
