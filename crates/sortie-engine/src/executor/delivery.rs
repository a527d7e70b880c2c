//! Sends a command exactly once. The journal records it first, and after a lost connection or a crash the host is asked
//! what became of it.

use sortie_journal::event::Receipt;
use sortie_journal::event::{Failure, FailureKind, Preview, new};
use sortie_remote::{Attached, CommandResult, Control, Lost, Reply, Request};
use sortie_scheduler::TaskId;

use super::locks;
use super::{Halt, Task, actions, output};
use crate::connections::{killed, lost_failure};
use crate::host_state::{Queue, Sent};
use crate::spool_record::{to_record, to_spool};

/// An idempotent command is restarted at most this often in one attempt, since it may be what takes its host down.
const MAX_RESTARTS: u32 = 2;

/// What is known about a command that was sent before this attempt began.
pub(crate) enum Recovered {
    Finished(CommandResult),
    /// A reboot was requested when the host had this boot id.
    Reboot(String),
}

/// Runs the one command by which an action changes its host. If an earlier session already sent
/// it, this gives that command's outcome instead, so an action must call it at most once.
pub async fn execute(task: &mut Task, request: Request) -> Result<CommandResult, Halt> {
    if let Some(Recovered::Finished(outcome)) = task.recovered.take() {
        return Ok(outcome);
    }
    if task.is_dry_run() {
        task.host.lane().await?;
        return Err(Halt::Withheld(Preview::WouldRun));
    }
    let mut tries = task.execution.connections.tries(&task.host.control);
    let mut restarts = 0;
    loop {
        let lost = match send(task, request.clone(), false).await? {
            Ok(Reply::Finished(outcome)) => return Ok(outcome),
            Ok(Reply::Dropped) => return Err(dropped_by_host(task)),
            Err(lost) => lost,
        };
        match ask_host(task, &task.id).await? {
            Attached::Finished(outcome) => return Ok(outcome),
            Attached::NeverStarted => {}
            Attached::Unknown(_) if task.step().idempotent && restarts < MAX_RESTARTS => {
                restarts += 1
            }
            Attached::Unknown(reason) => return Err(unknown(&reason).into()),
        }
        forget(task, &task.id);
        release_followers(task).await;
        tries.wait(lost_failure(lost)).await?;
        locks::ensure_held(&task.host).await?;
    }
}

fn dropped_by_host(task: &Task) -> Halt {
    forget(task, &task.id);
    if task.host.is_killed() { killed().into() } else { Halt::NotStarted }
}

/// Journals `request` and the followers that can be rendered now, sends them, and waits for the first reply.
pub async fn send(
    task: &mut Task,
    request: Request,
    reboot: bool,
) -> Result<Result<Reply, Lost>, Halt> {
    let mut handle = task.host.lane().await?;
    task.execution.record_machine(task.host.on);
    let mut requests = vec![(
        task.id.clone(),
        Request { timeout: task.host.time_left().or(request.timeout), ..request },
    )];
    if handle.lane.spool().is_some() {
        requests.extend(render_followers(task).await);
    } else if task.execution.connections.first_without_spool(task.host.on) {
        let message = "the host has nowhere to write, so its steps can't be reattached to after a lost connection";
        task.run().recorder.warn(Some(task.execution.connections.name(task.host.on)), message);
    }
    for (task_id, request) in &mut requests {
        let receipt = Receipt {
            id: format!("{:016x}", fastrand::u64(..)),
            spool: handle.lane.spool().map(to_record),
            boot_id: handle.lane.boot_id().filter(|_| reboot).map(str::to_owned),
        };
        request.id = Some(receipt.id.clone());
        let execution = &task.execution;
        execution
            .state(task_id.host)
            .sent
            .insert(task_id.clone(), Sent { on: task.host.on, receipt: receipt.clone() });
        execution.emit(new::CommandSent {
            task: execution.task_ref(task_id),
            on: execution.connections.name(task.host.on),
            receipt,
        });
    }
    let committed = task.commit().await.and_then(|()| task.stop_if_interrupted());
    if committed.is_err() || task.host.is_killed() {
        requests.iter().for_each(|(task_id, _)| forget(task, task_id));
        return Err(committed.err().unwrap_or_else(|| killed().into()));
    }
    for (_, request) in &requests {
        handle.lane.send(request).await;
    }
    let task_ids = requests.into_iter().map(|(task_id, _)| task_id).collect();
    Ok(receive(task, Box::new(Queue { lane: handle, task_ids }), watched(task)).await)
}

