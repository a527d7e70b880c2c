//! The checkouts of libraries, in the state folder. Each is `libraries/URL_HASH/NAME/commits/COMMIT`, so a path that a
//! run has recorded says which library it is in, on any machine.

use std::path::{Path, PathBuf};

use sortie_syntax::Diagnostic;
use sortie_system::git::{
    self, Repository, RepositoryError, mask_credentials, without_credentials,
};
use sortie_system::hash::stable_hash;

use super::lock::is_commit;
use crate::library_settings::Remote;
use crate::paths::{canonical, resolve};

const FOLDER: &str = "libraries";

/// A path in the checkout of a library.
pub struct InCheckout<'a> {
    pub library: &'a str,
    pub(super) commit: &'a str,
    pub top: &'a Path,
    pub inside: &'a Path,
}

impl<'a> InCheckout<'a> {
    pub fn of(path: &'a Path) -> Option<Self> {
        path.ancestors().find_map(|top| {
            let mut names = top.iter().rev().map(|name| name.to_str().unwrap_or_default());
            let [commit, commits, library, _, all] =
                std::array::from_fn(|_| names.next().unwrap_or_default());
            let inside = path.strip_prefix(top).ok()?;
            (all == FOLDER && commits == "commits" && is_commit(commit)).then_some(Self {
                library,
                commit,
                top,
                inside,
            })
        })
    }

    /// The checkout of `library` that one of `paths` is in.
    pub fn top_among(
        library: &str,
        paths: impl IntoIterator<Item = &'a PathBuf>,
    ) -> Option<PathBuf> {
        let mut found = paths.into_iter().filter_map(|path| Self::of(path));
        found.find(|it| it.library == library).map(|it| it.top.to_owned())
    }

    /// Moves `path` to the checkout that `top` gives for its library.
    pub(crate) fn relocate(path: &mut PathBuf, top: impl Fn(&InCheckout) -> Option<PathBuf>) {
        let moved = InCheckout::of(path).and_then(|it| Some(top(&it)?.join(it.inside)));
        if let Some(moved) = moved {
            *path = moved.components().collect();
        }
    }
}

/// `NAME:PATH`, as a plan writes it.
impl std::fmt::Display for InCheckout<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}:{}", self.library, self.inside.display())
    }
}

fn repository(name: &str, remote: &Remote, project: &Path) -> Result<Repository, Diagnostic> {
    let key = format!("{:016x}", stable_hash(&without_credentials(&remote.url)));
    let folder = canonical(&sortie_journal::state_dir(None)?).join(FOLDER).join(key).join(name);
    // As for git, only a URL or `host:path` has a colon.
    let url = match remote.url.contains(':') {
        true => remote.url.clone(),
        false => resolve(project, Path::new(&remote.url)).to_string_lossy().into_owned(),
    };
    Ok(Repository { folder, url })
}

fn unreachable(name: &str, what: &str, remote: &Remote, error: &RepositoryError) -> Diagnostic {
    let message = format!(
        "can't get {what} of the library `{name}` from {}: {error}",
        without_credentials(&remote.url)
    );
    Diagnostic::error("library::unreachable", mask_credentials(&remote.url, &message))
        .help("git must be able to fetch it without a prompt, and `ref` must be a branch or a tag there, or a commit's full id")
}

/// Returns the commit that the remote's ref has now, once it is checked out.
pub(super) fn fetch(name: &str, remote: &Remote, project: &Path) -> Result<String, Diagnostic> {
    let repository = repository(name, remote, project)?;
    let fetched = fetch_ref(&repository, remote).and_then(|commit| repository.provide(&commit));
    let what = format!("`{}`", remote.reference);
    fetched
        .map(|checkout| checkout.commit)
        .map_err(|error| unreachable(name, &what, remote, &error))
}

fn fetch_ref(repository: &Repository, remote: &Remote) -> Result<String, RepositoryError> {
    let _lock = repository.lock()?;
    repository.fetch(&remote.reference, git::TIMEOUT)
}

/// Returns the folder of a commit. It asks the remote only if the commit is not here.
pub(super) fn provide(
    name: &str,
    remote: &Remote,
    commit: &str,
    project: &Path,
) -> Result<PathBuf, Diagnostic> {
    let repository = repository(name, remote, project)?;
    // Some servers don't serve a commit by its id, and the ref's history usually has it.
    let provided = repository.provide(commit).or_else(|error| {
        fetch_ref(&repository, remote).map_err(|_| error).and_then(|_| repository.provide(commit))
    });
    let what = format!("the commit {commit}");
    provided
        .map(|checkout| canonical(&checkout.folder))
        .map_err(|error| unreachable(name, &what, remote, &error))
}
