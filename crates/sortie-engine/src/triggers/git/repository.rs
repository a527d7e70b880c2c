//! The scheduler's copy of a repository, and a whole checkout of each commit that is in use.

use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use super::GitError;
use crate::bounded;
use crate::triggers::order::lock_file;
use crate::triggers::stable_hash;

pub(super) const TIMEOUT: Duration = Duration::from_mins(10);
const FETCHED: &str = "refs/sortie/fetched";
/// The length of a checkout's lock file once it is whole. At 1, it may lack its submodules.
const WHOLE: u64 = 2;
const LFS_POINTER: &[u8] = b"version https://git-lfs.github.com/spec/v1\n";

/// A commit's files. They are not pruned while this lives.
pub(in crate::triggers) struct Checkout {
    pub commit: String,
    pub(super) folder: PathBuf,
    _in_use: File,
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
            self.git(&self.url, "init", &["--quiet", "--bare"], TIMEOUT)?;
        }
        // A fetch that was killed may have left this, and none of ours is going.
        _ = fs::remove_file(self.folder.join(format!("repository/{FETCHED}.lock")));
        let refspec = format!("+{reference}:{FETCHED}");
        self.git(&self.url, "fetch", &["--quiet", "--no-tags", "sortie", &refspec], timeout)?;
        self.resolve(FETCHED)
    }

    /// Files that runs left in an earlier checkout of the commit go to `saved`, as in [`Self::remove`].
    pub fn check_out(&self, commit: &str, saved: &dyn Fn(&Path)) -> Result<Checkout, GitError> {
        let folder = self.checkout_folder(commit);
        let in_use = lock_file(&folder.with_extension("lock"))?;
        in_use.lock_shared()?;
        // The lock file gets its length last, so a checkout that was cut short is made again.
        if in_use.metadata()?.len() != WHOLE || !folder.is_dir() {
            self.remove(commit, &in_use, saved)?;
            self.add_tree(&self.url, commit, &folder)
                .map_err(|error| GitError::Incomplete(commit.to_owned(), Box::new(error)))?;
            in_use.set_len(WHOLE)?;
        }
        Ok(Checkout { commit: commit.to_owned(), folder, _in_use: in_use })
    }

    /// Removes a checkout. What runs wrote in it, as with `fetch`, first moves to a new folder, and
    /// `saved` is told which.
    pub fn remove(&self, commit: &str, lock: &File, saved: &dyn Fn(&Path)) -> Result<(), GitError> {
        let folder = self.checkout_folder(commit);
        if !folder.exists() {
            return Ok(());
        }
        let was_used = lock.metadata()?.len() > 0;
        let written = if was_used { written_in(&folder)? } else { Vec::new() };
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
        Ok(fs::remove_dir_all(folder)?)
    }

    /// Lets git forget the checkouts that have been removed.
    pub fn forget_removed(&self) -> Result<(), GitError> {
        self.git(&self.url, "worktree", &["prune"], TIMEOUT).map(drop)
    }

    /// Checks out a commit of `url` with its submodules, and makes sure that it has its LFS files.
    fn add_tree(&self, url: &str, commit: &str, folder: &Path) -> Result<(), GitError> {
        let path = folder.to_string_lossy();
        let arguments = ["add", "--quiet", "--force", "--force", "--detach", &path, commit];
        self.git(url, "worktree", &arguments, TIMEOUT)?;
        if let Some(path) = list(folder, &[":(attr:filter=lfs)"])?
            .into_iter()
            .find(|it| is_pointer(&folder.join(it)))
        {
            return Err(GitError::Pointer(path));
        }
        for (commit, path) in submodules(folder)? {
            let add = || {
                let url = submodule_url(url, &configured_url(folder, &path)?);
                self.fetch_submodule(&url, &commit)?;
                self.add_tree(&url, &commit, &folder.join(&path))
            };
            add().map_err(|error| GitError::Submodule(path.clone(), Box::new(error)))?;
        }
        Ok(())
    }

    fn fetch_submodule(&self, url: &str, commit: &str) -> Result<(), GitError> {
        let refs = format!("refs/sortie/modules/{commit}");
        let branches = format!("+refs/heads/*:refs/sortie/modules/{:016x}/*", stable_hash(url));
        // The branches first, since not every server gives a commit by its id.
        for refspec in [branches, format!("+{commit}:{refs}")] {
            if self.resolve(commit).is_err() {
                let arguments = ["--quiet", "--no-tags", "--prune", "sortie", &refspec];
                self.git(url, "fetch", &arguments, TIMEOUT)?;
            }
        }
        Ok(())
    }

    fn resolve(&self, name: &str) -> Result<String, GitError> {
        let arguments = ["--verify", &format!("{name}^{{commit}}")];
        Ok(self.git(&self.url, "rev-parse", &arguments, TIMEOUT)?.trim().to_owned())
    }

    /// Runs git in the bare repository, where `url` is the remote `sortie`, for Git LFS too.
    fn git(
        &self,
        url: &str,
        verb: &'static str,
        arguments: &[&str],
        timeout: Duration,
    ) -> Result<String, GitError> {
        let mut git = git();
        git.arg("--git-dir").arg(self.folder.join("repository"));
        git.arg("--config-env=remote.sortie.url=SORTIE_GIT_URL").env("SORTIE_GIT_URL", url);
        git.args(["-c", "gc.autoDetach=false", "-c", "remote.lfsdefault=sortie"]);
        // Submodules are checked out here, whatever the user's settings ask of git.
        git.args(["-c", "submodule.recurse=false", verb]).args(arguments);
        bounded::run(&mut git, b"", timeout).map_err(|error| GitError::Git(verb, error))
    }
}

