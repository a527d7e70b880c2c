//! Evaluates every template that can be before the run, on the hosts that will evaluate it.

mod evaluate;
mod missing;
mod outside;
mod sameness;

use std::path::PathBuf;
use std::rc::Rc;
use std::sync::Arc;

use indexmap::IndexSet;
use sortie_syntax::{Diagnostic, Diagnostics, Reference, Text, Value};

use self::sameness::Sameness;
use super::{Origin, closing_uses};
use crate::context::undecided;
use crate::written::{Role, Use, root_of};
use crate::{
    Action, Contexts, DECIDED_AT_RUN_TIME, Decision, Graph, HostId, Item, Live, Offline, Program,
    ScopeId, Settings, StepId, decide,
};

pub(super) const MISSING_FILE: &str = "plan::missing_file";

const MAX_TASKS: usize = 10_000_000;

/// Like [`Offline`], but what a secret holds is not known either.
struct Unknowing;

impl Live for Unknowing {
    fn result(&self, step: StepId, host: HostId, items: &[u32]) -> Value {
        Offline.result(step, host, items)
    }

    fn facts(&self, host: HostId) -> Value {
        Offline.facts(host)
    }

    fn secret(&self, _: ScopeId, _: &str) -> Value {
        undecided("a secret")
    }

    fn run(&self) -> Value {
        Offline.run()
    }
}

/// A host that may reach a step, with the items of the loops round it. Visits whose items are the
/// same share them.
#[derive(Clone)]
struct Visit {
    host: HostId,
    items: Rc<[Item]>,
    /// It passed an `if` such as `steps.x.changed and 'db' in host.groups`, which only a run can
    /// decide but which may be there to keep this host away. What fails for it is not reported.
    doubtful: bool,
}

/// What `if` and `foreach` come to on a host.
#[derive(Clone)]
struct Passage {
    /// The items that each iteration sees; none where the step runs once.
    iterations: Option<Rc<[Rc<[Item]>]>>,
    doubtful: bool,
}

/// Where some templates stand.
#[derive(Clone, Copy)]
struct Place {
    step: StepId,
    scope: ScopeId,
}

struct Preflight<'a> {
    program: &'a Program,
    origins: &'a [Origin],
    contexts: Contexts,
    hosts_known: bool,
    sameness: Sameness,
    problems: &'a mut Diagnostics,
    files: IndexSet<PathBuf>,
    /// An earlier step may have made files on the controller.
    files_may_appear: bool,
    tasks: usize,
}

/// Reports what is bound to fail, and gives the local files that the steps send.
pub(super) fn run(
    program: &Arc<Program>,
    origins: &[Origin],
    hosts_known: bool,
    problems: &mut Diagnostics,
) -> Vec<PathBuf> {
    let mut preflight = Preflight {
        program,
        origins,
        contexts: Contexts::with_hosts(Arc::clone(program), Arc::new(Unknowing), hosts_known),
        hosts_known,
        sameness: Sameness::default(),
        problems,
        files: IndexSet::new(),
        files_may_appear: false,
        tasks: 0,
    };
    let graph = &program.graph;
    let actions = graph.ids().filter(|&step| graph[step].group.is_none());
    if preflight.count_tasks(Graph::ROOT, actions.map(|step| graph[step].hosts.len()).sum()) {
        preflight.tasks = 0;
        let controller =
            [Visit { host: program.inventory.localhost(), items: Rc::new([]), doubtful: false }];
        for root in std::iter::once(Graph::ROOT).chain(program.finally) {
            preflight.step(root, &controller);
        }
        let place = Place { step: Graph::ROOT, scope: ScopeId::ROOT };
        let notify = closing_uses(&program[ScopeId::ROOT].plan, Role::Notify);
        preflight.try_all(
            place,
            notify.filter(|_| !program.notify.is_empty()),
            controller.to_vec(),
        );
    }
    preflight.files.into_iter().collect()
}

impl<'a> Preflight<'a> {
    fn step(&mut self, id: StepId, arriving: &[Visit]) {
        let (program, origins) = (self.program, self.origins);
        let (node, step) = (&program.graph[id], &program[id]);
        if node.excluded || arriving.is_empty() || self.tasks > MAX_TASKS {
            return;
        }
        let place = Place { step: id, scope: step.scope };
        let uses = |roles: &'a [Role]| {
            origins[id.index()].written().uses.iter().filter(move |used| roles.contains(&used.role))
        };
        let mut visits = arriving.to_vec();
        if node.own_targets && self.hosts_known {
            // A host that facts may yet rule out is checked when they have not.
            let hosts =
                node.hosts.iter().filter(|host| program.undecided.binary_search(host).is_err());
            let doubtful = arriving.iter().all(|visit| visit.doubtful);
            visits = hosts.map(|&host| Visit { host, doubtful, ..arriving[0].clone() }).collect();
        }
        let (whole, each) =
            self.decide(place, uses(&[Role::Condition, Role::Items]).collect(), visits);
        if let Some(host) = step.lock.as_ref().and_then(|lock| lock.host.as_ref()) {
            self.check_delegate(place, host, &whole);
        }
        self.try_all(place, uses(&[Role::Slot]), whole);
        let each = self.try_all(place, uses(&[Role::Body, Role::Verdict, Role::Retry]), each);
        if let Some(delegate) = &step.settings.delegate {
            self.check_delegate(place, delegate, &each);
        }

