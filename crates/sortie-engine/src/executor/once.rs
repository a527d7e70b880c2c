//! Gives a host the result of a step with `once` that another host has run.

use sortie_journal::event::{Failure, TaskResult, TaskStatus};
use sortie_plan::HostId;
use sortie_scheduler::{Outcome, TaskId};

use super::{Halt, Task, on_change};

pub(super) async fn share(task: &mut Task, from: HostId) -> Result<(), Halt> {
    let (execution, theirs) = (task.execution.clone(), TaskId { host: from, ..task.id.clone() });
    let (result, may_change) = {
        let state = execution.state(from);
        (state.results.get(&theirs).cloned(), state.may_change.contains(&theirs))
    };
    let mut result = result.map_or_else(|| TaskResult::new(TaskStatus::Ok), |it| (*it).clone());
    let name = result.shared_from.get_or_insert_with(|| (*execution.connections.name(from)).into());
    let ran = format!("ran once, on {name}");
    if let Some(failure) = &mut result.failure {
        **failure = Failure::action(format!("{ran}: {}", failure.message));
    }
    (result.message, result.command, result.diff) = (Some(ran.into()), None, None);
    task.result = result;
    if task.result.changed {
        on_change::before_change(task).await?;
    }
    on_change::after_attempt(task, Outcome::Ok).await;
    let mut state = execution.state(task.id.host);
    if may_change {
        state.may_change.extend(task.id.outwards(&execution.graph));
    }
    state.withheld |= execution.run.options.dry_run && (may_change || task.result.changed);
    Ok(())
}
