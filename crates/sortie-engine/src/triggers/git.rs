//! Follows a ref of a git repository. Each commit gets a folder of its own, which its runs keep.

mod repository;

use std::collections::{BTreeMap, HashMap};
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::time::{Duration, Instant};

use sortie_plan::Plan;
use sortie_syntax::Diagnostics;
use sortie_system::git::TIMEOUT;

pub(super) use self::repository::Checkout;
use self::repository::Repository;
use super::alert::Alert;
use super::catalog::{self, Catalog, Version};
use super::log::{Level, Line, Log};
use super::order::lock_file;
use super::remote::Remote;
use super::watch;
use crate::notify::{Verdict, brief};
use crate::options::Options;
use crate::process::{self, Limits, Mode, ProcessError};
use sortie_journal::{FiringQuery, JournalError, Store};

/// After a restart, the last good commit waits this long for a newer one.
const RESTART_TIMEOUT: Duration = Duration::from_secs(20);
/// A fetch that fails notifies once it has done so this often in a row, or for this long.
const OUTAGE_POLLS: u32 = 10;
const OUTAGE_TIME: Duration = Duration::from_mins(5);

#[derive(Debug, thiserror::Error)]
enum GitError {
    #[error("git {0} failed: {1}")]
    Git(&'static str, ProcessError),
    #[error("can't use the repository's folder: {0}")]
    Folder(#[from] io::Error),
    #[error(transparent)]
    Journal(#[from] JournalError),
    #[error("commit {0} fails `sortie check`: {1}")]
    Check(String, String),
    #[error("commit {0} can't be checked out whole: {1}")]
    Incomplete(String, Box<GitError>),
    #[error("the submodule {0}: {1}")]
    Submodule(PathBuf, Box<GitError>),
    #[error(".gitmodules has no URL for it")]
    NoUrl,
    #[error("{0} is only a Git LFS pointer, also after `git lfs pull`")]
    Pointer(PathBuf),
}

impl GitError {
    /// The commit that it is about, and what is wrong with that.
    fn rejection(&self) -> Option<(&str, String)> {
        match self {
            Self::Check(commit, problems) => Some((commit, problems.clone())),
            Self::Incomplete(commit, cause) => Some((commit, cause.to_string())),
            _ => None,
        }
    }
}

/// Polls that have failed in a row, without a commit to blame.
struct Outage {
    since: Instant,
    polls: u32,
    is_told: bool,
}

impl Outage {
    /// Counts one more. Returns true once, when it is no passing fault any more.
    fn is_due(&mut self) -> bool {
        self.polls += 1;
        let lasts = self.polls >= OUTAGE_POLLS || self.since.elapsed() >= OUTAGE_TIME;
        lasts && !std::mem::replace(&mut self.is_told, true)
    }
}

pub(super) struct Follower {
    pub remote: Remote,
    pub poll: Duration,
    /// Within the repository.
    pub paths: Vec<PathBuf>,
    pub options: Options,
    /// The `sortie` binary.
    pub program: PathBuf,
    pub journal: Store,
    pub state_dir: PathBuf,
    pub log: Log,
}

impl Follower {
    /// Publishes a catalog after each change, until `publish` returns false.
    pub(super) fn follow(self, publish: impl Fn(Catalog) -> bool) {
        let mut current = self.last_good();
        let mut timeout = if current.is_some() { RESTART_TIMEOUT } else { TIMEOUT };
        let (mut said, mut published, mut alerted, mut outage) = (None, None, None, None);
        loop {
            let checkout = current.as_ref().and_then(|catalog| catalog.checkout.as_ref());
            let in_force = checkout.map(|it| it.commit.clone());
            // One that lacks a part stays in force, and is tried again like a new commit.
            let settled = in_force.as_deref().filter(|_| checkout.is_some_and(|it| it.is_whole()));
            let fault =
                self.update(settled, timeout).map(|newer| current = newer.or(current.take())).err();
            if let Some(catalog) = &mut current {
                catalog.rejected = usize::from(fault.is_some());
                let state = (catalog.folder.clone(), catalog.rejected);
                if published.replace(state.clone()) != Some(state) && !publish(catalog.clone()) {
                    return;
                }
            }
            match fault.as_ref().map(|fault| (fault, fault.rejection())) {
                Some((fault, None)) => {
                    let begun = || Outage { since: Instant::now(), polls: 0, is_told: false };
                    if outage.get_or_insert_with(begun).is_due() {
                        self.alert(None, &fault.to_string(), current.as_ref());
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
            let complaint = fault.map(|fault| self.complaint(&fault, in_force.as_deref()));
            if let Some(line) =
                complaint.as_ref().filter(|line| said.as_ref() != Some(&line.message))
            {
                (self.log)(line.clone());
            }
            (said, timeout) = (complaint.map(|line| line.message), TIMEOUT);
            std::thread::sleep(self.poll);
        }
    }

    /// Tells the plans in force, and those that are new in a rejected commit.
    fn alert(&self, commit: Option<&str>, reason: &str, current: Option<&Catalog>) {
        let mut plans = commit.map_or_else(BTreeMap::new, |commit| {
            let folder = self.repository().checkout_folder(commit);
            self.versions(&folder, &catalog::load_all(&self.paths_in(&folder)).0)
        });
        plans.extend(current.iter().flat_map(|catalog| catalog.plans.clone()));
        let alert = Alert {
            verdict: Verdict::Rejected,
            reason: self.without_login(reason),
            commit: commit.map(str::to_owned),
            plans: plans.into_values().collect(),
            state_dir: self.state_dir.clone(),
        };
        alert.raise(&self.log);
    }

    fn complaint(&self, fault: &GitError, in_force: Option<&str>) -> Line {
        let outcome = in_force.map_or("nothing is scheduled".to_owned(), |commit| {
            format!("commit {commit} stays in force")
        });
        Line::new(
            Level::Error,
            if fault.rejection().is_some() { "commit_rejected" } else { "fetch_failed" },
            self.without_login(&format!("{outcome}, since {fault}")),
        )
    }

    fn without_login(&self, text: &str) -> String {
        let parts = self.remote.login().into_iter().flat_map(|login| login.split([':', '@']));
        let mask = |text: String, part| text.replace(part, crate::mask::MASK);
        parts.filter(|part| part.len() > 3).fold(text.to_owned(), mask)
    }

    fn folder(&self) -> PathBuf {
        self.remote.folder(&self.state_dir)
    }

    fn repository(&self) -> Repository {
        Repository { folder: self.folder(), url: self.remote.url.clone() }
    }

    fn log_saved(&self, folder: &Path) {
        let message = format!("the files that runs left in a checkout are in {}", folder.display());
        (self.log)(Line::new(Level::Warning, "files_saved", message));
    }

    /// Keeps other schedulers out of the repository.
    fn lock(&self) -> io::Result<File> {
        lock_file(&self.folder().join("lock")).and_then(|file| file.lock().map(|()| file))
    }

    fn last_good(&self) -> Option<Catalog> {
        let _lock = self.lock().ok()?;
        let commit =
            fs::read_to_string(self.remote.last_good_file(&self.state_dir, &self.paths)).ok()?;
        let checkout = self.repository().check_out(&commit).ok()?;
        let (plans, _) = catalog::load_all(&self.paths_in(&checkout.folder));
        Some(self.catalog(checkout, &plans))
    }

    /// Fetches, and returns the catalog of a commit other than `settled`, if it passes.
    fn update(
        &self,
        settled: Option<&str>,
        timeout: Duration,
    ) -> Result<Option<Catalog>, GitError> {
        let _lock = self.lock()?;
        let commit = self.repository().fetch(&self.remote.reference, timeout)?;
        if settled == Some(&commit) {
            return Ok(None);
        }
        let checkout = self.repository().check_out(&commit)?;
        self.prune()?;
        self.repository().complete(&checkout)?;
        let plans = self.check(&checkout).map_err(|problems| {
            GitError::Check(
                commit.clone(),
                problems.replace(&format!("{}/", checkout.folder.display()), ""),
            )
        })?;
        let good = self.remote.last_good_file(&self.state_dir, &self.paths);
        let mut file = tempfile::NamedTempFile::new_in(self.folder())?;
        io::Write::write_all(&mut file, commit.as_bytes())?;
        file.as_file().sync_all()?;
        fs::create_dir_all(self.folder().join("good"))?;
        file.persist(good).map_err(|error| error.error)?;
        (self.log)(Line::new(
            Level::Info,
            "commit_loaded",
            format!("commit {commit} of {} is in force", self.remote.id()),
        ));
        Ok(Some(self.catalog(checkout, &plans)))
    }

    /// Removes the checkouts that no scheduler and no run needs.
    fn prune(&self) -> Result<(), GitError> {
        let in_folder = |name| {
            fs::read_dir(self.folder().join(name))
                .into_iter()
                .flatten()
                .flatten()
                .map(|entry| entry.path())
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
                && self.journal.firings(FiringQuery::NeedingCommit(&commit))?.is_empty()
            {
                // What a run left there may be beyond us, and must not hold up the new commit.
                if self.repository().remove(&commit, &file, &|to| self.log_saved(to)).is_ok() {
                    _ = fs::remove_file(&lock);
                }
            }
        }
        self.repository().forget_removed()
    }

    /// `sortie check`, and then each scheduled plan with its entries' params.
    fn check(&self, checkout: &Checkout) -> Result<Vec<Arc<Plan>>, String> {
        let mut check = Command::new(&self.program);
        check.args(["check", "--json"]).current_dir(&checkout.folder);
        check.args(self.options.inventories.iter().map(|source| format!("--inventory={source}")));
        check.args(self.options.hosts.iter().map(|list| format!("--hosts={list}")));
        process::run(
            check.arg("--").args(&self.paths),
            Mode::Background { input: b"" },
            Limits { timeout: TIMEOUT, output: 16 << 20 },
        )
        .map_err(|error| match &error {
            ProcessError::Failed { status, stdout, .. } => {
                diagnostics_in(stdout).map_or(status.to_string(), |it| brief(&it))
            }
            _ => error.to_string(),
        })?;

        let (plans, mut problems) = catalog::load_all(&self.paths_in(&checkout.folder));
        let options = self.options.in_folder(&checkout.folder);
        let mut inventories = HashMap::new();
        problems.extend(
            plans
                .iter()
                .filter_map(|plan| watch::check(plan, &options, &mut inventories).err())
                .flatten(),
        );
        if problems.has_errors() { Err(brief(&problems)) } else { Ok(plans) }
    }

    fn paths_in(&self, checkout: &Path) -> Vec<PathBuf> {
        self.paths.iter().map(|path| checkout.join(path)).collect()
    }

    fn versions(&self, checkout: &Path, plans: &[Arc<Plan>]) -> BTreeMap<String, Arc<Version>> {
        let versions =
            plans.iter().map(|plan| Version::new(self.remote.name(&plan.path, checkout), plan));
        versions.map(|version| (version.name.id.clone(), Arc::new(version))).collect()
    }

    fn catalog(&self, checkout: Checkout, plans: &[Arc<Plan>]) -> Catalog {
        Catalog {
            plans: self.versions(&checkout.folder, plans),
            rejected: 0,
            folder: checkout.folder.clone(),
            checkout: Some(Arc::new(checkout)),
        }
    }
}

fn diagnostics_in(document: &[u8]) -> Option<Diagnostics> {
    let mut document: serde_json::Value = serde_json::from_slice(document).ok()?;
    serde_json::from_value(document.get_mut("diagnostics")?.take()).ok()
}
