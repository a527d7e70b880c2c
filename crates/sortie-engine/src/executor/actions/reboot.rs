//! `reboot`: sends the command once, and ends when the host has a new boot id.

use sortie_journal::event::{Failure, Preview};
use sortie_plan::Optional;
use sortie_remote::{Attached, CommandResult, Reply, Request};
use sortie_syntax::Script;
use sortie_syntax::shell::Purpose;

use super::wait::until_logged_in;
use crate::connections::last_error_line;
use crate::executor::{Halt, Recovered, Task, check_pipelines};
use crate::executor::{delivery, locks};

const DEFAULT_COMMAND: &str = "PATH=$PATH:/usr/sbin:/sbin; if command -v shutdown >/dev/null; then shutdown -r now; else reboot; fi";

pub(super) async fn prepare(task: &mut Task, command: &Option<Script>) -> Result<Request, Halt> {
    let text = task.templates.eval(|context| command.if_set(context)).await?;
    if text.is_none() && task.execution.connections.is_local(task.host.on) {
        return Err(Failure::action("this would reboot the controller, and end the run").into());
    }
    task.result.command = Some(text.as_deref().unwrap_or("shutdown -r now").into());
    Ok(match text {
        Some(text) => check_pipelines(task.host.user_script(text), Purpose::Command)?,
        None => task.host.script(DEFAULT_COMMAND.to_owned()),
    })
}

pub(super) async fn perform(task: &mut Task, command: &Option<Script>) -> Result<(), Halt> {
    let request = prepare(task, command).await?;
    let mut asked_at = match task.recovered.take() {
        Some(Recovered::Reboot(boot_id)) => Some(boot_id),
        _ => None,
    };
    loop {
        let (old_boot, answered) = match asked_at.take() {
            Some(boot_id) => (boot_id, false),
            None => {
                let boot_id = task.host.lane().await?.lane.boot_id().map(str::to_owned);
                let boot_id = boot_id.ok_or_else(|| {
                    Failure::action(
                        "the host has no boot id, so a reboot could not be told from none",
                    )
                })?;
                if task.is_dry_run() {
                    return Err(Halt::Withheld(Preview::WouldRun));
                }
                match delivery::send(task, request.clone(), true).await? {
                    Ok(Reply::Finished(outcome)) => {
                        check(task, &outcome).map(|()| (boot_id, true))?
                    }
                    Ok(Reply::Dropped) | Err(_) => (boot_id, false),
                }
            }
        };
        // Without an answer, the request may never have reached the host.
        if answered || was_asked(task, &old_boot).await? {
            task.result.changed = true;
            until_logged_in(task, "the host did not come back", Some(&old_boot)).await?;
            task.execution.connections.forget_facts(task.host.on);
            delivery::forget(task, &task.id);
            return locks::ensure_held(&task.host).await;
        }
        delivery::forget(task, &task.id);
    }
}

/// A signal is not a failure, since the shutdown may reach the command before it exits.
fn check(task: &mut Task, outcome: &CommandResult) -> Result<(), Halt> {
    task.take_output(outcome)?;
    if !matches!(outcome.exit, sortie_remote::Exit::Code(1..)) {
        return Ok(());
    }
    Err(Failure::action(format!("the host refused to reboot: {}", last_error_line(outcome)))
        .help("it usually takes `sudo: true`")
        .into())
}

async fn was_asked(task: &mut Task, old_boot: &str) -> Result<bool, Halt> {
    until_logged_in(task, "the host did not come back", None).await?;
    if task.host.lane().await.is_ok_and(|handle| handle.lane.boot_id() != Some(old_boot)) {
        return Ok(true);
    }
    match delivery::ask_host(task, &task.id).await {
        Ok(Attached::NeverStarted) => Ok(false),
        Ok(Attached::Finished(outcome)) => check(task, &outcome).map(|()| true),
        Ok(Attached::Unknown(_)) | Err(_) => Ok(true),
    }
}
