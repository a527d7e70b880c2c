//! What daemons keep: their plans, their progress, each firing's result, and one another.

mod daemons;
mod firing;
mod lock;
mod query;

use std::io;
use std::path::PathBuf;
use std::process::Stdio;

pub use daemons::Registration;
pub use firing::{Firing, FiringRow, FiringStatus};
use jiff::Timestamp;
pub use lock::{KEPT_FIRINGS, PlanLock};
pub use query::FiringQuery;
pub(crate) use query::IS_OPEN;

use crate::database::{Database, Lease, values};
use crate::error::JournalError;
use crate::runs::Retention;

/// The path and text of each of a plan's files and templates. The plan's own file comes first.
pub type Sources = Vec<(PathBuf, String)>;

/// Every method blocks, and a `plan` is the id that a daemon gives it.
#[derive(Clone, Copy)]
pub struct Schedules<'a>(pub(crate) &'a dyn Database);

impl<'a> Schedules<'a> {
    /// The last version of a plan that was saved.
    pub fn sources(self, plan: &str) -> Result<Option<Sources>, JournalError> {
        let row = self
            .0
            .read()?
            .row("SELECT sources FROM sortie.scheduled_plans WHERE id = $1", values![plan])?;
        row.map(|row| row.json(0)).transpose()
    }

    pub fn plans(self) -> Result<Vec<String>, JournalError> {
        self.0.read()?.texts("SELECT id FROM sortie.scheduled_plans", values![])
    }

    /// The plans that were last saved by this owner.
    pub fn plans_of(self, owner: &str) -> Result<Vec<String>, JournalError> {
        self.0
            .read()?
            .texts("SELECT id FROM sortie.scheduled_plans WHERE owner = $1", values![owner])
    }

    pub fn firings(self, query: FiringQuery) -> Result<Vec<FiringRow>, JournalError> {
        query::list(&*self.0.read()?, query)
    }

    /// Waits until no other process can change these plans or their firings. While the lock is
    /// held, its thread may read the store and take leases, but must write only through the lock.
    pub fn lock_plans(self, plans: &[&str]) -> Result<PlanLock<'a>, JournalError> {
        self.0.write(plans).map(PlanLock)
    }

    /// Takes the lease on a firing, or returns None if it is held.
    pub fn acquire_firing(self, key: i64) -> Result<Option<FiringLease>, JournalError> {
        Ok(self.0.take_lease(&lease_name(key))?.map(FiringLease))
    }

    /// The keys of the running firings among `rows` whose lease nobody holds.
    pub fn abandoned(self, rows: &[FiringRow]) -> Result<Vec<i64>, JournalError> {
        let running =
            rows.iter().filter(|row| row.firing.status == FiringStatus::Running).map(|row| row.key);
        let held = self.0.read()?.held(running.clone().map(lease_name).collect())?;
        Ok(running.filter(|&key| !held.contains(&lease_name(key))).collect())
    }

    /// Fails with `LeaseLost` if another process has taken the firing.
    pub fn update_firing(self, row: &FiringRow, lease: &FiringLease) -> Result<(), JournalError> {
        let lock = self.lock_plans(&[&row.plan])?;
        lock.update_firing(row)?;
        lock.commit_under(lease.token())
    }

    /// Deletes the firings of deleted plans, once the default retention has passed for them.
    pub fn prune_retired_firings(self, now: Timestamp) -> Result<(), JournalError> {
        let before = now.saturating_sub(Retention::default().older_than).unwrap_or(Timestamp::MIN);
        let db = self.0.write(&[])?;
        db.execute(
            "DELETE FROM sortie.firings WHERE due < $1 AND plan NOT IN (SELECT id FROM sortie.scheduled_plans)",
            values![before.as_millisecond()],
        )?;
        db.commit(None)
    }

    /// Records whether a plan's run failed, and returns whether its previous run did.
    pub fn swap_verdict(
        self,
        plan: &str,
        dry_run: bool,
        failed: bool,
    ) -> Result<bool, JournalError> {
        let db = self.0.write(&[plan])?;
        let select = "SELECT failed FROM sortie.verdicts WHERE plan = $1 AND dry_run = $2";
        let previous = db.integer(select, values![plan, dry_run])?.map(|failed| failed != 0);
        if previous != Some(failed) {
            db.execute(
                "INSERT INTO sortie.verdicts VALUES ($1, $2, $3) ON CONFLICT (plan, dry_run) DO UPDATE SET failed = $3",
                values![plan, dry_run, failed],
            )?;
        }
        db.commit(None)?;
        Ok(previous.unwrap_or(false))
    }

    /// Makes a daemon known to the others for as long as the result exists. Returns None if `conflicts` says so of the
    /// workload of a live daemon.
    pub fn register_daemon(
        self,
        owner: &str,
        workload: &serde_json::Value,
        conflicts: impl Fn(serde_json::Value) -> bool,
    ) -> Result<Option<Registration>, JournalError> {
        daemons::register(self.0, owner, workload, &conflicts)
    }

    /// How many live daemons have this owner.
    pub fn count_daemons(self, owner: &str) -> Result<usize, JournalError> {
        daemons::count(&*self.0.read()?, owner)
    }
}

fn lease_name(key: i64) -> String {
    format!("firing-{key}")
}

/// The sole right to act on a firing. It ends when it is dropped or its process dies.
pub struct FiringLease(Box<dyn Lease>);

impl FiringLease {
    /// What [`PlanLock::commit_under`] needs, also in a child process.
    pub fn token(&self) -> Option<&str> {
        self.0.token()
    }

    /// Makes the standard input of a child process. The child reads `input` from it. If this
    /// process dies, the lease lasts long enough for the child to notice that and exit.
    pub fn share(&self, input: Vec<u8>) -> io::Result<Stdio> {
        self.0.share(input)
    }

    /// Ends the lease on a firing that is over, which nobody will lease again.
    pub fn finish(self) {
        self.0.remove();
    }
}
