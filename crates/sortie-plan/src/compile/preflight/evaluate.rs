//! Tries templates on many hosts, and groups their failures.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use indexmap::IndexMap;
use sortie_inventory::fold;
use sortie_syntax::{Diagnostic, DiagnosticKind};

use super::{Location, Preflight, Visit};
use crate::context::{NAMES, undecided};
use crate::uses::{Use, root_of};
use crate::{HostId, Site};

impl Preflight<'_> {
    /// Tries each template, and returns the visits on which no template failed.
    pub(super) fn try_all<'u>(
        &mut self,
        location: Location,
        uses: impl Iterator<Item = &'u Use>,
        visits: Vec<Visit>,
    ) -> Vec<Visit> {
        let mut failed = HashSet::new();
        for used in uses {
            let complete = self.require_names(location, std::iter::once(used), visits.clone());
            let (contexts, may_appear) = (self.contexts.clone(), self.files_may_appear);
            let outcomes = self.evaluate(location, &[used], true, &complete, |site| {
                match used.template.try_out(&contexts.in_scope(location.scope, site)) {
                    Err(problem) if may_appear && problem.kind == DiagnosticKind::MissingFile => {
                        Ok(())
                    }
                    Err(problem) if problem.kind != DiagnosticKind::DecidedAtRunTime => {
                        Err(problem)
                    }
                    _ => Ok(()),
                }
            });
            if complete.len() < visits.len() || outcomes.contains(&None) {
                let passed = complete.iter().zip(outcomes).filter(|(_, outcome)| outcome.is_some());
                let passed: HashSet<HostId> = passed.map(|(visit, _)| visit.host).collect();
                failed.extend(
                    visits.iter().map(|visit| visit.host).filter(|host| !passed.contains(host)),
                );
            }
        }
        let mut visits = visits;
        if !failed.is_empty() {
            visits.retain(|visit| visit.doubtful || !failed.contains(&visit.host));
        }
        visits
    }

    /// Calls `evaluate` once for each set of visits on which `uses` must give the same result. Returns each visit's
    /// value, or `None` after an error.
    pub(super) fn evaluate<T: Clone>(
        &mut self,
        location: Location,
        uses: &[&Use],
        accepts_any_text: bool,
        visits: &[Visit],
        evaluate: impl Fn(Site) -> Result<T, Diagnostic>,
    ) -> Vec<Option<T>> {
        let properties = self.host_classes.properties(
            self.program,
            location.scope,
            uses.iter().copied(),
            accepts_any_text,
        );
        // A param from `with` may be an item of the including step.
        let scope = &self.program[location.scope];
        let params_vary = scope.arguments().next().is_some();
        let reads_item = uses.iter().any(|used| used.template.has_bare_names())
            || uses.iter().flat_map(|used| &used.reads).any(|read| {
                !NAMES.contains(&root_of(read))
                    || root_of(read) == "params" && params_vary
                    || !scope.items_behind(read).is_empty()
            });
        let mut known: HashMap<Vec<u64>, Result<T, usize>> = HashMap::new();
        let mut failures: IndexMap<String, (Diagnostic, Vec<HostId>)> = IndexMap::new();
        let mut signature = Vec::new();
        let mut outcomes = Vec::with_capacity(visits.len());
        for visit in visits {
            signature.clear();
            if reads_item {
                signature.push(Rc::as_ptr(&visit.items).addr() as u64);
            }
            self.host_classes.extend_signature(
                self.program,
                &properties,
                visit.host,
                &mut signature,
            );
            let outcome = known.get(&signature).cloned().unwrap_or_else(|| {
                let unknown = Some(undecided("a step's result"));
                let items = visit.items.to_vec();
                let site = Site {
                    items,
                    result: unknown.clone(),
                    failure: unknown,
                    ..Site::new(location.step, visit.host)
                };
                let outcome = evaluate(site).map_err(|problem| {
                    let entry = failures.entry(problem.message.clone());
                    let index = entry.index();
                    entry.or_insert((problem, Vec::new()));
                    index
                });
                known.insert(signature.clone(), outcome.clone());
                outcome
            });
            if let (&Err(index), false) = (&outcome, visit.doubtful) {
                failures[index].1.push(visit.host);
            }
            outcomes.push(outcome.ok());
        }
        // Messages that quote a host's own value all differ, and a few of them are enough.
        let real = failures.into_values().filter(|(problem, hosts)| {
            problem.kind != DiagnosticKind::DecidedAtRunTime && !hosts.is_empty()
        });
        for (problem, hosts) in real.take(3) {
            let problem =
                if properties.is_empty() { problem } else { self.on_hosts(problem, hosts, visits) };
            self.problems.push(problem);
        }
        outcomes
    }

    /// Adds "on 3 of 200 hosts" to a message, and their names to its label.
    pub(super) fn on_hosts(
        &self,
        mut problem: Diagnostic,
        mut hosts: Vec<HostId>,
        visits: &[Visit],
    ) -> Diagnostic {
        if !self.hosts_known {
            return problem;
        }
        hosts.dedup();
        let total = visits.chunk_by(|a, b| a.host == b.host).count();
        let names = fold(hosts.iter().map(|&host| self.program.inventory.name(host)));
        let plural = if total == 1 { "" } else { "s" };
        problem.message += &format!(" on {} of {total} host{plural}", hosts.len());
        match problem.labels.first_mut() {
            Some(label) => label.label = format!("on {names}"),
            None => problem.message += &format!(": {names}"),
        }
        problem
    }
}
