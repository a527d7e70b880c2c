//! Selects the hosts that each step runs on.

use std::collections::{BTreeSet, HashSet};

use sortie_inventory::{Selector, fold};
use sortie_syntax::{Diagnostic, Span};

use super::{CompileOptions, Draft, MAX_TASKS, too_many_tasks};
use crate::{Graph, HostId, StepId};

/// The hosts that a selector matches.
#[derive(Default)]
struct Matched {
    sure: HashSet<HostId>,
    /// Hosts whose facts decide the match, and have not been gathered.
    unsure: HashSet<HostId>,
}

impl Matched {
    fn may_hold(&self, host: HostId) -> bool {
        self.sure.contains(&host) || self.unsure.contains(&host)
    }
}

struct Filters {
    only: Option<Matched>,
    skip: Matched,
}

impl Filters {
    fn keeps(&self, host: HostId) -> bool {
        self.only.as_ref().is_none_or(|only| only.may_hold(host)) && !self.skip.sure.contains(&host)
    }

    fn is_unsure_of(&self, host: HostId) -> bool {
        self.skip.unsure.contains(&host)
            || self.only.as_ref().is_some_and(|only| !only.sure.contains(&host))
    }
}

impl Draft<'_> {
    /// Refuses a selector that is easily misread, unless it comes from a saved plan or a resumed run.
    pub(super) fn check_selectors(&mut self) {
        let CompileOptions { only, pinned, was_accepted, .. } = self.options;
        if *was_accepted {
            return;
        }
        let mut checked = vec![if pinned.is_some() { Ok(()) } else { Selector::check_list(only) }];
        for (&step, text) in &self.targets {
            let is_pinned = pinned.is_some_and(|it| it.contains_key(&self.steps[step.index()].key));
            if let Some(text) = text.as_ref().filter(|_| !is_pinned) {
                checked.push(Selector::parse(text, Some(self.targets_span(step))).map(drop));
            }
        }
        for result in checked {
            self.hosts_known &= self.ok(result).is_some();
        }
    }

    fn targets_span(&self, step: StepId) -> &Span {
        let written = self.written(step);
        written.targets.as_ref().map_or(&written.step.span, |arg| arg.span())
    }

    pub(super) fn select_hosts(&mut self) {
        if !self.hosts_known {
            return;
        }
        let options = self.options;
        let only = (!options.only.is_empty()).then(|| self.any_of(&options.only, "--only"));
        let filters = Filters { only, skip: self.any_of(&options.skip, "--skip") };
        if !self.hosts_known {
            return;
        }
        let mut tasks = 0;
        for step in self.graph.ids() {
            self.graph[step].hosts = match self.graph[step].parent {
                _ if Some(step) == self.finally => [self.inventory.localhost()].into(),
                Some(parent) if !self.graph[step].own_targets => self.graph[parent].hosts.clone(),
                _ => {
                    let hosts = self.own_hosts(step, &filters);
                    self.hosts_known &= hosts.is_some();
                    hosts.unwrap_or_default().into()
                }
            };
            let node = &self.graph[step];
            tasks += if node.group.is_none() { node.hosts.len() } else { 0 };
            if tasks > MAX_TASKS {
                self.problems.push(too_many_tasks(&self.steps[step.index()].span));
                self.hosts_known = false;
                break;
            }
        }
        self.undecided.sort_unstable();
        self.undecided.dedup();
    }

    pub(super) fn all_hosts(&self) -> Vec<HostId> {
        let owners =
            self.graph.ids().filter(|&step| self.graph[step].own_targets && !self.in_finally(step));
        let hosts: BTreeSet<HostId> =
            owners.flat_map(|step| self.graph[step].hosts.iter().copied()).collect();
        hosts.into_iter().collect()
    }

    fn any_of(&mut self, arguments: &[String], flag: &str) -> Matched {
        if arguments.is_empty() {
            return Matched::default();
        }
        let is_stored = self.options.was_accepted || self.options.pinned.is_some();
        let parse = if is_stored { Selector::parse_leniently } else { Selector::parse };
        let selectors: Result<Vec<_>, _> = arguments.iter().map(|text| parse(text, None)).collect();
        let matched = selectors.map(Selector::union).and_then(|any| match self.options.pinned {
            Some(_) => self.matched(&any.without_missing(&self.inventory)),
            None => self.matched(&any),
        });
        let matched = self.ok(matched.map_err(|mut problem| {
            problem.message = format!("{flag}: {}", problem.message);
            problem
        }));
        self.hosts_known &= matched.is_some();
        matched.unwrap_or_default()
    }

    fn matched(&mut self, selector: &Selector) -> Result<Matched, Diagnostic> {
        let selection = selector.select(&self.inventory)?;
        let (mut hosts, mut unsure) = (selection.hosts, selection.undecided);
        if !unsure.is_empty() {
            let needs = selector.needs_facts();
            self.fact_needs.system |= needs.system;
            self.fact_needs.facter |= needs.facter;
            self.fact_needs.classes |= needs.classes;
            if let Some(facts) = self.options.facts {
                hosts = selector.decide(&self.inventory, facts)?;
                unsure.retain(|&host| facts(host).is_none());
            }
        }
        let unsure: HashSet<HostId> = unsure.into_iter().collect();
        Ok(Matched {
            sure: hosts.into_iter().filter(|host| !unsure.contains(host)).collect(),
            unsure,
        })
    }

    /// Returns `None` if an error or a missing param keeps the hosts from being selected.
    fn own_hosts(&mut self, step: StepId, filters: &Filters) -> Option<Vec<HostId>> {
        let key = &self.steps[step.index()].key;
        if let Some(names) = self.options.pinned.and_then(|pinned| pinned.get(key)) {
            let hosts: BTreeSet<HostId> =
                names.iter().filter_map(|name| self.inventory.find(name)).collect();
            return Some(hosts.into_iter().collect());
        }
        let span = self.targets_span(step).clone();
        let text = match self.targets.get(&step) {
            Some(text) => text.clone()?,
            None if self.options.included => "all".to_owned(),
            None => {
                let help = "add `targets: all`, or the name of a group, at the top";
                let problem =
                    Diagnostic::error("plan::no_targets", "the plan names no hosts to run on");
                return self.ok(Err(problem.at(&span, "").help(help)));
            }
        };
        let selector = self.ok(Selector::parse_leniently(&text, Some(&span)))?;
        let matched = self.matched(&selector);
        let Matched { sure, unsure } = self.ok(matched)?;

        // `--only` and `--skip` ignore the controller where the selector names it, but not where it is one host of a
        // group.
        let localhost = self.inventory.localhost();
        let in_name = |c: char| c.is_alphanumeric() || "-_.".contains(c);
        let names_localhost = text.split(|c| !in_name(c)).any(|word| word == "localhost");
        let only_one = sure.len() + unsure.len() == 1;
        let is_exempt = |host| host == localhost && (names_localhost || only_one);

        let mut selected: Vec<HostId> = sure.iter().chain(&unsure).copied().collect();
        selected.sort_unstable();
        let kept: Vec<HostId> = selected
            .iter()
            .copied()
            .filter(|&host| is_exempt(host) || filters.keeps(host))
            .collect();
        if self.graph[step].excluded {
            return Some(kept.into_iter().filter(|host| sure.contains(host)).collect());
        }
        let is_unsure = |&host: &HostId| {
            unsure.contains(&host) || !is_exempt(host) && filters.is_unsure_of(host)
        };
        self.undecided.extend(kept.iter().copied().filter(is_unsure));
        if self.options.allow_no_hosts {
            return Some(kept);
        }
        if selected.is_empty() && step == Graph::ROOT {
            let problem = selector.nothing_selected(&self.inventory);
            return self.ok(Err(problem.at(&span, "the plan is left with no host")));
        }
        if kept.is_empty() && !selected.is_empty() {
            return self.ok(Err(self.filtered_away(step, &selected, &span)));
        }
        Some(kept)
    }

    fn filtered_away(&self, step: StepId, selected: &[HostId], span: &Span) -> Diagnostic {
        let label = format!(
            "this selects {}",
            fold(selected.iter().map(|&host| self.inventory.name(host)))
        );
        if step == Graph::ROOT {
            return Diagnostic::error(
                "plan::no_hosts",
                "`--only` and `--skip` leave the plan with no host",
            )
            .at(span, label)
            .help("they choose among the plan's `targets`, and never add to them");
        }
        let step = &self.steps[step.index()];
        let message = format!("`--only` and `--skip` leave the step `{}` with no host", step.title);
        Diagnostic::error("plan::step_left_without_hosts", message).at(span, label).help(format!(
            "keep one of them, or leave the step out with `--skip-steps {}`",
            step.key
        ))
    }
}
