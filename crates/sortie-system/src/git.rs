//! Reads a git checkout: its submodules, and the pointers that stand in for Git LFS files.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::ops::Range;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use crate::process::{self, ProgramError};

/// The specification of Git LFS keeps a pointer below 1,024 bytes, and its digest alone takes 64.
pub const LFS_POINTER_SIZES: Range<u64> = 100..1024;
const LFS_VERSION: &[u8] = b"version https://git-lfs.github.com/spec/v1";
const TIMEOUT: Duration = Duration::from_mins(10);

/// A submodule as the index has it.
pub struct Gitlink {
    pub commit: String,
    pub path: String,
}

/// A submodule as `.gitmodules` has it.
pub struct Declared {
    pub url: Option<String>,
    /// With `update = none`, git leaves it empty.
    pub is_skipped: bool,
}

pub fn command() -> Command {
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

/// What a command prints with `-z`.
pub fn records(git: &mut Command) -> Result<Vec<String>, ProgramError> {
    Ok(process::run(git, b"", TIMEOUT)?.split_terminator('\0').map(str::to_owned).collect())
}

/// The submodules at `path` or under it. `git` is a [`command`] that is set to work in the checkout.
pub fn gitlinks(git: &mut Command, path: &OsStr) -> Result<Vec<Gitlink>, ProgramError> {
    // An entry is `160000 COMMIT 0\tPATH`.
    let gitlink = |entry: &String| {
        let (object, path) = entry.strip_prefix("160000 ")?.split_once('\t')?;
        Some(Gitlink { commit: object.split(' ').next()?.to_owned(), path: path.to_owned() })
    };
    git.args(["--literal-pathspecs", "ls-files", "--stage", "-z", "--"]).arg(path);
    Ok(records(git)?.iter().filter_map(gitlink).collect())
}

/// The submodules of the `.gitmodules` in `folder`, by path.
pub fn declared(folder: &Path) -> Result<HashMap<String, Declared>, ProgramError> {
    let file = folder.join(".gitmodules");
    if !file.is_file() {
        return Ok(HashMap::new());
    }
    let records = records(command().args(["config", "-z", "--list", "--file"]).arg(file))?;
    let settings: HashMap<_, _> = records.iter().filter_map(|it| it.split_once('\n')).collect();
    let modules = settings.iter().filter_map(|(key, &path)| {
        let section = key.strip_suffix(".path")?;
        let get = |name| settings.get(&*format!("{section}.{name}")).copied();
        let (url, is_skipped) = (get("url").map(str::to_owned), get("update") == Some("none"));
        Some((path.to_owned(), Declared { url, is_skipped }))
    });
    Ok(modules.collect())
}

/// For the whole of a file whose size is among [`LFS_POINTER_SIZES`].
pub fn is_lfs_pointer(bytes: &[u8]) -> bool {
    let mut lines = bytes.split(|&byte| byte == b'\n');
    bytes.starts_with(LFS_VERSION) && lines.any(|line| line.starts_with(b"oid sha256:"))
}

/// The commit checked out, and whether the work tree differs from it.
/// None outside a repository, before its first commit, or without git.
pub fn head(folder: &Path) -> Option<(String, bool)> {
    let output = Command::new("git")
        .args(["--no-optional-locks", "status", "--porcelain=v2", "--branch", "--no-ahead-behind"])
        .current_dir(folder)
        .stdin(Stdio::null())
        .stderr(Stdio::null())
        .output()
        .ok()
        .filter(|output| output.status.success())?;
    let status = String::from_utf8_lossy(&output.stdout);
    let commit = status
        .lines()
        .find_map(|line| line.strip_prefix("# branch.oid "))
        .filter(|id| *id != "(initial)")?;
    Some((commit.to_owned(), status.lines().any(|line| !line.starts_with('#'))))
}
