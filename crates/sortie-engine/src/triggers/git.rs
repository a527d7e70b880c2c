//! Follows a ref of a git repository. Each commit gets a folder of its own, which its runs keep.

use std::collections::{BTreeMap, HashMap};
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use sortie_plan::Plan;
use sortie_syntax::Diagnostics;

use super::alert::Alert;
use super::catalog::{self, Catalog, Version};
use super::log::{Level, Line, Log};
use super::order::lock_file;
use super::remote::Remote;
use super::watch;
use crate::bounded::{self, ProgramError};
use crate::journal::{Journal, JournalError};
use crate::notify::{Verdict, brief};
use crate::options::Options;

const TIMEOUT: Duration = Duration::from_mins(10);
/// After a restart, the last good commit waits this long for a newer one.
const RESTART_TIMEOUT: Duration = Duration::from_secs(20);
const FETCHED: &str = "refs/sortie/fetched";

/// A commit's files. They are not pruned while this lives.
pub(super) struct Checkout {
    pub commit: String,
    folder: PathBuf,
    _in_use: File,
}

#[derive(Debug, thiserror::Error)]
enum GitError {
    #[error("git {0} failed: {1}")]
    Git(&'static str, ProgramError),
    #[error("can't use the repository's folder: {0}")]
    Folder(#[from] io::Error),
    #[error(transparent)]
    Journal(#[from] JournalError),
    #[error("commit {0} fails `sortie check`: {1}")]
    Check(String, String),
}

pub(super) struct Follower {
    pub remote: Remote,
    pub poll: Duration,
    /// Within the repository.
    pub paths: Vec<PathBuf>,
    pub options: Options,
    /// The `sortie` binary.
    pub program: PathBuf,
    pub journal: Journal,
    pub log: Log,
}

impl Follower {
    /// Publishes a catalog after each change, until `publish` returns false.
    pub(super) fn follow(self, publish: impl Fn(Catalog) -> bool) {
        let mut current = self.last_good();
        let mut timeout = if current.is_some() { RESTART_TIMEOUT } else { TIMEOUT };
        let (mut said, mut published, mut alerted) = (None, None, None);
        loop {
            let in_force = current
                .as_ref()
                .and_then(|catalog| Some(catalog.checkout.as_ref()?.commit.clone()));
            let fault = self
                .update(in_force.as_deref(), timeout)
                .map(|newer| current = newer.or(current.take()))
                .err();
            if let Some(catalog) = &mut current {
                catalog.rejected = usize::from(fault.is_some());
                let state = (catalog.folder.clone(), catalog.rejected);
                if published.replace(state.clone()) != Some(state) && !publish(catalog.clone()) {
                    return;
                }
            }
            if let Some(GitError::Check(commit, problems)) = &fault
                && alerted.replace(commit.clone()).as_ref() != Some(commit)
            {
                self.alert(commit, problems, current.as_ref());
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

    /// Tells the plans in force, and those that are new in the commit, that it was rejected.
    fn alert(&self, commit: &str, problems: &str, current: Option<&Catalog>) {
        let folder = self.checkout_folder(commit);
        let mut plans = self.versions(&folder, &catalog::load_all(&self.paths_in(&folder)).0);
        plans.extend(current.iter().flat_map(|catalog| catalog.plans.clone()));
        let alert = Alert {
            verdict: Verdict::Rejected,
            reason: problems.to_owned(),
            commit: Some(commit.to_owned()),
            plans: plans.into_values().collect(),
            state_dir: self.journal.folder().to_owned(),
        };
        alert.raise(&self.log);
    }

    fn complaint(&self, fault: &GitError, in_force: Option<&str>) -> Line {
        let outcome = in_force.map_or("nothing is scheduled".to_owned(), |commit| {
            format!("commit {commit} stays in force")
        });
        let mut message = format!("{outcome}, since {fault}");
        for part in self
            .remote
            .login()
            .into_iter()
            .flat_map(|login| login.split([':', '@']))
            .filter(|part| part.len() > 3)
        {
            message = message.replace(part, crate::mask::MASK);
        }
        Line::new(
            Level::Error,
            if matches!(fault, GitError::Check(..)) { "commit_rejected" } else { "fetch_failed" },
            message,
        )
    }

    fn folder(&self) -> PathBuf {
        self.remote.folder(self.journal.folder())
    }

    fn checkout_folder(&self, commit: &str) -> PathBuf {
        self.folder().join("commits").join(commit)
    }

    /// Keeps other schedulers out of the repository.
    fn lock(&self) -> io::Result<File> {
        lock_file(&self.folder().join("lock")).and_then(|file| file.lock().map(|()| file))
    }

    fn last_good(&self) -> Option<Catalog> {
        let _lock = self.lock().ok()?;
        let commit =
            fs::read_to_string(self.remote.last_good_file(self.journal.folder(), &self.paths))
                .ok()?;
        let checkout = self.check_out(&commit).ok()?;
        let (plans, _) = catalog::load_all(&self.paths_in(&checkout.folder));
        Some(self.catalog(checkout, &plans))
    }

    /// Fetches, and returns the catalog of a newer commit that passes.
    fn update(
        &self,
        in_force: Option<&str>,
        timeout: Duration,
    ) -> Result<Option<Catalog>, GitError> {
        let _lock = self.lock()?;
        if !self.folder().join("repository/HEAD").exists() {
            self.git("init", &["--quiet", "--bare"], TIMEOUT)?;
        }
        // A fetch that was killed may have left this, and none of ours is going.
        _ = fs::remove_file(self.folder().join(format!("repository/{FETCHED}.lock")));
        self.git(
            "fetch",
            &["--quiet", "--no-tags", "sortie", &format!("+{}:{FETCHED}", self.remote.reference)],
            timeout,
        )?;
        let commit = self
            .git("rev-parse", &["--verify", &format!("{FETCHED}^{{commit}}")], TIMEOUT)?
            .trim()
            .to_owned();
        if in_force == Some(&commit) {
            return Ok(None);
        }
        let checkout = self.check_out(&commit)?;
        self.prune()?;
        let plans = self.check(&checkout).map_err(|problems| {
            GitError::Check(
                commit.clone(),
                problems.replace(&format!("{}/", checkout.folder.display()), ""),
            )
        })?;
        let good = self.remote.last_good_file(self.journal.folder(), &self.paths);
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

    fn git(
        &self,
        verb: &'static str,
        arguments: &[&str],
        timeout: Duration,
    ) -> Result<String, GitError> {
        let mut git = Command::new("git");
        git.arg("--git-dir").arg(self.folder().join("repository"));
        git.arg("--config-env=remote.sortie.url=SORTIE_GIT_URL")
            .env("SORTIE_GIT_URL", &self.remote.url);
        git.args(["-c", "gc.autoDetach=false", verb]).args(arguments);
        // Nobody is there to answer a question.
        git.envs([
            ("GIT_TERMINAL_PROMPT", "0"),
            ("SSH_ASKPASS", "false"),
            ("SSH_ASKPASS_REQUIRE", "force"),
        ]);
        git.env_remove("GIT_WORK_TREE").env_remove("GIT_INDEX_FILE");
        bounded::run(&mut git, b"", timeout).map_err(|error| GitError::Git(verb, error))
    }

    fn check_out(&self, commit: &str) -> Result<Checkout, GitError> {
        let folder = self.checkout_folder(commit);
        let in_use = lock_file(&folder.with_extension("lock"))?;
        in_use.lock_shared()?;
        // The lock file gets its byte last, so a checkout that was cut short is made again.
        if in_use.metadata()?.len() == 0 || !folder.is_dir() {
            remove_folder(&folder)?;
            let path = folder.to_string_lossy();
            self.git(
                "worktree",
                &["add", "--quiet", "--force", "--force", "--detach", &path, commit],
                TIMEOUT,
            )?;
            in_use.set_len(1)?;
        }
        Ok(Checkout { commit: commit.to_owned(), folder, _in_use: in_use })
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
                && !self.journal.needs_commit(&commit)?
            {
                file.set_len(0)?;
                // What a run left there may be beyond us, and must not hold up the new commit.
                _ = remove_folder(&lock.with_extension("")).and_then(|()| fs::remove_file(&lock));
            }
        }
        self.git("worktree", &["prune"], TIMEOUT).map(drop)
    }

    /// `sortie check`, and then each scheduled plan with its entries' params.
    fn check(&self, checkout: &Checkout) -> Result<Vec<Arc<Plan>>, String> {
        let mut check = Command::new(&self.program);
        check.args(["check", "--json"]).current_dir(&checkout.folder);
        check.args(self.options.inventories.iter().map(|source| format!("--inventory={source}")));
        check.args(self.options.hosts.iter().map(|list| format!("--hosts={list}")));
        bounded::run(check.arg("--").args(&self.paths), b"", TIMEOUT).map_err(
            |error| match &error {
                ProgramError::Failed { status, stdout, .. } => {
                    diagnostics_in(stdout).map_or(status.to_string(), |it| brief(&it))
                }
                _ => error.to_string(),
            },
        )?;

        let (plans, mut problems) = catalog::load_all(&self.paths_in(&checkout.folder));
        let options = Options { folder: Some(checkout.folder.clone()), ..self.options.clone() };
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

fn diagnostics_in(document: &str) -> Option<Diagnostics> {
    let mut document: serde_json::Value = serde_json::from_str(document).ok()?;
    serde_json::from_value(document.get_mut("diagnostics")?.take()).ok()
}

fn remove_folder(folder: &Path) -> io::Result<()> {
    fs::remove_dir_all(folder)
        .or_else(|error| if error.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(error) })
}
