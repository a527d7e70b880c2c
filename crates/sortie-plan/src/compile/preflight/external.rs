//! Checks what steps name outside the plan: other hosts, local files, and the paths that they delete.

use std::sync::Arc;

use sortie_inventory::Selector;
use sortie_syntax::template::gaps::Allowed;
use sortie_syntax::{Diagnostic, DiagnosticKind, Text};

use super::{Location, Preflight, Visit};
use crate::model::plan::local_path;
use crate::{Action, ArgumentKind, PathGuard, SourceKind, StepId};

impl Preflight<'_> {
    pub(super) fn check_delegate(&mut self, location: Location, selector: &Text, visits: &[Visit]) {
        let (contexts, hosts_known) = (self.contexts.clone(), self.hosts_known);
        self.evaluate(
            location,
            &self.use_of(location, selector.references()),
            false,
            visits,
            |site| {
                // A template that fails is reported with the step's other templates.
                let Ok(text) = selector.render(&contexts.at(site)) else { return Ok(()) };
                if hosts_known {
                    contexts.delegate(&text, selector.span()).map(drop)
                } else {
                    Selector::parse(&text, Some(selector.span())).map(drop)
                }
            },
        );
    }

    pub(super) fn check_file(&mut self, location: Location, visits: &[Visit]) {
        let step = &self.program[location.step];
        let Some((src, kind)) = step.action.local_source() else { return };
        let (contexts, may_appear) = (self.contexts.clone(), self.files_may_appear);
        self.evaluate(location, &self.use_of(location, src.references()), false, visits, |site| {
            let written = src.render(&contexts.at(site))?;
            let path = local_path(&step.folder, &written);
            let problem = match path.metadata() {
                _ if written.is_empty() => "the local file's path is empty".to_owned(),
                Ok(found) if !found.is_dir() || kind == SourceKind::FileOrFolder => {
                    return Ok(());
                }
                Ok(_) => {
                    format!("`{written}` is a folder, and `{}` takes a file", step.action.name())
                }
                Err(_) if may_appear => return Ok(()),
                Err(error) => format!("cannot find the local file `{written}`: {error}"),
            };
            let help = "a local path is relative to the file that names it";
            Err(Diagnostic::error("plan::missing_file", problem)
                .of_kind(DiagnosticKind::MissingFile)
                .at(src.span(), "")
                .help(help))
        });
    }

    /// Looks for gaps in the paths of a step that is sure to delete.
    pub(super) fn check_deletion(&mut self, location: Location, visits: &[Visit]) {
        let Action::State(call) = &self.program[location.step].action else { return };
        let (contexts, marked) = (self.contexts.clone(), Arc::default());
        for written in call.arguments.iter().filter(|_| call.deletes) {
            let (key, Some(path)) = (written.name(), written.text()) else { continue };
            let allowed = match written.declared.kind {
                ArgumentKind::GuardedPath => Allowed::on_host(true),
                kind if kind.is_local_source() => Allowed::in_source(true),
                _ => continue,
            };
            self.evaluate(
                location,
                &self.use_of(location, path.references()),
                false,
                visits,
                |site| {
                    // A template that fails is reported with the step's other templates.
                    let Ok(rendered) = path.render(&contexts.at(site.clone())) else {
                        return Ok(());
                    };
                    let (contexts, marked) = (contexts.clone(), Arc::clone(&marked));
                    PathGuard { contexts, marked, site, caller: None }
                        .check(key, path, &rendered, allowed)
                },
            );
        }
    }

    /// Whether a step writes local files, or runs on the controller in a plan for other hosts.
    pub(super) fn may_make_local_files(&self, id: StepId) -> bool {
        let is_controller = |step: StepId| {
            let written = self.written_at[step.index()].written();
            let targets = written.targets.as_ref().and_then(|targets| targets.fixed());
            let delegate = written.step.settings.delegate.as_ref().and_then(Text::as_literal);
            delegate == Some("localhost")
                || targets.is_some_and(|targets| targets == &["localhost"])
        };
        match &self.program[id].action {
            Action::State(call) if call.writes_local_files() => true,
            Action::Print(_) | Action::Assert { .. } | Action::Approve(_) | Action::Ping => false,
            _ => {
                self.program.graph.lineage(id).any(is_controller)
                    || self.program.finally.is_some_and(|f| id > f)
            }
        }
    }
}
