//! What the executor and the scheduler start from. For a new run it is empty.

use std::collections::{HashMap, HashSet};

use sortie_journal::event::Machine;
use sortie_plan::{HostId, PinKey, Program};
use sortie_remote::Spool;
use sortie_scheduler::{History, Outlook, TaskId};
use sortie_syntax::Value;

use super::past::Past;
use crate::host_state::HostState;

#[derive(Default)]
pub(crate) struct ResumeState {
    pub history: History,
    pub states: HashMap<HostId, HostState>,
    /// The times and facts that vars have read.
    pub pins: HashMap<PinKey, Value>,
    pub spools: Vec<(HostId, Spool)>,
    /// The hosts that an earlier session sent a command to.
    pub contacted: HashSet<HostId>,
    /// The machine that the journal last recorded for each host.
    pub machines: HashMap<HostId, Machine>,
}

/// Whether today's plan has the task.
pub(super) fn fits(program: &Program, task: &TaskId) -> bool {
    let graph = &program.graph;
    task.step.index() < graph.len()
        && (graph.enclosing_loops(task.step)..=graph.loop_depth(task.step))
            .contains(&task.items.len())
}

impl ResumeState {
    pub(super) fn new(program: &Program, past: Past, spools: Vec<(HostId, Spool)>) -> Self {
        let Past { history, tasks, pins, contacted, machines, .. } = past;
        let (graph, mut states) = (&program.graph, HashMap::<_, HostState>::new());
        // An iteration that will run again from its start may now have a different item.
        let mut fixed_items = HashSet::new();
        for (task, log) in tasks.into_iter().filter(|(task, _)| fits(program, task)) {
            let (state, counts) = (states.entry(task.host).or_default(), history.remembers(&task));
            let is_kept = history.has_finished(graph, &task)
                && history.outlook(graph, &task, false) == Outlook::Over;
            if !task.items.is_empty() && (is_kept || log.kept.is_some() || log.sent.is_some()) {
                fixed_items.extend(task.outwards(graph));
            }
            if let Some(result) = log.result.filter(|_| counts) {
                state.record(program, &task, &result);
            }
            if log.changed || log.is_changing {
                state.record_change(graph, &task);
            }
            let failed = history.cut_short_by(&task).filter(|failed| fits(program, failed));
            let own = || task.clone();
            state.cut_short_by.extend(failed.map(|failed| (own(), failed.clone())));
            state.kept.extend(log.kept.map(|result| (own(), result)));
            state.sent.extend(log.sent.map(|sent| (own(), sent)));
            state.begun_items.extend(log.item.map(|item| (own(), *item)));
            state.inherited_locks.extend(log.lock.map(|key| (own(), key)));
            if !log.slots.is_empty() && program.inventory.has_departed(task.host) {
                state.last_slots.insert(task.step, log.slots);
            }
            if counts && !log.included.is_empty() {
                state.included.insert(task, (log.included, log.pending));
            }
        }
        for state in states.values_mut() {
            state.begun_items.retain(|task, _| fixed_items.contains(task));
        }
        Self { history, states, pins, spools, contacted, machines }
    }
}
