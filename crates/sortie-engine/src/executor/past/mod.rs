//! Reads a run's earlier events back into the state that produced them. A fresh run reads none.

mod reader;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use sortie_journal::state::{OrphanedTasks, RunState, Work};
use sortie_plan::{Graph, HostId, Program, Section, StepId};
use sortie_remote::Spool;
use sortie_scheduler::{History, TaskId};
use sortie_syntax::Value;

use super::state::HostState;
use super::translation::Translator;
use super::{enclosing, outwards};
use crate::event::{Event, StepInfo, TaskRef};
use reader::Matcher;

#[derive(Default)]
pub(crate) struct Past {
    pub(super) history: History,
    pub(super) states: HashMap<HostId, HostState>,
    /// What vars read of the clock and the facts.
    pub(super) pins: Vec<(Option<HostId>, String, Value)>,
    pub spools: Vec<(HostId, Spool)>,
    /// The hosts that were sent a command, for which this is no first contact.
    pub(super) contacted: HashSet<HostId>,
    /// The steps as they were when each was last part of the plan, with their positions then.
    pub outline: HashMap<Arc<str>, (usize, StepInfo)>,
    /// The steps whose output is still needed, is masked, and can't be had by running them again.
    pub unusable: BTreeSet<StepId>,
    /// Where each step has ever finished, even if a group round it has started again since.
    pub finished: HashMap<StepId, HashSet<HostId>>,
    /// The steps that ran a plan on its own inventory, of which something finished.
    pub partly_finished: HashSet<StepId>,
    pub orphans: OrphanedTasks,
    /// A `finally` that the controller died in.
    finally: History,
    /// Every place that has ended, and whether its output was masked.
    ended: BTreeMap<TaskId, bool>,
}

/// The hosts on which a resume would not go through a group's list again.
pub(crate) type EndedLists = HashMap<(StepId, Section), BTreeSet<HostId>>;

/// What a resume would not run again of one step.
#[derive(Default)]
pub(crate) struct KeptWork<'a> {
    pub hosts: BTreeSet<HostId>,
    /// The tasks whose command is still out.
    pub in_flight: Vec<&'a TaskId>,
}

impl Past {
    /// Reads the events of the plan that `caller` included, or of the run's own.
    pub(crate) fn read(program: &Arc<Program>, caller: Option<&TaskRef>, events: &[Event]) -> Self {
        let state = RunState::without_results().after(events);
        let translator = Translator::new(program.clone(), caller.cloned().map(Arc::new));
        let matcher = Matcher { program, caller, translator };
        // A step that runs again may itself read a masked value, so this repeats until it finds no more.
        let mut rerun = HashSet::new();
        loop {
            let mut past = matcher.replay(events, state.ledger(), &rerun);
            let (again, unusable): (Vec<_>, Vec<_>) =
                past.masked_inputs(program).partition(|place| {
                    program[place.step].idempotent && !program.inventory.has_departed(place.host)
                });
            let known = rerun.len();
            rerun.extend(again.iter().flat_map(|place| outwards(&program.graph, place)));
            if rerun.len() == known {
                past.unusable = unusable.into_iter().map(|place| place.step).collect();
                past.orphans = matcher.orphans(state.ledger());
                return past;
            }
        }
    }

    pub(crate) fn unfinished_finally(&mut self) -> History {
        std::mem::take(&mut self.finally)
    }

    /// Whether a resume keeps all of the step on that host, or a group round it.
    pub(crate) fn has_finished(&self, graph: &Graph, step: StepId, host: HostId) -> bool {
        let mut outside_loops = graph.lineage(step).filter(|&step| graph.loops_round(step) == 0);
        outside_loops
            .any(|step| self.history.keeps(graph, &TaskId { host, step, items: Vec::new() }))
    }

    /// The step, then each group round it, as they were when last part of the plan.
    pub(crate) fn lineage(&self, key: &str) -> impl Iterator<Item = &StepInfo> {
        let find = |key: &str| self.outline.get(key).map(|(_, step)| step);
        // A damaged journal must not make a cycle.
        std::iter::successors(find(key), move |step| find(step.parent.as_ref()?))
            .take(self.outline.len())
    }

    pub(crate) fn ended_lists(&self, graph: &Graph) -> EndedLists {
        self.history.ended_lists(graph)
    }

    pub(crate) fn begun_groups(&self, graph: &Graph) -> BTreeMap<StepId, BTreeSet<HostId>> {
        self.history.begun_groups(graph)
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
            .filter(|(place, masked)| **masked && self.history.keeps(graph, place));
        masked.map(|(place, _)| place.clone()).filter(move |place| {
            program.output_readers(place.step).any(|reader| match reader.across_hosts {
                true => *awaited_anywhere.entry(reader.step).or_insert_with(|| {
                    graph[reader.step].hosts.iter().any(|&host| !finished(reader.step, host))
                }),
                false => !finished(reader.step, place.host),
            })
        })
    }

    /// The steps that a resume would keep on some host, or whose command is still out.
    pub(crate) fn kept_work(&self, program: &Program) -> BTreeMap<StepId, KeptWork<'_>> {
        let graph = &program.graph;
        // The plan's own entry says only that a host got to its end, which each step says for itself.
        let kept = self
            .ended
            .keys()
            .filter(|place| place.step != Graph::ROOT && self.history.keeps(graph, place));
        let in_flight = self.states.values().flat_map(|state| state.sent.keys());
        let mut steps = BTreeMap::<_, KeptWork>::new();
        for (place, is_in_flight) in
            kept.map(|place| (place, false)).chain(in_flight.map(|place| (place, true)))
        {
            let work = steps.entry(place.step).or_default();
            work.hosts.insert(place.host);
            work.in_flight.extend(is_in_flight.then_some(place));
        }
        steps
    }

    /// The same among the steps that the plan has lost, each with whether a command of it is still out.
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
            .map(|(task, work)| (task, *work == Work::InFlight))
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
