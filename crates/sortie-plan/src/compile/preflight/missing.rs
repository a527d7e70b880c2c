//! Finds the variables and results that some hosts lack.

use std::collections::HashSet;
use std::sync::Arc;

use sortie_syntax::{Diagnostic, Reference};

use super::{Location, Preflight, Visit};
use crate::HostId;
use crate::uses::{Use, path_of};

impl Preflight<'_> {
    /// Reports the inventory variables and step results that some hosts lack, and returns the other visits. Evaluating
    /// would miss them if it stopped first at a value that only a run can know.
    pub(super) fn require_names<'u>(
        &mut self,
        location: Location,
        uses: impl Iterator<Item = &'u Use>,
        visits: Vec<Visit>,
    ) -> Vec<Visit> {
        let mut lacking = HashSet::new();
        let reads =
            uses.flat_map(|used| &used.reads).filter(|read| !read.guarded && self.hosts_known);
        let missing: Vec<_> =
            reads.filter_map(|read| self.missing(location, read, &visits)).collect();
        for (problem, hosts) in missing {
            self.problems.push(problem);
            lacking.extend(hosts);
        }
        let mut visits = visits;
        if !lacking.is_empty() {
            visits.retain(|visit| !lacking.contains(&visit.host));
        }
        visits
    }

    fn missing(
        &self,
        location: Location,
        read: &Reference,
        visits: &[Visit],
    ) -> Option<(Diagnostic, Vec<HostId>)> {
        let program = self.program;
        let hosts_where = |lacks: &dyn Fn(HostId) -> bool| {
            let hosts: Vec<HostId> = visits
                .iter()
                .filter(|visit| !visit.doubtful)
                .map(|visit| visit.host)
                .filter(|&h| lacks(h))
                .collect();
            (!hosts.is_empty()).then_some(hosts)
        };
        match path_of(read)[..] {
            ["host", "vars", name, ..] => {
                // If an encrypted file may hold the variable, evaluating gives the better error.
                let inventory = &program.inventory;
                let hosts = hosts_where(&|host| {
                    !inventory.has_var(host, name) && inventory.var(host, name).is_ok()
                })?;
                let known = program.inventory.var_names(hosts[0]);
                let problem = Diagnostic::error(
                    "plan::undefined_variable",
                    format!("`{name}` is not set"),
                )
                .at(&read.span, "")
                .help(format!(
                    "set it in the inventory, write `host.vars.{name} | default(…)`, or skip \
                         these hosts with `if: host.vars.{name} is defined`"
                ))
                .suggesting(name, known);
                Some((self.on_hosts(problem, hosts.clone(), visits), hosts))
            }
            ["steps", id, field, ..] if field != "hosts" => {
                let step = program[location.scope].step(id)?;
                let own = &program.graph[step].hosts;
                if Arc::ptr_eq(own, &program.graph[location.step].hosts) || own.len() < 2 {
                    return None;
                }
                let hosts = hosts_where(&|host| own.binary_search(&host).is_err())?;
                let sure = own.iter().filter(|host| program.undecided.binary_search(host).is_err());
                (sure.count() > 1)
                    .then(|| (program.result_is_ambiguous(step).at(&read.span, ""), hosts))
            }
            _ => None,
        }
    }
}
