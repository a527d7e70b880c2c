//! Starts a process for each firing, stops those processes, and records how they ended.

use std::io;
use std::process::{Child, Stdio};
use std::sync::Arc;

use jiff::Timestamp;
use rustix::process::{Pid, Signal, kill_process};
use sortie_journal::{FiringQuery, FiringStatus, JournalError, Store};

use crate::admission::{LeasedFiring, Load};
use crate::alert;
use crate::catalog::Catalog;
use crate::log::{Level, LogLine};
use crate::settings::{Origin, Settings};
use crate::spec::{Completion, FiringSpec, INTERRUPTED, Spec};

pub(crate) struct Supervisor {
    settings: Arc<Settings>,
    store: Store,
    children: Vec<(Child, Box<LeasedFiring>)>,
    /// How many signals have asked the daemon to stop.
    stops: u8,
}

impl Supervisor {
    pub fn new(settings: Arc<Settings>, store: Store) -> Self {
        Self { settings, store, children: Vec::new(), stops: 0 }
    }

    /// Signals every child, more forcefully at each call.
    pub fn stop(&mut self) {
        self.stops += 1;
        let (signal, message) = match self.stops {
            1 => (Signal::TERM, "winding down; a second signal kills the running steps"),
            2 => (Signal::USR1, "killing the running steps; a third signal leaves at once"),
            _ => (Signal::KILL, "leaving; steps may still be running on the hosts"),
        };
        (self.settings.log)(LogLine::new(Level::Info, "scheduler_stopping", message));
        for (child, _) in &self.children {
            // A child that has just ended is reaped at the next tick.
            _ = kill_process(Pid::from_child(child), signal);
        }
    }

    pub fn load(&self) -> Load {
        let running = self.children.iter().filter(|(_, leased)| leased.is_run()).count();
        Load { running, max_runs: self.settings.max_runs }
    }

    pub fn is_stopping(&self) -> bool {
        self.stops > 0
    }

    /// Returns `None` until the daemon is to exit.
    pub fn completion(&self) -> Option<Completion> {
        match self.stops {
            1.. if self.children.is_empty() => Some(Completion::Finished),
            3.. => Some(Completion::Interrupted),
            _ => None,
        }
    }

    /// Starts the firing's process. If that fails, the daemon itself records the failure and notifies.
    pub fn start(
        &mut self,
        mut leased: Box<LeasedFiring>,
        catalog: &Catalog,
    ) -> Result<(), JournalError> {
        let error = match self.spawn(&leased, catalog) {
            Ok(child) => {
                tracing::debug!(
                    firing = leased.row.key,
                    pid = child.id(),
                    "started the firing's process"
                );
                self.children.push((child, leased));
                return Ok(());
            }
            Err(error) => format!("can't start a process for it: {error}"),
        };
        let firing = &mut leased.row.firing;
        if firing.status == FiringStatus::Running {
            (firing.status, firing.reason) = (FiringStatus::Invalid, Some(error));
            // The firing keeps its run's id only if that run was to be resumed.
            let run = self.store.run(firing.run.as_deref().unwrap_or_default())?;
            (firing.run, firing.finished_at) = (run.map(|run| run.id), Some(Timestamp::now()));
            self.store.schedules().update_firing(&leased.row, &leased.lease)?;
            (self.settings.log)(LogLine::of_result(&leased.version.name, &leased.row.firing));
        }
        alert::notify_in_background(self.spec(&leased, catalog), &self.store, &self.settings.log);
        leased.lease.finish();
        Ok(())
    }

    fn spec(
        &self,
        LeasedFiring { row, version, lease }: &LeasedFiring,
        catalog: &Catalog,
    ) -> FiringSpec {
        let is_foreign = self.store.location().is_shared() && row.firing.commit != catalog.commit();
        let repository = match &self.settings.origin {
            Origin::Git { remote, .. } if is_foreign => {
                Some(remote.repository(&self.settings.state_dir))
            }
            _ => None,
        };
        FiringSpec {
            row: row.clone(),
            name: version.name.clone(),
            sources: version.sources.clone(),
            entry: version.entry_of(row),
            options: self.settings.options.in_folder(&catalog.folder),
            journal: self.store.location().text(true),
            token: lease.token().map(str::to_owned),
            repository,
            daemon_pid: std::process::id(),
        }
    }

    fn spawn(&self, leased: &LeasedFiring, catalog: &Catalog) -> io::Result<Child> {
        let spec = Spec::Firing(Box::new(self.spec(leased, catalog)));
        let stdin = leased.lease.share(serde_json::to_vec(&spec)?)?;
        self.settings.child_command(&catalog.folder).stdin(stdin).stdout(Stdio::null()).spawn()
    }

    /// Collects the children that have ended. If one crashed, a new process notifies of that.
    pub fn reap(&mut self, catalog: &Catalog) -> Result<(), JournalError> {
        for index in (0..self.children.len()).rev() {
            let (child, leased) = &mut self.children[index];
            let Ok(Some(status)) = child.try_wait() else { continue };
            if self.stops > 0 && self.store.check().is_err() {
                // A daemon that is told to stop does not wait for its journal.
                self.children.swap_remove(index);
                continue;
            }
            // The child stays in the list, with its lease, until the store has the firing's result.
            let row = self.store.schedules().firings(FiringQuery::Key(leased.row.key))?.pop();
            let Some(mut row) = row.filter(|row| row.firing.status == FiringStatus::Running) else {
                self.children.swap_remove(index).1.lease.finish();
                continue;
            };
            if self.stops > 0 {
                // The next daemon resumes the run.
                self.children.swap_remove(index);
                continue;
            }
            let was_stopped = status.code() == Some(INTERRUPTED);
            (row.firing.status, row.firing.finished_at) =
                (FiringStatus::Interrupted, Some(Timestamp::now()));
            row.firing.reason = Some(match was_stopped {
                true => "its process was asked to stop".to_owned(),
                false => format!("its process ended with {status}"),
            });
            match self.store.schedules().update_firing(&row, &leased.lease) {
                // Another daemon has taken the firing over.
                Err(JournalError::LeaseLost) => {
                    self.children.swap_remove(index);
                    continue;
                }
                updated => updated?,
            }
            let (_, mut leased) = self.children.swap_remove(index);
            (self.settings.log)(LogLine::of_result(&leased.version.name, &row.firing));
            leased.row = row;
            if was_stopped { leased.lease.finish() } else { self.start(leased, catalog)? }
        }
        Ok(())
    }
}
