//! Replays a run's events, one by one, on the plan as it is today.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use sortie_plan::{Graph, Program, StepId};
use sortie_scheduler::{History, SchedulerEvent, Status, TaskId};
use sortie_syntax::value::from_json;

use super::Past;
use crate::event::{Event, EventKind, StepInfo, TaskRef, TaskResult, TaskStatus};
use crate::executor::state::{HostState, Sent};
use crate::executor::{key_prefix, outwards};
use crate::spool_record::to_spool;

/// The ends of the `forgotten` places are passed over, so that they run again.
pub(super) fn replay<'a>(
    program: &Program,
    caller: Option<&TaskRef>,
    events: impl Iterator<Item = &'a Event>,
    forgotten: &HashSet<TaskId>,
) -> Past {
    let prefix = key_prefix(caller);
    let keyed = |step: StepId| (format!("{prefix}{}", program[step].key), step);
    let steps = program.graph.ids().map(keyed).collect();
    let (changing, past) = Default::default();
    let mut reader = Reader { program, caller, steps, forgotten, changing, past };
    events.for_each(|event| reader.read(event));
    reader.finish()
}

struct Reader<'a> {
    program: &'a Program,
    caller: Option<&'a TaskRef>,
    steps: HashMap<String, StepId>,
    forgotten: &'a HashSet<TaskId>,
    /// State actions that began a change, and never said how it went.
    changing: BTreeSet<TaskId>,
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

    fn place(&self, task: &TaskRef) -> Option<TaskId> {
        let (graph, step) = (&self.program.graph, *self.steps.get(&*task.step)?);
        // It no longer fits if a `foreach` was added or taken away.
        let own_items = task.items.len().checked_sub(graph.loops_round(step))?;
        let fits = own_items <= usize::from(graph[step].foreach.is_some());
        let host = self.program.inventory.find(&task.host)?;
        fits.then(|| TaskId { host, step, items: task.items.clone() })
    }

    /// The same for a task that ran a plan on its own inventory. Only that very task finds its events.
    fn place_of_caller(&self, task: &TaskRef) -> Option<TaskId> {
        let place = self.place(task)?;
        let (graph, step) = (&self.program.graph, place.step);
        let is_reshaped = graph[step].group.is_some() || task.items.len() != graph.loop_depth(step);
        (!is_reshaped || self.program[step].action.name() != "plan").then_some(place)
    }

    /// Whether the event ends a task for good, as the plan stood then.
    fn finishes(&self, event: &EventKind) -> bool {
        let EventKind::TaskFinished { task, result, .. } = event else { return false };
        let allows_failure = |(_, step): &(_, StepInfo)| step.allow_failure;
        match result.status {
            TaskStatus::Ok | TaskStatus::Skipped => true,
            TaskStatus::Failed => self.past.outline.get(&task.step).is_some_and(allows_failure),
            _ => false,
        }
    }

    fn read(&mut self, event: &Event) {
        let (task, owner) = (event.kind.task(), event.kind.caller());
        if owner != self.caller {
            // It may belong to a plan that one of our tasks included, or to one further in.
            let mut callers = std::iter::successors(owner, |task| task.caller.as_deref());
            let Some(ours) = callers.find(|task| task.caller.as_deref() == self.caller) else {
                return;
            };
            match self.place_of_caller(ours) {
                Some(place) => {
                    if self.finishes(&event.kind) {
                        self.past.partly_finished.insert(place.step);
                    }
                    let state = self.past.states.entry(place.host).or_default();
                    state.included.entry(place).or_default().push(event.clone());
                }
                None => self.past.inside_removed.entry(ours.clone()).or_default().read(&event.kind),
            }
            return;
        }
        match (task, task.and_then(|task| self.place(task))) {
            (_, Some(place)) => self.read_task(&event.kind, place),
            // Allowed failures alone don't tie a plan to the hosts of an inventory that was replaced.
            (Some(task), None)
                if self.finishes(&event.kind)
                    && self.program.inventory.find(&task.host).is_some() =>
            {
                self.past.removed.tasks.insert(task.clone(), true);
            }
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
                        &SchedulerEvent::BatchStarted { step, number: *number, of: *of, hosts },
                    );
                }
            }
            EventKind::InputPinned { host, key, value, .. } => {
                let host = host.as_ref().map_or(Some(None), |name| inventory.find(name).map(Some));
                self.past.pins.extend(host.map(|host| (host, key.clone(), from_json(value))));
            }
            EventKind::SpoolsRemoved { host, .. } => {
                let host = inventory.find(host);
                self.past.spools.retain(|(holder, _)| Some(*holder) != host);
            }
            EventKind::RunFinished { .. } => self.past.finally = History::default(),
            _ => {}
        }
    }

    fn read_outline(&mut self, steps: &[StepInfo]) {
        // A session that began without a finished step has accepted its removal.
        let keys: HashSet<_> = steps.iter().map(|step| &step.key).collect();
        let Past { removed, inside_removed, retired, .. } = &mut self.past;
        let own =
            removed.tasks.extract_if(|task, finished| *finished && !keys.contains(&task.step));
        retired.extend(own.map(|(task, _)| task.step));
        let callers = inside_removed.extract_if(|caller, _| !keys.contains(&caller.step));
        retired.extend(callers.filter(|(_, inside)| !inside.is_empty()).map(|(task, _)| task.step));
        self.past.outline.extend(
            steps
                .iter()
                .enumerate()
                .map(|(position, step)| (step.key.clone(), (position, step.clone()))),
        );
    }

    fn read_task(&mut self, event: &EventKind, place: TaskId) {
        let (program, graph) = (self.program, &self.program.graph);
        let failure = if let EventKind::HandlersStarted { failed_task: Some(task), .. } = event {
            self.place(task)
        } else {
            None
        };
        let finishes = self.finishes(event);
        if finishes {
            self.past.finished.entry(place.step).or_default().insert(place.host);
        }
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
                SchedulerEvent::Started { place: place.clone(), attempt: *attempt }
            }
            EventKind::GroupEntered { attempt, .. } => {
                state.enter(graph, &place, *attempt);
                SchedulerEvent::Entered { place: place.clone(), attempt: *attempt }
            }
            EventKind::HandlersStarted { cut_short: false, .. }
                if self.forgotten.contains(&place) =>
            {
                return;
            }
            EventKind::HandlersStarted { cut_short, .. } => {
                state.cut_short_by.extend(failure.clone().map(|failure| (place.clone(), failure)));
                SchedulerEvent::HandlersBegan {
                    place: place.clone(),
                    cut_short: *cut_short,
                    failure,
                }
            }
            EventKind::TaskRetrying { delay_s, attempts_left, result, .. } => {
                conclude(state, result);
                state.included.remove(&place);
                let delay = Duration::try_from_secs_f64(*delay_s).unwrap_or_default();
                SchedulerEvent::Retrying {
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
                    // An `allow_failure` that came later does not excuse it from another try.
                    TaskStatus::Failed if !finishes && graph[place.step].allow_failure => {
                        Status::NotRun
                    }
                    TaskStatus::Failed => Status::Failed,
                    TaskStatus::Unknown => Status::Unknown,
                    _ => Status::NotRun,
                };
                self.past.ended.insert(place.clone(), result.masked);
                SchedulerEvent::Ended { place: place.clone(), status, cause: None }
            }
            EventKind::CommandSent { on, receipt, .. } => {
                let on = program.inventory.find(on).unwrap_or(place.host);
                self.past.contacted.insert(on);
                if let Some(spool) = &receipt.spool.as_ref().map(to_spool)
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
