//! The JSON in the journal's rows.

use std::collections::HashSet;

use serde::Serialize;

use super::JournalError;
use crate::event::{Event, EventKind, StepInfo};

/// No run has more tasks, so none has more items or batches. Readers make room for as many as an event says.
const HIGHEST_NUMBER: u32 = 10_000_000;

/// It fails only for a path that is not UTF-8.
pub(super) fn encode(record: &impl Serialize) -> Result<String, JournalError> {
    serde_json::to_string(record).map_err(|error| JournalError::Storage(error.to_string()))
}

/// Refuses what no run can have written, so that readers need not doubt an event.
pub(super) fn event(json: &str) -> Result<Event, JournalError> {
    let event: Event = serde_json::from_str(json)?;
    let is_sound = match &event.kind {
        EventKind::RunStarted(info) => is_tree(&info.steps),
        EventKind::StepsAdded { steps, .. } => is_tree(steps),
        EventKind::BatchStarted { number, .. } => *number <= HIGHEST_NUMBER,
        kind => kind.task().iter().flat_map(|task| &task.items).all(|&item| item <= HIGHEST_NUMBER),
    };
    if is_sound {
        Ok(event)
    } else {
        Err(JournalError::Damaged(format!("the event of {} makes no sense", event.at)))
    }
}

/// Each step comes after its group.
fn is_tree(steps: &[StepInfo]) -> bool {
    let mut seen = HashSet::new();
    steps.iter().all(|step| {
        let follows = step.parent.as_ref().is_none_or(|parent| seen.contains(parent));
        seen.insert(&step.key);
        follows
    })
}
