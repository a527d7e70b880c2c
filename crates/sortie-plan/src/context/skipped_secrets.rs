//! What a template makes of a secret is masked once it has been rendered. A step that a session
//! does not run may have left such text on a host, where a later step can print it.

use std::sync::{Arc, PoisonError};

use super::{Contexts, Item, Site, undecided};
use crate::uses::{Use, root_of};
use crate::{HostId, ScopeId, StepId};

impl Contexts {
    /// Renders the templates that read a secret in the steps that `is_skipped` picks, for the masks alone.
    pub fn mask_skipped_steps(&self, is_skipped: impl Fn(StepId) -> bool) {
        let program = self.program();
        // Nothing that is evaluated out of its turn may be kept for the run.
        let scratch = Contexts::build(Arc::clone(program), Arc::clone(&self.0.live), true, false);
        for (key, value) in &*self.0.pins.0.lock().unwrap_or_else(PoisonError::into_inner) {
            scratch.0.pins.insert(key.clone(), value.clone());
        }
        for (id, scope) in (0..).map(ScopeId).zip(&program.scopes) {
            let reads_secret = |used: &&Use| {
                program.follow(id, &used.reads).iter().any(|(_, read)| root_of(read) == "secrets")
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
                    // One that fails has still made what came before the failure.
                    uses.iter().for_each(|used| _ = used.template.try_out(&context));
                }
            }
        }
    }

    /// One for each item of the step's own loop and of those that hold it.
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
