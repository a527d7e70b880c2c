//! Finds what a step's templates can read through `vars`, `with` and the inventory's variables.

use std::collections::HashSet;

use sortie_inventory::VarReads;
use sortie_syntax::{Reference, Text, Treatment};

use crate::model::vars::VarView;
use crate::uses::{Template, path_of, root_of, variable_of};
use crate::{Program, Scope, ScopeId, Step, StepId};

/// The references, which must have the keys of vars, and all that they read through `vars` or an including step's `with`.
pub(crate) fn follow<'a>(
    scopes: &'a [Scope],
    steps: &[Step],
    scope: ScopeId,
    references: &'a [Reference],
) -> Vec<(ScopeId, &'a Reference)> {
    let (mut seen, mut reached) = (HashSet::new(), Vec::new());
    let mut pending = vec![(scope, references)];
    while let Some((id, references)) = pending.pop() {
        let scope = &scopes[id.index()];
        for reference in references.iter().filter(|it| seen.insert((id, &it.path))) {
            reached.push((id, reference));
            let is_named = |name: &str| reference.path.get(1).is_none_or(|read| read == name);
            match path_of(reference)[..] {
                ["vars", name, ..] => {
                    pending.extend(scope.plan.var(name).map(|var| (id, &var.reads[..])));
                }
                ["vars"] => {
                    let own = scope.plan.visible_vars(VarView::default());
                    pending.extend(own.map(|(_, var)| (id, &var.reads[..])));
                }
                ["params", ..] => {
                    let given = scope.arguments().filter(|(name, _)| is_named(name));
                    let Step { scope: caller, written, .. } = steps[scope.root.index()];
                    let include = scopes[caller.index()].plan.steps[written].include.as_ref();
                    let reads = given.filter_map(|(name, _)| include?.reads.get(name));
                    pending.extend(reads.map(|reads| (caller, &reads[..])));
                }
                _ => pending.push((id, scope.items_behind(reference))),
            }
        }
    }
    reached
}

impl Program {
    pub fn follow<'a>(
        &'a self,
        scope: ScopeId,
        references: &'a [Reference],
    ) -> Vec<(ScopeId, &'a Reference)> {
        follow(&self.scopes, &self.steps, scope, references)
    }

    /// What `references` read of inventory variables, directly or through other variables.
    pub fn variable_reads(&self, scope: ScopeId, references: &[Reference]) -> VarReads {
        let named = self.follow(scope, references).into_iter().filter_map(|(_, reference)| {
            Some((variable_of(reference)?.to_owned(), reference.path.get(3).cloned()))
        });
        self.inventory.reads(
            VarReads { paths: named.collect(), ..VarReads::default() },
            &self[scope].defaults,
        )
    }

    /// What a template of this step reads, as sortie's own dialect writes it. In Ansible's dialect, that includes the
    /// vars and params which it reads through inventory variables.
    pub fn reads_of(&self, step: StepId, template: &Text) -> Vec<Reference> {
        let Step { scope, written, vars, .. } = self[step];
        if !template.has_bare_names() {
            return self.with_var_keys(step, template.references()).into_owned();
        }
        let plan = &self[scope].plan;
        let mut reads: Vec<_> =
            template.references().iter().map(|bare| plan.qualified(written, bare)).collect();
        let hidden = self.variable_reads(scope, &self.with_var_keys(step, &reads));
        for name in plan.params.keys().chain(plan.visible_vars(vars).map(|(_, var)| &var.name)) {
            if template.unnamed().names || hidden.may_read(name) {
                let (path, span) = (vec![name.clone()], template.span().clone());
                reads.push(plan.qualified(
                    written,
                    &Reference { path, span, guarded: true, treatment: Treatment::Unknown },
                ));
            }
        }
        self.with_var_keys(step, &reads).into_owned()
    }

    /// The facts that a step's templates may read by Ansible's names.
    pub fn ansible_facts(&self, step: StepId) -> Vec<String> {
        let Step { scope, written, .. } = self[step];
        let reads: Vec<_> = self[scope].plan.steps[written]
            .uses
            .iter()
            .flat_map(|used| used.reads.clone())
            .collect();
        let direct =
            self.follow(scope, &reads).into_iter().filter_map(
                |(_, read)| match path_of(read)[..] {
                    ["facts", "ansible", name, ..] => Some(name.to_owned()),
                    _ => None,
                },
            );
        direct.chain(self.variable_reads(scope, &reads).facts().map(str::to_owned)).collect()
    }

    /// Whether a template of this step reads a secret, or a variable that Ansible Vault encrypts.
    pub fn reads_secret(&self, step: StepId, template: &Text) -> bool {
        let (scope, reads) = (self[step].scope, self.reads_of(step, template));
        template.span().source.is_secret()
            || self
                .follow(scope, &reads)
                .iter()
                .any(|(_, reference)| root_of(reference) == "secrets")
            || self.variable_reads(scope, &reads).is_secret
    }
}
