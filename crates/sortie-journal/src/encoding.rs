//! The JSON that every kind of store keeps.

use std::collections::HashSet;

use serde::Serialize;

use crate::error::JournalError;
use crate::event::{Event, EventKind, StepInfo};

/// The most tasks that a run can have. Readers allocate by an event's item or batch number, so it needs a limit.
const HIGHEST_NUMBER: u32 = 10_000_000;

/// This fails only for a path that is not UTF-8.
pub(crate) fn encode(record: &impl Serialize) -> Result<String, JournalError> {
    serde_json::to_string(record).map_err(|error| JournalError::Storage(error.to_string()))
}

/// Refuses an event that no run can have written, so that readers can trust each event.
pub(crate) fn decode_event(json: &str) -> Result<Event, JournalError> {
    let event: Event = serde_json::from_str(json)?;
    let is_valid = match &event.kind {
        EventKind::RunStarted(info) => is_tree(&info.steps),
        EventKind::StepsAdded { steps, .. } => is_tree(steps),
        EventKind::BatchStarted { number, .. } => *number <= HIGHEST_NUMBER,
        kind => kind.task().iter().flat_map(|task| &task.items).all(|&item| item <= HIGHEST_NUMBER),
    };
    if is_valid {
        Ok(event)
    } else {
        Err(JournalError::Damaged(format!("the event of {} makes no sense", event.at)))
    }
}

/// Whether each step comes after its group.
fn is_tree(steps: &[StepInfo]) -> bool {
    let mut seen = HashSet::new();
    steps.iter().all(|step| {
        let follows = step.parent.as_ref().is_none_or(|parent| seen.contains(parent));
        seen.insert(&step.key);
        follows
    })
}
