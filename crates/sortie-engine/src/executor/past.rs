//! Reads a run's earlier events back into the state that produced them. A fresh run reads none.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use sortie_plan::{Graph, HostId, Program, StepId};
use sortie_remote::Spool;
use sortie_scheduler::{History, Note, Place, Status};

use super::standing::Standing;
use super::state::{HostState, Sent};
use super::{enclosing, key_prefix, outwards};
use crate::controls::Approval;
use crate::event::{Event, EventKind, StepInfo, TaskRef, TaskResult, TaskStatus};

#[derive(Default)]
pub(crate) struct Past {
    pub(super) history: History,
    pub(super) states: HashMap<HostId, HostState>,
    pub(super) approvals: Vec<(Arc<str>, Approval)>,
    pub spools: Vec<(HostId, Spool)>,
    /// The hosts that were sent a command, for which this is no first contact.
    pub(super) contacted: HashSet<HostId>,
    /// The steps as they were when each was last part of the plan, with their positions then.
    pub outline: HashMap<Arc<str>, (usize, StepInfo)>,
    /// The steps whose output is still needed, is masked, and can't be had by running them again.
    pub unusable: BTreeSet<StepId>,
    /// A `finally` that the controller died in.
    finally: History,
    /// Every place that has ended, and whether its output was masked.
    ended: BTreeMap<Place, bool>,
    /// Tasks that have no place in the plan any more.
    removed: Standing,
    /// The same inside the plan that each such task included.
    inside_removed: HashMap<TaskRef, Standing>,
}

/// What a resume would not run again of one step.
#[derive(Default)]
pub(crate) struct Settled<'a> {
    pub hosts: BTreeSet<HostId>,
    /// The tasks whose command is still out.
    pub out: Vec<&'a Place>,
}

impl Past {
    /// Reads the events of the plan that `caller` included, or of the run's own.
    pub(crate) fn read<'a>(
        program: &Program,
        caller: Option<&TaskRef>,
        events: impl Iterator<Item = &'a Event> + Clone,
    ) -> Self {
        let replay = |forgotten: &HashSet<Place>| {
            let prefix = key_prefix(caller);
            let steps = program
                .graph
                .ids()
                .map(|step| (format!("{prefix}{}", program[step].key), step))
                .collect();
            let mut reader = Reader {
                program,
                caller,
                steps,
                forgotten,
                changing: BTreeSet::new(),
                past: Self::default(),
            };
            events.clone().for_each(|event| reader.read(event));
            reader.finish()
        };
        // A step that runs again may itself read a masked value, so this goes on until none is found.
        let mut forgotten = HashSet::new();
        loop {
            let mut past = replay(&forgotten);
            let (again, unusable): (Vec<_>, Vec<_>) =
                past.masked_inputs(program).partition(|place| {
                    program[place.step].idempotent && !program.inventory.has_departed(place.host)
                });
            let known = forgotten.len();
            forgotten.extend(again.iter().flat_map(|place| outwards(&program.graph, place)));
            if forgotten.len() == known {
                past.unusable = unusable.into_iter().map(|place| place.step).collect();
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
            .any(|step| self.history.keeps(graph, &Place { host, step, items: Vec::new() }))
    }

    /// The kept tasks whose output is masked, and is read by a step that has yet to finish.
    fn masked_inputs<'a>(&'a self, program: &'a Program) -> impl Iterator<Item = Place> + 'a {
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
    pub(crate) fn settled_steps(&self, program: &Program) -> BTreeMap<StepId, Settled<'_>> {
        let graph = &program.graph;
        // The plan's own entry says only that a host got to its end, which each step says for itself.
        let kept = self
            .ended
            .keys()
            .filter(|place| place.step != Graph::ROOT && self.history.keeps(graph, place));
        let out = self.states.values().flat_map(|state| state.sent.keys());
        let mut steps = BTreeMap::<_, Settled>::new();
        for (place, is_out) in
            kept.map(|place| (place, false)).chain(out.map(|place| (place, true)))
        {
            let settled = steps.entry(place.step).or_default();
            settled.hosts.insert(place.host);
            settled.out.extend(is_out.then_some(place));
        }
        steps
    }

    /// The same among the steps that the plan has lost, each with whether a command of it is still out.
    pub(crate) fn removed_steps(&self, program: &Program, prefix: &str) -> Vec<(&StepInfo, bool)> {
        let restarts = |task: &TaskRef| {
            let mut groups = std::iter::successors(self.outline.get(&task.step), |(_, step)| {
                self.outline.get(step.parent.as_ref()?)
            });
            let group =
                groups.find_map(|(_, group)| program.find(group.key.strip_prefix(prefix)?))?;
            let inside = Place {
                host: program.inventory.find(&task.host)?,
                step: group,
                items: task.items.clone(),
            };
            Some(self.history.restarts(&program.graph, &enclosing(&program.graph, &inside, group)))
        };
        let inside = self.inside_removed.iter().flat_map(|(caller, inside)| {
            inside.tasks.values().map(move |finished| (caller, finished))
        });
        let kept = (self.removed.tasks.iter().chain(inside))
            .filter(|(task, finished)| !**finished || restarts(task) != Some(true));
        let mut steps = BTreeMap::new();
        for (task, finished) in kept {
            if let Some((at, step)) = self.outline.get(&task.step).filter(|(_, step)| !step.finally)
            {
                steps.entry((at, &step.key)).or_insert((step, false)).1 |= !finished;
            }
        }
        steps.into_values().collect()
    }
}

struct Reader<'a> {
    program: &'a Program,
    caller: Option<&'a TaskRef>,
    steps: HashMap<String, StepId>,
    /// The places whose end is passed over, so that they run again.
    forgotten: &'a HashSet<Place>,
    /// State actions that began a change, and never said how it went.
    changing: BTreeSet<Place>,
    past: Past,
}

