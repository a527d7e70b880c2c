//! A ref of a git repository, and where the state folder keeps its copy.

use std::fs;
use std::path::{Component, Path, PathBuf};

use sortie_syntax::Diagnostic;

use super::stable_hash;
use sortie_project::PlanName;

/// A ref in a repository.
#[derive(Clone)]
pub struct Remote {
    pub(super) url: String,
    pub(super) reference: String,
}

impl Remote {
    /// `reference` is a branch, a tag, a commit's full id or `HEAD`.
    pub fn new(url: &str, reference: &str) -> Result<Self, Diagnostic> {
        let is_odd = |character: char| character.is_whitespace() || ":*^~?[\\".contains(character);
        if reference.is_empty() || reference.starts_with(['-', '+']) || reference.contains(is_odd) {
            return Err(Diagnostic::error(
                "usage::ref",
                format!("`{reference}` is not a ref's name"),
            )
            .help("give a branch, a tag or a commit's full id"));
        }
        let path = Path::new(url);
        let url = if path.exists() {
            sortie_plan::absolute(path).to_string_lossy().into_owned()
        } else {
            url.to_owned()
        };
        Ok(Self { url, reference: reference.to_owned() })
    }

    /// What may hold a token: the part of the URL before its host.
    pub(super) fn login(&self) -> Option<&str> {
        let authority = self.url.split_once("://")?.1.split('/').next()?;
        Some(&authority[..=authority.rfind('@')?])
    }

    /// `URL#REF`, without a login, so that a new token changes no plan's identity.
    pub(super) fn id(&self) -> String {
        let url =
            self.login().map_or_else(|| self.url.clone(), |login| self.url.replacen(login, "", 1));
        format!("{url}#{}", self.reference)
    }

    pub(super) fn name(&self, plan: &Path, checkout: &Path) -> PlanName {
        let shown = PlanName::of_file(plan, checkout).shown;
        PlanName { id: format!("{}/{shown}", self.id()), shown }
    }

    pub(super) fn folder(&self, state_dir: &Path) -> PathBuf {
        sortie_plan::absolute(state_dir)
            .join("git")
            .join(format!("{:016x}", stable_hash(&self.id())))
    }

    /// The file that names the last commit in which `paths` passed.
    pub(super) fn last_good_file(&self, state_dir: &Path, paths: &[PathBuf]) -> PathBuf {
        let parts = |path: &PathBuf| {
            path.components().filter(|part| *part != Component::CurDir).collect::<PathBuf>()
        };
        let paths: Vec<_> =
            paths.iter().map(|path| parts(path).to_string_lossy().into_owned()).collect();
        self.folder(state_dir).join("good").join(format!("{:016x}", stable_hash(&paths.join("\n"))))
    }

    /// The folder of the commit that a scheduler has in force.
    pub(super) fn in_force(
        &self,
        state_dir: &Path,
        paths: &[PathBuf],
    ) -> Result<PathBuf, Diagnostic> {
        let commit = fs::read_to_string(self.last_good_file(state_dir, paths)).map_err(|_| {
            Diagnostic::error(
                "schedule::no_commit",
                format!("no commit of {} is in force", self.id()),
            )
            .help("give the same --git, --ref, paths and state folder as `sortie schedule run` has")
        })?;
        Ok(self.folder(state_dir).join("commits").join(commit))
    }
}