        let Some(group) = &node.group else {
            self.try_inherited(id, &each);
            self.check_file(place, &each);
            self.files_may_appear |= self.may_make_local_files(id);
            self.count_tasks(id, each.len());
            return;
        };
        for &child in group.steps.iter().chain(&group.on_failure).chain(&group.always) {
            self.step(child, &each);
        }
        let scope = match step.action {
            Action::Plan { scope } => scope,
            _ if id == Graph::ROOT => ScopeId::ROOT,
            _ => return,
        };
        self.try_all(
            Place { step: id, scope },
            closing_uses(&program[scope].plan, Role::Output),
            each,
        );
    }

    /// False once there are too many.
    fn count_tasks(&mut self, step: StepId, more: usize) -> bool {
        let before = self.tasks;
        self.tasks = before.saturating_add(more);
        if before <= MAX_TASKS && self.tasks > MAX_TASKS {
            let message =
                format!("the run would have more than {} million tasks", MAX_TASKS / 1_000_000);
            self.problems.push(
                Diagnostic::error("plan::too_large", message)
                    .at(&self.program[step].span, "")
                    .help("a task is one step or item on one host: run on fewer hosts at a time"),
            );
        }
        self.tasks <= MAX_TASKS
    }

    /// Gives the visits that `if` does not rule out, and then one for each of their items.
    fn decide(
        &mut self,
        place: Place,
        uses: Vec<&Use>,
        visits: Vec<Visit>,
    ) -> (Vec<Visit>, Vec<Visit>) {
        if uses.is_empty() {
            return (visits.clone(), visits);
        }
        let step = &self.program[place.step];
        // An `if` that goes first may guard what the list reads.
        let first = if step.condition.is_some() { &uses[..1] } else { &uses[..] };
        let visits = self.require_names(place, first.iter().copied(), visits);
        let tests =
            uses.iter().filter(|used| used.role == Role::Condition).flat_map(|used| &used.reads);
        let may_keep_away =
            tests.map(root_of).any(|name| !["steps", "facts", "run", "vars"].contains(&name));
        let contexts = self.contexts.clone();
        let passages = self.evaluate(place, &uses, false, &visits, |site| {
            let with_item =
                |index, value| site.items.iter().cloned().chain([Item { index, value }]).collect();
            let iterations = match decide(&contexts, &site) {
                Ok(Decision::Skip) => Some([].into()),
                Ok(Decision::Run) => None,
                Ok(Decision::Each(items)) => {
                    let kept = (0..).zip(items).filter(|(_, (_, holds))| *holds);
                    Some(kept.map(|(index, (value, _))| with_item(index, value)).collect())
                }
                Err(problem) if problem.code != DECIDED_AT_RUN_TIME => return Err(problem),
                Err(_) => {
                    let iterations =
                        step.foreach.as_ref().map(|_| [with_item(0, undecided("an item"))].into());
                    return Ok(Passage { iterations, doubtful: may_keep_away });
                }
            };
            Ok(Passage { iterations, doubtful: false })
        });
        let count = passages
            .iter()
            .flatten()
            .flat_map(|passage| &passage.iterations)
            .map(|all| all.len())
            .sum();
        if count > MAX_TASKS {
            self.count_tasks(place.step, count);
            return Default::default();
        }
        let (mut whole, mut each) = (Vec::new(), Vec::new());
        for (mut visit, passage) in visits.into_iter().zip(passages) {
            let Some(Passage { iterations, doubtful }) = passage else { continue };
            visit.doubtful |= doubtful;
            let before = each.len();
            match iterations {
                None => each.push(visit.clone()),
                Some(all) => each.extend(
                    all.iter().map(|items| Visit { items: Rc::clone(items), ..visit.clone() }),
                ),
            }
            whole.extend((each.len() > before).then_some(visit));
        }
        (whole, each)
    }

    /// The use that one of a step's templates was recorded as, unless it reads nothing.
    fn use_of(&self, place: Place, references: &[Reference]) -> Vec<&'a Use> {
        let start = |reads: &[Reference]| {
            reads.first().map(|read| (Arc::as_ptr(&read.span.source), read.span.range.start))
        };
        let uses = self.origins[place.step.index()].written().uses.iter();
        uses.filter(|used| !references.is_empty() && start(&used.reads) == start(references))
            .collect()
    }

    /// Tries the settings that an action inherits from groups on other hosts than its own.
    fn try_inherited(&mut self, id: StepId, visits: &[Visit]) {
        type Reads = fn(&Settings) -> Option<&[Reference]>;
        let nearest_wins: [Reads; 4] = [
            |settings| settings.sudo.as_ref().map(|sudo| sudo.data.references()),
            |settings| settings.cwd.as_ref().map(Text::references),
            |settings| settings.shell.as_ref().map(Text::references),
            |settings| settings.delegate.as_ref().map(Text::references),
        ];
        let program = self.program;
        if matches!(
            program[id].action,
            Action::Print(_) | Action::Assert { .. } | Action::Approve(_)
        ) {
            return;
        }
        let written = |reads: Reads| {
            program
                .graph
                .lineage(id)
                .filter_map(move |step| Some((step, reads(&program[step].settings)?)))
        };
        let every_env = written(|settings| settings.env.as_ref().map(|env| env.data.references()));
        let others = nearest_wins.into_iter().filter_map(|reads| written(reads).next());
        for (step, references) in every_env.chain(others) {
            if !Arc::ptr_eq(&program.graph[step].hosts, &program.graph[id].hosts) {
                let place = Place { step, scope: program[step].scope };
                self.try_all(place, self.use_of(place, references).into_iter(), visits.to_vec());
            }
        }
    }
}
