//! Finds the finished tasks that must run again although no flag names them.

use std::collections::{BTreeSet, HashMap, HashSet};

use sortie_journal::event::FailureKind;
use sortie_plan::{Action, HostId, Program, Section, StepId};
use sortie_scheduler::{Outlook, TaskId};

use super::comparison::Comparison;
use super::conflicts::{Conflicts, Problem};
use super::fates::Orders;
use super::revision::Revision;
use super::work::{Fate, Reason, Stage, WorkList};
use crate::resume::past::Past;

pub(super) fn add(
    work: &mut WorkList,
    revision: &mut Revision,
    orders: &Orders,
    conflicts: &mut Conflicts,
) {
    let mut reruns = Reruns { work, revision, orders };
    reruns.add_on_change();
    reruns.add_always();
    // The daemon does not try a failed step again.
    if !orders.unattended {
        reruns.add_stale_reads(conflicts);
    }
    // A step that runs again may itself read a masked output.
    while reruns.add_masked(conflicts) {}
}

struct Reruns<'a, 'b> {
    work: &'a mut WorkList,
    revision: &'a mut Revision<'b>,
    orders: &'a Orders,
}

impl Reruns<'_, '_> {
    /// Whether the task has finished, and is kept only by default.
    fn is_free(&self, task: &TaskId) -> bool {
        let plan = self.revision.plan;
        self.work.get(task).is_some_and(|it| it.stage == Stage::Finished && it.fate == Fate::Keep)
            && plan.has_task(task)
            && !plan.has_departed(task.host)
            && !self.orders.keeps(plan, task.step)
    }

    fn free_tasks(&self) -> impl Iterator<Item = &TaskId> {
        self.work.keys().filter(|task| self.is_free(task))
    }

    fn run_again(&mut self, task: &TaskId, reason: Reason) {
        self.revision.redo(task);
        for inside in self.revision.plan.now.inside(task) {
            let covered = self.work.range_mut(&inside..).take_while(|(it, _)| inside.covers(it));
            for (_, work) in covered.filter(|(_, work)| work.fate == Fate::Keep) {
                work.fate = Fate::RunAgain(reason);
            }
        }
    }

    /// A step that runs again may change its host again, so its `on_change` is decided anew.
    fn add_on_change(&mut self) {
        let plan = self.revision.plan;
        let program = plan.today.program;
        let mut lists = BTreeSet::new();
        for task in self.revision.revisited.iter().filter(|it| plan.now.has(it.step)) {
            let due = program.handlers_of(task.step);
            lists.extend(due.map(|list| task.enclosing(&program.graph, list)));
        }
        for list in
            lists.into_iter().filter(|it| !self.orders.keeps(plan, it.step)).collect::<Vec<_>>()
        {
            self.run_again(&list, Reason::OnChange);
        }
    }

    /// A group's `always` follows its steps, so it runs again with any of them.
    fn add_always(&mut self) {
        let graph = &self.revision.plan.now.graph;
        let groups = |task: &TaskId, section| {
            let (host, steps) = (task.host, graph.lineage(task.step));
            steps
                .filter(move |&step| graph[step].section == section)
                .map(move |it| (host, graph[it].parent))
        };
        let reopened: HashSet<_> =
            self.revision.revisited.iter().flat_map(|it| groups(it, Section::Steps)).collect();
        let follows =
            |task: &&TaskId| groups(task, Section::Always).any(|it| reopened.contains(&it));
        for task in self.free_tasks().filter(follows).cloned().collect::<Vec<_>>() {
            self.run_again(&task, Reason::Always);
        }
    }

    /// A step that failed on what a read-only step found would fail on it for ever.
    fn add_stale_reads(&mut self, conflicts: &mut Conflicts) {
        let (plan, past) = (self.revision.plan, &*self.revision.past);
        let (program, mut readers, mut lists) = (plan.today.program, Vec::new(), HashSet::new());
        for (task, log) in
            past.tasks.iter().filter(|(it, _)| plan.has_task(it) && past.history.remembers(it))
        {
            if self.revision.outlook(task) == Outlook::Over || plan.has_departed(task.host) {
                continue;
            }
            // A loop that has begun must keep its list.
            if log.item.is_some() {
                lists.extend(
                    plan.today.inputs[task.step.index()].list_results.iter().map(|&(step, _)| step),
                );
            }
            let failure = log.result.as_ref().and_then(|result| result.failure.as_ref());
            if failure.is_some_and(|it| it.kind != FailureKind::Inner)
                && log.sent.is_none()
                && !plan.is_rollback(task.step)
            {
                readers.push((task.clone(), task.step));
            }
        }
        let (mut everywhere, changes) = (HashSet::new(), Changes::of(plan, past));
        while let Some((reader, failed)) = readers.pop() {
            for &(step, any_host) in &plan.today.inputs[reader.step.index()].results {
                if lists.contains(&step)
                    || !only_reads(program, step)
                    || (any_host && !everywhere.insert(step))
                {
                    continue;
                }
                let hosts = if any_host { &program.graph[step].hosts[..] } else { &[reader.host] };
                let items: Vec<_> = reader
                    .items
                    .iter()
                    .copied()
                    .take(program.graph.enclosing_loops(step))
                    .collect();
                for task in hosts.iter().map(|&host| TaskId { host, step, items: items.clone() }) {
                    if !self.is_free(&task) {
                        continue;
                    }
                    let position = self.revision.past.tasks[&task].position;
                    if changes.depend_on(&task, position, any_host) {
                        conflicts.add(
                            Problem::ReadBeforeChange(failed),
                            step,
                            task.host,
                            Stage::Finished,
                            false,
                        );
                    } else {
                        self.run_again(&task, Reason::ReadByFailed(failed));
                        readers.push((task, failed));
                    }
                }
            }
        }
    }

