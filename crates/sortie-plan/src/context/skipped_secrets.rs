//! Text that a template derives from a secret is masked only once it has been rendered. A step that this session skips
//! may have left such text on a host, where a later step can print it.

use std::sync::{Arc, PoisonError};

use super::{Contexts, Item, Site, undecided};
use crate::uses::{Use, root_of};
use crate::{HostId, ScopeId, StepId};

impl Contexts {
    /// Renders the templates that read a secret in the steps that `is_skipped` picks, only to register their masks.
    pub fn mask_skipped_steps(&self, is_skipped: impl Fn(StepId) -> bool) {
        let program = self.program();
        // Values that are evaluated out of turn must not be cached for the run.
        let scratch =
            Contexts::build(Arc::clone(program), Arc::clone(&self.shared.live), true, false);
        for (key, value) in &*self.shared.pins.0.lock().unwrap_or_else(PoisonError::into_inner) {
            scratch.shared.pins.insert(key.clone(), value.clone());
        }
        for (id, scope) in (0..).map(ScopeId).zip(&program.scopes) {
            let reads_secret = |used: &&Use| {
                program.follow(id, &used.reads).iter().any(|(_, read)| root_of(read) == "secrets")
                    || used.template.has_bare_names() && !scope.secrets.is_empty()
                    || program.variable_reads(id, &used.reads).is_secret
            };
            for (written, step) in scope.plan.steps.iter().zip(&scope.steps) {
                let step = step.unwrap_or(scope.root);
                let uses = written.uses.iter().filter(|_| is_skipped(step));
                let uses: Vec<_> = uses.filter(reads_secret).collect();
                if uses.is_empty() {
                    continue;
                }
                let own = &program.graph[step].hosts[..];
                let hosts = if own.is_empty() { &program.hosts[..] } else { own };
                for site in hosts.iter().flat_map(|&host| scratch.sites(step, host)) {
                    let context = scratch.in_scope(id, site);
                    // A template that fails has still registered what it made before the failure.
                    uses.iter().for_each(|used| _ = used.template.try_out(&context));
                }
            }
        }
    }

    /// A site for each item of the step's own loop and of the enclosing loops.
    fn sites(&self, step: StepId, host: HostId) -> Vec<Site> {
        let program = self.program();
        let outer = match program.graph[step].parent {
            Some(parent) => self.sites(parent, host),
            None => vec![Site { early: true, ..Site::new(step, host) }],
        };
        let sites = outer.into_iter().map(|site| Site { step, ..site });
        let Some(foreach) = &program[step].foreach else { return sites.collect() };
        let each = |site: Site| {
            let items = foreach.items(&self.at(site.clone()));
            (0..).zip(items.unwrap_or_else(|_| vec![undecided("an item")])).map(
                move |(index, value)| {
                    let mut site = site.clone();
                    site.items.push(Item { index, value });
                    site
                },
            )
        };
        sites.flat_map(each).collect()
    }
}
