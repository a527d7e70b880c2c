//! A plan joined with its params and hosts.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap};
use std::ops::Index;
use std::path::PathBuf;
use std::sync::Arc;

use indexmap::IndexMap;
use sortie_inventory::{Defaults, FactNeeds, Inventory};
use sortie_syntax::{Data, Diagnostic, Diagnostics, Reference, Span, Value};

use crate::uses::{Dependence, variable_of};
use crate::{Action, Graph, HostId, Notify, Plan, ScopeId, Step, StepId, Var};

#[derive(Clone, Debug)]
pub struct Program {
    pub graph: Arc<Graph>,
    /// Indexed by [`StepId`], as in the graph.
    pub steps: Vec<Step>,
    /// Indexed by [`ScopeId`].
    pub scopes: Vec<Scope>,
    /// The group of `finally`, which is a second root and runs on localhost.
    pub finally: Option<StepId>,
    pub inventory: Arc<Inventory>,
    /// Every host of any step outside `finally`, in inventory order.
    pub hosts: Vec<HostId>,
    /// The hosts whose facts must decide whether a selector matches them.
    pub undecided: Vec<HostId>,
    /// The selector of each step that has its own.
    pub targets: BTreeMap<StepId, String>,
    /// The plan of each [`Action::PlanWithInventory`](crate::Action::PlanWithInventory), compiled without hosts.
    pub later: BTreeMap<StepId, Arc<Program>>,
    pub fact_needs: FactNeeds,
    pub skip_unreachable: bool,
    pub notify: Vec<Notify>,
    pub warnings: Diagnostics,
}

impl Program {
    /// The step that has this key.
    pub fn find(&self, key: &str) -> Option<StepId> {
        self.graph.ids().find(|&step| self[step].key == key)
    }

    /// The file that a group's steps are written in.
    pub fn scope_inside(&self, group: StepId) -> ScopeId {
        if let Action::Plan { scope } = self[group].action { scope } else { self[group].scope }
    }

    /// Checks the names of a template that is written in no plan, and is evaluated inside `group`.
    pub fn check_reads_inside(&self, group: StepId, reads: &[Reference]) -> Result<(), Diagnostic> {
        let scope = self.scope_inside(group);
        self[scope].plan.check_names(reads)?;
        for (_, read) in self.follow(scope, reads) {
            let [root, id, ..] = &read.path[..] else { continue };
            let Some(step) = self[scope].step(id).filter(|_| root == "steps") else { continue };
            let mut loops =
                self.graph.lineage(step).skip(1).filter(|&it| self.graph[it].foreach.is_some());
            if loops.any(|it| !self.graph.lineage(group).any(|outer| outer == it)) {
                let message = format!("`{id}` is inside a loop, so it has no one result here");
                return Err(Diagnostic::error("plan::unreadable_step", message).at(&read.span, ""));
            }
        }
        Ok(())
    }

    /// Replaces the name of each var in the reads of a template of `step` with a key for [`Plan::var`].
    pub fn with_var_keys<'a>(&self, step: StepId, reads: &'a [Reference]) -> Cow<'a, [Reference]> {
        self[self[step].scope].plan.with_var_keys(self[step].vars, reads)
    }

    /// The hosts of a resumed run that have left the inventory.
    pub fn departed_hosts(&self) -> impl Iterator<Item = &str> {
        let departed = self.hosts.iter().filter(|&&host| self.inventory.has_departed(host));
        departed.map(|&host| self.inventory.name(host))
    }

    /// The steps that read what `step` printed, and not only how it ended.
    pub fn output_readers(&self, step: StepId) -> impl Iterator<Item = OutputReader> {
        let scope = &self[self[step].scope];
        self[step].output_reads.iter().map(move |&(reader, all_hosts)| {
            let reader = scope.steps[reader].unwrap_or(scope.root);
            let same_hosts = Arc::ptr_eq(&self.graph[reader].hosts, &self.graph[step].hosts);
            OutputReader { step: reader, across_hosts: all_hosts || !same_hosts }
        })
    }
}

#[derive(Clone, Copy, Debug)]
pub struct OutputReader {
    pub step: StepId,
    /// The step may read the result of a host other than its own.
    pub across_hosts: bool,
}

/// One use of one plan file.
#[derive(Clone, Debug)]
pub struct Scope {
    pub plan: Arc<Plan>,
    /// The plan itself, or the step that includes the file.
    pub root: StepId,
    pub secrets: IndexMap<String, Secret>,
    pub outputs: IndexMap<String, Data>,
    /// Its own `defaults`, over those of the plans that include it.
    pub defaults: Defaults,
    /// The loop items that the inventory variables which it reads may read, by variable.
    pub(crate) item_reads: HashMap<String, Vec<Reference>>,
    pub(crate) params: IndexMap<String, Binding>,
    /// Where each of the file's steps is in the program.
    pub(crate) steps: Vec<Option<StepId>>,
}

impl Scope {
    /// The params that the including step evaluates for each host.
    pub fn arguments(&self) -> impl Iterator<Item = (&str, &Data)> {
        self.params.iter().filter_map(|(name, binding)| match binding {
            Binding::PerHost(data) => Some((name.as_str(), data)),
            Binding::Fixed(_) => None,
        })
    }

    /// The loop items that `reference` reads through the inventory's variables.
    pub(crate) fn items_behind(&self, reference: &Reference) -> &[Reference] {
        let name = variable_of(reference).filter(|_| !self.item_reads.is_empty());
        name.and_then(|name| self.item_reads.get(name)).map_or(&[], Vec::as_slice)
    }

    /// What a var's value depends on, now that the params and the inventory are known.
    pub(crate) fn dependence(&self, var: &Var) -> Dependence {
        let params_vary = var.reads_params && self.arguments().next().is_some();
        let reads_item = var.variables.iter().any(|name| self.item_reads.contains_key(name));
        if params_vary || reads_item { Dependence::Task } else { var.dependence }
    }

    /// The step that the file calls `id`.
    pub(crate) fn step(&self, id: &str) -> Option<StepId> {
        self.steps[*self.plan.ids.get(id)?]
    }
}

/// The value of a param in one scope.
#[derive(Clone, Debug)]
pub(crate) enum Binding {
    Fixed(Value),
    /// The value is evaluated in the context of the step that includes the file.
    PerHost(Data),
}

#[derive(Clone, Debug)]
pub struct Secret {
    pub from: SecretSource,
    /// The folder of the plan that declares the secret.
    pub folder: PathBuf,
    pub span: Span,
}

/// Where a secret is read from. Templates are rendered, and paths are absolute.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum SecretSource {
    Env(String),
    File(PathBuf),
    Command(String),
    Age(PathBuf),
}

impl Index<StepId> for Program {
    type Output = Step;

    fn index(&self, step: StepId) -> &Step {
        &self.steps[step.index()]
    }
}

impl Index<ScopeId> for Program {
    type Output = Scope;

    fn index(&self, scope: ScopeId) -> &Scope {
        &self.scopes[scope.index()]
    }
}
