//! Finds the steps and the hosts that a test file names.

use std::collections::BTreeSet;
use std::sync::Arc;

use sortie_inventory::{Inventory, InventorySource, LoadOptions, Selector};
use sortie_plan::test_file::{Expectation, Hosts, Name};
use sortie_plan::{Action, Graph, HostId, Program, Section, Step, StepId};
use sortie_syntax::{Diagnostic, Diagnostics};

pub(crate) type HostSet = BTreeSet<Arc<str>>;
/// An expectation whose steps and hosts have been found.
pub(crate) type Expected = Expectation<Found, HostSet>;

/// A step of the plan, or of a plan that it includes with an inventory of its own.
#[derive(Clone)]
pub(crate) struct Found {
    /// The key that events have.
    pub key: Arc<str>,
    program: Arc<Program>,
    pub id: StepId,
    /// Only the run knows the step's hosts.
    pub is_later: bool,
    /// It is in an `on_failure`, an `always` or the `finally`.
    pub cleans_up: bool,
}

impl Found {
    pub fn step(&self) -> &Step {
        &self.program[self.id]
    }

    pub fn is_group(&self) -> bool {
        self.program.graph[self.id].group.is_some()
    }

    /// The keys of the step itself, or of the actions that a group runs if nothing fails.
    pub fn actions(&self) -> impl Iterator<Item = (String, &Step)> {
        let (graph, prefix) =
            (&self.program.graph, &self.key[..self.key.len() - self.step().key.len()]);
        let is_usual = move |step: &StepId| {
            let mut below = graph.lineage(*step).take_while(|&it| it != self.id);
            graph[*step].group.is_none() && below.all(|it| graph[it].section == Section::Steps)
        };
        let steps = graph.inside(self.id).filter(is_usual).map(|step| &self.program[step]);
        steps.map(move |step| (format!("{prefix}{}", step.key), step))
    }

    pub fn can_fail(&self) -> bool {
        !self.is_group()
            && !matches!(self.step().action, Action::Print(_) | Action::PlanWithInventory { .. })
    }

    /// How many loops the step is in, its own included.
    pub fn loop_depth(&self) -> usize {
        self.program.graph.loop_depth(self.id)
    }

    /// How many loops hold both steps.
    pub fn loops_shared_with(&self, other: &Self) -> usize {
        let graph = &self.program.graph;
        let holds_other = |group| {
            Arc::ptr_eq(&self.program, &other.program)
                && graph.lineage(other.id).any(|it| it == group)
        };
        graph.lineage(self.id).filter(|&it| graph[it].foreach.is_some() && holds_other(it)).count()
    }

    pub fn hosts(&self) -> HostSet {
        names_of(&self.program.inventory, &self.program.graph[self.id].hosts)
    }
}

pub(crate) struct Names {
    program: Arc<Program>,
    pub steps: Vec<Found>,
}

fn names_of(inventory: &Inventory, hosts: &[HostId]) -> HostSet {
    hosts.iter().map(|&host| inventory.name(host).into()).collect()
}

fn list(program: &Arc<Program>, outer: Option<&Found>, steps: &mut Vec<Found>) {
    let (graph, prefix) = (&program.graph, outer.map(|it| format!("{}/", it.key)));
    for id in graph.ids().filter(|&id| id != Graph::ROOT) {
        let cleans_up = |it| graph[it].section != Section::Steps || Some(it) == program.finally;
        let found = Found {
            key: format!("{}{}", prefix.as_deref().unwrap_or_default(), program[id].key).into(),
            program: program.clone(),
            id,
            is_later: outer.is_some(),
            cleans_up: outer.is_some_and(|it| it.cleans_up) || graph.lineage(id).any(cleans_up),
        };
        steps.push(found.clone());
        program.later.get(&id).inspect(|later| list(later, Some(&found), steps));
    }
}

impl Names {
    pub fn of(program: &Arc<Program>) -> Self {
        let mut steps = Vec::new();
        list(program, None, &mut steps);
        Self { program: program.clone(), steps }
    }

    /// A step is named by its key, by its `name`, or by the end of its key.
    pub fn step(&self, Name { value: name, span }: &Name) -> Result<Found, Diagnostic> {
        let end = format!("/{name}");
        let ways: [&dyn Fn(&Found) -> bool; 3] = [
            &|it| *it.key == **name,
            &|it| it.step().name.as_ref() == Some(name) && it.step().implied.is_none(),
            &|it| it.key.ends_with(&end),
        ];
        let matches = ways.map(|way| Vec::from_iter(self.steps.iter().filter(|it| way(it))));
        match matches.iter().find(|found| !found.is_empty()).map(Vec::as_slice) {
            Some(&[only]) => Ok(only.clone()),
            Some(several) => {
                let keys = Vec::from_iter(several.iter().map(|it| format!("`{}`", it.key)));
                Err(Diagnostic::error("test::step", format!("several steps are called `{name}`"))
                    .at(span, "")
                    .help(format!("write one of {}", keys.join(", "))))
            }
            None => {
                let names = self.steps.iter().filter_map(|it| it.step().name.as_deref());
                Err(Diagnostic::error("test::step", format!("the plan has no step `{name}`"))
                    .at(span, "")
                    .help("name a step by its `id` or its `name`")
                    .suggesting(name, self.steps.iter().map(|it| &*it.key).chain(names)))
            }
        }
    }

    /// `all` stands for the hosts of the step, or else of the plan.
    pub fn hosts(&self, hosts: &Hosts, step: Option<&Found>) -> Result<HostSet, Diagnostic> {
        let mut all = HostSet::new();
        for selector in &hosts.value {
            all.extend(match step {
                Some(step) if step.is_later => listed(selector)?,
                Some(step) => self.of_step(selector, step)?,
                None if selector.value == "all" => self.own_hosts(),
                None => self.select(selector)?,
            });
        }
        Ok(all)
    }

    pub fn own_hosts(&self) -> HostSet {
        names_of(&self.program.inventory, &self.program.hosts)
    }

    fn of_step(&self, selector: &Name, step: &Found) -> Result<HostSet, Diagnostic> {
        let own = step.hosts();
        let selected = if selector.value == "all" { own.clone() } else { self.select(selector)? };
        if selected.is_disjoint(&own) {
            let message = format!("`{}` is none of the hosts of `{}`", selector.value, step.key);
            return Err(Diagnostic::error("test::hosts", message)
                .at(&selector.span, "")
                .help("a step with `delegate` belongs to the host that it works for"));
        }
        Ok(selected)
    }

    fn select(&self, Name { value, span }: &Name) -> Result<HostSet, Diagnostic> {
        let (selector, inventory) = (Selector::parse(value, Some(span))?, &self.program.inventory);
        if selector.needs_facts().any() {
            let message = "a test names hosts by name, group or variable, and not by facts";
            return Err(Diagnostic::error("test::hosts", message).at(span, ""));
        }
        let hosts = selector.select(inventory)?.hosts;
        if hosts.is_empty() {
            return Err(selector.nothing_selected(inventory));
        }
        Ok(names_of(inventory, &hosts))
    }
}

/// The hosts of an inventory that a step makes can be named only as `-H` names them.
fn listed(Name { value, span }: &Name) -> Result<HostSet, Diagnostic> {
    let inventory =
        Inventory::load(&[InventorySource::Hosts(value.clone())], &LoadOptions::default());
    let inventory = inventory.map_err(|error| Diagnostics::into_first(error).at(span, ""))?;
    Ok(names_of(&inventory, inventory.all()))
}
