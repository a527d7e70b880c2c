//! Evaluates every template that can be evaluated before the run, for the hosts that will evaluate it.

mod decide;
mod evaluate;
mod external;
mod host_classes;
mod missing;

use std::collections::HashSet;
use std::rc::Rc;
use std::sync::Arc;

use sortie_syntax::{Diagnostics, Reference, Text};

use self::host_classes::HostClasses;
use super::{MAX_TASKS, WrittenAt, closing_uses, too_many_tasks};
use crate::context::OfflineWithoutSecrets;
use crate::uses::{Role, Use};
use crate::{Action, Contexts, Graph, HostId, Implied, Item, Program, ScopeId, Settings, StepId};

/// A host that may reach a step, with the items of the enclosing loops. Visits with the same items share the list.
#[derive(Clone)]
struct Visit {
    host: HostId,
    items: Rc<[Item]>,
    /// The host passed an `if` that only a run can decide, but that may be meant to exclude it, such as
    /// `steps.x.changed and 'db' in host.groups`. Its failures are not reported.
    doubtful: bool,
}

/// The step and the scope in which templates are evaluated.
#[derive(Clone, Copy)]
struct Location {
    step: StepId,
    scope: ScopeId,
}

struct Preflight<'a> {
    program: &'a Program,
    written_at: &'a [WrittenAt],
    contexts: Contexts,
    hosts_known: bool,
    host_classes: HostClasses,
    problems: &'a mut Diagnostics,
    /// An earlier step may have made files on the controller.
    files_may_appear: bool,
    /// The hosts on which sudo has been checked, each with whether that was `sudo: true`, which reads more.
    sudo_hosts: HashSet<(HostId, bool)>,
    tasks: usize,
}

/// Reports what is certain to fail.
pub(super) fn run(
    program: &Arc<Program>,
    written_at: &[WrittenAt],
    hosts_known: bool,
    problems: &mut Diagnostics,
) {
    let mut preflight = Preflight {
        program,
        written_at,
        contexts: Contexts::with_hosts(
            Arc::clone(program),
            Arc::new(OfflineWithoutSecrets),
            hosts_known,
        ),
        hosts_known,
        host_classes: HostClasses::default(),
        problems,
        files_may_appear: false,
        sudo_hosts: HashSet::new(),
        tasks: 0,
    };
    let controller =
        [Visit { host: program.inventory.localhost(), items: Rc::new([]), doubtful: false }];
    for root in std::iter::once(Graph::ROOT).chain(program.finally) {
        preflight.step(root, &controller);
    }
    let location = Location { step: Graph::ROOT, scope: ScopeId::ROOT };
    let notify = closing_uses(&program[ScopeId::ROOT].plan, Role::Notify);
    preflight.try_all(location, notify.filter(|_| !program.notify.is_empty()), controller.to_vec());
}

impl<'a> Preflight<'a> {
    fn step(&mut self, id: StepId, arriving: &[Visit]) {
        let (program, written_at) = (self.program, self.written_at);
        let (node, step) = (&program.graph[id], &program[id]);
        if node.excluded || arriving.is_empty() || self.tasks > MAX_TASKS {
            return;
        }
        let location = Location { step: id, scope: step.scope };
        let uses = |roles: &'a [Role]| {
            written_at[id.index()]
                .written()
                .uses
                .iter()
                .filter(move |used| roles.contains(&used.role))
        };
        let mut visits = arriving.to_vec();
        if node.own_targets && self.hosts_known {
            // A host that its facts may still rule out is checked after they have been gathered.
            let hosts = node.hosts.iter().filter(|&&host| {
                program.undecided.binary_search(&host).is_err()
                    && !program.inventory.has_departed(host)
            });
            let doubtful = arriving.iter().all(|visit| visit.doubtful);
            visits = hosts.map(|&host| Visit { host, doubtful, ..arriving[0].clone() }).collect();
        }
        let (whole, each) =
            self.decide(location, uses(&[Role::Condition, Role::Items]).collect(), visits);
        if let Some(host) = step.lock.as_ref().and_then(|lock| lock.host.as_ref()) {
            self.check_delegate(location, host, &whole);
        }
        self.try_all(location, uses(&[Role::Slot]), whole);
        let each = self.try_all(location, uses(&[Role::Body, Role::ResultTest, Role::Retry]), each);
        if let Some(delegate) = &step.settings.delegate {
            self.check_delegate(location, delegate, &each);
        }

        if node.group.is_none() {
            self.try_inherited(id, &each);
            self.check_sudo(id, &each);
            self.check_file(location, &each);
            self.check_deletion(location, &each);
            self.files_may_appear |= self.may_make_local_files(id);
            self.count_tasks(id, each.len());
            return;
        }
        let mut each = each;
        for child in node.children() {
            self.step(child, &each);
            // The `if` of a wrapped step may be meant to keep some hosts from its handlers too.
            if step.implied == Some(Implied::Wrapper) && program[child].condition.is_some() {
                each.iter_mut().for_each(|visit| visit.doubtful = true);
            }
        }
        let scope = match step.action {
            Action::Plan { scope } => scope,
            _ if id == Graph::ROOT => ScopeId::ROOT,
            _ => return,
        };
        self.try_all(
            Location { step: id, scope },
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

    /// Finds the recorded use of one of a step's templates. A template that reads nothing has none.
    fn use_of(&self, location: Location, references: &[Reference]) -> Vec<&'a Use> {
        let start = |reads: &[Reference]| {
            reads.first().map(|read| (Arc::as_ptr(&read.span.source), read.span.range.start))
        };
        let uses = self.written_at[location.step.index()].written().uses.iter();
        uses.filter(|used| !references.is_empty() && start(&used.reads) == start(references))
            .collect()
    }

    /// Tries the settings that an action inherits from groups whose hosts differ from its own.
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
            Action::Print(_) | Action::Assert { .. } | Action::Approve { .. }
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
                let location = Location { step, scope: program[step].scope };
                self.try_all(
                    location,
                    self.use_of(location, references).into_iter(),
                    visits.to_vec(),
                );
            }
        }
    }
}
