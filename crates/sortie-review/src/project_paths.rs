//! Gives local files names that are the same in every checkout of a repository.

use std::path::{Component, Path, PathBuf};

use sortie_project::Compiled;
use sortie_project::libraries::InCheckout;
use sortie_project::paths::{canonical, resolve};

#[derive(Clone, Debug)]
pub(super) struct ProjectPaths {
    /// The top of the project, with symlinks resolved.
    pub root: PathBuf,
    /// For an exported revision, the folder that stands for `/`.
    pub mirror: Option<PathBuf>,
}

impl ProjectPaths {
    pub fn at(root: PathBuf) -> Self {
        Self { root, mirror: None }
    }

    /// The project is the plan's repository. Without one it is the working folder if that holds the plan, and otherwise
    /// the plan's folder.
    pub fn of(compiled: &Compiled) -> Self {
        let folder = canonical(&compiled.plan.folder);
        let working = Some(canonical(compiled.options.folder()))
            .filter(|working| folder.starts_with(working));
        Self::at(repository(&folder).or(working).unwrap_or(folder))
    }

    /// Names a file relative to the top of the project. A file outside it is named from `~/`, or by its absolute path.
    /// A file of a library from git is `NAME:PATH`, whatever its commit.
    pub fn name(&self, path: &Path) -> String {
        if let Some(in_library) = InCheckout::of(path) {
            return in_library.to_string();
        }
        let path = match self.mirror.as_deref().map(|mirror| path.strip_prefix(mirror)) {
            Some(Ok(inside)) => Path::new("/").join(inside),
            _ => path.to_owned(),
        };
        let in_home = || Some(Path::new("~").join(path.strip_prefix(std::env::home_dir()?).ok()?));
        let name = self.inside(&path).or_else(in_home).unwrap_or_else(|| path.clone());
        if name.as_os_str().is_empty() {
            ".".to_owned()
        } else {
            name.to_string_lossy().into_owned()
        }
    }

    /// Returns the path relative to the top of the project, even if it gets there through a symlink or a `..`.
    pub fn inside(&self, path: &Path) -> Option<PathBuf> {
        let path = std::path::absolute(path).ok()?;
        let is_plain = |rest: &&Path| rest.components().all(|part| part != Component::ParentDir);
        if let Some(rest) = path.strip_prefix(&self.root).ok().filter(is_plain) {
            return Some(rest.to_owned());
        }
        // The outermost folders are tried first, so that symlinks inside the project keep their names.
        let folders: Vec<&Path> = path.ancestors().collect();
        folders.into_iter().rev().find_map(|folder| {
            let rest = path.strip_prefix(folder).ok().filter(is_plain)?;
            Some(
                folder
                    .canonicalize()
                    .ok()?
                    .strip_prefix(&self.root)
                    .ok()?
                    .join(rest)
                    .components()
                    .collect(),
            )
        })
    }

    /// Reverses [`Self::name`].
    pub fn path(&self, name: &str) -> PathBuf {
        resolve(&self.root, Path::new(name)).components().collect()
    }
}

/// Finds the top of the git work tree that holds a folder, without running git.
pub(super) fn repository(folder: &Path) -> Option<PathBuf> {
    folder.ancestors().find(|folder| folder.join(".git").exists()).map(Path::to_owned)
}

/// Returns the relative path from one absolute folder to an absolute path.
pub(super) fn relative(from: &Path, to: &Path) -> PathBuf {
    let shared = from.components().zip(to.components()).take_while(|(from, to)| from == to).count();
    let up = from.components().skip(shared).map(|_| Component::ParentDir);
    up.chain(to.components().skip(shared)).collect()
}
