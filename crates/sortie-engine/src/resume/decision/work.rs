//! Lists the work that a resume must account for: what has finished, and what has begun.

use std::collections::BTreeMap;

use sortie_journal::state::InFlight;
use sortie_plan::StepId;
use sortie_scheduler::{Outlook, TaskId};

use super::comparison::Comparison;
use crate::resume::past::{Past, has_work};

pub(super) type WorkList = BTreeMap<TaskId, Work>;

pub(super) struct Work {
    pub stage: Stage,
    /// The enclosing group that was cut short, whose handlers may have undone the work.
    pub restarted_by: Option<StepId>,
    pub fate: Fate,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Stage {
    /// The task succeeded, was skipped, or failed under its own `allow_failure`.
    Finished,
    /// Its command is in flight, or a command of the plan that it includes.
    InFlight,
    /// Some tasks have finished in the plan that it includes with its own inventory.
    PartlyFinished,
    /// The host is inside the group.
    Entered,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Fate {
    Keep,
    RunAgain(Reason),
    Undecided,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Reason {
    Redo,
    HostRestarts,
    GroupRestarts(StepId),
    /// The task is in the `always` of a group in which another task runs again.
    Always,
    /// The task is in the `on_change` of a step that runs again.
    OnChange,
    /// The task only reads, and this step failed on what it read.
    ReadByFailed(StepId),
    Masked,
    Finally,
}

/// Each task is judged where it stood when it ran.
pub(super) fn collect(plan: &Comparison, past: &Past, unattended: bool) -> WorkList {
    let (graph, mut list) = (&plan.then.graph, WorkList::new());
    for (task, log) in past.tasks.iter().filter(|(task, _)| graph[task.step].parent.is_some()) {
        let outlook = past.history.outlook(graph, task, unattended);
        let included = if past.history.remembers(task) { &log.included[..] } else { &[] };
        let stage = if log.kept.is_some() || past.history.has_finished(graph, task) {
            Stage::Finished
        } else if log.sent.is_some() || !InFlight::after(included).is_empty() {
            Stage::InFlight
        } else if has_work(included) {
            Stage::PartlyFinished
        } else if past.history.has_entered(task) && outlook == Outlook::Due {
            Stage::Entered
        } else {
            continue;
        };
        // An earlier resume has decided about a kept task, and a command in flight is collected before a restart.
        let restarted_by = match outlook {
            Outlook::Restarts(group) if log.kept.is_none() && stage != Stage::InFlight => {
                Some(group)
            }
            _ => None,
        };
        if restarted_by.is_none() || !plan.has_departed(task.host) {
            list.insert(task.clone(), Work { stage, restarted_by, fate: Fate::Keep });
        }
    }
    list
}
