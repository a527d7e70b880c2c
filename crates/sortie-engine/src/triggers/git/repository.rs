//! The scheduler's copy of a repository, and a whole checkout of each commit that is in use.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::Duration;

use sortie_system::git::{self, Git, Gitlink};
use sortie_system::process::ProcessError;

use super::GitError;
use crate::triggers::order::lock_file;
use crate::triggers::stable_hash;

const FETCHED: &str = "refs/sortie/fetched";
/// The length of a checkout's lock file once it has the commit's own files, and runs may use it.
const CHECKED_OUT: u64 = 1;
/// The same, once it also has its submodules and its Git LFS files.
const WHOLE: u64 = 2;

/// A commit's files. They are not pruned while this lives.
pub(in crate::triggers) struct Checkout {
    pub commit: String,
    pub(super) folder: PathBuf,
    in_use: File,
}

impl Checkout {
    pub(super) fn is_whole(&self) -> bool {
        self.in_use.metadata().is_ok_and(|lock| lock.len() == WHOLE)
    }
}

/// The files of a commit, or of one of its submodules.
struct Tree {
    folder: PathBuf,
    /// The folder that has its `.git`. A submodule's is kept apart, so that `copy` does not send it.
    worktree: PathBuf,
    /// Where the checkout's submodules have theirs.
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

    fn list(&self, arguments: &[&str]) -> Result<Vec<PathBuf>, GitError> {
        self.git().files(arguments).map_err(failed("ls-files"))
    }

    fn submodules(&self) -> Result<Vec<Gitlink>, GitError> {
        self.git().gitlinks(".").map_err(failed("ls-files"))
    }

    /// git writes the index last, so without one it was cut short.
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

/// One bare repository holds the objects of the submodules too, so each is downloaded once.
pub(super) struct Repository {
    pub folder: PathBuf,
    pub url: String,
}

impl Repository {
    pub fn checkout_folder(&self, commit: &str) -> PathBuf {
        self.folder.join("commits").join(commit)
    }

    /// Returns the commit that `reference` names.
    pub fn fetch(&self, reference: &str, timeout: Duration) -> Result<String, GitError> {
        if !self.folder.join("repository/HEAD").exists() {
            self.git(&self.url)
                .args(["init", "--quiet", "--bare"])
                .run()
                .map_err(failed("init"))?;
        }
        // A fetch that was killed may have left this, and none of ours is going.
        _ = fs::remove_file(self.folder.join(format!("repository/{FETCHED}.lock")));
        let refspec = format!("+{reference}:{FETCHED}");
        let fetch = ["fetch", "--quiet", "--no-tags", "sortie", &refspec];
        self.git(&self.url).args(fetch).timeout(timeout).run().map_err(failed("fetch"))?;
        self.resolve(FETCHED)
    }

    /// The commit's own files, which [`Self::complete`] adds to.
    pub fn check_out(&self, commit: &str) -> Result<Checkout, GitError> {
        let folder = self.checkout_folder(commit);
        let in_use = lock_file(&folder.with_extension("lock"))?;
        in_use.lock_shared()?;
        // The lock file gets its length last, so a checkout that was cut short is made again.
        if in_use.metadata()?.len() < CHECKED_OUT || !folder.is_dir() {
            in_use.set_len(0)?;
            Tree::top(&folder).delete()?;
            self.add_worktree(&self.url, commit, &folder, "--checkout")
                .map_err(|error| GitError::Incomplete(commit.to_owned(), Box::new(error)))?;
            in_use.set_len(CHECKED_OUT)?;
        }
        Ok(Checkout { commit: commit.to_owned(), folder, in_use })
    }

    /// Adds what a checkout lacks, in place, since runs may be using it.
    pub fn complete(&self, checkout: &Checkout) -> Result<(), GitError> {
        if !checkout.is_whole() {
            self.complete_tree(&self.url, &Tree::top(&checkout.folder))
                .map_err(|error| GitError::Incomplete(checkout.commit.clone(), Box::new(error)))?;
            checkout.in_use.set_len(WHOLE)?;
        }
        Ok(())
    }

