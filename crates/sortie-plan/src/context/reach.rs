//! Finds what a step's templates can read through `vars` and `with`.

use std::collections::HashSet;

use sortie_syntax::Reference;

use crate::uses::{path_of, root_of};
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
                _ => {}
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

    /// Whether a template of this step reads a secret.
    pub fn reads_secret(&self, step: StepId, references: &[Reference]) -> bool {
        let reached = self.follow(self[step].scope, references);
        reached.iter().any(|(_, reference)| root_of(reference) == "secrets")
    }
}
