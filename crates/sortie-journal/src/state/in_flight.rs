//! The commands that a run has sent, and whose end it has not recorded.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use crate::event::{
    Baseline, Event, EventKind, FailureKind, Receipt, TaskRef, TaskResult, TaskStatus,
};

/// Whether `result` says how the task's command ended. A command is in flight from when it is sent
/// until such a result is journalled, or until it is known never to have started.
pub fn ends_command(result: &TaskResult) -> bool {
    match result.status {
        TaskStatus::Ok | TaskStatus::Skipped | TaskStatus::Failed => true,
        // A killed task with `allow_failure` is recorded as not run, so that a resume tries it again.
        TaskStatus::NotRun => {
            result.failure.as_ref().is_some_and(|failure| failure.kind == FailureKind::Killed)
        }
        TaskStatus::Running | TaskStatus::Unknown => false,
    }
}

/// A command in flight.
pub struct Command {
    /// The host that it was sent to, which may be a delegate.
    pub on: Arc<str>,
    pub receipt: Receipt,
    event_number: usize,
}

#[derive(Default)]
pub struct InFlight {
    commands: HashMap<TaskRef, Command>,
    event_count: usize,
}

impl InFlight {
    pub fn after(events: &[Event]) -> Self {
        let mut in_flight = Self::default();
        events.iter().for_each(|event| in_flight.apply(event));
        in_flight
    }

    pub fn apply(&mut self, event: &Event) {
        self.event_count += 1;
        if let Some(start) = event.kind.plan_start() {
            start.baseline.inspect(|baseline| self.start_session(start.caller, baseline));
        }
        match &event.kind {
            EventKind::CommandSent { task, on, receipt } => {
                let (on, receipt, event_number) = (on.clone(), receipt.clone(), self.event_count);
                self.commands.insert(task.clone(), Command { on, receipt, event_number });
            }
            EventKind::TaskFinished { result, .. } if !ends_command(result) => {}
            EventKind::TaskFinished { task, .. }
            | EventKind::TaskRetrying { task, .. }
            | EventKind::CommandDropped { task } => _ = self.commands.remove(task),
            _ => {}
        }
    }

    fn start_session(&mut self, caller: Option<&TaskRef>, baseline: &Baseline) {
        let dropped: HashSet<_> = baseline.decision.dropped.iter().collect();
        self.commands.retain(|_, command| !dropped.contains(&command.receipt.id));
        if !baseline.keys.is_empty() {
            let renamed = |(task, command)| (baseline.keys.of_task(caller, &task), command);
            self.commands = self.commands.drain().map(renamed).collect();
        }
    }

    /// The commands, in the order in which they were sent.
    pub fn commands(&self) -> Vec<(&TaskRef, &Command)> {
        let mut commands: Vec<_> = self.commands.iter().collect();
        commands.sort_by_key(|(_, command)| command.event_number);
        commands
    }

    pub fn is_empty(&self) -> bool {
        self.commands.is_empty()
    }

    pub fn event_count(&self) -> usize {
        self.event_count
    }
}