    /// Removes a checkout. What runs wrote in it, as with `fetch`, first moves to a new folder, and
    /// `saved` is told which.
    pub fn remove(&self, commit: &str, lock: &File, saved: &dyn Fn(&Path)) -> Result<(), GitError> {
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
    pub fn forget_removed(&self) -> Result<(), GitError> {
        self.git(&self.url).args(["worktree", "prune"]).run().map(drop).map_err(failed("worktree"))
    }

    fn add_worktree(
        &self,
        url: &str,
        commit: &str,
        folder: &Path,
        how: &str,
    ) -> Result<(), GitError> {
        let add = ["worktree", "add", "--quiet", "--force", "--force", "--detach", how];
        self.git(url).args(add).arg(folder).arg(commit).run().map(drop).map_err(failed("worktree"))
    }

    /// Gives a checkout of `url` its LFS files and its submodules.
    fn complete_tree(&self, url: &str, tree: &Tree) -> Result<(), GitError> {
        if first_pointer(tree)?.is_some() {
            let pull = ["lfs", "pull", "--include=", "--exclude=", "sortie"];
            with_remote(tree.git(), url).args(pull).run().map_err(failed("lfs pull"))?;
            if let Some(path) = first_pointer(tree)? {
                return Err(GitError::Pointer(path));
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
            let written = declared.and_then(|it| it.url.as_ref()).ok_or(GitError::NoUrl);
            written
                .and_then(|it| {
                    self.add_submodule(&submodule_url(url, it), &commit, &tree.submodule(&path))
                })
                .map_err(|error| GitError::Submodule(path, Box::new(error)))?;
        }
        Ok(())
    }

    fn add_submodule(&self, url: &str, commit: &str, tree: &Tree) -> Result<(), GitError> {
        if !tree.has_files() {
            self.fetch_submodule(url, commit)?;
            _ = fs::remove_dir_all(&tree.worktree);
            self.add_worktree(url, commit, &tree.worktree, "--no-checkout")?;
            let reset = ["reset", "--quiet", "--hard", "--no-recurse-submodules"];
            with_remote(tree.git(), url).args(reset).run().map_err(failed("reset"))?;
        }
        self.complete_tree(url, tree)
    }

    fn fetch_submodule(&self, url: &str, commit: &str) -> Result<(), GitError> {
        let refs = format!("refs/sortie/modules/{commit}");
        let branches = format!("+refs/heads/*:refs/sortie/modules/{:016x}/*", stable_hash(url));
        // The branches first, since not every server gives a commit by its id.
        for refspec in [branches, format!("+{commit}:{refs}")] {
            if self.resolve(commit).is_err() {
                let fetch = ["fetch", "--quiet", "--no-tags", "--prune", "sortie", &refspec];
                self.git(url).args(fetch).run().map_err(failed("fetch"))?;
            }
        }
        Ok(())
    }

    fn resolve(&self, name: &str) -> Result<String, GitError> {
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

fn failed(subcommand: &'static str) -> impl FnOnce(ProcessError) -> GitError {
    move |error| GitError::Git(subcommand, error)
}

/// Makes `url` the remote `sortie`, for Git LFS too.
fn with_remote(git: Git, url: &str) -> Git {
    git.args(["--config-env=remote.sortie.url=SORTIE_GIT_URL", "-c", "remote.lfsdefault=sortie"])
        .env("SORTIE_GIT_URL", url)
}

/// A URL that begins with `./` or `../` is relative to that of the repository that names it.
fn submodule_url(parent: &str, written: &str) -> String {
    if !written.starts_with("./") && !written.starts_with("../") {
        return written.to_owned();
    }
    let (mut url, mut rest) = (format!("{}/", parent.trim_end_matches('/')), written);
    loop {
        if let Some(after) = rest.strip_prefix("./") {
            rest = after;
        } else if let Some(after) = rest.strip_prefix("../") {
            // The colon is that of `host:path`.
            url.truncate(url.trim_end_matches('/').rfind(['/', ':']).map_or(0, |at| at + 1));
            rest = after;
        } else {
            return url + rest;
        }
    }
}

fn first_pointer(tree: &Tree) -> Result<Option<PathBuf>, GitError> {
    let is_pointer = |path: &Path| {
        path.metadata().is_ok_and(|file| git::LFS_POINTER_SIZES.contains(&file.len()))
            && fs::read(path).is_ok_and(|bytes| git::is_lfs_pointer(&bytes))
    };
    Ok(tree.list(&[":(attr:filter=lfs)"])?.into_iter().find(|it| is_pointer(&tree.folder.join(it))))
}

/// The files and folders of a checkout, and of its submodules, that are not as the commit has them.
fn written_in(tree: &Tree) -> Result<Vec<PathBuf>, GitError> {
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