    /// Handles the outputs that a step has yet to read, and that the journal holds masked. Returns whether any of them
    /// is made again.
    fn add_masked(&mut self, conflicts: &mut Conflicts) -> bool {
        let (plan, past) = (self.revision.plan, &*self.revision.past);
        let (program, mut due_anywhere) = (plan.today.program, HashMap::new());
        let is_masked = |task: &&TaskId| {
            let log = &past.tasks[*task];
            log.kept.as_ref().or(log.result.as_ref()).is_some_and(|result| result.masked)
        };
        let is_needed = |task: &&TaskId| {
            program.output_readers(task.step).any(|reader| match reader.across_hosts {
                true => *due_anywhere.entry(reader.step).or_insert_with(|| {
                    program.graph[reader.step]
                        .hosts
                        .iter()
                        .any(|&host| self.is_due(reader.step, host))
                }),
                false => self.is_due(reader.step, task.host),
            })
        };
        let kept = self.work.iter().filter(|(it, work)| {
            work.stage == Stage::Finished && work.fate == Fate::Keep && plan.has_task(it)
        });
        let needed = kept.map(|(task, _)| task).filter(is_masked).filter(is_needed).cloned();
        let (again, lost): (Vec<_>, Vec<_>) =
            needed.partition(|task| program[task.step].idempotent && self.is_free(task));
        for task in lost {
            conflicts.add(Problem::Masked, task.step, task.host, Stage::Finished, false);
            self.work.entry(task).and_modify(|work| work.fate = Fate::Undecided);
        }
        for task in &again {
            // A group only evaluates its outputs again.
            if plan.info(task.step).group || !self.revision.past.tasks[task].included.is_empty() {
                self.revision.reopen(task, self.work);
            } else {
                self.run_again(task, Reason::Masked);
            }
        }
        !again.is_empty()
    }

    /// Whether the host may yet run the step, or some of its items.
    fn is_due(&self, step: StepId, host: HostId) -> bool {
        let task = self.revision.plan.outside_loops(step, host);
        let is_kept = self
            .work
            .get(&task)
            .is_some_and(|it| it.stage == Stage::Finished && it.fate == Fate::Keep);
        let repeats_its_result = is_kept && self.revision.plan.is_action(&task);
        !self.revision.plan.has_departed(host)
            && !repeats_its_result
            && self.revision.outlook(&task) != Outlook::Over
    }
}

/// Finds the read-only tasks that recorded how things were before a change, such as the release to roll back to. Running
/// one again would lose that.
struct Changes {
    /// The position of each host's latest change, other than by a handler or a step that failed.
    latest: HashMap<HostId, usize>,
    latest_anywhere: Option<usize>,
    read_by_rollbacks: HashSet<StepId>,
}

impl Changes {
    fn of(plan: &Comparison, past: &Past) -> Self {
        let (graph, mut latest) = (&past.layout.graph, HashMap::new());
        let in_steps = |step| graph.lineage(step).all(|it| graph[it].section == Section::Steps);
        for (task, log) in past.tasks.iter().filter(|(it, _)| graph[it.step].group.is_none()) {
            let result = log.result.as_ref().filter(|it| it.failure.is_none());
            if result.is_some_and(|it| it.changed) && in_steps(task.step) {
                let position = latest.entry(task.host).or_default();
                *position = log.position.max(*position);
            }
        }
        let rollbacks = plan.today.program.graph.ids().filter(|&step| plan.is_rollback(step));
        let reads = rollbacks.flat_map(|step| &plan.today.inputs[step.index()].results);
        let (latest_anywhere, read_by_rollbacks) =
            (latest.values().copied().max(), reads.map(|it| it.0).collect());
        Self { latest, latest_anywhere, read_by_rollbacks }
    }

    fn depend_on(&self, read: &TaskId, position: usize, any_host: bool) -> bool {
        let latest =
            if any_host { self.latest_anywhere } else { self.latest.get(&read.host).copied() };
        latest > Some(position) || self.read_by_rollbacks.contains(&read.step)
    }
}

/// Whether the step, with everything inside it, only looks at its host or computes a value.
fn only_reads(program: &Program, step: StepId) -> bool {
    program.graph.inside(step).map(|step| &program[step]).all(|step| {
        let waits =
            matches!(step.action, Action::Approve { .. } | Action::Wait(_) | Action::Reconnect);
        !step.may_change() && !waits
    })
}
