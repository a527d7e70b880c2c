//! Removing a finished step's output from its spool.

use super::outcome::{Lost, SessionError};
use super::script::call;
use super::spool::Spool;
use crate::Session;

impl Session {
    /// Erases what the attempt `id` printed. Its status stays, so it can't be taken for one that never started.
    pub async fn erase_output(&self, spool: &Spool, id: &str) -> Result<(), SessionError> {
        let mut shell = self.helper(spool.sudo()).await?;
        let request = call("_erase_output", &[&spool.path, &spool.step(id).file]);
        if shell.ask(request).await?.split().0 != "idle" {
            return Err(Lost::garbage().into());
        }
        self.keep(shell);
        Ok(())
    }
}
