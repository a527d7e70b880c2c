//! Replays each session's events on the plan as that session had it.

use std::collections::BTreeSet;

use sortie_inventory::Inventory;
use sortie_journal::event::{Baseline, Event, EventKind, PlanStart, TaskStatus};
use sortie_journal::state::ends_command;
use sortie_plan::{Graph, PinKey, StepId};
use sortie_scheduler::TaskId;
use sortie_syntax::value::from_json;

use super::{Layout, Past};
use crate::host_state::Sent;
use crate::resume::versions::{Versions, depth};
use crate::translation::Names;

impl Past {
    /// `ids` has the id of each step number, and `size` is the number of ids.
    pub fn replay(
        events: &[Event],
        versions: &Versions,
        (ids, size): (&[StepId], usize),
        inventory: &Inventory,
    ) -> Self {
        let (history, tasks, pins, machines, variables, sources, contacted, ended_finally) =
            Default::default();
        let layout = Layout::empty(size);
        let mut past = Self {
            layout,
            history,
            tasks,
            pins,
            machines,
            variables,
            sources,
            contacted,
            ended_finally,
        };
        let own_depth = versions.sessions.first().map_or(0, |(start, _)| depth(start.caller));
        let (mut sessions, mut names) = (versions.sessions.iter(), Names::new(&[], &[], inventory));
        for (position, event) in events.iter().enumerate() {
            let nesting = depth(event.kind.caller()).saturating_sub(own_depth);
            if nesting > 0 {
                past.read_included(event, nesting, &names);
            } else if let Some((start, numbers)) =
                event.kind.plan_start().and_then(|_| sessions.next())
            {
                let ids: Vec<_> = numbers.iter().map(|&number| ids[number]).collect();
                names = Names::new(start.steps, &ids, inventory);
                past.begin(past.layout.next(start.steps, &ids));
                start.baseline.inspect(|baseline| past.read_baseline(start, baseline, &names));
            } else if let Some(task) = event.kind.task() {
                names
                    .task(task)
                    .inspect(|task| past.read_task(&event.kind, position, task, &names));
            } else {
                past.read_plan(&event.kind, &names);
            }
        }
        past
    }

    /// Does again what the session's resume decided, in the same order.
    fn read_baseline(&mut self, start: &PlanStart, baseline: &Baseline, names: &Names) {
        let decision = &baseline.decision;
        let restarted: BTreeSet<_> =
            decision.restarted.iter().filter_map(|it| names.host(it)).collect();
        self.drop_commands(&decision.dropped);
        restarted.iter().for_each(|&host| self.restart(host));
        decision.redone.iter().filter_map(|it| names.task(it)).for_each(|task| self.redo(&task));
        decision
            .reopened
            .iter()
            .filter_map(|it| names.task(it))
            .for_each(|task| self.reopen(&task, &decision.pending));
        decision.kept.iter().filter_map(|it| names.task(it)).for_each(|task| self.keep(&task));
        self.unpin(&restarted);

        for (name, hashes) in &baseline.variables {
            let hosts = start.hosts.iter().zip(hashes);
            let known = hosts.filter_map(|(host, hash)| names.host(host).zip(*hash));
            self.variables.entry(name.clone()).or_default().extend(known);
        }
        self.sources.extend(baseline.sources.iter().cloned());
    }

    /// Keeps an event of an included plan, `nesting` levels down, for the task that will resume that plan.
    fn read_included(&mut self, event: &Event, nesting: usize, names: &Names) {
        let mut callers = std::iter::successors(event.kind.caller(), |task| task.caller.as_deref());
        let Some(task) = callers.nth(nesting - 1).and_then(|task| names.task(task)) else { return };
        let log = self.tasks.entry(task).or_default();
        log.included.push(event.clone());
        if nesting == 1 && event.kind.plan_start().is_some() {
            log.pending = Default::default();
        }
        if let EventKind::SourceRead { source, hash, .. } = &event.kind {
            log.sources.insert(source.clone());
            self.sources.insert(source.clone(), *hash);
        }
    }

    fn read_plan(&mut self, event: &EventKind, names: &Names) {
        let graph = &self.layout.graph;
        match event {
            EventKind::InputPinned { host, step, key, value, .. } => {
                let host = host.as_ref().map_or(Some(None), |name| names.host(name).map(Some));
                if let Some((host, step)) = host.zip(names.step(step)) {
                    self.pins.insert(PinKey { host, step, name: key.clone() }, from_json(value));
                }
            }
            EventKind::MachineReached { host, machine, .. } => {
                self.machines.extend(names.host(host).map(|host| (host, machine.clone())));
            }
            EventKind::SourceRewritten { source, hash, .. } => {
                self.sources.insert(source.clone(), *hash);
            }
            EventKind::RunFinished { .. } => {
                let in_finally = |step| graph.lineage(step).last() != Some(Graph::ROOT);
                let tasks = self.tasks.keys().filter(|task| in_finally(task.step));
                let finished = tasks.filter(|task| self.history.has_finished(graph, task));
                self.ended_finally.extend(finished.map(|task| task.step));
                self.history.split_off(in_finally);
            }
            _ => {
                names.to_scheduler(event).into_iter().for_each(|it| self.history.apply(graph, &it))
            }
        }
    }

    fn read_task(&mut self, event: &EventKind, position: usize, task: &TaskId, names: &Names) {
        let (graph, log) = (&self.layout.graph, self.tasks.entry(task.clone()).or_default());
        match event {
            EventKind::GroupEntered { item, .. } => log.item = item.clone(),
            EventKind::TaskStarted { item, .. } => {
                log.item = item.clone();
                if log.kept.is_none() && !self.history.remembers(task) {
                    log.included.clear();
                }
                if log.kept.is_none() && log.included.is_empty() && log.sent.is_none() {
                    log.sources.clear();
                }
            }
            EventKind::TaskRetrying { result, .. } | EventKind::TaskFinished { result, .. } => {
                log.is_changing &= result.status == TaskStatus::Unknown;
                log.changed |= result.changed;
                log.sent.take_if(|_| ends_command(result));
                log.result = Some(result.clone());
                if log.kept.is_none() {
                    log.position = position;
                }
                if matches!(event, EventKind::TaskRetrying { .. }) {
                    log.included.clear();
                }
            }
            EventKind::CommandSent { on, receipt, .. } => {
                let on = names.host(on).unwrap_or(task.host);
                log.sent = Some(Sent { on, receipt: receipt.clone() });
                self.contacted.insert(on);
            }
            EventKind::CommandDropped { .. } => log.sent = None,
            EventKind::ChangeStarted { .. } => log.is_changing = true,
            EventKind::LockTaken { task, held_as, .. } => {
                log.lock = Some(held_as.as_ref().unwrap_or(&task.step).clone());
            }
            EventKind::LockReleased { .. } => log.lock = None,
            EventKind::SlotsChosen { keys, .. } => log.slots.clone_from(keys),
            EventKind::SourceRead { source, hash, .. } => {
                log.sources.insert(source.clone());
                self.sources.insert(source.clone(), *hash);
            }
            _ => {}
        }
        let Some(event) = names.to_scheduler(event) else { return };
        self.history.apply(graph, &event);
        log.kept.take_if(|_| self.history.has_finished(graph, task));
    }
}
