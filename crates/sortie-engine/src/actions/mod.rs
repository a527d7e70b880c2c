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

use sortie_plan::{Action, Arg, Body, FromValue, Optional};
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
        Action::Copy(copy) => Box::pin(copy::perform(task, copy, false)).await,
        Action::Template(copy) => Box::pin(copy::perform(task, copy, true)).await,
        Action::Fetch(fetch) => Box::pin(fetch::perform(task, fetch)).await,
        Action::File(file) => Box::pin(file::perform(task, file)).await,
        Action::Line(line) => Box::pin(line::perform(task, line)).await,
        Action::Package(package) => Box::pin(package::perform(task, package)).await,
        Action::Service(service) => Box::pin(service::perform(task, service)).await,
        Action::User(user) => Box::pin(user::perform(task, user)).await,
        Action::AuthorizedKey(key) => Box::pin(authorized_key::perform(task, key)).await,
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

/// A path in which no value is none.
async fn rendered_path(task: &Task, text: &Text) -> Result<String, Halt> {
    let path = rendered(task, text).await?;
    task.path_guard(task.place.step).check_none(text, &path)?;
    Ok(path)
}

async fn optional(task: &Task, text: &Option<Text>) -> Result<Option<String>, Halt> {
    task.eval(|context| text.if_set(context)).await
}

async fn argument<T: FromValue>(task: &Task, arg: &Option<Arg<T>>) -> Result<Option<T>, Halt> {
    task.eval(|context| arg.if_set(context)).await
}
