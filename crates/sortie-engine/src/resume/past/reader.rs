//! Replays a run's events onto the plan as it is today.

use std::collections::{BTreeSet, HashSet};

use sortie_journal::event::{Event, EventKind, StepInfo, TaskRef, TaskStatus};
use sortie_journal::state::{Ledger, OrphanedTasks, RecordedOutcome, finishes_task};
use sortie_plan::{Action, Graph, Program, StepId};
use sortie_scheduler::{History, SchedulerEvent, Status, TaskId};
use sortie_syntax::value::from_json;

use super::ResumeState;
use crate::host_state::Sent;
use crate::spool_record::to_spool;
use crate::task_ids::outwards;
use crate::translation::Translator;

/// Matches the journal's tasks to those of one plan.
pub(super) struct Matcher<'a> {
    pub program: &'a Program,
    /// The task that included the plan, if it is not the run's own.
    pub caller: Option<&'a TaskRef>,
    pub translator: Translator,
}

impl Matcher<'_> {
    /// Finds a task that ran a plan with its own inventory. It does not match if the step has become
    /// a group or a loop, because only the very same task can resume the included plan.
    fn including_task(&self, task: &TaskRef) -> Option<TaskId> {
        let task_id = self.translator.task_id(task)?;
        let (graph, step) = (&self.program.graph, task_id.step);
        let is_reshaped = graph[step].group.is_some() || task.items.len() != graph.loop_depth(step);
        let includes = matches!(
            self.program[step].action,
            Action::Plan { .. } | Action::PlanWithInventory { .. }
        );
        (!is_reshaped || !includes).then_some(task_id)
    }

    pub(super) fn orphans(&self, ledger: &Ledger) -> OrphanedTasks {
        ledger.orphaned_tasks(self.caller, |task, recorded| {
            // Allowed failures alone don't tie a plan to an inventory that has been replaced.
            let counts = recorded.work != RecordedOutcome::AllowedFailure;
            if *task == recorded.task {
                self.translator.task_id(task).is_none()
                    && (counts || self.program.inventory.find(&task.host).is_some())
            } else {
                counts && self.including_task(task).is_none()
            }
        })
    }

    /// The successes of the tasks in `rerun` are ignored, so that those tasks run again.
    pub(super) fn replay(
        &self,
        events: &[Event],
        ledger: &Ledger,
        rerun: &HashSet<TaskId>,
    ) -> ResumeState {
        let (changing, past) = Default::default();
        let mut reader = Reader { matcher: self, rerun, changing, past };
        events.iter().for_each(|event| reader.read(event));
        reader.finish(ledger)
    }
}

struct Reader<'a> {
    matcher: &'a Matcher<'a>,
    rerun: &'a HashSet<TaskId>,
    /// The state actions that began a change and have no result.
    changing: BTreeSet<TaskId>,
    past: ResumeState,
}