impl Reader<'_> {
    fn finish(mut self) -> Past {
        let graph = &self.program.graph;
        for place in &self.changing {
            self.past.states.entry(place.host).or_default().note_change(graph, place);
        }
        // An item that failed and will run again from its start may be anything now.
        let Past { ended, history, states, .. } = &mut self.past;
        let kept =
            ended.keys().filter(|place| !place.items.is_empty() && history.keeps(graph, place));
        let out = states.values().flat_map(|state| state.sent.keys());
        let used: HashSet<_> = kept.chain(out).flat_map(|place| outwards(graph, place)).collect();
        for state in states.values_mut() {
            state.begun_items.retain(|place, _| used.contains(place));
        }
        self.past
    }

    fn place(&self, task: &TaskRef) -> Option<Place> {
        let (graph, step) = (&self.program.graph, *self.steps.get(&*task.step)?);
        // It no longer fits if a `foreach` was added or taken away.
        let own_items = task.items.len().checked_sub(graph.loops_round(step))?;
        let fits = own_items <= usize::from(graph[step].foreach.is_some());
        let host = self.program.inventory.find(&task.host)?;
        fits.then(|| Place { host, step, items: task.items.clone() })
    }

    fn read(&mut self, event: &Event) {
        let (task, owner) = (event.kind.task(), event.kind.caller());
        if owner != self.caller {
            // It may belong to a plan that one of our tasks included, or to one further in.
            let mut callers = std::iter::successors(owner, |task| task.caller.as_deref());
            let Some(ours) = callers.find(|task| task.caller.as_deref() == self.caller) else {
                return;
            };
            match self.place(ours) {
                Some(place) => {
                    let state = self.past.states.entry(place.host).or_default();
                    state.included.entry(place).or_default().push(event.clone());
                }
                None => self.past.inside_removed.entry(ours.clone()).or_default().read(&event.kind),
            }
            return;
        }
        match (task, task.and_then(|task| self.place(task))) {
            (_, Some(place)) => self.read_task(&event.kind, place),
            (Some(_), None) => self.past.removed.read(&event.kind),
            (None, None) => self.read_run(&event.kind),
        }
    }

    fn read_run(&mut self, event: &EventKind) {
        let inventory = &self.program.inventory;
        match event {
            EventKind::RunStarted(info) => self.read_outline(&info.steps),
            EventKind::StepsAdded { steps, .. } => self.read_outline(steps),
            EventKind::BatchStarted { step, number, of, hosts, .. } => {
                if let Some(&step) = self.steps.get(&**step) {
                    let hosts = hosts.iter().filter_map(|name| inventory.find(name)).collect();
                    self.past.history.apply(
                        &self.program.graph,
                        &Note::BatchStarted { step, number: *number, of: *of, hosts },
                    );
                }
            }
            EventKind::SpoolsRemoved { host, .. } => {
                let host = inventory.find(host);
                self.past.spools.retain(|(holder, _)| Some(*holder) != host);
            }
            EventKind::ApprovalAnswered { step, approved: true, by } => {
                self.past
                    .approvals
                    .push((step.clone(), Approval { approved: true, by: by.clone() }));
            }
            EventKind::RunFinished { .. } => self.past.finally = History::default(),
            _ => {}
        }
    }

    fn read_outline(&mut self, steps: &[StepInfo]) {
        // A session that began without a finished step has accepted its removal.
        let keys: HashSet<_> = steps.iter().map(|step| &step.key).collect();
        self.past.removed.tasks.retain(|task, finished| !*finished || keys.contains(&task.step));
        self.past.inside_removed.retain(|caller, _| keys.contains(&caller.step));
        self.past.outline.extend(
            steps
                .iter()
                .enumerate()
                .map(|(position, step)| (step.key.clone(), (position, step.clone()))),
        );
    }

    fn read_task(&mut self, event: &EventKind, place: Place) {
        let (program, graph) = (self.program, &self.program.graph);
        let failure = if let EventKind::HandlersStarted { failed_task: Some(task), .. } = event {
            self.place(task)
        } else {
            None
        };
        let state = self.past.states.entry(place.host).or_default();
        if let EventKind::GroupEntered { item: Some(item), .. }
        | EventKind::TaskStarted { item: Some(item), .. } = event
        {
            state.begun_items.insert(place.clone(), (**item).clone());
        }
        let mut conclude = |state: &mut HostState, result: &Arc<TaskResult>| {
            if result.status != TaskStatus::Unknown {
                self.changing.remove(&place);
            }
            state.record(program, &place, result);
        };
        let note = match event {
            EventKind::TaskStarted { attempt, .. } => {
                Note::Started { place: place.clone(), attempt: *attempt }
            }
            EventKind::GroupEntered { attempt, .. } => {
                state.enter(graph, &place, *attempt);
                Note::Entered { place: place.clone(), attempt: *attempt }
            }
            EventKind::HandlersStarted { cut_short: false, .. }
                if self.forgotten.contains(&place) =>
            {
                return;
            }
            EventKind::HandlersStarted { cut_short, .. } => {
                state.cut_short_by.extend(failure.clone().map(|failure| (place.clone(), failure)));
                Note::HandlersBegan { place: place.clone(), cut_short: *cut_short, failure }
            }
            EventKind::TaskRetrying { delay_s, attempts_left, result, .. } => {
                conclude(state, result);
                state.included.remove(&place);
                let delay = Duration::try_from_secs_f64(*delay_s).unwrap_or_default();
                Note::Retrying {
                    place: place.clone(),
                    attempt: result.attempts,
                    delay,
                    attempts_left: *attempts_left,
                }
            }
            EventKind::TaskFinished { result, .. } => {
                conclude(state, result);
                let status = match result.status {
                    TaskStatus::Ok if self.forgotten.contains(&place) => Status::NotRun,
                    TaskStatus::Ok => Status::Ok,
                    TaskStatus::Skipped => Status::Skipped,
                    TaskStatus::Failed => Status::Failed,
                    TaskStatus::Unknown => Status::Unknown,
                    TaskStatus::NotRun | TaskStatus::Running => Status::NotRun,
                };
                self.past.ended.insert(place.clone(), result.masked);
                Note::Ended { place: place.clone(), status, cause: None }
            }
            EventKind::CommandSent { on, receipt, .. } => {
                let on = program.inventory.find(on).unwrap_or(place.host);
                self.past.contacted.insert(on);
                if let Some(spool) = &receipt.spool
                    && !self.past.spools.iter().rev().take(256).any(|(_, known)| known == spool)
                {
                    self.past.spools.push((on, spool.clone()));
                }
                state.sent.insert(place, Sent { on, receipt: receipt.clone() });
                return;
            }
            EventKind::CommandDropped { .. } => return drop(state.sent.remove(&place)),
            EventKind::ChangeStarted { .. } => return self.changing.extend([place]),
            EventKind::LockTaken { .. } => return state.inherited_locks.extend([place]),
            EventKind::LockReleased { .. } => {
                return state.inherited_locks.retain(|held| *held != place);
            }
            _ => return,
        };
        let in_finally = graph.lineage(place.step).last() != Some(Graph::ROOT);
        if in_finally { &mut self.past.finally } else { &mut self.past.history }
            .apply(graph, &note);
    }
}
