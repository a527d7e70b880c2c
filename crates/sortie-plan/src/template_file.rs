//! Compiles the template files that could not be compiled along with their plan.

use std::path::Path;
use std::sync::Arc;

use sortie_syntax::template::{Dialect, FileOptions};
use sortie_syntax::vault::is_encrypted;
use sortie_syntax::{Diagnostic, Diagnostics, Source, Text};

use crate::context::NAMES;
use crate::keys::hints;
use crate::uses::root_of;
use crate::{Action, Program, StepId};

impl Program {
    /// Compiles `source`, which is the text at `path`, as a template of `step`. It may be encrypted.
    pub fn template_file(
        &self,
        step: StepId,
        path: &Path,
        source: Arc<Source>,
    ) -> Result<Text, Diagnostic> {
        let action = &self[step].action;
        let dialect =
            if let Action::State(call) = action { call.dialect } else { Dialect::default() };
        self.template_file_in(dialect, step, path, source)
    }

    /// The same, in another dialect than the step's.
    pub fn template_file_in(
        &self,
        dialect: Dialect,
        step: StepId,
        path: &Path,
        source: Arc<Source>,
    ) -> Result<Text, Diagnostic> {
        let step = &self[step];
        let source = match is_encrypted(source.text().as_bytes()) {
            true => self.inventory.vault().open_source(&source)?,
            false => source,
        };
        let options = FileOptions::new(dialect, Some(path), &step.folder);
        let template = Text::file(source, &options).map_err(Diagnostics::into_first)?;
        let is_known = |name| {
            NAMES.contains(&name)
                || self[step.scope].plan.item_names(step.written).any(|it| it == name)
        };
        match template
            .references()
            .iter()
            .find(|it| dialect == Dialect::Sortie && !it.guarded && !is_known(root_of(it)))
        {
            Some(unknown) => {
                let message = format!("there is no `{}` in templates", root_of(unknown));
                Err(hints::with_dialect(
                    Diagnostic::error("plan::unknown_name", message).at(&unknown.span, ""),
                ))
            }
            None => Ok(template),
        }
    }
}
