//! Changes plans, their cursors and their firings.

use jiff::Timestamp;

use super::query::{self, IS_OPEN, NEWEST_FIRST, last_results};
use super::{FiringQuery, FiringRow, Sources};
use crate::database::{Connection, values};
use crate::encoding::encode;
use crate::error::JournalError;
use crate::runs::{self, Request, RunQuery, RunSummary};

/// How many of a plan's newest firings [`PlanLock::prune_firings`] keeps.
pub const KEPT_FIRINGS: u32 = 1000;

/// Reads and changes the plans that were locked. Dropping it without a commit undoes the changes.
pub struct PlanLock<'a>(pub(super) Box<dyn Connection + 'a>);

impl PlanLock<'_> {
    /// Lists firings, with the changes made so far.
    pub fn firings(&self, query: FiringQuery) -> Result<Vec<FiringRow>, JournalError> {
        query::list(&*self.0, query)
    }

    pub fn runs(&self, query: RunQuery) -> Result<Vec<RunSummary>, JournalError> {
        runs::list(&*self.0, query)
    }

    /// Adds a firing and sets its key. Returns false if its series already has one at that time.
    pub fn add_firing(&self, row: &mut FiringRow) -> Result<bool, JournalError> {
        let firing = &row.firing;
        let key = self.0.integer(
            "INSERT INTO sortie.firings (plan, series, due, start_at, dry_run, status, record, timetable)
             VALUES ($1, $2, $3, $4, $5, $6, $7, $8) ON CONFLICT (plan, series, due) DO NOTHING RETURNING key",
            values![
                &*row.plan,
                &*row.series,
                firing.scheduled_at.as_millisecond(),
                row.start_at.as_millisecond(),
                firing.dry_run,
                firing.status.to_string(),
                encode(firing)?,
                &*row.timetable,
            ],
        )?;
        Ok(key.inspect(|&key| row.key = key).is_some())
    }

    /// Replaces the stored [`FiringRow::firing`].
    pub fn update_firing(&self, row: &FiringRow) -> Result<(), JournalError> {
        self.0.execute(
            "UPDATE sortie.firings SET status = $2, record = $3 WHERE key = $1",
            values![row.key, row.firing.status.to_string(), encode(&row.firing)?],
        )
    }

    /// Deletes a plan's older firings, except the open ones and the latest with each kind of result.
    pub fn prune_firings(&self, plan: &str) -> Result<(), JournalError> {
        let delete = format!(
            "DELETE FROM sortie.firings WHERE plan = $1 AND NOT {IS_OPEN}
               AND key NOT IN (SELECT key FROM sortie.firings WHERE plan = $1 {NEWEST_FIRST} LIMIT $2)
               AND key NOT IN ({})",
            last_results("plan = $1", "dry_run, status")
        );
        self.0.execute(&delete, values![plan, i64::from(KEPT_FIRINGS)])
    }

    /// Saves a version of a plan, and deletes the cursor of every timetable that is not listed.
    pub fn save_plan(
        &self,
        plan: &str,
        owner: &str,
        sources: &Sources,
        timetables: &[&str],
    ) -> Result<(), JournalError> {
        self.0.execute(
            "INSERT INTO sortie.scheduled_plans VALUES ($1, $2, $3) ON CONFLICT (id) DO UPDATE SET owner = $2, sources = $3",
            values![plan, owner, encode(sources)?],
        )?;
        self.0.execute(
            "DELETE FROM sortie.timetables WHERE plan = $1 AND timetable NOT IN (SELECT value FROM unnest($2) AS value)",
            values![plan, timetables.iter().map(|&it| it.to_owned()).collect::<Vec<_>>()],
        )
    }

    /// Gives a plan's cursors, firings and verdicts to `new`, which has been saved for the first time.
    pub fn rename_plan(&self, old: &str, new: &str) -> Result<(), JournalError> {
        let statements = [
            "UPDATE sortie.timetables SET plan = $2 WHERE plan = $1",
            "UPDATE sortie.firings SET plan = $2 WHERE plan = $1
               AND (series, due) NOT IN (SELECT series, due FROM sortie.firings WHERE plan = $2)",
            "UPDATE sortie.verdicts SET plan = $2 WHERE plan = $1
               AND dry_run NOT IN (SELECT dry_run FROM sortie.verdicts WHERE plan = $2)",
        ];
        statements.iter().try_for_each(|sql| self.0.execute(sql, values![old, new]))?;
        self.delete_plan(old)
    }

    /// Deletes a plan and its cursors. Its firings stay.
    pub fn delete_plan(&self, plan: &str) -> Result<(), JournalError> {
        self.0.execute("DELETE FROM sortie.scheduled_plans WHERE id = $1", values![plan])
    }

    /// The time up to which a timetable's firings have been recorded.
    pub fn cursor(&self, plan: &str, timetable: &str) -> Result<Option<Timestamp>, JournalError> {
        let select = "SELECT until FROM sortie.timetables WHERE plan = $1 AND timetable = $2";
        self.0.integer(select, values![plan, timetable])?.map(query::timestamp).transpose()
    }

    /// Returns false if the plan is not saved, as when another daemon has deleted it.
    pub fn set_cursor(
        &self,
        plan: &str,
        timetable: &str,
        at: Timestamp,
    ) -> Result<bool, JournalError> {
        let sql = "INSERT INTO sortie.timetables SELECT id, $2, $3 FROM sortie.scheduled_plans WHERE id = $1
            ON CONFLICT (plan, timetable) DO UPDATE SET until = $3 RETURNING until";
        Ok(self.0.row(sql, values![plan, timetable, at.as_millisecond()])?.is_some())
    }

    /// Cancels a run, and asks it to kill its steps. Returns false if it is over or has not begun.
    pub fn kill_run(&self, run: &str) -> Result<bool, JournalError> {
        if self.runs(RunQuery::Id(run))?.pop().is_none_or(|run| run.is_over()) {
            return Ok(false);
        }
        runs::add_request(&*self.0, run, &Request::Cancel { kill: true, by: None }).map(|()| true)
    }

    pub fn commit(self) -> Result<(), JournalError> {
        self.commit_under(None)
    }

    /// Fails with `LeaseLost` if the lease that had this [token](super::FiringLease::token) was taken over.
    pub fn commit_under(self, token: Option<&str>) -> Result<(), JournalError> {
        self.0.commit(token)
    }
}
