//! Refuses to run an included plan on hosts that its own `targets` leave out, unless the caller chose them.

use std::collections::HashSet;

use sortie_inventory::{Selector, fold};
use sortie_syntax::Diagnostic;

use super::{Draft, constants};
use crate::{Graph, Scope, StepId};

impl Draft<'_> {
    pub(super) fn check_included_targets(&mut self) {
        // A resume keeps the hosts that its run began with.
        if self.hosts_known && self.options.pinned.is_none() {
            let included = self.scopes.iter().skip(1);
            let problems: Vec<_> =
                included.filter_map(|scope| self.outside_targets(scope)).collect();
            self.problems.extend(problems);
        }
    }

    fn outside_targets(&self, scope: &Scope) -> Option<Diagnostic> {
        let (top, node) = (&scope.plan.steps[0], &self.graph[scope.root]);
        let targets = top.targets.as_ref().filter(|_| top.step.condition.is_none())?;
        let chooses_hosts = |id: StepId| {
            let step = &self.steps[id.index()];
            step.condition.is_some()
                || step.settings.delegate.is_some()
                || (id != Graph::ROOT && self.graph[id].own_targets)
        };
        if node.excluded || self.graph.lineage(scope.root).any(chooses_hosts) {
            return None;
        }
        // A selector that can't be evaluated here was written for another inventory.
        let text = targets.get(&constants::context(&scope.plan, &scope.params)).ok()?.join(", ");
        let selection =
            Selector::parse_leniently(&text, None).ok()?.select(&self.inventory).ok()?;
        let meant: HashSet<_> = selection.hosts.iter().chain(&selection.undecided).collect();
        let outside = node.hosts.iter().filter(|host| !meant.contains(host));
        let names = fold(outside.map(|&host| self.inventory.name(host)));
        (!names.is_empty()).then(|| {
            let message = format!("the included plan would run on {names}, outside its own `targets`");
            Diagnostic::error("plan::outside_targets", message)
                .at(&self.steps[scope.root.index()].span, "it runs on this step's hosts")
                .at(targets.span(), "and not on these")
                .help(format!(
                    "give the step its own `targets`, such as `{text}`, or an `if`; or take `targets` out of the included file"
                ))
        })
    }
}
