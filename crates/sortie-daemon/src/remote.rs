//! A ref of a git repository, and where the state folder keeps its copy.

use std::path::{Component, Path, PathBuf};

use sortie_project::PlanName;
use sortie_syntax::Diagnostic;
use sortie_system::git::{Repository, is_ref_name, without_credentials};
use sortie_system::hash::stable_hash;

#[derive(Clone)]
pub struct Remote {
    pub(crate) url: String,
    pub(crate) reference: String,
}

impl Remote {
    /// `reference` is a branch, a tag, a commit's full id or `HEAD`.
    pub fn new(url: &str, reference: &str) -> Result<Self, Diagnostic> {
        if !is_ref_name(reference) {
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

    /// Returns `URL#REF` without credentials, so that a new token changes no plan's identity.
    pub(crate) fn id(&self) -> String {
        format!("{}#{}", without_credentials(&self.url), self.reference)
    }

    pub(crate) fn plan_name(&self, plan: &Path, checkout: &Path) -> PlanName {
        let shown = PlanName::of_file(plan, checkout).shown;
        PlanName { id: format!("{}/{shown}", self.id()), shown }
    }

    pub(crate) fn folder(&self, state_dir: &Path) -> PathBuf {
        sortie_plan::absolute(state_dir)
            .join("git")
            .join(format!("{:016x}", stable_hash(&self.id())))
    }

    pub(crate) fn repository(&self, state_dir: &Path) -> Repository {
        Repository { folder: self.folder(state_dir), url: self.url.clone() }
    }

    /// The file that names the last commit in which `paths` passed the checks.
    pub(crate) fn last_good_file(&self, state_dir: &Path, paths: &[PathBuf]) -> PathBuf {
        let parts = |path: &PathBuf| {
            path.components().filter(|part| *part != Component::CurDir).collect::<PathBuf>()
        };
        let paths: Vec<_> =
            paths.iter().map(|path| parts(path).to_string_lossy().into_owned()).collect();
        self.folder(state_dir).join("good").join(format!("{:016x}", stable_hash(&paths.join("\n"))))
    }
}
