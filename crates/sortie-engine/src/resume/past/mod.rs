//! The work that earlier sessions did, and the ways in which a resume may revise it.

mod layout;
mod replay;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use sortie_journal::event::{
    Event, EventKind, LocalSource, Machine, PendingFlags, ShortHash, TaskResult, TaskStatus,
};
use sortie_journal::state::InFlight;
use sortie_plan::{Graph, HostId, PinKey, StepId};
use sortie_scheduler::{History, TaskId};
use sortie_syntax::Value;

pub(super) use layout::{Layout, Move};

use crate::host_state::Sent;

pub(super) struct Past {
    pub layout: Layout,
    pub history: History,
    pub tasks: BTreeMap<TaskId, TaskLog>,
    pub pins: HashMap<PinKey, Value>,
    pub machines: HashMap<HostId, Machine>,
    /// The latest hash of each variable on each host.
    pub variables: HashMap<String, HashMap<HostId, ShortHash>>,
    /// The latest hash of each local file, since the run may rewrite a file between two steps that send it.
    pub sources: BTreeMap<LocalSource, ShortHash>,
    /// The hosts that were sent a command.
    pub contacted: HashSet<HostId>,
    /// The steps of a `finally` that has ended, and that had finished.
    pub ended_finally: BTreeSet<StepId>,
}

/// What the engine knows of a task, besides what the scheduler's history does.
#[derive(Default)]
pub(super) struct TaskLog {
    /// The latest result. It counts only while the history remembers the task.
    pub result: Option<Arc<TaskResult>>,
    /// The result to repeat when the scheduler starts the task again.
    pub kept: Option<Arc<TaskResult>>,
    pub changed: bool,
    /// A state action began a change, and has no result.
    pub is_changing: bool,
    pub sent: Option<Sent>,
    pub item: Option<Box<serde_json::Value>>,
    /// The key by which a lock that was not released knows the step.
    pub lock: Option<Arc<str>>,
    pub slots: Vec<u64>,
    pub sources: BTreeSet<LocalSource>,
    /// The events of the plan that the task ran with its own inventory.
    pub included: Vec<Event>,
    pub pending: PendingFlags,
    /// The position of its latest result among the events.
    pub position: usize,
}

/// Whether the events of an included plan have a task that succeeded or was skipped, or a command in flight.
pub(super) fn has_work(events: &[Event]) -> bool {
    let has_passed = |event: &Event| matches!(&event.kind, EventKind::TaskFinished { result, .. } if result.status <= TaskStatus::Ok);
    events.iter().any(has_passed) || !InFlight::after(events).is_empty()
}

impl Past {
    /// Moves on to the layout of the next session.
    pub fn begin(&mut self, next: Layout) {
        let (then, now, moves) = (&self.layout.graph, &next.graph, self.layout.moves(&next));
        self.history.retry_failures(|step| now[step].allow_failure && !then[step].allow_failure);
        if !moves.is_empty() {
            self.history.stop(|task| now.lineage(task.step).any(|step| moves.contains_key(&step)));
        }
        self.layout = next;
    }

    /// Forgets all that was done on a host.
    pub fn restart(&mut self, host: HostId) {
        let whole = TaskId { host, step: Graph::ROOT, items: Vec::new() };
        self.history.forget(&self.layout.graph, &whole);
        for (_, log) in self.tasks.range_mut(&whole..).take_while(|(task, _)| task.host == host) {
            // A result stays for `keep`, a lock is still this run's, and a change may still be owed a restart.
            *log = TaskLog {
                result: log.kept.take().or(log.result.take()),
                lock: log.lock.take(),
                changed: log.changed || log.is_changing,
                ..TaskLog::default()
            };
        }
        self.machines.remove(&host);
    }

    /// Forgets the times and facts that vars have read on the hosts that restart, unless a kept task may have used them.
    pub fn unpin(&mut self, restarted: &BTreeSet<HostId>) {
        let kept = self.tasks.iter().filter(|(_, log)| log.kept.is_some());
        let hosts = restarted - &kept.map(|(task, _)| task.host).collect();
        self.pins.retain(|key, _| !key.host.is_some_and(|host| hosts.contains(&host)));
    }

    /// Forgets the commands in flight that have these ids.
    pub fn drop_commands(&mut self, ids: &[String]) {
        let (ids, mut dropped): (HashSet<_>, _) = (ids.iter().collect(), HashSet::new());
        for (task, log) in &mut self.tasks {
            dropped.extend(log.sent.take_if(|sent| ids.contains(&sent.receipt.id)).map(|_| task));
        }
        self.history.stop(|task| dropped.contains(task));
    }

    /// Makes a task run again, with everything inside it. With too few items, it stands for all the items.
    pub fn redo(&mut self, task: &TaskId) {
        self.history.run_again(&self.layout.graph, task);
        for inside in self.layout.inside(task) {
            for (_, log) in self.tasks.range_mut(&inside..).take_while(|(it, _)| inside.covers(it))
            {
                (log.result, log.included) = (log.kept.take().or(log.result.take()), Vec::new());
            }
        }
    }

    pub fn reopen(&mut self, task: &TaskId, flags: &PendingFlags) {
        self.history.reopen(&self.layout.graph, task);
        let pending = &mut self.tasks.entry(task.clone()).or_default().pending;
        pending.redo.extend_from_slice(&flags.redo);
        pending.restart.extend_from_slice(&flags.restart);
    }

    /// Makes a task that the scheduler will start again repeat its result instead.
    pub fn keep(&mut self, task: &TaskId) {
        if let Some(log) = self.tasks.get_mut(task) {
            log.kept = log.kept.take().or(log.result.clone());
        }
    }
}
