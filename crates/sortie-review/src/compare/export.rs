//! Writes out a git revision in a temporary folder. The repository, its index and its work tree are only read.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use sortie_project::paths::canonical;
use sortie_syntax::Diagnostic;
use sortie_system::git::{Git, Gitlink};
use sortie_system::process::ProcessError;
use tempfile::TempDir;

use crate::project_paths::{ProjectPaths, repository};

#[derive(Debug, thiserror::Error)]
pub(super) enum ExportError {
    #[error("{} is not in a git repository", .0.display())]
    NoRepository(PathBuf),
    #[error("`{0}` is not a revision of this repository")]
    NoRevision(String),
    #[error("can't run git: {0}")]
    Spawn(std::io::Error),
    #[error("git failed: {0}")]
    Git(String),
    #[error("can't export the revision to a temporary folder: {0}")]
    Io(#[from] std::io::Error),
}

impl From<ProcessError> for ExportError {
    fn from(error: ProcessError) -> Self {
        match error {
            ProcessError::Io(error) => Self::Spawn(error),
            ProcessError::Failed { stderr, .. } => Self::Git(stderr),
            limit => Self::Git(limit.to_string()),
        }
    }
}

impl From<ExportError> for Diagnostic {
    fn from(error: ExportError) -> Self {
        let (code, help) = match error {
            ExportError::NoRepository(_) => {
                ("git::no_repository", "`--against` compares with an earlier commit of the plan")
            }
            ExportError::NoRevision(_) => (
                "git::no_revision",
                "give a branch, a tag or a commit; a shallow clone has to fetch it first",
            ),
            _ => (
                "git::failed",
                "`--against` needs git, and room in $TMPDIR for a copy of the revision",
            ),
        };
        Diagnostic::error(code, error.to_string()).help(help)
    }
}

/// A revision, checked out at the repository's own path below a folder that stands for `/`. A path that leaves the
/// repository by `..` therefore stays inside the export.
pub(super) struct Export {
    pub commit: String,
    pub paths: ProjectPaths,
    mirror: PathBuf,
    temp_dir: TempDir,
}

impl Export {
    pub fn new(plan: &Path, revision: &str) -> Result<Self, ExportError> {
        let folder = canonical(plan.parent().unwrap_or(plan));
        let root = repository(&folder).ok_or_else(|| ExportError::NoRepository(plan.to_owned()))?;
        let commit = find_commit(&root, revision)?;
        let temp_dir = tempfile::Builder::new()
            .prefix("sortie-")
            .permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700))
            .tempdir()?;
        let mirror = temp_dir.path().canonicalize()?.join("tree");
        let export = Self {
            commit,
            paths: ProjectPaths { root, mirror: Some(mirror.clone()) },
            mirror,
            temp_dir,
        };
        export.check_out(&export.paths.root, &export.commit)?;
        Ok(export)
    }

    /// Maps a real path, inside or outside the work tree, to its path in the export.
    pub fn exported(&self, path: &Path) -> PathBuf {
        let path = self
            .paths
            .inside(path)
            .map_or_else(|| canonical(path), |inside| self.paths.root.join(inside));
        self.mirror.join(path.strip_prefix("/").unwrap_or(&path)).components().collect()
    }

    /// Links a real file into the export, if the revision lacks it. Returns whether it made the link.
    pub fn symlink_real_file(&self, path: &Path) -> Result<bool, ExportError> {
        let exported = self.exported(path);
        if exported.symlink_metadata().is_ok()
            || !self.make_folder(exported.parent().unwrap_or(&exported))?
        {
            return Ok(false);
        }
        std::os::unix::fs::symlink(std::path::absolute(path)?, exported)?;
        Ok(true)
    }

    /// Returns false if a symlink or a file is in the way, because writing through a symlink could leave the export.
    pub fn make_folder(&self, folder: &Path) -> Result<bool, ExportError> {
        let existing = folder.ancestors().find(|path| path.symlink_metadata().is_ok());
        if !existing.is_some_and(|path| path.is_dir() && canonical(path) == path) {
            return Ok(false);
        }
        std::fs::create_dir_all(folder)?;
        Ok(true)
    }

    /// Whether git tracks any of these files of the work tree.
    pub fn tracks_any(&self, files: &[&PathBuf]) -> Result<bool, ExportError> {
        let tracked = Git::read_only(&self.paths.root).files(["--cached"])?;
        let wanted: HashSet<PathBuf> =
            files.iter().filter_map(|path| self.paths.inside(path)).collect();
        Ok(tracked.iter().any(|path| wanted.contains(path)))
    }

    fn check_out(&self, repository: &Path, commit: &str) -> Result<(), ExportError> {
        let target = self.exported(repository);
        std::fs::create_dir_all(&target)?;
        let index = self.temp_dir.path().join("index");
        let with_index = || Git::read_only(repository).env("GIT_INDEX_FILE", &index);
        with_index().args(["read-tree", commit]).run()?;
        // Unlike `git archive`, this keeps `export-ignore` files, and runs the filters that made the work tree.
        with_index().args(["checkout-index", "--all", "--prefix"]).arg(target.join("")).run()?;
        for Gitlink { commit, path } in with_index().gitlinks(".")? {
            let inner = repository.join(path);
            if inner.join(".git").exists() {
                self.check_out(&inner, &find_commit(&inner, &commit)?)?;
            }
        }
        // An ignored file, such as a build product, is in no revision, so both sides use the real file.
        let ignored = ["--others", "--ignored", "--exclude-standard", "--directory"];
        for path in Git::read_only(repository).files(ignored)? {
            self.symlink_real_file(&repository.join(path))?;
        }
        Ok(())
    }
}

fn find_commit(repository: &Path, revision: &str) -> Result<String, ExportError> {
    let unknown = || ExportError::NoRevision(revision.to_owned());
    let parse = |name: &str| {
        let git = Git::read_only(repository).args(["rev-parse", "--verify", "--quiet", name]);
        git.run().map_err(|error| match error {
            ProcessError::Failed { stderr, .. } if stderr.is_empty() => unknown(),
            error => error.into(),
        })
    };
    // git would read a leading `-` as an option, and a leading `^` as a negation.
    if revision.starts_with(['-', '^']) {
        return Err(unknown());
    }
    // The revision is resolved first, because a suffix would become part of the pattern in `:/text`.
    parse(&format!("{}^{{commit}}", parse(revision)?)).map_err(|_| unknown())
}
