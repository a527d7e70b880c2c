//! Evaluates every template that can be before the run, on the hosts that will evaluate it.

mod decide;
mod evaluate;
mod missing;
mod outside;
mod sameness;

use std::rc::Rc;
use std::sync::Arc;

use sortie_syntax::{Diagnostics, Reference, Text};

use self::sameness::Sameness;
use super::{MAX_TASKS, Origin, closing_uses, too_many_tasks};
use crate::context::Unknowing;
use crate::uses::{Role, Use};
use crate::{Action, Contexts, Graph, HostId, Item, Program, ScopeId, Settings, StepId};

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
    /// An earlier step may have made files on the controller.
    files_may_appear: bool,
    tasks: usize,
}

/// Reports what is bound to fail.
pub(super) fn run(
    program: &Arc<Program>,
    origins: &[Origin],
    hosts_known: bool,
    problems: &mut Diagnostics,
) {
    let mut preflight = Preflight {
        program,
        origins,
        contexts: Contexts::with_hosts(Arc::clone(program), Arc::new(Unknowing), hosts_known),
        hosts_known,
        sameness: Sameness::default(),
        problems,
        files_may_appear: false,
        tasks: 0,
    };
    let controller =
        [Visit { host: program.inventory.localhost(), items: Rc::new([]), doubtful: false }];
    for root in std::iter::once(Graph::ROOT).chain(program.finally) {
        preflight.step(root, &controller);
    }
    let place = Place { step: Graph::ROOT, scope: ScopeId::ROOT };
    let notify = closing_uses(&program[ScopeId::ROOT].plan, Role::Notify);
    preflight.try_all(place, notify.filter(|_| !program.notify.is_empty()), controller.to_vec());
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
            let hosts = node.hosts.iter().filter(|&&host| {
                program.undecided.binary_search(&host).is_err()
                    && !program.inventory.has_departed(host)
            });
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
            self.check_deletion(place, &each);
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

    fn count_tasks(&mut self, step: StepId, more: usize) {
        let before = self.tasks;
        self.tasks = before.saturating_add(more);
        if before <= MAX_TASKS && self.tasks > MAX_TASKS {
            self.problems.push(too_many_tasks(&self.program[step].span));
        }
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