async fn render_followers(task: &Task) -> Vec<(TaskId, Request)> {
    let mut requests = Vec::new();
    for task_id in &task.followers {
        if task.host.is_recalled() || task.execution.state(task_id.host).sent.contains_key(task_id)
        {
            break;
        }
        // A follower that can't be rendered now reports the error when its turn comes.
        let mut follower = Task::new(task.execution.clone(), task_id.clone());
        follower.templates.site.early = true;
        let settings = follower.templates.settings(follower.host.on).await;
        let ready = settings.is_ok_and(|settings| {
            follower.host.settings = settings;
            follower.host.settings.sudo == task.host.settings.sudo
        });
        match Box::pin(actions::prepare_ahead(&mut follower)).await {
            Some(request) if ready && task.host.on == task_id.host => {
                requests.push((task_id.clone(), request))
            }
            _ => break,
        }
    }
    requests
}

/// Reads the reply for the head of `queue`, and keeps the rest for the steps that follow.
async fn receive(task: &Task, mut queue: Box<Queue>, control: Control) -> Result<Reply, Lost> {
    let reply = queue.lane.lane.receive(control).await?;
    queue.task_ids.pop_front();
    if !queue.task_ids.is_empty() {
        task.execution.state(task.id.host).queue = Some(queue);
    }
    Ok(reply)
}

/// Returns the task's control, set to relay live output if the run wants it.
fn watched(task: &Task) -> Control {
    let output = if task.hides_output() {
        None
    } else {
        output::follow(task.run(), task.execution.task_ref(&task.id))
    };
    Control { output, ..task.host.control.clone() }
}

/// Finds out what became of the command that was sent for `task_id`, from its lane or else from the host's spool.
pub async fn ask_host(task: &Task, task_id: &TaskId) -> Result<Attached, Failure> {
    let (sent, queue) = {
        let mut state = task.execution.state(task_id.host);
        (
            state.sent.get(task_id).cloned(),
            state.queue.take_if(|queue| queue.task_ids.front() == Some(task_id)),
        )
    };
    let Some(Sent { on, receipt }) = sent else { return Ok(Attached::NeverStarted) };
    let control = if *task_id == task.id { watched(task) } else { task.host.control.clone() };
    if let Some(queue) = queue {
        match receive(task, queue, control.clone()).await {
            Ok(Reply::Finished(outcome)) => return Ok(Attached::Finished(outcome)),
            Ok(Reply::Dropped) => return Ok(Attached::NeverStarted),
            Err(_) => {}
        }
    }
    let Some(spool) = &receipt.spool.as_ref().map(to_spool) else {
        return Ok(Attached::Unknown(
            "its connection was lost, and the host had nowhere to keep its result".into(),
        ));
    };
    let hosts = &task.execution.connections;
    let mut tries = hosts.tries(&task.host.control);
    let unanswered = |failure: Failure| unknown(&failure.message).at_stage(failure.stage);
    loop {
        let error = match hosts
            .session_handle(on)
            .await
            .map_err(unanswered)?
            .session
            .attach(spool, &receipt.id, control.clone())
            .await
        {
            Ok(attached) => {
                hosts.mark_contacted(on);
                return Ok(attached);
            }
            Err(error) => error,
        };
        tries.after(error).await.inspect_err(|_| hosts.give_up(on)).map_err(unanswered)?;
    }
}

/// Recovers the result of a command that was sent before this attempt began, if there is one.
pub(super) async fn recover(task: &mut Task) -> Result<(), Halt> {
    let Some(sent) = task.execution.state(task.id.host).sent.get(&task.id).cloned() else {
        return Ok(());
    };
    if let Some(boot_id) = sent.receipt.boot_id {
        task.recovered = Some(Recovered::Reboot(boot_id));
        return Ok(());
    }
    match ask_host(task, &task.id).await? {
        Attached::Finished(outcome) => task.recovered = Some(Recovered::Finished(outcome)),
        Attached::Unknown(reason)
            if !task.step().idempotent && !task.run().choices.flags.rerun_unknown =>
        {
            return Err(unknown(&reason).into());
        }
        Attached::NeverStarted | Attached::Unknown(_) => {
            forget(task, &task.id);
            release_followers(task).await;
        }
    }
    Ok(())
}

/// After a step fails, records that the commands queued behind it never started. If the host can't confirm that for a
/// command, the command stays in flight.
pub(super) async fn release_followers(task: &Task) {
    for task_id in &task.followers {
        if !task.execution.state(task_id.host).sent.contains_key(task_id) {
            continue;
        }
        match ask_host(task, task_id).await {
            Ok(Attached::NeverStarted) => forget(task, task_id),
            Ok(Attached::Finished(_) | Attached::Unknown(_)) => {}
            Err(_) => break,
        }
    }
}

/// Records that the command sent for `task_id` is no longer in flight.
pub fn forget(task: &Task, task_id: &TaskId) {
    if task.execution.state(task_id.host).sent.remove(task_id).is_some() {
        task.execution.emit(new::CommandDropped { task: task.execution.task_ref(task_id) });
    }
}

pub(super) fn unknown(reason: &str) -> Failure {
    Failure::new(FailureKind::Unknown, format!("nobody knows how the command ended: {reason}"))
        .help("`sortie resume` asks the host again; look at the host, and add --rerun-unknown if the step should run again")
}
