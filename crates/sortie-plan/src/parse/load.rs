//! The ways to read a plan, and the files that it names.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use glob::{MatchOptions, Pattern};
use sortie_syntax::template::{ReadTemplate, template_on_disk};
use sortie_syntax::yaml::Node;
use sortie_syntax::{Diagnostic, Diagnostics, Source};

use super::{FindLibrary, Loader};
use crate::{Actions, Plan, absolute};

/// The size limit of a plan file.
pub const MAX_PLAN_BYTES: u64 = 16 << 20;

/// Where the files of a plan come from. Paths are absolute.
#[derive(Clone, Copy)]
pub struct PlanFiles<'a> {
    /// Gives the text of a plan file.
    pub read: &'a dyn Fn(&Path) -> Result<Arc<Source>, Diagnostic>,
    /// Gives the file of a `template` step.
    pub templates: ReadTemplate<'a>,
    /// Finds the files that a templated `plan` may name.
    pub list: &'a dyn Fn(&Pattern) -> Vec<PathBuf>,
    pub library: FindLibrary<'a>,
}

impl PlanFiles<'_> {
    pub const ON_DISK: PlanFiles<'static> = PlanFiles {
        read: &|file| Source::read(file, MAX_PLAN_BYTES),
        templates: &template_on_disk,
        list: &list_on_disk,
        library: &|_| Ok(None),
    };
}

const ONE_NAME: MatchOptions = MatchOptions {
    case_sensitive: true,
    require_literal_separator: true,
    require_literal_leading_dot: true,
};

pub fn list_on_disk(pattern: &Pattern) -> Vec<PathBuf> {
    glob::glob_with(pattern.as_str(), ONE_NAME).into_iter().flatten().flatten().collect()
}

pub fn list_among<'a>(pattern: &Pattern, paths: impl Iterator<Item = &'a PathBuf>) -> Vec<PathBuf> {
    paths.filter(|path| pattern.matches_path_with(path, ONE_NAME)).cloned().collect()
}

impl Plan {
    pub fn load_with(
        path: &Path,
        actions: &Actions,
        files: PlanFiles,
    ) -> Result<Arc<Plan>, Diagnostics> {
        let path = absolute(path);
        let mut loader = Loader::new(actions, files);
        let plan = loader.file((files.read)(&path)?, &path, path.parent().unwrap_or(&path));
        loader.finish(plan)
    }

    /// Loads the plan `std:NAME`.
    pub fn built_in(name: &str, actions: &Actions) -> Result<Arc<Plan>, Diagnostics> {
        let (path, mut loader) = (Path::new(name), Loader::new(actions, PlanFiles::ON_DISK));
        let plan = loader.file(actions.built_in_plan(name)?, path, Path::new("/"));
        loader.finish(plan)
    }

    /// Reads a plan that is not in a file. Its local paths are relative to `folder`.
    pub fn parse(
        source: Arc<Source>,
        folder: &Path,
        actions: &Actions,
    ) -> Result<Arc<Plan>, Diagnostics> {
        let path = absolute(folder).join(source.name());
        let read = |file: &Path| match file == path {
            true => Ok(source.clone()),
            false => Source::read(file, MAX_PLAN_BYTES),
        };
        Plan::load_with(&path, actions, PlanFiles { read: &read, ..PlanFiles::ON_DISK })
    }

    /// Like [`Plan::parse`], for a tree that a program has built.
    pub fn from_tree(
        root: &Node,
        folder: &Path,
        actions: &Actions,
        files: PlanFiles,
    ) -> Result<Arc<Plan>, Diagnostics> {
        let (source, folder) = (&root.span.source, absolute(folder));
        let mut loader = Loader::new(actions, files);
        let plan = loader.tree(source.clone(), root.clone(), &folder.join(source.name()), &folder);
        loader.finish(plan)
    }
}
