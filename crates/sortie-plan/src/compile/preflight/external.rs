//! Checks what steps name outside the plan: other hosts, local files, and the paths that they delete.

use std::path::Path;
use std::sync::Arc;

use sortie_inventory::Selector;
use sortie_syntax::template::gaps::Allowed;
use sortie_syntax::{Diagnostic, DiagnosticKind, Text, Value, vault};

use super::{Location, Preflight, Visit};
use crate::model::plan::local_path;
use crate::{Action, ArgumentKind, Optional, PathGuard, Program, SourceKind, StepId, Sudo};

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
            let context = contexts.at(site);
            let written = src.render(&context)?;
            let path = local_path(&step.folder, &written);
            let problem = match path.metadata() {
                _ if written.is_empty() => "the local file's path is empty".to_owned(),
                Ok(found) if !found.is_dir() || kind == SourceKind::FileOrFolder => {
                    let checked =
                        check_encrypted(contexts.program(), location.step, &path, &context);
                    return checked.map_err(|problem| problem.at(src.span(), "sent here"));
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

    /// Refuses sudo on a host that is set to gain privileges in another way.
    pub(super) fn check_sudo(&mut self, id: StepId, visits: &[Visit]) {
        let program = self.program;
        let settings = || program.graph.lineage(id).map(|step| &program[step].settings);
        if !program[id].uses_settings() || settings().any(|it| it.delegate.is_some()) {
            return;
        }
        let Some(written) = settings().find_map(|it| it.sudo.as_ref()) else { return };
        let Some(sudo) = written.fixed().filter(|&sudo| *sudo != Sudo::No) else { return };
        let mut unchecked = visits
            .iter()
            .filter(|it| !it.doubtful && self.sudo_hosts.insert((it.host, *sudo == Sudo::Yes)));
        let problem = unchecked.find_map(|visit| sudo.user(&program.inventory, visit.host).err());
        let problem = problem.filter(|problem| problem.kind != DiagnosticKind::DecidedAtRunTime);
        self.problems
            .extend(problem.map(|problem| problem.at(written.span(), "sudo is asked for here")));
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
            Action::State(call) if call.local_output().is_some() => true,
            Action::Print(_) | Action::Assert { .. } | Action::Approve { .. } | Action::Ping => {
                false
            }
            _ => {
                self.program.graph.lineage(id).any(is_controller)
                    || self.program.finally.is_some_and(|f| id > f)
            }
        }
    }
}

/// Fails if the file at `path` is encrypted with Ansible Vault, and `step` could not send it.
fn check_encrypted(
    program: &Program,
    step: StepId,
    path: &Path,
    context: &Value,
) -> Result<(), Diagnostic> {
    let Action::State(call) = &program[step].action else { return Ok(()) };
    let decrypts = call.decryption().map(|it| it.if_set(context)).transpose()?.flatten();
    if decrypts == Some(false) || !path.is_file() || !vault::is_encrypted_file(path) {
        return Ok(());
    }
    let file = vault::read(path)?;
    match program[step].action.local_source() {
        Some((_, SourceKind::Template)) => program.template_file(step, path, file).map(drop),
        _ => program.inventory.vault().open_file(&file).map(drop),
    }
}
