//! Joins a plan with the inventory's variables.

use std::collections::HashMap;

use indexmap::{IndexMap, IndexSet};
use sortie_inventory::{Defaults, VarReads};
use sortie_syntax::{Reference, Treatment};

use super::Draft;
use crate::model::written::Written;
use crate::uses::{Role, root_of, variable_of};
use crate::{HostId, Plan, ScopeId, StepId};

impl Draft<'_> {
    /// The defaults of `plan`, which `root` includes unless it is the outermost plan.
    pub(super) fn defaults(&mut self, plan: &Plan, root: StepId) -> Defaults {
        let outer = self
            .steps
            .get(root.index())
            .map(|step| self.scopes[step.scope.index()].defaults.clone());
        let sources: Vec<_> = plan.defaults.iter().map(|(_, source)| source.clone()).collect();
        let (defaults, problems) = self.inventory.defaults(&outer.unwrap_or_default(), &sources);
        self.problems.extend(problems);
        defaults
    }

    /// Finds the items that each inventory variable which `plan` reads may read.
    pub(super) fn item_reads(
        &self,
        plan: &Plan,
        defaults: &Defaults,
    ) -> HashMap<String, Vec<Reference>> {
        let items: IndexSet<_> =
            plan.steps.iter().filter_map(|it| Some(it.step.foreach.as_ref()?.name())).collect();
        if items.is_empty() {
            return HashMap::new();
        }
        let reads =
            plan.steps.iter().flat_map(|written| &written.uses).flat_map(|used| &used.reads);
        let reads = reads.chain(plan.vars.values().flat_map(|var| var.data.references()));
        let variables: IndexMap<_, _> =
            reads.filter_map(|read| Some((variable_of(read)?, &read.span))).collect();
        let with_items = variables.into_iter().map(|(name, span)| {
            let own = VarReads::of(name, None);
            let reads = self.inventory.reads(own, defaults);
            let read =
                items.iter().filter(|&&item| item != name && reads.may_read(item)).map(|&item| {
                    Reference {
                        path: vec![item.to_owned()],
                        span: span.clone(),
                        guarded: true,
                        treatment: Treatment::Unknown,
                    }
                });
            (name.to_owned(), read.collect::<Vec<_>>())
        });
        with_items.filter(|(_, read)| !read.is_empty()).collect()
    }

    /// Whether a step's `if` names an inventory variable that reads the step's own item.
    pub(super) fn tests_item_through_inventory(&self, scope: ScopeId, written: &Written) -> bool {
        let Some(foreach) = &written.step.foreach else { return false };
        let tests = written
            .uses
            .iter()
            .filter(|used| used.role == Role::Condition)
            .flat_map(|used| &used.reads);
        let named = tests.filter(|read| variable_of(read) != Some(VarReads::ALL));
        named
            .flat_map(|read| self.scopes[scope.index()].items_behind(read))
            .any(|it| root_of(it) == foreach.name())
    }

    pub(super) fn check_vaults(&mut self, hosts: &[HostId]) {
        let defaults = self.scopes.iter().map(|scope| &scope.defaults);
        let problems = self.inventory.vault_errors(hosts, defaults);
        // Each read of a variable would repeat the error.
        self.hosts_known &= problems.is_empty();
        self.problems.extend(problems);
    }
}