fn git() -> Command {
    let mut git = Command::new("git");
    // Nobody is there to answer a question.
    git.envs([
        ("GIT_TERMINAL_PROMPT", "0"),
        ("SSH_ASKPASS", "false"),
        ("SSH_ASKPASS_REQUIRE", "force"),
    ]);
    git.env_remove("GIT_WORK_TREE").env_remove("GIT_INDEX_FILE");
    git
}

/// The records that a command with `-z` prints in a checkout.
fn records(folder: &Path, verb: &'static str, arguments: &[&str]) -> Result<Vec<String>, GitError> {
    let mut git = git();
    git.current_dir(folder).args(["--git-dir=.git", "--work-tree=.", verb, "-z"]).args(arguments);
    let printed =
        bounded::run(&mut git, b"", TIMEOUT).map_err(|error| GitError::Git(verb, error))?;
    Ok(printed.split_terminator('\0').map(str::to_owned).collect())
}

fn list(folder: &Path, arguments: &[&str]) -> Result<Vec<String>, GitError> {
    records(folder, "ls-files", arguments)
}

/// The commit and the path of each, from lines such as `160000 COMMIT 0\tPATH`.
fn submodules(folder: &Path) -> Result<Vec<(String, String)>, GitError> {
    let submodule = |entry: &String| {
        let (object, path) = entry.strip_prefix("160000 ")?.split_once('\t')?;
        Some((object.split(' ').next()?.to_owned(), path.to_owned()))
    };
    Ok(list(folder, &["--stage"])?.iter().filter_map(submodule).collect())
}

/// What `.gitmodules` gives for the submodule at `path`.
fn configured_url(folder: &Path, path: &str) -> Result<String, GitError> {
    if !folder.join(".gitmodules").exists() {
        return Err(GitError::NoUrl);
    }
    let records = records(folder, "config", &["--file=.gitmodules", "--list"])?;
    let mut settings = records.iter().filter_map(|record| record.split_once('\n'));
    let section = settings
        .clone()
        .find_map(|(key, value)| key.strip_suffix(".path").filter(|_| value == path));
    let key = format!("{}.url", section.ok_or(GitError::NoUrl)?);
    settings.rfind(|(name, _)| *name == key).map(|(_, url)| url.to_owned()).ok_or(GitError::NoUrl)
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

fn is_pointer(path: &Path) -> bool {
    let mut start = [0; LFS_POINTER.len()];
    File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok()
        && start == LFS_POINTER
}

/// The files and folders of a checkout, and of its submodules, that are not as the commit has them.
fn written_in(folder: &Path) -> Result<Vec<PathBuf>, GitError> {
    let submodules = submodules(folder)?;
    let mut listed = list(folder, &["--others", "--directory", "--no-empty-directory"])?;
    // git counts a file that was deleted as modified.
    listed
        .extend(list(folder, &["--modified"])?.into_iter().filter(|it| folder.join(it).is_file()));
    let mut written: Vec<_> = listed.iter().map(|path| path.trim_end_matches('/').into()).collect();
    for (_, path) in submodules {
        let inner = folder.join(&path);
        if inner.join(".git").exists() {
            written.extend(written_in(&inner)?.iter().map(|it| Path::new(&path).join(it)));
        } else if inner.read_dir().is_ok_and(|mut entries| entries.next().is_some()) {
            written.push(path.into());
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
