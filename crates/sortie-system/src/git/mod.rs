//! Runs git, and reads a checkout: its submodules, and the pointers that stand in for Git LFS files.

mod names;
mod repository;

use std::collections::HashMap;
use std::ffi::OsStr;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

pub use names::{is_ref_name, mask_credentials, without_credentials};
pub use repository::{Checkout, Repository, RepositoryError};

use crate::process::{self, Limits, Mode, ProcessError};

/// The specification of Git LFS keeps a pointer below 1,024 bytes, and its digest alone takes 64.
pub const LFS_POINTER_SIZES: Range<u64> = 100..1024;
const LFS_VERSION: &[u8] = b"version https://git-lfs.github.com/spec/v1";
/// How long a git command may take, unless [`Git::timeout`] says otherwise.
pub const TIMEOUT: Duration = Duration::from_mins(10);
const MAX_OUTPUT: u64 = 256 << 20;

/// One git command.
pub struct Git {
    command: Command,
    mode: Mode<'static>,
    timeout: Duration,
}

/// A submodule's entry in the index.
pub struct Gitlink {
    pub commit: String,
    pub path: PathBuf,
}

/// A submodule's section in `.gitmodules`.
pub struct Submodule {
    pub url: Option<String>,
    /// With `update = none`, git leaves the submodule's folder empty.
    pub is_skipped: bool,
}

impl Git {
    /// A command that fails where git would ask a question.
    pub fn unattended() -> Self {
        let mut git = Self::new(Mode::Background { input: b"" });
        git.command.env_remove("GIT_WORK_TREE").env_remove("GIT_INDEX_FILE");
        git.env("GIT_TERMINAL_PROMPT", "0")
            .env("SSH_ASKPASS", "false")
            .env("SSH_ASKPASS_REQUIRE", "force")
    }

    /// A command in the user's own repository. It may prompt, and it does not refresh the index.
    fn interactive(folder: &Path) -> Self {
        Self::new(Mode::Foreground).current_dir(folder).arg("--no-optional-locks")
    }

    /// A command that may prompt. No setting or variable can redirect it or make it write in the repository.
    pub fn read_only(repository: &Path) -> Self {
        let mut git = Self::interactive(repository);
        // In a hook, these variables point at the repository that is being committed to.
        git.command.env_remove("GIT_DIR").env_remove("GIT_WORK_TREE").env_remove("GIT_INDEX_FILE");
        // Each of these features would write in the repository, start a program or leave files out.
        git.args(["-c", "core.splitIndex=false", "-c", "core.fsmonitor=false"]).args([
            "-c",
            "core.hooksPath=/dev/null",
            "-c",
            "core.sparseCheckout=false",
        ])
    }

    fn new(mode: Mode<'static>) -> Self {
        Self { command: Command::new("git"), mode, timeout: TIMEOUT }
    }

    pub fn arg(self, argument: impl AsRef<OsStr>) -> Self {
        self.args([argument])
    }

    pub fn args(mut self, arguments: impl IntoIterator<Item: AsRef<OsStr>>) -> Self {
        self.command.args(arguments);
        self
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    pub fn current_dir(mut self, folder: &Path) -> Self {
        self.command.current_dir(folder);
        self
    }

    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// Runs the command, and returns its output without the final newline.
    pub fn run(self) -> Result<String, ProcessError> {
        Ok(String::from_utf8_lossy(&self.output()?).trim_end().to_owned())
    }

    /// Runs `ls-files` with these arguments.
    pub fn files(
        self,
        arguments: impl IntoIterator<Item: AsRef<OsStr>>,
    ) -> Result<Vec<PathBuf>, ProcessError> {
        let output = self.args(["ls-files", "-z"]).args(arguments).output()?;
        let paths = output.split(|&byte| byte == 0).filter(|path| !path.is_empty());
        Ok(paths.map(|path| OsStr::from_bytes(path).into()).collect())
    }

    /// Lists the submodules that the index has at `path` or under it.
    pub fn gitlinks(self, path: impl AsRef<OsStr>) -> Result<Vec<Gitlink>, ProcessError> {
        // An entry is `160000 COMMIT STAGE\tPATH`.
        let gitlink = |entry: &[u8]| {
            let mut halves = entry.strip_prefix(b"160000 ")?.splitn(2, |&byte| byte == b'\t');
            let commit = str::from_utf8(halves.next()?).ok()?.split(' ').next()?.to_owned();
            Some(Gitlink { commit, path: OsStr::from_bytes(halves.next()?).into() })
        };
        let git = self.args(["--literal-pathspecs", "ls-files", "--stage", "-z", "--"]).arg(path);
        Ok(git.output()?.split(|&byte| byte == 0).filter_map(gitlink).collect())
    }

    fn output(mut self) -> Result<Vec<u8>, ProcessError> {
        let limits = Limits { timeout: self.timeout, output: MAX_OUTPUT };
        process::run(&mut self.command, self.mode, limits)
    }
}

/// Reads the `.gitmodules` in `folder`, and returns its submodules by path.
pub fn submodules(folder: &Path) -> Result<HashMap<PathBuf, Submodule>, ProcessError> {
    let file = folder.join(".gitmodules");
    if !file.is_file() {
        return Ok(HashMap::new());
    }
    let output = Git::unattended().args(["config", "-z", "--list", "--file"]).arg(file).run()?;
    let settings: HashMap<_, _> = output.split('\0').filter_map(|it| it.split_once('\n')).collect();
    let modules = settings.iter().filter_map(|(key, &path)| {
        let section = key.strip_suffix(".path")?;
        let get = |name| settings.get(&*format!("{section}.{name}")).copied();
        let (url, is_skipped) = (get("url").map(str::to_owned), get("update") == Some("none"));
        Some((path.into(), Submodule { url, is_skipped }))
    });
    Ok(modules.collect())
}

/// `bytes` is the whole of a file whose size is in [`LFS_POINTER_SIZES`].
pub fn is_lfs_pointer(bytes: &[u8]) -> bool {
    let mut lines = bytes.split(|&byte| byte == b'\n');
    bytes.starts_with(LFS_VERSION) && lines.any(|line| line.starts_with(b"oid sha256:"))
}

/// Returns the commit that `folder` has checked out, and whether the work tree differs from it. Returns `None` outside
/// a repository, before its first commit, or without git.
pub fn head(folder: &Path) -> Option<(String, bool)> {
    tracing::debug!("asking git for the commit, which fails outside a repository");
    let arguments = ["status", "--porcelain=v2", "--branch", "--no-ahead-behind"];
    let status = Git::interactive(folder).args(arguments).run().ok()?;
    let commit = status
        .lines()
        .find_map(|line| line.strip_prefix("# branch.oid "))
        .filter(|id| *id != "(initial)")?;
    Some((commit.to_owned(), status.lines().any(|line| !line.starts_with('#'))))
}
