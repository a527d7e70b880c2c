//! What steps do, a file for each action.
//!
//! An action that changes state probes, compares, calls [`Task::change`] and then makes only that
//! change. A dry run ends at that call, so no action asks whether it is in one.

mod answer;
mod approve;
mod authorized_key;
mod command;
mod connection;
mod copy;
mod fetch;
mod file;
mod files;
mod line;
mod package;
mod plan;
mod print;
mod reboot;
mod remedy;
mod service;
mod user;
mod wait;

use sortie_plan::{Action, ActionCall, Arg, Arguments, Body, FromValue, Optional};
use sortie_remote::Request;
use sortie_syntax::Text;

pub(crate) use files::Shared as Files;

use crate::executor::{Halt, Task};

pub(crate) async fn perform(task: &mut Task) -> Result<(), Halt> {
    let program = task.execution.program.clone();
    let _working = files::LocalWork::begin(task);
    // Boxed, so that each task's future is only as large as its own action.
    match &program[task.place.step].action {
        Action::Command(command) => command::perform(task, command).await,
        Action::State(call) => Box::pin(perform_state(task, call)).await,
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
    }
}

/// False for the actions that need no login, and for those whose job is to wait for one.
pub(crate) fn works_on_the_host(action: &Action) -> bool {
    let waits = matches!(
        action,
        Action::Wait(_) | Action::Ping | Action::Reconnect | Action::PlanOn { .. }
    );
    !waits && !matches!(action, Action::Print(_) | Action::Assert { .. } | Action::Approve(_))
}

/// The request of a step that is to be queued behind another, if it can be made now.
pub(crate) async fn prepare_ahead(task: &mut Task) -> Option<Request> {
    let program = task.execution.program.clone();
    let Action::Command(command) = &program[task.place.step].action else { return None };
    // A script's file is read when its turn comes, since the step before may make it.
    if matches!(command.body, Body::File { .. }) {
        return None;
    }
    command::prepare(task, command).await.ok()
}

async fn rendered(task: &Task, text: &Text) -> Result<String, Halt> {
    task.eval(|context| text.render(context)).await
}

async fn optional(task: &Task, text: &Option<Text>) -> Result<Option<String>, Halt> {
    task.eval(|context| text.if_set(context)).await
}

async fn evaluated<A: Arguments>(task: &Task, call: &ActionCall) -> Result<A, Halt> {
    task.eval(|_| call.evaluate(&task.path_guard(task.place.step))).await
}

async fn perform_state(task: &mut Task, call: &ActionCall) -> Result<(), Halt> {
    match call.declaration.name {
        "copy" => copy::copy(task, evaluated(task, call).await?).await,
        "template" => copy::template(task, evaluated(task, call).await?).await,
        "fetch" => fetch::perform(task, evaluated(task, call).await?).await,
        "file" => file::perform(task, evaluated(task, call).await?).await,
        "line" => line::perform(task, evaluated(task, call).await?).await,
        "package" => package::perform(task, evaluated(task, call).await?).await,
        "service" => service::perform(task, evaluated(task, call).await?).await,
        "user" => user::perform(task, evaluated(task, call).await?).await,
        "authorized_key" => authorized_key::perform(task, evaluated(task, call).await?).await,
        name => unreachable!("`{name}` is declared"),
    }
}

async fn argument<T: FromValue>(task: &Task, arg: &Option<Arg<T>>) -> Result<Option<T>, Halt> {
    task.eval(|context| arg.if_set(context)).await
}