impl Reader<'_> {
    fn finish(mut self, ledger: &Ledger) -> ResumeState {
        let Matcher { program, caller, translator } = self.matcher;
        let (graph, ResumeState { ended, history, states, .. }) = (&program.graph, &mut self.past);
        for task_id in &self.changing {
            states.entry(task_id.host).or_default().record_change(graph, task_id);
        }
        for (task, command) in ledger.commands_in_flight() {
            if task.caller.as_deref() == *caller
                && let Some(task_id) = translator.task_id(task)
            {
                let on = program.inventory.find(&command.on).unwrap_or(task_id.host);
                let sent = Sent { on, receipt: command.receipt.clone() };
                states.entry(task_id.host).or_default().sent.insert(task_id, sent);
            }
        }
        // An iteration that will run again from its start may now have a different item.
        let kept = ended
            .keys()
            .filter(|task_id| !task_id.items.is_empty() && history.keeps(graph, task_id));
        let in_flight = states.values().flat_map(|state| state.sent.keys());
        let used: HashSet<_> =
            kept.chain(in_flight).flat_map(|task_id| outwards(graph, task_id)).collect();
        for state in states.values_mut() {
            state.begun_items.retain(|task_id, _| used.contains(task_id));
        }
        self.past
    }

    fn finishes(&self, event: &EventKind) -> bool {
        let EventKind::TaskFinished { task, result, .. } = event else { return false };
        finishes_task(result, self.past.outline.get(&task.step).map(|(_, step)| step))
    }

    fn read(&mut self, event: &Event) {
        let Matcher { caller, translator, .. } = self.matcher;
        if event.kind.caller() != *caller {
            return self.read_included(event);
        }
        match event.kind.task().map(|task| translator.task_id(task)) {
            Some(Some(task_id)) => self.read_task(&event.kind, task_id),
            // The ledger has what matters about an orphaned task.
            Some(None) => {}
            None => self.read_plan(&event.kind),
        }
    }

    /// Keeps an event of an included plan, at any depth, for the task that will resume that plan.
    fn read_included(&mut self, event: &Event) {
        let task = event.kind.caller().and_then(|task| task.ancestor_in(self.matcher.caller));
        let Some(task_id) = task.and_then(|task| self.matcher.including_task(task)) else { return };
        if self.finishes(&event.kind) {
            self.past.partly_finished.insert(task_id.step);
        }
        let state = self.past.states.entry(task_id.host).or_default();
        state.included.entry(task_id).or_default().push(event.clone());
    }

    fn read_plan(&mut self, event: &EventKind) {
        let Matcher { program, translator, .. } = self.matcher;
        let inventory = &program.inventory;
        match event {
            EventKind::RunStarted(info) => self.read_outline(&info.steps),
            EventKind::StepsAdded { steps, .. } => self.read_outline(steps),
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
        if let Some(event) = translator.to_scheduler(event) {
            self.past.history.apply(&program.graph, &event);
        }
    }

    fn read_outline(&mut self, steps: &[StepInfo]) {
        let steps = steps.iter().enumerate();
        self.past.outline.extend(steps.map(|(at, step)| (step.key.clone(), (at, step.clone()))));
    }

    fn read_task(&mut self, event: &EventKind, task_id: TaskId) {
        let (program, finishes) = (self.matcher.program, self.finishes(event));
        if finishes {
            self.past.finished.entry(task_id.step).or_default().insert(task_id.host);
        }
        let state = self.past.states.entry(task_id.host).or_default();
        match event {
            EventKind::GroupEntered { item: Some(item), .. }
            | EventKind::TaskStarted { item: Some(item), .. } => {
                state.begun_items.insert(task_id.clone(), (**item).clone());
            }
            EventKind::TaskRetrying { result, .. } | EventKind::TaskFinished { result, .. } => {
                if result.status != TaskStatus::Unknown {
                    self.changing.remove(&task_id);
                }
                if matches!(event, EventKind::TaskFinished { .. }) {
                    self.past.ended.insert(task_id.clone(), result.masked);
                }
                state.record(program, &task_id, result);
            }
            EventKind::CommandSent { on, receipt, .. } => {
                let on = program.inventory.find(on).unwrap_or(task_id.host);
                self.past.contacted.insert(on);
                if let Some(spool) = receipt.spool.as_ref().map(to_spool)
                    && !self.past.spools.iter().rev().take(256).any(|(_, known)| *known == spool)
                {
                    self.past.spools.push((on, spool));
                }
            }
            EventKind::ChangeStarted { .. } => _ = self.changing.insert(task_id.clone()),
            EventKind::LockTaken { .. } => _ = state.inherited_locks.insert(task_id.clone()),
            EventKind::LockReleased { .. } => _ = state.inherited_locks.remove(&task_id),
            _ => {}
        }

        let Some(mut event) = self.matcher.translator.to_scheduler(event) else { return };
        let (graph, reruns) = (&program.graph, self.rerun.contains(&task_id));
        match &mut event {
            SchedulerEvent::HandlersBegan { cut_short: false, .. } if reruns => return,
            SchedulerEvent::Ended { status: status @ Status::Ok, .. } if reruns => {
                *status = Status::NotRun;
            }
            // An `allow_failure` that was added after the failure does not spare the task another try.
            SchedulerEvent::Ended { status: status @ Status::Failed, .. }
                if !finishes && graph[task_id.step].allow_failure =>
            {
                *status = Status::NotRun;
            }
            _ => {}
        }
        state.observe(graph, &event);
        self.history_of(task_id.step).apply(graph, &event);
    }

    fn history_of(&mut self, step: StepId) -> &mut History {
        let in_finally = self.matcher.program.graph.lineage(step).last() != Some(Graph::ROOT);
        if in_finally { &mut self.past.finally } else { &mut self.past.history }
    }
}
