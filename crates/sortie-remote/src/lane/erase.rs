//! Removes a finished step's output from its spool.

use crate::HostSession;
use crate::protocol::result::{Lost, SessionError};
use crate::protocol::script::call;
use crate::protocol::spool::Spool;

impl HostSession {
    /// Erases what the attempt `id` printed. Its status stays, as proof that the attempt started.
    pub async fn erase_output(&self, spool: &Spool, id: &str) -> Result<(), SessionError> {
        let mut shell = self.helper_shell(spool.sudo()).await?;
        let request = call("_erase_output", &[&spool.path, &spool.step(id).file]);
        if shell.ask(request).await?.split().0 != "idle" {
            return Err(Lost::garbage().into());
        }
        self.return_shell(shell);
        Ok(())
    }
}
