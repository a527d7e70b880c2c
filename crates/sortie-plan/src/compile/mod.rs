//! Joins a plan with its params and an inventory.

mod ahead;
mod constants;
mod filter;
mod flatten;
mod hosts;
mod included_targets;
mod preflight;
mod titles;
mod variables;

use std::collections::BTreeMap;
use std::sync::Arc;

use sortie_inventory::{FactNeeds, Inventory};
use sortie_syntax::{Diagnostic, DiagnosticKind, Diagnostics, Span, Value};

use crate::context::undecided;
use crate::model::written::Written;
use crate::params::bind_given;
use crate::parse::in_reading_order;
use crate::uses::{Role, Use};
use crate::{
    Action, Amount, Given, Graph, HostId, Params, Plan, Program, Scope, ScopeId, Step, StepId,
};

const MAX_TASKS: usize = 10_000_000;

fn too_many_tasks(span: &Span) -> Diagnostic {
    let message = format!("the run would have more than {} million tasks", MAX_TASKS / 1_000_000);
    Diagnostic::error("plan::too_large", message)
        .at(span, "")
        .help("a task is one step or item on one host: run on fewer hosts at a time")
}

#[derive(Clone, Default)]
pub struct CompileOptions<'a> {
    /// Selectors. A host stays if any in `only` selects it, and none in `skip`.
    pub only: Vec<String>,
    pub skip: Vec<String>,
    /// Each entry is a step's key or its `name`.
    pub steps: Vec<String>,
    pub skip_steps: Vec<String>,
    pub tags: Vec<String>,
    /// Replaces the plan's own `max_failures`.
    pub max_failures: Option<Amount>,
    /// Returns the facts of the hosts that were `undecided` in a first compilation. A host without facts stays selected
    /// and undecided.
    pub facts: Option<&'a dyn Fn(HostId) -> Option<Value>>,
    /// For a resume: the host names of each step, by step key ("" is the plan). They replace its selector, `only` and
    /// `skip`. The inventory has an id for each name, even for a host that has been removed. Other steps use `only` and
    /// `skip`, where the name of a removed host is then not an error.
    pub pinned: Option<&'a BTreeMap<String, Vec<String>>>,
    /// Set for a plan included with `inventory`. It runs on `all`. Its header is ignored, as for any included plan, but
    /// its own limits apply.
    pub included: bool,
    /// The plan has compiled before, as a saved plan has, so a selector that is easily misread is still accepted.
    pub was_accepted: bool,
    /// The program only lists its hosts, so having none is not an error.
    pub allow_no_hosts: bool,
}

pub fn compile(
    plan: &Arc<Plan>,
    params: &Params,
    inventory: &Arc<Inventory>,
    options: &CompileOptions,
) -> Result<Arc<Program>, Diagnostics> {
    let (program, problems) = build(plan, params, Some(inventory), options);
    if problems.has_errors() { Err(problems) } else { Ok(program) }
}

/// Checks all that it can when required params or the inventory are missing, and returns both errors and warnings. A
/// plan with no `targets` passes, since another plan may include it.
pub fn check(
    plan: &Arc<Plan>,
    given: &[(String, Given)],
    inventory: Option<&Arc<Inventory>>,
) -> Diagnostics {
    let mut problems = plan.ambiguities.clone();
    let mut params = bind_given(&plan.params, given, &mut problems);
    for name in plan.params.keys() {
        params.entry(name.clone()).or_insert_with(|| undecided("a param"));
    }
    let inventory = inventory.filter(|_| plan.has_targets());
    problems.extend(build(plan, &params, inventory, &CompileOptions::default()).1);
    problems.extend(plan.warnings.clone());
    in_reading_order(problems)
}

/// Compiles a program with no hosts, ignoring errors in its steps. It serves to report a run that could not start, or
/// to list the steps before their hosts are chosen. `included` is as in [`CompileOptions`].
pub fn compile_hostless(plan: &Arc<Plan>, params: &Params, included: bool) -> Arc<Program> {
    build(plan, params, None, &CompileOptions { included, ..CompileOptions::default() }).0
}

