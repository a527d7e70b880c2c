//! The ways to read a plan, and the files that it names.

use std::path::Path;
use std::sync::Arc;

use sortie_syntax::template::{ReadTemplate, template_on_disk};
use sortie_syntax::yaml::Node;
use sortie_syntax::{Diagnostic, Diagnostics, Source};

use super::Loader;
use crate::{Actions, Plan, absolute};

/// The size limit of a plan file.
pub const MAX_PLAN_BYTES: u64 = 16 << 20;

/// Gives the text of the plan file at an absolute path.
pub type ReadPlan<'a> = &'a dyn Fn(&Path) -> Result<Arc<Source>, Diagnostic>;

impl Plan {
    pub fn load(path: &Path, actions: &Actions) -> Result<Arc<Plan>, Diagnostics> {
        // Diagnostics name files the way that the user did.
        let here = std::env::current_dir().ok().filter(|_| path.is_relative());
        let whole = absolute(path);
        Plan::load_with(path, actions, &|file| {
            let relative = here.as_ref().and_then(|here| file.strip_prefix(here).ok());
            Source::read(
                if file == whole { path } else { relative.unwrap_or(file) },
                MAX_PLAN_BYTES,
            )
        })
    }

    /// Like [`Plan::load`], but plan files come from `read`.
    pub fn load_with(
        path: &Path,
        actions: &Actions,
        read: ReadPlan,
    ) -> Result<Arc<Plan>, Diagnostics> {
        Plan::load_with_templates(path, actions, read, &template_on_disk)
    }

    /// Like [`Plan::load_with`], but the files of `template` steps come from `templates`.
    pub fn load_with_templates(
        path: &Path,
        actions: &Actions,
        read: ReadPlan,
        templates: ReadTemplate,
    ) -> Result<Arc<Plan>, Diagnostics> {
        let path = absolute(path);
        let mut loader = Loader::new(actions, read, templates);
        let plan = loader.file(read(&path)?, &path, path.parent().unwrap_or(&path));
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
        Plan::load_with(&path, actions, &read)
    }

    /// Like [`Plan::parse`], for a tree that a program has built.
    pub fn from_tree(
        root: &Node,
        folder: &Path,
        actions: &Actions,
    ) -> Result<Arc<Plan>, Diagnostics> {
        let (source, folder) = (&root.span.source, absolute(folder));
        let read = |file: &Path| Source::read(file, MAX_PLAN_BYTES);
        let mut loader = Loader::new(actions, &read, &template_on_disk);
        let plan = loader.tree(source.clone(), root.clone(), &folder.join(source.name()), &folder);
        loader.finish(plan)
    }
}
