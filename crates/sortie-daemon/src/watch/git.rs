//! Follows a ref of a git repository, and puts each commit that passes the checks in force.

use std::collections::BTreeMap;
use std::fs;
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use sortie_journal::{FiringQuery, JournalError, Store};
use sortie_notify::{Verdict, brief};
use sortie_plan::Plan;
use sortie_project::Options;
use sortie_system::git::{Checkout, Repository, RepositoryError, TIMEOUT, mask_credentials};
use sortie_system::lock::lock_file;

use super::validate::{Inventories, validate};
use crate::alert::Alert;
use crate::catalog::{Catalog, PlanVersion};
use crate::discover;
use crate::log::{Level, Log, LogLine};
use crate::remote::Remote;

/// After a restart, the first fetch may delay the last good commit by this long.
const RESTART_TIMEOUT: Duration = Duration::from_secs(20);
/// Recipients are notified once this many fetches in a row have failed, or fetches have failed for this long.
const OUTAGE_POLLS: u32 = 10;
const OUTAGE_TIME: Duration = Duration::from_mins(5);

#[derive(Debug, thiserror::Error)]
enum UpdateError {
    #[error(transparent)]
    Repository(#[from] RepositoryError),
    #[error(transparent)]
    Journal(#[from] JournalError),
    #[error("commit {commit} fails `sortie check`: {problems}")]
    Check { commit: String, problems: String },
}

impl From<io::Error> for UpdateError {
    fn from(error: io::Error) -> Self {
        Self::Repository(error.into())
    }
}

impl UpdateError {
    /// If a commit is at fault, returns that commit and what is wrong with it.
    fn rejection(&self) -> Option<(&str, String)> {
        match self {
            Self::Check { commit, problems } => Some((commit, problems.clone())),
            Self::Repository(RepositoryError::Incomplete(commit, cause)) => {
                Some((commit, cause.to_string()))
            }
            _ => None,
        }
    }
}

/// A series of failed polls for which no commit is at fault.
struct Outage {
    since: Instant,
    polls: u32,
    is_notified: bool,
}

impl Outage {
    /// Counts a failed poll. Returns true once, when the outage has become long enough to notify.
    fn count_failure(&mut self) -> bool {
        self.polls += 1;
        let is_long = self.polls >= OUTAGE_POLLS || self.since.elapsed() >= OUTAGE_TIME;
        is_long && !std::mem::replace(&mut self.is_notified, true)
    }
}

pub(super) struct GitWatcher {
    pub remote: Remote,
    pub poll: Duration,
    /// The plans and their folders, within the repository.
    pub paths: Vec<PathBuf>,
    pub options: Options,
    pub store: Store,
    pub state_dir: PathBuf,
    pub log: Log,
}

impl GitWatcher {
    /// Publishes a catalog after each change, until `publish` returns false.
    pub fn watch(self, publish: impl Fn(Catalog) -> bool) {
        let mut current = self.last_good();
        let mut timeout = if current.is_some() { RESTART_TIMEOUT } else { TIMEOUT };
        let (mut logged, mut published, mut alerted, mut outage) = (None, None, None, None);
        loop {
            let checkout = current.as_ref().and_then(|catalog| catalog.checkout.as_ref());
            let in_force = checkout.map(|it| it.commit.clone());
            // An incomplete checkout stays in force, and is tried again like a new commit.
            let complete =
                in_force.as_deref().filter(|_| checkout.is_some_and(|it| it.is_complete()));
            let error = self
                .update(complete, timeout)
                .map(|newer| current = newer.or(current.take()))
                .err();
            if let Some(catalog) = &mut current {
                catalog.rejected = usize::from(error.is_some());
                catalog.git_error =
                    error.as_ref().map(|it| mask_credentials(&self.remote.url, &it.to_string()));
                let state = (catalog.folder.clone(), catalog.git_error.clone());
                if published.replace(state.clone()) != Some(state) && !publish(catalog.clone()) {
                    return;
                }
            }
            match error.as_ref().map(|error| (error, error.rejection())) {
                Some((error, None)) => {
                    let new = || Outage { since: Instant::now(), polls: 0, is_notified: false };
                    if outage.get_or_insert_with(new).count_failure() {
                        self.alert(None, &error.to_string(), current.as_ref());
                    }
                }
                Some((_, Some((commit, problems)))) => {
                    outage = None;
                    if alerted.replace(commit.to_owned()).as_deref() != Some(commit) {
                        self.alert(Some(commit), &problems, current.as_ref());
                    }
                }
                None => outage = None,
            }
            let line = error.map(|error| self.error_line(&error, in_force.as_deref()));
            if let Some(line) = line.as_ref().filter(|line| logged.as_ref() != Some(&line.message))
            {
                (self.log)(line.clone());
            }
            (logged, timeout) = (line.map(|line| line.message), TIMEOUT);
            std::thread::sleep(self.poll);
        }
    }

    /// Notifies the recipients of the plans in force, and of the plans that are new in a rejected commit.
    fn alert(&self, commit: Option<&str>, reason: &str, current: Option<&Catalog>) {
        let mut plans = commit.map_or_else(BTreeMap::new, |commit| {
            let folder = self.repository().checkout_folder(commit);
            self.versions(&folder, &discover::load_all(&self.paths_in(&folder)).0)
        });
        plans.extend(current.iter().flat_map(|catalog| catalog.plans.clone()));
        let alert = Alert {
            verdict: Verdict::Rejected,
            reason: mask_credentials(&self.remote.url, reason),
            commit: commit.map(str::to_owned),
            plans: plans.into_values().collect(),
        };
        alert.send(&self.store, &self.log);
    }

    fn error_line(&self, error: &UpdateError, in_force: Option<&str>) -> LogLine {
        let outcome = in_force.map_or("nothing is scheduled".to_owned(), |commit| {
            format!("commit {commit} stays in force")
        });
        LogLine::new(
            Level::Error,
            if error.rejection().is_some() { "commit_rejected" } else { "fetch_failed" },
            mask_credentials(&self.remote.url, &format!("{outcome}, since {error}")),
        )
    }

    fn folder(&self) -> PathBuf {
        self.remote.folder(&self.state_dir)
    }

    fn repository(&self) -> Repository {
        self.remote.repository(&self.state_dir)
    }

    fn log_saved(&self, folder: &Path) {
        let message = format!("the files that runs left in a checkout are in {}", folder.display());
        (self.log)(LogLine::new(Level::Warning, "files_saved", message));
    }

    fn last_good(&self) -> Option<Catalog> {
        let _lock = self.repository().lock().ok()?;
        let commit = fs::read_to_string(self.remote.last_good_file(&self.state_dir, &self.paths));
        let checkout = self.repository().check_out(&commit.ok()?).ok()?;
        let (plans, _) = discover::load_all(&self.paths_in(&checkout.folder));
        Some(self.catalog(checkout, &plans))
    }

    /// Fetches the ref. If it names a commit other than `current`, checks that commit and returns its catalog.
    fn update(
        &self,
        current: Option<&str>,
        timeout: Duration,
    ) -> Result<Option<Catalog>, UpdateError> {
        let _lock = self.repository().lock()?;
        let commit = self.repository().fetch(&self.remote.reference, timeout)?;
        tracing::debug!(commit, in_force = current, "fetched the ref");
        if current == Some(&commit) {
            return Ok(None);
        }
        let checkout = self.repository().check_out(&commit)?;
        self.prune()?;
        self.repository().complete(&checkout)?;
        let plans = self.check(&checkout.folder).map_err(|problems| UpdateError::Check {
            commit: commit.clone(),
            problems: without_folder(&problems, &checkout.folder),
        })?;
        let good = self.remote.last_good_file(&self.state_dir, &self.paths);
        let mut file = tempfile::NamedTempFile::new_in(self.folder())?;
        io::Write::write_all(&mut file, commit.as_bytes())?;
        file.as_file().sync_all()?;
        fs::create_dir_all(self.folder().join("good"))?;
        file.persist(good).map_err(|error| error.error)?;
        let message = format!("commit {commit} of {} is in force", self.remote.id());
        (self.log)(LogLine::new(Level::Info, "commit_loaded", message));
        Ok(Some(self.catalog(checkout, &plans)))
    }

    /// Removes the checkouts that no daemon and no run needs.
    fn prune(&self) -> Result<(), UpdateError> {
        let in_folder = |name| {
            let entries = fs::read_dir(self.folder().join(name)).into_iter().flatten();
            entries.flatten().map(|entry| entry.path())
        };
        let good: Vec<_> =
            in_folder("good").filter_map(|file| fs::read_to_string(file).ok()).collect();
        for lock in
            in_folder("commits").filter(|path| path.extension().is_some_and(|it| it == "lock"))
        {
            let commit = lock.file_stem().unwrap_or_default().to_string_lossy().into_owned();
            let file = lock_file(&lock)?;
            if file.try_lock().is_ok()
                && !good.contains(&commit)
                && self.store.schedules().firings(FiringQuery::NeedingCommit(&commit))?.is_empty()
            {
                // A run may have left files that we can't remove, and they must not delay the new commit.
                if self.repository().remove(&commit, &file, &|to| self.log_saved(to)).is_ok() {
                    _ = fs::remove_file(&lock);
                }
            }
        }
        Ok(self.repository().prune_worktrees()?)
    }

    /// Does what `sortie check` does, and then compiles each scheduled plan with its entries' params.
    fn check(&self, checkout: &Path) -> Result<Vec<Arc<Plan>>, String> {
        let (options, paths) = (self.options.in_folder(checkout), self.paths_in(checkout));
        // A file that makes the check panic must not stop the plans in force.
        let checked = catch_unwind(AssertUnwindSafe(|| {
            sortie_review::check(&paths, &[], &options, |_| Default::default())
        }))
        .map_err(|_| "the check crashed")?;
        if checked.diagnostics.has_errors() {
            return Err(brief(&checked.diagnostics));
        }
        let (plans, mut problems) = discover::load_all(&paths);
        let mut inventories = Inventories::new();
        for plan in &plans {
            problems.extend(
                validate(plan, &options, self.store.location(), &mut inventories)
                    .err()
                    .into_iter()
                    .flatten(),
            );
        }
        if problems.has_errors() { Err(brief(&problems)) } else { Ok(plans) }
    }

    fn paths_in(&self, checkout: &Path) -> Vec<PathBuf> {
        self.paths.iter().map(|path| checkout.join(path)).collect()
    }

    fn versions(&self, checkout: &Path, plans: &[Arc<Plan>]) -> BTreeMap<String, Arc<PlanVersion>> {
        let versions = plans
            .iter()
            .map(|plan| PlanVersion::new(self.remote.plan_name(&plan.path, checkout), plan));
        versions.map(|version| (version.name.id.clone(), Arc::new(version))).collect()
    }

    fn catalog(&self, checkout: Checkout, plans: &[Arc<Plan>]) -> Catalog {
        Catalog {
            plans: self.versions(&checkout.folder, plans),
            folder: checkout.folder.clone(),
            checkout: Some(Arc::new(checkout)),
            ..Catalog::default()
        }
    }
}

/// Makes the paths in a message relative to the repository. The message names a template relative to the working
/// folder if it can, and any other file by its absolute path.
fn without_folder(message: &str, checkout: &Path) -> String {
    let here = std::env::current_dir().unwrap_or_default();
    let mut message = message.to_owned();
    let relative = checkout.strip_prefix(here).ok().filter(|it| it.file_name().is_some());
    for folder in [checkout].into_iter().chain(relative) {
        let folder = folder.display();
        message = message.replace(&format!("{folder}/./"), "").replace(&format!("{folder}/"), "");
    }
    message
}
