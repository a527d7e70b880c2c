//! What steps do, a file for each action.
//!
//! An action that changes state probes, compares, calls [`Task::change`] and then makes only that
//! change. A dry run ends at that call, so no action asks whether it is in one.

mod approve;
mod command;
mod connection;
mod plan;
mod print;
mod reboot;
mod wait;

use sortie_plan::Action;
use sortie_remote::Request;
use sortie_syntax::shell::quote;

use crate::executor::{Halt, Task};

pub(crate) async fn perform(task: &mut Task) -> Result<(), Halt> {
    let program = task.execution.program.clone();
    // Boxed, so that each task's future is only as large as its own action.
    match &program[task.place.step].action {
        Action::Command(command) => command::perform(task, command).await,
        Action::Wait(condition) => Box::pin(wait::perform(task, condition)).await,
        Action::Ping => Box::pin(connection::ping(task)).await,
        Action::Reconnect => Box::pin(connection::reconnect(task)).await,
        Action::Reboot { command } => Box::pin(reboot::perform(task, command.as_ref())).await,
        Action::Print(data) => print::print(task, data).await,
        Action::Assert { that, message } => print::assert(task, that, message.as_ref()).await,
        Action::Approve(question) => Box::pin(approve::perform(task, question)).await,
        Action::PlanOn { plan, with, inventory } => {
            plan::perform(task, plan, with, inventory).await
        }
        // The scheduler runs a group's steps, and never starts the group itself.
        Action::Group | Action::Plan { .. } => Ok(()),
        other => {
            Err(crate::Failure::action(format!("`{}` is not available yet", other.name())).into())
        }
    }
}

/// The request of a step that is to be queued behind another, if it can be made now.
pub(crate) async fn prepare_ahead(task: &mut Task) -> Option<Request> {
    let program = task.execution.program.clone();
    let Action::Command(command) = &program[task.place.step].action else { return None };
    command::prepare(task, command).await.ok()
}

/// A path on a host as one shell word. `~/` is the user's home, and a relative path can't be taken for an option.
pub(crate) fn path_word(path: &str) -> String {
    match path.strip_prefix('~') {
        Some("") => "\"$HOME\"".to_owned(),
        Some(rest) if rest.starts_with('/') => format!("\"$HOME\"{}", quote(rest)),
        _ if path.starts_with('/') => quote(path).to_string(),
        _ => quote(&format!("./{path}")).to_string(),
    }
}
