//! Finds the variables and results that some hosts lack.

use std::collections::HashSet;
use std::sync::Arc;

use sortie_inventory::{VarReads, fold};
use sortie_syntax::{Diagnostic, DiagnosticKind, Reference};

use super::{Location, Preflight, Visit};
use crate::HostId;
use crate::uses::{Use, path_of, variable_of};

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
        let mut missing = Vec::new();
        for used in uses.filter(|_| self.hosts_known) {
            let needed = used.reads.iter().filter(|read| !read.guarded);
            missing.extend(needed.filter_map(|read| self.missing(location, read, &visits)));
            missing.extend(self.locked(location, used, &visits));
        }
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

    /// Finds the first variable that can't be decrypted, or that a locked file could override.
    fn locked(
        &self,
        location: Location,
        used: &Use,
        visits: &[Visit],
    ) -> Option<(Diagnostic, Vec<HostId>)> {
        let (inventory, scope) = (&self.program.inventory, &self.program[location.scope]);
        // A file that is locked has already failed to open.
        if !inventory.vault().has_failed()
            && !self.program.variable_reads(location.scope, &used.reads).is_secret
        {
            return None;
        }
        let plan = &scope.plan;
        let step = &self.program[location.step];
        // An included plan's outputs are evaluated at the step that includes it, and see none of its items.
        let mut given: HashSet<_> =
            plan.item_names(if step.scope == location.scope { step.written } else { 0 }).collect();
        if used.template.has_bare_names() {
            let vars = plan.visible_vars(step.vars).map(|(_, var)| &var.name);
            given.extend(plan.params.keys().chain(vars).map(String::as_str));
        }
        let is_given = |name: &str| given.contains(name);
        used.reads.iter().find_map(|read| {
            let name = variable_of(read).filter(|&name| name != VarReads::ALL)?;
            // A branch that is not taken may well read a value which is encrypted with another password.
            let is_checked = |host| !read.guarded || inventory.locked_file(host).is_some();
            let mut hosts: Vec<_> = visits
                .iter()
                .filter(|it| !it.doubtful && is_checked(it.host))
                .map(|it| it.host)
                .collect();
            hosts.dedup();
            let mut first = None;
            hosts.retain(|&host| {
                let problem =
                    inventory.require_unlocked(host, name, &scope.defaults, &is_given).err();
                let problem = problem.filter(|it| it.kind != DiagnosticKind::DecidedAtRunTime);
                problem.map(|problem| _ = first.get_or_insert(problem)).is_some()
            });
            let problem = first?;
            let names = fold(hosts.iter().map(|&host| inventory.name(host)));
            Some((problem.at(&read.span, format!("read here, on {names}")), hosts))
        })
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
                let (inventory, defaults) = (&program.inventory, &program[location.scope].defaults);
                if defaults.has(name) {
                    return None;
                }
                let is_unlocked =
                    |host| inventory.require_unlocked(host, name, defaults, &|_| false).is_ok();
                let hosts =
                    hosts_where(&|host| !inventory.has_var(host, name) && is_unlocked(host))?;
                let known = inventory.var_names(hosts[0]).into_iter().chain(defaults.names());
                let help = match read.span.text().starts_with(name) && name != "host" {
                    true => {
                        "set it in the inventory, or in the plan's `defaults`, `vars` or `params`"
                            .to_owned()
                    }
                    false => format!(
                        "set it in the inventory, write `host.vars.{name} | default(…)`, or skip \
                         these hosts with `if: host.vars.{name} is defined`"
                    ),
                };
                let problem =
                    Diagnostic::error("plan::undefined_variable", format!("`{name}` is not set"))
                        .at(&read.span, "")
                        .help(help)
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
