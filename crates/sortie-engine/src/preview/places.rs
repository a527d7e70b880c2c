//! Names local files in a way that holds in any checkout of a repository.

use std::path::{Component, Path, PathBuf};

use crate::config::resolve;
use crate::job::{Job, absolute};

#[derive(Clone, Debug)]
pub(super) struct Places {
    /// The top of the project. It has no links in it.
    pub root: PathBuf,
    /// A folder that stands for `/`, in which a revision was exported.
    pub mirror: Option<PathBuf>,
}

impl Places {
    pub fn at(root: PathBuf) -> Self {
        Self { root, mirror: None }
    }

    /// The project is the plan's repository; else the working folder, if the plan is in it; else the plan's folder.
    pub fn of(job: &Job) -> Self {
        let folder = absolute(&job.compiled().plan.folder);
        let working = Some(absolute(job.compiled().options.folder()))
            .filter(|working| folder.starts_with(working));
        Self::at(repository(&folder).or(working).unwrap_or(folder))
    }

    /// The path from the top of the project; else from the home folder, after `~/`; else the whole path.
    pub fn name(&self, path: &Path) -> String {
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

    /// The path from the top of the project, also where a link or a `..` leads there.
    pub fn inside(&self, path: &Path) -> Option<PathBuf> {
        let path = std::path::absolute(path).ok()?;
        let is_plain = |rest: &&Path| rest.components().all(|part| part != Component::ParentDir);
        if let Some(rest) = path.strip_prefix(&self.root).ok().filter(is_plain) {
            return Some(rest.to_owned());
        }
        // From the top down, so that the links within the project keep their names.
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

    /// The path that has this name.
    pub fn path(&self, name: &str) -> PathBuf {
        resolve(&self.root, Path::new(name)).components().collect()
    }
}

/// The top of the git work tree that holds a folder. It does not need git to be installed.
pub(super) fn repository(folder: &Path) -> Option<PathBuf> {
    folder.ancestors().find(|folder| folder.join(".git").exists()).map(Path::to_owned)
}

/// The way from one absolute folder to an absolute path.
pub(super) fn relative(from: &Path, to: &Path) -> PathBuf {
    let shared = from.components().zip(to.components()).take_while(|(from, to)| from == to).count();
    let up = from.components().skip(shared).map(|_| Component::ParentDir);
    up.chain(to.components().skip(shared)).collect()
}
