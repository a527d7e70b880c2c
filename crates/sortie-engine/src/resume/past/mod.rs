//! Rebuilds the executor's and the scheduler's state from a run's earlier events. A new run has none.

mod reader;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use sortie_journal::event::{Event, StepInfo, TaskRef};
use sortie_journal::state::{OrphanedTasks, Part, RecordedOutcome, RunState};
use sortie_plan::{Graph, HostId, Program, Section, StepId};
use sortie_remote::Spool;
use sortie_scheduler::{History, TaskId};
use sortie_syntax::Value;

use crate::host_state::HostState;
use crate::task_ids::{enclosing, outwards};
use crate::translation::Translator;
use reader::Matcher;

#[derive(Default)]
pub(crate) struct ResumeState {
    pub history: History,
    pub states: HashMap<HostId, HostState>,
    /// The times and facts that vars have read.
    pub pins: Vec<(Option<HostId>, String, Value)>,
    pub spools: Vec<(HostId, Spool)>,
    /// The hosts that an earlier session sent a command to.
    pub contacted: HashSet<HostId>,
    /// Each step as it was when it was last part of the plan, with its position at that time.
    pub outline: HashMap<Arc<str>, (usize, StepInfo)>,
    /// The steps whose output is still needed, but is masked and can't be recreated by running them again.
    pub unusable: BTreeSet<StepId>,
    /// The hosts on which each step has ever finished, even if an enclosing group has restarted since.
    pub finished: HashMap<StepId, HashSet<HostId>>,
    /// The steps that ran a plan with its own inventory, in which some task finished.
    pub partly_finished: HashSet<StepId>,
    pub orphans: OrphanedTasks,
    /// The history of a `finally` that was running when the controller died.
    pub finally: History,
    /// Every task that has ended, and whether its output was masked.
    ended: BTreeMap<TaskId, bool>,
}

/// The hosts on which a resume would not go through a group's list again.
pub(crate) type EndedLists = HashMap<(StepId, Section), BTreeSet<HostId>>;

/// The part of one step that a resume would not run again.
#[derive(Default)]
pub(crate) struct KeptWork<'a> {
    pub hosts: BTreeSet<HostId>,
    /// The tasks that have a command in flight.
    pub in_flight: Vec<&'a TaskId>,
}

impl ResumeState {
    /// Reads the events of the plan that `caller` included, or of the run's own plan.
    pub(crate) fn read(program: &Arc<Program>, caller: Option<&TaskRef>, events: &[Event]) -> Self {
        let state = RunState::new(Part::Ledger).after(events);
        let translator = Translator::new(program.clone(), caller.cloned().map(Arc::new));
        let matcher = Matcher { program, caller, translator };
        // A step that runs again may itself read a masked value, so this repeats until it finds no more.
        let mut rerun = HashSet::new();
        loop {
            let mut past = matcher.replay(events, state.ledger(), &rerun);
            let (again, unusable): (Vec<_>, Vec<_>) =
                past.masked_inputs(program).partition(|task_id| {
                    program[task_id.step].idempotent
                        && !program.inventory.has_departed(task_id.host)
                });
            let known = rerun.len();
            rerun.extend(again.iter().flat_map(|task_id| outwards(&program.graph, task_id)));
            if rerun.len() == known {
                past.unusable = unusable.into_iter().map(|task_id| task_id.step).collect();
                past.orphans = matcher.orphans(state.ledger());
                return past;
            }
        }
    }

    /// Whether a resume keeps the whole step, or an enclosing group, on that host.
    pub(crate) fn has_finished(&self, graph: &Graph, step: StepId, host: HostId) -> bool {
        let mut outside_loops =
            graph.lineage(step).filter(|&step| graph.enclosing_loops(step) == 0);
        outside_loops
            .any(|step| self.history.keeps(graph, &TaskId { host, step, items: Vec::new() }))
    }

    /// Returns the step, then each enclosing group, as they were when last part of the plan.
    pub(crate) fn lineage(&self, key: &str) -> impl Iterator<Item = &StepInfo> {
        let find = |key: &str| self.outline.get(key).map(|(_, step)| step);
        // The limit keeps a damaged journal from causing an endless loop.
        std::iter::successors(find(key), move |step| find(step.parent.as_ref()?))
            .take(self.outline.len())
    }

    /// The kept tasks whose output is masked, and is read by a step that has yet to finish.
    fn masked_inputs<'a>(&'a self, program: &'a Program) -> impl Iterator<Item = TaskId> + 'a {
        let graph = &program.graph;
        let finished = move |step, host| {
            program.inventory.has_departed(host) || self.has_finished(graph, step, host)
        };
        let mut awaited_anywhere = HashMap::new();
        let masked = self
            .ended
            .iter()
            .filter(|(task_id, masked)| **masked && self.history.keeps(graph, task_id));
        masked.map(|(task_id, _)| task_id.clone()).filter(move |task_id| {
            program.output_readers(task_id.step).any(|reader| match reader.across_hosts {
                true => *awaited_anywhere.entry(reader.step).or_insert_with(|| {
                    graph[reader.step].hosts.iter().any(|&host| !finished(reader.step, host))
                }),
                false => !finished(reader.step, task_id.host),
            })
        })
    }

    /// The steps that a resume would keep on some host, or that have a command in flight.
    pub(crate) fn kept_work(&self, program: &Program) -> BTreeMap<StepId, KeptWork<'_>> {
        let graph = &program.graph;
        // The plan's own task only repeats what the tasks of its steps say.
        let kept = self
            .ended
            .keys()
            .filter(|task_id| task_id.step != Graph::ROOT && self.history.keeps(graph, task_id));
        let in_flight = self.states.values().flat_map(|state| state.sent.keys());
        let mut steps = BTreeMap::<_, KeptWork>::new();
        for (task_id, is_in_flight) in
            kept.map(|task_id| (task_id, false)).chain(in_flight.map(|task_id| (task_id, true)))
        {
            let work = steps.entry(task_id.step).or_default();
            work.hosts.insert(task_id.host);
            work.in_flight.extend(is_in_flight.then_some(task_id));
        }
        steps
    }

    /// The removed steps whose work a resume would keep, each with whether it has a command in flight.
    pub(crate) fn removed_steps(&self, program: &Program, prefix: &str) -> Vec<(&StepInfo, bool)> {
        let restarts = |task: &TaskRef| {
            let mut groups = self.lineage(&task.step);
            let group = groups.find_map(|group| program.find(group.key.strip_prefix(prefix)?))?;
            let inside = TaskId {
                host: program.inventory.find(&task.host)?,
                step: group,
                items: task.items.clone(),
            };
            Some(self.history.restarts(&program.graph, &enclosing(&program.graph, &inside, group)))
        };
        let kept = (self.orphans.tasks.iter())
            .map(|(task, work)| (task, *work == RecordedOutcome::InFlight))
            .filter(|&(task, in_flight)| in_flight || restarts(task) != Some(true));
        let mut steps = BTreeMap::new();
        for (task, in_flight) in kept {
            if let Some((at, step)) = self.outline.get(&task.step).filter(|(_, step)| !step.finally)
            {
                steps.entry((at, &step.key)).or_insert((step, false)).1 |= in_flight;
            }
        }
        steps.into_values().collect()
    }
}