fn build(
    plan: &Arc<Plan>,
    params: &Params,
    inventory: Option<&Arc<Inventory>>,
    options: &CompileOptions,
) -> (Arc<Program>, Diagnostics) {
    let mut draft = Draft {
        options,
        inventory: inventory.cloned().unwrap_or_else(|| Arc::new(Inventory::empty())),
        hosts_known: inventory.is_some(),
        graph: Graph::default(),
        steps: Vec::with_capacity(plan.size),
        written_at: Vec::new(),
        scopes: Vec::new(),
        targets: BTreeMap::new(),
        finally: None,
        undecided: Vec::new(),
        fact_needs: FactNeeds::default(),
        problems: Diagnostics::new(),
    };
    draft.flatten(plan, params);
    draft.filter_steps();
    draft.check_selectors();
    draft.select_hosts();
    draft.check_included_targets();
    draft.mark_sendable_ahead();
    let later = draft.check_later_plans();

    let hosts = draft.all_hosts();
    draft.check_vaults(&hosts);
    let Draft { graph, steps, scopes, inventory, written_at, mut problems, .. } = draft;
    let mut warnings = plan.warnings.clone();
    warnings.extend(inventory.warnings().clone());
    let program = Arc::new(Program {
        graph: Arc::new(graph),
        steps,
        scopes,
        finally: draft.finally,
        inventory,
        hosts,
        undecided: draft.undecided,
        targets: draft.targets.into_iter().filter_map(|(step, text)| Some((step, text?))).collect(),
        later,
        fact_needs: draft.fact_needs,
        skip_unreachable: plan.skip_unreachable && !options.included,
        notify: if options.included { Vec::new() } else { plan.notify.clone() },
        warnings,
    });
    preflight::run(&program, &written_at, draft.hosts_known, &mut problems);
    let titles = titles::filled(&program);
    let mut program = Arc::unwrap_or_clone(program);
    for (step, title) in titles {
        program.steps[step.index()].title = title;
    }
    let problems = program.inventory.hide_passwords_in(problems);
    (Arc::new(program), in_reading_order(problems))
}

/// A program that is being compiled. Each pass is a method, in a module of its own.
struct Draft<'a> {
    options: &'a CompileOptions<'a>,
    inventory: Arc<Inventory>,
    /// False without an inventory, or once the hosts of some step could not be selected.
    hosts_known: bool,
    graph: Graph,
    steps: Vec<Step>,
    /// Indexed by [`StepId`].
    written_at: Vec<WrittenAt>,
    scopes: Vec<Scope>,
    /// The selector of each step that has one, or `None` if it could not be rendered.
    targets: BTreeMap<StepId, Option<String>>,
    finally: Option<StepId>,
    undecided: Vec<HostId>,
    fact_needs: FactNeeds,
    problems: Diagnostics,
}

/// Where a step of the program is written.
#[derive(Clone)]
struct WrittenAt {
    plan: Arc<Plan>,
    index: usize,
}

impl WrittenAt {
    fn written(&self) -> &Written {
        &self.plan.steps[self.index]
    }
}

/// The templates that a plan evaluates after its steps, for `role`.
fn closing_uses(plan: &Plan, role: Role) -> impl Iterator<Item = &Use> {
    plan.steps[0].uses.iter().filter(move |used| used.role == role)
}

impl Draft<'_> {
    /// Reports an error, unless it only says that `check` lacks a param.
    fn ok<T>(&mut self, result: Result<T, Diagnostic>) -> Option<T> {
        let report = |problem: Diagnostic| {
            self.problems.extend(
                Some(problem).filter(|problem| problem.kind != DiagnosticKind::DecidedAtRunTime),
            );
        };
        result.map_err(report).ok()
    }

    fn written(&self, step: StepId) -> &Written {
        self.written_at[step.index()].written()
    }

    fn scope_ids(&self) -> impl Iterator<Item = ScopeId> + use<> {
        (0..self.scopes.len() as u32).map(ScopeId)
    }

    fn in_finally(&self, step: StepId) -> bool {
        self.finally.is_some_and(|finally| step >= finally)
    }

    /// Checks, as far as is possible now, the plans that are compiled only when the run reaches them.
    fn check_later_plans(&mut self) -> BTreeMap<StepId, Arc<Program>> {
        let mut later = BTreeMap::new();
        for step in self.graph.ids().filter(|&step| !self.graph[step].excluded) {
            let Action::PlanWithInventory { plan, with, .. } = &self.steps[step.index()].action
            else {
                continue;
            };
            let param = |(name, param): (&String, &crate::Param)| {
                let value = match with.get(name) {
                    Some(data) => {
                        data.as_literal().and_then(|value| param.accept(name, value).ok())
                    }
                    None => param.default.clone(),
                };
                (name.clone(), value.unwrap_or_else(|| undecided("a param")))
            };
            let options = CompileOptions { included: true, ..CompileOptions::default() };
            let (program, problems) =
                build(plan, &plan.params.iter().map(param).collect(), None, &options);
            // A step may make the file before the plan is reached.
            self.problems
                .extend(problems.into_iter().filter(|p| p.kind != DiagnosticKind::MissingFile));
            later.insert(step, program);
        }
        later
    }
}
