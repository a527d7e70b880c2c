//! What stands of some tasks, told from their events alone: for those that no plan has a place for.

use std::collections::HashMap;

use crate::event::{Event, EventKind, TaskRef, TaskStatus};

#[derive(Default)]
pub(crate) struct Standing {
    /// True if finished, false if its command is still out.
    pub(super) tasks: HashMap<TaskRef, bool>,
}

impl Standing {
    pub(crate) fn of(events: &[Event]) -> Self {
        let mut standing = Self::default();
        events.iter().for_each(|event| standing.read(&event.kind));
        standing
    }

    pub(super) fn read(&mut self, event: &EventKind) {
        let Some(task) = event.task() else { return };
        match event {
            EventKind::CommandSent { .. } => _ = self.tasks.insert(task.clone(), false),
            EventKind::TaskFinished { result, .. }
                if matches!(result.status, TaskStatus::Ok | TaskStatus::Skipped) =>
            {
                self.tasks.insert(task.clone(), true);
            }
            EventKind::TaskFinished { result, .. } if result.status == TaskStatus::Unknown => {}
            EventKind::TaskFinished { .. }
            | EventKind::TaskRetrying { .. }
            | EventKind::CommandDropped { .. } => _ = self.tasks.remove(task),
            _ => {}
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.tasks.is_empty()
    }

    pub(crate) fn has_command_out(&self) -> bool {
        self.tasks.values().any(|finished| !finished)
    }
}
