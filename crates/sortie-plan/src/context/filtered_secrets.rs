//! Finds the secrets that a run with step filters does not need.

use std::collections::HashSet;

use sortie_syntax::Reference;

use crate::uses::root_of;
use crate::{Program, ScopeId};

impl Program {
    /// The secrets that can be read only by steps that a filter leaves out.
    pub fn filtered_secrets(&self) -> HashSet<(ScopeId, &str)> {
        let (mut filtered, mut needed) = (HashSet::new(), HashSet::new());
        if !self.graph.ids().any(|step| self.graph[step].excluded) {
            return filtered;
        }
        for (id, scope) in (0..).map(ScopeId).zip(&self.scopes) {
            if self.graph[scope.root].excluded {
                filtered.extend(self.secrets_named(id, None));
            }
            for (written, step) in scope.plan.steps.iter().zip(&scope.steps) {
                let step = step.unwrap_or(scope.root);
                let excluded = self.graph[step].excluded;
                // An included plan evaluates `with` only for the steps that read the param.
                let with = written.include.iter().flat_map(|include| include.with.values());
                let passed: Vec<_> = with.flat_map(|data| data.references()).collect();
                let is_passed = |reads: &[Reference]| {
                    reads.first().is_some_and(|read| passed.iter().any(|it| is_same(it, read)))
                };
                for used in &written.uses {
                    let is_needed = !excluded && !is_passed(&used.reads);
                    let read = self.secrets_read(id, &used.reads);
                    if is_needed { &mut needed } else { &mut filtered }.extend(read);
                }
                if written.step.action.has_hidden_reads() {
                    // The template may read any secret of its plan file, and any that `with` passes to the file.
                    let files = self.graph.lineage(step).map(|outer| self[outer].scope);
                    let all = files.flat_map(|file| self.secrets_named(file, None));
                    if excluded { &mut filtered } else { &mut needed }.extend(all);
                }
            }
        }
        &filtered - &needed
    }

    fn secrets_read<'a>(
        &'a self,
        scope: ScopeId,
        references: &'a [Reference],
    ) -> impl Iterator<Item = (ScopeId, &'a str)> {
        let reached = self.follow(scope, references).into_iter();
        reached
            .filter(|(_, reference)| root_of(reference) == "secrets")
            .flat_map(|(scope, reference)| self.secrets_named(scope, reference.path.get(1)))
    }

    /// All of a scope's secrets, or the one with this name.
    fn secrets_named<'a>(
        &'a self,
        scope: ScopeId,
        name: Option<&'a String>,
    ) -> impl Iterator<Item = (ScopeId, &'a str)> {
        let names = self[scope].secrets.keys().filter(move |own| name.is_none_or(|it| it == *own));
        names.map(move |name| (scope, name.as_str()))
    }
}

/// Whether two references of one file stand in the same place.
fn is_same(one: &Reference, other: &Reference) -> bool {
    one.span.range == other.span.range
}
