//! A copy of a repository, and a complete checkout of each commit that is in use.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::git::{self, Git, Gitlink};
use crate::hash::stable_hash;
use crate::lock::lock_file;
use crate::process::ProcessError;

const FETCHED: &str = "refs/sortie/fetched";
/// The length of a checkout's lock file once the checkout has the commit's own files, and runs may use it.
const CHECKED_OUT: u64 = 1;
/// The length of the lock file once the checkout also has its submodules and its Git LFS files.
const COMPLETE: u64 = 2;

#[derive(Debug, thiserror::Error)]
pub enum RepositoryError {
    #[error("git {0} failed: {1}")]
    Git(&'static str, ProcessError),
    #[error("can't use the repository's folder: {0}")]
    Folder(#[from] std::io::Error),
    #[error("commit {0} can't be checked out whole: {1}")]
    Incomplete(String, Box<RepositoryError>),
    #[error("the submodule {0}: {1}")]
    Submodule(PathBuf, Box<RepositoryError>),
    #[error(".gitmodules has no URL for it")]
    NoUrl,
    #[error("{0} is only a Git LFS pointer, also after `git lfs pull`")]
    Pointer(PathBuf),
}

/// A commit's files. They are not pruned while this value exists.
pub struct Checkout {
    pub commit: String,
    pub folder: PathBuf,
    in_use: File,
}

impl Checkout {
    /// Returns the checkout in `folder`, if it is there and complete.
    pub fn open(folder: PathBuf) -> Option<Self> {
        let in_use = File::open(folder.with_extension("lock")).ok()?;
        in_use.lock_shared().ok()?;
        let checkout = Self { commit: folder.file_name()?.to_str()?.to_owned(), folder, in_use };
        (checkout.is_complete() && checkout.folder.is_dir()).then_some(checkout)
    }

    pub fn is_complete(&self) -> bool {
        self.in_use.metadata().is_ok_and(|lock| lock.len() == COMPLETE)
    }
}

/// The files of a commit, or of one of its submodules.
struct Tree {
    folder: PathBuf,
    /// The folder that holds `.git`. For a submodule it is a separate folder, so that `copy` does not send `.git`.
    worktree: PathBuf,
    /// The folder that holds the `worktree` folders of the checkout's submodules.
    modules: PathBuf,
}

impl Tree {
    fn top(folder: &Path) -> Self {
        Self {
            folder: folder.into(),
            worktree: folder.into(),
            modules: folder.with_extension("modules"),
        }
    }

    fn submodule(&self, path: &Path) -> Self {
        let folder = self.folder.join(path);
        let name = folder.strip_prefix(self.modules.with_extension("")).unwrap_or(&folder);
        let worktree = self.modules.join(format!("{:016x}", stable_hash(&name.to_string_lossy())));
        Self { folder, worktree, modules: self.modules.clone() }
    }

    fn git(&self) -> Git {
        let git = Git::unattended().current_dir(&self.folder).arg("--git-dir");
        // A service's account has seldom run `git lfs install`.
        git.arg(self.worktree.join(".git")).args([
            "--work-tree=.",
            "-c",
            "filter.lfs.clean=git-lfs clean -- %f",
        ])
    }

    fn list(&self, arguments: &[&str]) -> Result<Vec<PathBuf>, RepositoryError> {
        self.git().files(arguments).map_err(failed("ls-files"))
    }

    fn submodules(&self) -> Result<Vec<Gitlink>, RepositoryError> {
        self.git().gitlinks(".").map_err(failed("ls-files"))
    }

    /// git writes the index last, so a tree without an index was interrupted.
    fn has_files(&self) -> bool {
        self.list(&[]).is_ok_and(|files| !files.is_empty())
    }

    fn delete(&self) -> std::io::Result<()> {
        [&self.modules, &self.folder]
            .into_iter()
            .filter(|it| it.exists())
            .try_for_each(fs::remove_dir_all)
    }
}

/// One bare repository holds the objects of the submodules too, so each object is downloaded once.
#[derive(serde::Serialize, serde::Deserialize)]
pub struct Repository {
    pub folder: PathBuf,
    pub url: String,
}

impl Repository {
    pub fn checkout_folder(&self, commit: &str) -> PathBuf {
        self.folder.join("commits").join(commit)
    }

    /// Keeps other processes out of the repository.
    pub fn lock(&self) -> std::io::Result<File> {
        lock_file(&self.folder.join("lock")).and_then(|file| file.lock().map(|()| file))
    }

    /// Checks out all of a commit, and fetches it if necessary.
    pub fn provide(&self, commit: &str) -> Result<Checkout, RepositoryError> {
        // A commit that is there must not wait for another's fetch.
        if let Some(checkout) = Checkout::open(self.checkout_folder(commit)) {
            return Ok(checkout);
        }
        let _lock = self.lock()?;
        let commit = self.resolve(commit).or_else(|_| self.fetch(commit, git::TIMEOUT))?;
        let checkout = self.check_out(&commit)?;
        self.complete(&checkout).map(|()| checkout)
    }

    /// Returns the commit that `reference` names.
    pub fn fetch(&self, reference: &str, timeout: Duration) -> Result<String, RepositoryError> {
        if !self.folder.join("repository/HEAD").exists() {
            self.git(&self.url)
                .args(["init", "--quiet", "--bare"])
                .run()
                .map_err(failed("init"))?;
        }
        // A killed fetch may have left this lock. The caller has made sure that no other fetch is running.
        _ = fs::remove_file(self.folder.join(format!("repository/{FETCHED}.lock")));
        let refspec = format!("+{reference}:{FETCHED}");
        let fetch = ["fetch", "--quiet", "--no-tags", "sortie", &refspec];
        self.git(&self.url).args(fetch).timeout(timeout).run().map_err(failed("fetch"))?;
        self.resolve(FETCHED)
    }

    /// Checks out the commit's own files. [`Self::complete`] adds the rest.
    pub fn check_out(&self, commit: &str) -> Result<Checkout, RepositoryError> {
        let folder = self.checkout_folder(commit);
        let in_use = lock_file(&folder.with_extension("lock"))?;
        in_use.lock_shared()?;
        // The lock file gets its length last, so an interrupted checkout is made again.
        if in_use.metadata()?.len() < CHECKED_OUT || !folder.is_dir() {
            in_use.set_len(0)?;
            Tree::top(&folder).delete()?;
            self.add_worktree(&self.url, commit, &folder, "--checkout")
                .map_err(|error| RepositoryError::Incomplete(commit.to_owned(), Box::new(error)))?;
            in_use.set_len(CHECKED_OUT)?;
        }
        Ok(Checkout { commit: commit.to_owned(), folder, in_use })
    }

    /// Adds what a checkout lacks, in place, since runs may be using it.
    pub fn complete(&self, checkout: &Checkout) -> Result<(), RepositoryError> {
        if !checkout.is_complete() {
            self.complete_tree(&self.url, &Tree::top(&checkout.folder)).map_err(|error| {
                RepositoryError::Incomplete(checkout.commit.clone(), Box::new(error))
            })?;
            checkout.in_use.set_len(COMPLETE)?;
        }
        Ok(())
    }

    /// Removes a checkout. Files that runs wrote in it, as with `fetch`, first move to a new folder, whose path
    /// is passed to `saved`.
    pub fn remove(
        &self,
        commit: &str,
        lock: &File,
        saved: &dyn Fn(&Path),
    ) -> Result<(), RepositoryError> {
        let folder = self.checkout_folder(commit);
        if !folder.exists() {
            return Ok(());
        }
        let was_used = lock.metadata()?.len() > 0;
        let written = if was_used { written_in(&Tree::top(&folder))? } else { Vec::new() };
        if !written.is_empty() {
            let parent = self.folder.join("saved");
            fs::create_dir_all(&parent)?;
            let target =
                tempfile::Builder::new().prefix(&format!("{commit}-")).tempdir_in(parent)?.keep();
            saved(&target);
            for path in written {
                let to = target.join(&path);
                fs::create_dir_all(to.parent().unwrap_or(&target))?;
                fs::rename(folder.join(&path), to)?;
            }
        }
        lock.set_len(0)?;
        Ok(Tree::top(&folder).delete()?)
    }

    /// Lets git forget the checkouts that have been removed.
    pub fn prune_worktrees(&self) -> Result<(), RepositoryError> {
        self.git(&self.url).args(["worktree", "prune"]).run().map(drop).map_err(failed("worktree"))
    }

    fn add_worktree(
        &self,
        url: &str,
        commit: &str,
        folder: &Path,
        checkout_flag: &str,
    ) -> Result<(), RepositoryError> {
        let add = ["worktree", "add", "--quiet", "--force", "--force", "--detach", checkout_flag];
        self.git(url).args(add).arg(folder).arg(commit).run().map(drop).map_err(failed("worktree"))
    }

    /// Gives a checkout of `url` its LFS files and its submodules.
    fn complete_tree(&self, url: &str, tree: &Tree) -> Result<(), RepositoryError> {
        if first_pointer(tree)?.is_some() {
            let pull = ["lfs", "pull", "--include=", "--exclude=", "sortie"];
            with_remote(tree.git(), url).args(pull).run().map_err(failed("lfs pull"))?;
            if let Some(path) = first_pointer(tree)? {
                return Err(RepositoryError::Pointer(path));
            }
        }
        let links = tree.submodules()?;
        if links.is_empty() {
            return Ok(());
        }
        let declared = git::submodules(&tree.folder).map_err(failed("config"))?;
        for Gitlink { commit, path } in links {
            let declared = declared.get(&path);
            if declared.is_some_and(|it| it.is_skipped) {
                continue;
            }
            let written = declared.and_then(|it| it.url.as_ref()).ok_or(RepositoryError::NoUrl);
            written
                .and_then(|it| {
                    self.add_submodule(&submodule_url(url, it), &commit, &tree.submodule(&path))
                })
                .map_err(|error| RepositoryError::Submodule(path, Box::new(error)))?;
        }
        Ok(())
    }

    fn add_submodule(&self, url: &str, commit: &str, tree: &Tree) -> Result<(), RepositoryError> {
        if !tree.has_files() {
            self.fetch_submodule(url, commit)?;
            _ = fs::remove_dir_all(&tree.worktree);
            self.add_worktree(url, commit, &tree.worktree, "--no-checkout")?;
            let reset = ["reset", "--quiet", "--hard", "--no-recurse-submodules"];
            with_remote(tree.git(), url).args(reset).run().map_err(failed("reset"))?;
        }
        self.complete_tree(url, tree)
    }

    fn fetch_submodule(&self, url: &str, commit: &str) -> Result<(), RepositoryError> {
        let refs = format!("refs/sortie/modules/{commit}");
        let branches = format!("+refs/heads/*:refs/sortie/modules/{:016x}/*", stable_hash(url));
        // The branches are fetched first, since some servers don't serve a commit by its id.
        for refspec in [branches, format!("+{commit}:{refs}")] {
            if self.resolve(commit).is_err() {
                let fetch = ["fetch", "--quiet", "--no-tags", "--prune", "sortie", &refspec];
                self.git(url).args(fetch).run().map_err(failed("fetch"))?;
            }
        }
        Ok(())
    }

    fn resolve(&self, name: &str) -> Result<String, RepositoryError> {
        let arguments = ["--verify", &format!("{name}^{{commit}}")];
        self.git(&self.url).arg("rev-parse").args(arguments).run().map_err(failed("rev-parse"))
    }

    /// A git command in the bare repository.
    fn git(&self, url: &str) -> Git {
        let git = with_remote(Git::unattended(), url)
            .arg("--git-dir")
            .arg(self.folder.join("repository"));
        // This module checks out submodules itself, whatever the user's settings ask of git.
        git.args(["-c", "gc.autoDetach=false", "-c", "submodule.recurse=false"])
    }
}

fn failed(subcommand: &'static str) -> impl FnOnce(ProcessError) -> RepositoryError {
    move |error| RepositoryError::Git(subcommand, error)
}

/// Makes `url` the remote `sortie`, for Git LFS too.
fn with_remote(git: Git, url: &str) -> Git {
    git.args(["--config-env=remote.sortie.url=SORTIE_GIT_URL", "-c", "remote.lfsdefault=sortie"])
        .env("SORTIE_GIT_URL", url)
}

/// A URL that begins with `./` or `../` is relative to the URL of the repository that names it.
fn submodule_url(parent: &str, written: &str) -> String {
    if !written.starts_with("./") && !written.starts_with("../") {
        return written.to_owned();
    }
    let (mut url, mut rest) = (format!("{}/", parent.trim_end_matches('/')), written);
    loop {
        if let Some(after) = rest.strip_prefix("./") {
            rest = after;
        } else if let Some(after) = rest.strip_prefix("../") {
            // A colon separates the parts of `host:path`.
            url.truncate(url.trim_end_matches('/').rfind(['/', ':']).map_or(0, |at| at + 1));
            rest = after;
        } else {
            return url + rest;
        }
    }
}

fn first_pointer(tree: &Tree) -> Result<Option<PathBuf>, RepositoryError> {
    let is_pointer = |path: &Path| {
        path.metadata().is_ok_and(|file| git::LFS_POINTER_SIZES.contains(&file.len()))
            && fs::read(path).is_ok_and(|bytes| git::is_lfs_pointer(&bytes))
    };
    Ok(tree.list(&[":(attr:filter=lfs)"])?.into_iter().find(|it| is_pointer(&tree.folder.join(it))))
}

/// The files and folders of a checkout, and of its submodules, that differ from the commit.
fn written_in(tree: &Tree) -> Result<Vec<PathBuf>, RepositoryError> {
    let mut listed = tree.list(&["--others", "--directory", "--no-empty-directory"])?;
    // git counts a file that was deleted as modified.
    listed.extend(
        tree.list(&["--modified"])?.into_iter().filter(|it| tree.folder.join(it).is_file()),
    );
    let mut written: Vec<_> = listed.iter().map(|path| path.components().collect()).collect();
    for Gitlink { path, .. } in tree.submodules()? {
        let inner = tree.submodule(&path);
        if inner.has_files() {
            written.extend(written_in(&inner)?.iter().map(|it| path.join(it)));
        } else if inner.folder.read_dir().is_ok_and(|mut entries| entries.next().is_some()) {
            written.push(path);
        }
    }
    Ok(written)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_relative_url_starts_from_its_parent() {
        for (parent, written, expected) in [
            (
                "https://example.com/ops/fleet.git/",
                "../site.git",
                "https://example.com/ops/site.git",
            ),
            ("git@example.com:ops/fleet", "./../../web/site", "git@example.com:web/site"),
            ("/srv/fleet", "./site", "/srv/fleet/site"),
            ("/srv/fleet", "git@example.com:site", "git@example.com:site"),
        ] {
            assert_eq!(submodule_url(parent, written), expected);
        }
    }
}
