//! Finds what a step's templates can read through `vars`, `with` and the inventory's variables.

use std::collections::HashSet;

use sortie_inventory::VarReads;
use sortie_syntax::{Reference, Text, Treatment};

use crate::uses::{Template, path_of, root_of, variable_of};
use crate::{Program, Scope, ScopeId, Step, StepId};

/// The references, and all that they read through `vars` or an including step's `with`.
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
                    pending.extend(scope.plan.var(name).map(|data| (id, data.references())));
                }
                ["vars"] => {
                    pending.extend(scope.plan.vars.values().map(|it| (id, it.data.references())));
                }
                ["params", ..] => {
                    let given = scope.arguments().filter(|(name, _)| is_named(name));
                    let caller = steps[scope.root.index()].scope;
                    pending.extend(given.map(|(_, data)| (caller, data.references())));
                }
                _ => pending.push((id, scope.items_behind(reference))),
            }
        }
    }
    reached
}

impl Program {
    pub(crate) fn follow<'a>(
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
        let Step { scope, written, .. } = self[step];
        if !template.has_bare_names() {
            return template.references().to_vec();
        }
        let plan = &self[scope].plan;
        let mut reads: Vec<_> =
            template.references().iter().map(|bare| plan.qualified(written, bare)).collect();
        let hidden = self.variable_reads(scope, &reads);
        for name in plan.params.keys().chain(plan.vars.keys()) {
            if template.unnamed().names || hidden.may_read(name) {
                let (path, span) = (vec![name.clone()], template.span().clone());
                reads.push(plan.qualified(
                    written,
                    &Reference { path, span, guarded: true, treatment: Treatment::Unknown },
                ));
            }
        }
        reads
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
