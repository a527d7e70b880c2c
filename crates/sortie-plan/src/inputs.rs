//! Finds what decides a step's effect besides its own text, so that a resume can tell when that has changed.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use sortie_inventory::VarReads;
use sortie_syntax::{Reference, value};

use crate::resolve::effective_keys;
use crate::step_ids::digest;
use crate::uses::{Role, path_of};
use crate::{Action, Param, Program, ScopeId, SourceKind, StepId};

/// The name of the input that stands for the steps of a plan with its own inventory.
pub const INCLUDED_STEPS: &str = "plan";

/// The name of the input that stands for a `template` step's own keys. Its fingerprint also covers the vars that its file
/// reads, and so changes when the run makes or deletes that file.
pub const OWN_KEYS: &str = "keys";

#[derive(Debug, Default)]
pub struct StepInputs {
    /// A text that changes with each inherited setting, var and param of an included plan, by name. It holds no value
    /// that the plan's files don't.
    pub definitions: BTreeMap<String, String>,
    /// What the step reads of the inventory, such as `host.vars.port`, `host.groups` or `hosts('db')`.
    pub variables: BTreeSet<String>,
    /// The same for its `foreach`, whose items a resume can also check one by one.
    pub list_variables: BTreeSet<String>,
    /// The steps whose results it reads, each with whether it may read those of other hosts.
    pub results: BTreeSet<(StepId, bool)>,
    /// Those of them that its `foreach` reads.
    pub list_results: BTreeSet<(StepId, bool)>,
}

impl Program {
    pub fn inputs(&self, id: StepId) -> StepInputs {
        let mut search = Search { program: self, step: id, found: StepInputs::default() };
        let (step, scope) = (&self[id], self[id].scope);
        let written = &self[scope].plan.steps[step.written];
        let uses = &written.uses;
        let reads = |wanted: fn(Role) -> bool| {
            uses.iter().filter(move |used| wanted(used.role)).flat_map(|used| &used.reads)
        };
        search.follow(scope, reads(|role| role == Role::Items));
        search.found.list_variables = std::mem::take(&mut search.found.variables);
        search.found.list_results = search.found.results.clone();
        search.follow(scope, reads(|role| role != Role::Items && role.decides_effect()));
        let template = step.action.seen_template();
        let hidden = template.map(|template| self.reads_of(id, template)).unwrap_or_default();
        let mut paths: Vec<_> = hidden.iter().map(path_of).collect();
        if step.action.has_unseen_template() {
            let vars = self[scope].plan.visible_vars(step.vars).map(|(key, _)| vec!["vars", key]);
            paths.extend(vars.chain([vec!["params"], vec!["host", "vars"]]));
        }
        // What a template reads without naming it can't make the step wait for a result.
        let results = search.found.results.clone();
        search.follow_paths(scope, paths);
        search.found.results = results;
        if let Some(template) = template.filter(|it| it.has_includes()) {
            let texts: String =
                template.included().iter().map(|(_, source)| source.text()).collect();
            search.define("template.includes".to_owned(), &texts);
        }
        // Limits and retries may change freely, but a step may have failed because of a result that they read.
        let effect = (search.found.definitions.clone(), search.found.variables.clone());
        search.follow(scope, reads(|role| matches!(role, Role::Retry | Role::Slot)));
        (search.found.definitions, search.found.variables) = effect;

        if matches!(step.action.local_source(), Some((_, SourceKind::Template))) {
            search.define(OWN_KEYS.to_owned(), &digest(effective_keys(written)));
        }
        if step.uses_settings() {
            search.add_inherited();
        }
        if let Action::PlanWithInventory { plan, with, .. } = &step.action {
            for (name, param) in plan.params.iter().filter(|(name, _)| !with.contains_key(*name)) {
                search.define(format!("params.{name}"), &default_of(param));
            }
            let mut programs = Vec::from_iter(self.later.get(&id));
            while let Some(inner) = programs.pop() {
                for step in inner.graph.ids() {
                    search.define(INCLUDED_STEPS.to_owned(), &inner[step].fingerprint);
                    programs.extend(inner.later.get(&step));
                }
            }
        }
        search.found
    }
}

struct Search<'a> {
    program: &'a Program,
    step: StepId,
    found: StepInputs,
}

impl<'a> Search<'a> {
    fn define(&mut self, name: String, text: &str) {
        self.found.definitions.entry(name).or_default().push_str(text);
    }

    /// A definition must give the same input however many templates read it.
    fn define_once(&mut self, name: String, text: &str) {
        if !self.found.definitions.get(&name).is_some_and(|known| known.contains(text)) {
            self.define(name, text);
        }
    }

