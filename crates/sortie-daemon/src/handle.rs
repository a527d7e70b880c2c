//! What a site may ask of the daemon that it is part of.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use jiff::Timestamp;
use sortie_journal::{JournalError, Store};
use sortie_project::{Options, PlanName};
use sortie_syntax::Diagnostics;

use crate::catalog::Catalog;
use crate::http::{self, Status};
use crate::launcher::Launcher;
use crate::log::LogLine;
use crate::order::Order;
use crate::settings::Origin;
use crate::takeover;
use crate::times::FiringTimes;
use crate::watch::Catalogs;

pub struct Handle {
    pub(crate) launcher: Arc<Launcher>,
    pub(crate) catalogs: Catalogs,
    pub(crate) status: Arc<Status>,
}

/// The plans that are in force. A commit's files stay for as long as this exists.
#[derive(Clone)]
pub struct InForce {
    launcher: Arc<Launcher>,
    catalog: Arc<Catalog>,
}

impl Handle {
    pub fn store(&self) -> &Store {
        &self.launcher.store
    }

    pub fn log(&self, line: LogLine) {
        (self.launcher.settings.log)(line);
    }

    /// Names what the daemon watches. Daemons that stand in for one another have the same name.
    pub fn owner(&self) -> String {
        self.launcher.settings.owner()
    }

    /// The folder in which the daemon was started.
    pub fn working_folder(&self) -> &Path {
        self.launcher.settings.options.folder()
    }

    /// `/healthz` and `/metrics`.
    pub fn monitoring_routes(&self) -> axum::Router {
        http::routes(self.status.clone())
    }

    /// Returns None until a commit has been fetched and has passed the checks.
    pub fn in_force(&self) -> Option<InForce> {
        // A folder is in force before its schedules have been checked.
        let unchecked = || {
            let folder = self.working_folder().to_owned();
            let is_folder = matches!(self.launcher.settings.origin, Origin::Files);
            is_folder.then(|| Arc::new(Catalog { folder, ..Catalog::default() }))
        };
        let catalog = self.catalogs.borrow().clone().or_else(unchecked)?;
        Some(InForce { launcher: self.launcher.clone(), catalog })
    }

    /// Whether a server is going to resume this run, if it is interrupted.
    pub fn will_resume(&self, run: &str) -> Result<bool, JournalError> {
        takeover::is_kept(&self.launcher.store, &self.launcher.settings.owner(), run)
    }
}

impl InForce {
    /// The working folder of the plans' runs.
    pub fn folder(&self) -> &Path {
        &self.catalog.folder
    }

    /// The plans and their folders, by absolute paths.
    pub fn paths(&self) -> Vec<PathBuf> {
        self.launcher.settings.paths.iter().map(|path| self.folder().join(path)).collect()
    }

    pub fn options(&self) -> Options {
        let mut options = self.launcher.settings.options.in_folder(self.folder());
        options.guards_secrets = true;
        options
    }

    pub fn commit(&self) -> Option<String> {
        self.catalog.commit()
    }

    /// Why a newer commit is not in force, if one is not.
    pub fn git_error(&self) -> Option<&str> {
        self.catalog.git_error.as_deref()
    }

    pub fn plan_name(&self, path: &Path) -> PlanName {
        match &self.launcher.settings.origin {
            Origin::Git { remote, .. } => remote.plan_name(path, self.folder()),
            Origin::Files => PlanName::of_file(path, self.folder()),
        }
    }

    /// The next firing of each entry of each schedule, soonest first: its time, its plan's path, and its `dry_run`.
    pub fn next_firings(&self) -> Vec<(Timestamp, PathBuf, bool)> {
        let mut firings = Vec::new();
        for version in self.catalog.plans.values() {
            for schedule in version.entries.iter().map(|entry| &entry.schedule) {
                let path = self.folder().join(&version.name.shown);
                let next = FiringTimes(schedule).next(Timestamp::now());
                firings.extend(next.map(|at| (at, path, schedule.dry_run)));
            }
        }
        firings.sort();
        firings
    }

    /// Returns once the journal has the run, or with the decision of a resume's dry run.
    pub fn submit(&self, order: Order) -> Result<Option<serde_json::Value>, Diagnostics> {
        self.launcher.submit(order, &self.catalog)
    }
}
