//! What an action may use of the controller while it prepares.

use std::sync::Arc;

use sortie_plan::{Action, Content, GuardedPath, Optional, PathGuard, Program, WrittenArgument};
use sortie_syntax::template::gaps::Allowed;
use sortie_syntax::{Diagnostic, Text};

use crate::sources::SourceReader;

/// One task's local files, templates and checks on paths.
pub struct StepContext {
    pub sources: SourceReader,
    pub guard: PathGuard,
    /// The action will never meet a host, and may start no program.
    pub is_simulated: bool,
    /// The nearest `cwd` key as it is written, with the guard of the step that has it.
    pub cwd: Option<Arc<(Text, PathGuard)>>,
}

impl StepContext {
    pub(crate) fn program(&self) -> &Program {
        self.guard.contexts.program()
    }

    /// Whether the step has a `foreach`, and gives every item the same argument `name`.
    pub(crate) fn repeats(&self, name: &str) -> bool {
        let step = &self.program()[self.guard.site.step];
        let Action::State(call) = &step.action else { return false };
        let text = call.argument(name).and_then(WrittenArgument::text);
        let is_item = |root: &String| {
            step.foreach.as_ref().is_some_and(|it| it.name == *root) || root == "vars"
        };
        step.foreach.is_some()
            && !text.is_some_and(|text| {
                text.references().iter().any(|it| it.path.first().is_some_and(is_item))
            })
    }

    pub(crate) fn has_timeout(&self) -> bool {
        self.program()[self.guard.site.step].timeout.is_some()
    }

    pub(crate) fn render(&self, template: &Text) -> Result<Content, Diagnostic> {
        let PathGuard { contexts, site, .. } = &self.guard;
        let text = template.render(&contexts.at(site.clone()))?;
        self.program().inventory.vault().hide(template.span().source.is_secret().then_some(&*text));
        Ok(Content { text, is_secret: contexts.program().reads_secret(site.step, template) })
    }

    /// Refuses a path that is deleted or filled recursively, if a value leaves a gap in it or in its `cwd`.
    pub(crate) fn check_host_path(
        &self,
        path: &GuardedPath,
        deletes: bool,
    ) -> Result<(), Diagnostic> {
        let GuardedPath { key, text, template } = path;
        self.guard.check(key, template, text, Allowed::on_host(deletes))?;
        let is_relative = !text.starts_with('/') && text.split('/').next() != Some("~");
        let Some((written, guard)) = self.cwd.as_deref().filter(|_| is_relative) else {
            return Ok(());
        };
        // A `cwd` that is none would put the path in another folder, as an empty `cwd` does.
        let cwd = written.if_set(&guard.contexts.at(guard.site.clone()))?.unwrap_or_default();
        // The path is appended to `cwd`, so a gap at the end of `cwd` is never allowed.
        guard.check("cwd", written, &cwd, Allowed::on_host(true))
    }

    /// Refuses the `src` of a folder, if a value leaves a gap in it.
    pub(crate) fn check_source_path(
        &self,
        src: &GuardedPath,
        deletes: bool,
    ) -> Result<(), Diagnostic> {
        self.guard.check(src.key, &src.template, &src.text, Allowed::in_source(deletes))
    }

    /// Refuses a path whose last component is a gap, since a mode or an owner would go to the folder above.
    pub(crate) fn check_last_component(&self, path: &GuardedPath) -> Result<(), Diagnostic> {
        self.guard.check_last(path.key, &path.template, &path.text)
    }
}