    fn add_inherited(&mut self) {
        let program = self.program;
        for key in ["env", "sudo", "cwd", "shell", "delegate"] {
            for outer in program.graph.lineage(self.step) {
                let step = &program[outer];
                let written = &program[step.scope].plan.steps[step.written];
                let Some(node) = written.node.get(key) else { continue };
                let references = step.settings.references(key);
                if outer != self.step {
                    self.define(key.to_owned(), &digest([(key, node)]));
                    let reads = program.with_var_keys(outer, references);
                    self.follow_paths(step.scope, reads.iter().map(path_of));
                }
                // Variables add up, and a template may give none. Anything else hides what is further out.
                if key != "env" && references.is_empty() && !node.is_null() {
                    break;
                }
            }
        }
    }

    fn follow(&mut self, scope: ScopeId, references: impl IntoIterator<Item = &'a Reference>) {
        self.follow_paths(scope, references.into_iter().map(path_of));
    }

    /// Notes what `paths` read, directly or through vars and params.
    fn follow_paths<'p>(&mut self, scope: ScopeId, paths: impl IntoIterator<Item = Vec<&'p str>>)
    where
        'a: 'p,
    {
        let program = self.program;
        let mut pending: Vec<_> = paths.into_iter().map(|it| (scope, it)).collect();
        let mut seen = HashSet::new();
        while let Some((id, path)) = pending.pop() {
            let scope = &program[id];
            let mut is_new = |kind: &str, name: &str| {
                path.get(1).is_none_or(|read| *read == name)
                    && seen.insert((id, format!("{kind}.{name}")))
            };
            match path[..] {
                ["vars", ..] => {
                    let vars =
                        scope.plan.vars.iter().filter(|(_, var)| path.len() > 1 || var.owner == 0);
                    for (_, var) in vars.filter(|(key, _)| is_new("vars", key)) {
                        self.define_once(var.label.clone(), &digest([("", &var.node)]));
                        pending.extend(var.reads.iter().map(|it| (id, path_of(it))));
                    }
                }
                // The run's own params are recorded, so they can't change.
                ["params", ..] if id != ScopeId::ROOT => {
                    let includer = &program[scope.root];
                    let written = &program[includer.scope].plan.steps[includer.written];
                    for (name, param) in
                        scope.plan.params.iter().filter(|it| is_new("params", it.0))
                    {
                        let given = written.node.get("with").and_then(|with| with.get(name));
                        let reads =
                            written.include.iter().filter_map(|it| it.reads.get(name)).flatten();
                        pending.extend(reads.map(|it| (includer.scope, path_of(it))));
                        let text = given.map_or_else(|| default_of(param), |it| digest([("", it)]));
                        self.define_once(format!("params.{name}"), &text);
                    }
                }
                ["steps", name, ref rest @ ..] => {
                    let Some(target) = scope.step(name) else { continue };
                    let same_hosts = program.graph[target].hosts == program.graph[self.step].hosts;
                    self.found
                        .results
                        .insert((target, rest.first() == Some(&"hosts") || !same_hosts));
                }
                ["host", "name", ..] => {}
                ["hosts", selector, ..] => {
                    _ = self.found.variables.insert(format!("hosts('{selector}')"))
                }
                ["host", "vars", name, ref rest @ ..] => {
                    self.add_variable(id, name, rest.first().copied())
                }
                ["host" | "hosts", ..] => {
                    self.found.variables.insert(path[..2.min(path.len())].join("."));
                    if matches!(path[..], ["host"] | ["host", "vars"]) {
                        scope.defaults.names().for_each(|name| self.add_default(id, name));
                    }
                }
                _ => {}
            }
        }
    }

    /// Notes an inventory variable, and all that it reads.
    fn add_variable(&mut self, scope: ScopeId, name: &str, key: Option<&str>) {
        let own = VarReads::of(name, key);
        let reads = self.program.inventory.reads(own, &self.program[scope].defaults);
        for (name, key) in &reads.paths {
            self.add_default(scope, name);
            self.found.variables.insert(match (name.as_str(), key) {
                ("inventory_hostname" | "inventory_hostname_short", _) => continue,
                ("group_names", _) => "host.groups".to_owned(),
                ("groups", Some(group)) if self.program.inventory.members(group).is_some() => {
                    format!("hosts('{group}')")
                }
                ("groups" | "hostvars", _) => "hosts".to_owned(),
                _ => format!("host.vars.{name}"),
            });
        }
        self.found.variables.extend(reads.unnamed.names.then(|| "host.vars".to_owned()));
    }

    fn add_default(&mut self, scope: ScopeId, name: &str) {
        let text = self.program.inventory.describe_default(name, &self.program[scope].defaults);
        self.found.definitions.extend(text.map(|text| (format!("defaults.{name}"), text)));
    }
}

fn default_of(param: &Param) -> String {
    param.default.as_ref().map(|default| value::to_json(default).to_string()).unwrap_or_default()
}
