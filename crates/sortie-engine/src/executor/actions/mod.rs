//! Performs a step's action. `state` runs the actions of `sortie-actions`, and each built-in action has a file here.

mod approve;
mod command;
mod connection;
mod plan;
mod print;
mod reboot;
pub(super) mod simulated;
mod state;
mod wait;

use sortie_plan::{Action, Body};
use sortie_remote::Request;

pub(crate) use state::{Files, step_context};

use crate::executor::{Halt, Task};

pub(crate) async fn perform(task: &mut Task) -> Result<(), Halt> {
    let program = task.execution.program.clone();
    let _working = state::begin_local_work(task);
    // The futures are boxed, so that each task is only as large as its own action.
    match &program[task.id.step].action {
        Action::Command(command) => command::perform(task, command).await,
        Action::State(call) => Box::pin(state::perform(task, call)).await,
        Action::Wait(condition) => Box::pin(wait::perform(task, condition)).await,
        Action::Ping => Box::pin(connection::ping(task)).await,
        Action::Reconnect => Box::pin(connection::reconnect(task)).await,
        Action::Reboot { command } => Box::pin(reboot::perform(task, command)).await,
        Action::Print(data) => print::print(task, data).await,
        Action::Assert { that, message } => print::assert(task, that, message).await,
        Action::Approve { question, by } => Box::pin(approve::perform(task, question, *by)).await,
        Action::PlanWithInventory { plan, with, inventory } => {
            plan::perform(task, plan, with, inventory).await
        }
        // The scheduler runs a group's steps, and never starts the group itself.
        Action::Group | Action::Plan { .. } => Ok(()),
    }
}

/// Returns false for the actions that need no login, and for the actions that wait for a login.
pub(crate) fn works_on_the_host(action: &Action) -> bool {
    let waits = matches!(
        action,
        Action::Wait(_) | Action::Ping | Action::Reconnect | Action::PlanWithInventory { .. }
    );
    !waits && !matches!(action, Action::Print(_) | Action::Assert { .. } | Action::Approve { .. })
}

/// Returns the request of a step that is to be sent ahead, if it can be rendered now.
pub(crate) async fn prepare_ahead(task: &mut Task) -> Option<Request> {
    let program = task.execution.program.clone();
    let Action::Command(command) = &program[task.id.step].action else { return None };
    // A script's file is read when its turn comes, since the step before may make it.
    if matches!(command.body, Body::File { .. }) {
        return None;
    }
    command::prepare(task, command).await.ok()
}
