//! Joins a plan with its params and an inventory.

mod ahead;
mod constants;
mod filter;
mod flatten;
mod hosts;
mod included_targets;
mod preflight;
mod titles;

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
    /// One name each: a step's key or its `name`.
    pub steps: Vec<String>,
    pub skip_steps: Vec<String>,
    pub tags: Vec<String>,
    /// Replaces the plan's.
    pub max_failures: Option<Amount>,
    /// Facts of the hosts that were `undecided` in a first compilation. A host that it knows
    /// nothing of stays selected and undecided.
    pub facts: Option<&'a dyn Fn(HostId) -> Option<Value>>,
    /// By step key ("" is the plan): the host names to use in place of its selector and of `only`
    /// and `skip`. For a resume, whose inventory has an id for each, also for those that have departed.
    /// Other steps go by `only` and `skip`, in which a name that has left is then no error.
    pub pinned: Option<&'a BTreeMap<String, Vec<String>>>,
    /// For a plan included with `inventory`: it runs on `all`, and its header is ignored as for any
    /// included plan, but its own limits hold.
    pub included: bool,
    /// It has compiled before, as a saved plan has, so a selector that is easily misread keeps its meaning.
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

/// All that can be checked when required params or the inventory are missing: errors and warnings
/// together. A plan with no `targets` passes, since another may include it.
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

/// A program with no hosts, whatever is wrong with its steps: to tell of a run that could not start,
/// or to know the steps before their hosts are chosen. `included` is as in [`CompileOptions`].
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
        origins: Vec::new(),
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
    let Draft { graph, steps, scopes, inventory, origins, mut problems, .. } = draft;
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
    preflight::run(&program, &origins, draft.hosts_known, &mut problems);
    let titles = titles::filled(&program);
    let mut program = Arc::unwrap_or_clone(program);
    for (step, title) in titles {
        program.steps[step.index()].title = title;
    }
    let problems = program.inventory.hide_passwords_in(problems);
    (Arc::new(program), in_reading_order(problems))
}

/// A program in the making. Each pass is a method, in a module of its own.
struct Draft<'a> {
    options: &'a CompileOptions<'a>,
    inventory: Arc<Inventory>,
    /// False without an inventory, and once some step's hosts could not be selected.
    hosts_known: bool,
    graph: Graph,
    steps: Vec<Step>,
    /// By step.
    origins: Vec<Origin>,
    scopes: Vec<Scope>,
    /// The selector of each step that has one; none where it could not be rendered.
    targets: BTreeMap<StepId, Option<String>>,
    finally: Option<StepId>,
    undecided: Vec<HostId>,
    fact_needs: FactNeeds,
    problems: Diagnostics,
}

/// Where a step of the program is written.
#[derive(Clone)]
struct Origin {
    plan: Arc<Plan>,
    index: usize,
}

impl Origin {
    fn written(&self) -> &Written {
        &self.plan.steps[self.index]
    }
}

/// The templates that a plan evaluates after its steps, for `role`.
fn closing_uses(plan: &Plan, role: Role) -> impl Iterator<Item = &Use> {
    plan.steps[0].uses.iter().filter(move |used| used.role == role)
}

impl Draft<'_> {
    /// Reports an error, unless it only says that a param is not known to `check`.
    fn ok<T>(&mut self, result: Result<T, Diagnostic>) -> Option<T> {
        let report = |problem: Diagnostic| {
            self.problems.extend(
                Some(problem).filter(|problem| problem.kind != DiagnosticKind::DecidedAtRunTime),
            );
        };
        result.map_err(report).ok()
    }

    fn written(&self, step: StepId) -> &Written {
        self.origins[step.index()].written()
    }

    fn scope_ids(&self) -> impl Iterator<Item = ScopeId> + use<> {
        (0..self.scopes.len() as u32).map(ScopeId)
    }

    fn in_finally(&self, step: StepId) -> bool {
        self.finally.is_some_and(|finally| step >= finally)
    }

    /// Plans that are compiled when they are reached are checked now as far as they can be.
    fn check_later_plans(&mut self) -> BTreeMap<StepId, Arc<Program>> {
        let mut later = BTreeMap::new();
        for step in self.graph.ids().filter(|&step| !self.graph[step].excluded) {
            let Action::PlanOn { plan, with, .. } = &self.steps[step.index()].action else {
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
