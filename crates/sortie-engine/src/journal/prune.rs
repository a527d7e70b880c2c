//! Forgets old runs.

use jiff::Timestamp;
use rusqlite::params;

use super::{Journal, JournalError, Retention, claim};
use crate::error::Error;

impl Journal {
    /// Forgets the old runs that are not alive, and returns how many. For a run that left a spool on
    /// a host, it first tries to connect and remove that, and keeps the run if a command of it still runs.
    #[doc(hidden)]
    pub async fn prune(&mut self, retention: &Retention) -> Result<usize, Error> {
        let mut pruned = 0;
        for (run, has_spools) in self.expired(retention, usize::MAX)? {
            let Ok(_claim) = self.claim(&run) else { continue };
            let mut events = Vec::new();
            // A run that is damaged can't say where its spools are, and must still go.
            if has_spools
                && self.replay(&run, |event| events.push(event)).is_ok()
                && let Ok(recipe) = self.recipe(&run)
                && !crate::job::abandoned::remove_spools(&run, &recipe, &events).await
            {
                continue;
            }
            self.forget(&run)?;
            pruned += 1;
        }
        Ok(pruned)
    }

    /// What each run does as it ends: a few at a time, and never one that would need a connection.
    pub(super) fn prune_quietly(&self, retention: &Retention) -> Result<(), JournalError> {
        for (run, _) in
            self.expired(retention, 20)?.into_iter().filter(|(_, has_spools)| !has_spools)
        {
            if let Ok(_claim) = self.claim(&run) {
                self.forget(&run)?;
            }
        }
        Ok(())
    }

    fn expired(
        &self,
        retention: &Retention,
        limit: usize,
    ) -> Result<Vec<(String, bool)>, JournalError> {
        let number = |value: u64| i64::try_from(value).unwrap_or(i64::MAX);
        let before =
            Timestamp::now().as_second().saturating_sub(number(retention.older_than.as_secs()));
        let mut select = self.connection.prepare(
            "SELECT id, has_spools FROM runs WHERE started_at <= ?1
               AND key <= (SELECT key FROM runs ORDER BY key DESC LIMIT 1 OFFSET ?2) ORDER BY has_spools, key LIMIT ?3",
        )?;
        let params = params![before, number(retention.keep as u64), number(limit as u64)];
        Ok(select
            .query_map(params, |row| Ok((row.get(0)?, row.get(1)?)))?
            .collect::<Result<_, _>>()?)
    }

    fn forget(&self, run: &str) -> Result<(), JournalError> {
        self.execute("DELETE FROM runs WHERE id = ?1", [run])?;
        // An empty file that stays behind harms nothing.
        _ = std::fs::remove_file(claim::path(&self.folder, run));
        Ok(())
    }
}
