//! Streams of any length, to a host and from it. The inner error is the session's, for `Tries` to weigh.

use sortie_remote::{Outcome, Request, SessionError};
use tokio::io::{AsyncRead, AsyncWrite};

use super::{Halt, Task};

impl Task {
    /// One try at running `request` with `length` bytes of `source` as its input.
    pub async fn upload(
        &self,
        request: &Request,
        source: impl AsyncRead + Send + Unpin,
        length: u64,
    ) -> Result<Result<Outcome, SessionError>, Halt> {
        let lease = self.execution.hosts.lease(self.on).await?;
        let sudo = self.settings.sudo.as_deref();
        Ok(lease.session.upload(sudo, request, source, length, self.control()).await)
    }

    /// One try at running `request` with its output written to `sink`.
    pub async fn download(
        &self,
        request: &Request,
        sink: impl AsyncWrite + Send + Unpin,
    ) -> Result<Result<Outcome, SessionError>, Halt> {
        let lease = self.execution.hosts.lease(self.on).await?;
        let sudo = self.settings.sudo.as_deref();
        Ok(lease.session.download(sudo, request, sink, self.control()).await)
    }
}
