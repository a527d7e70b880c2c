//! An attempt on a simulated host. Its templates are rendered as in a real run, and the test says how it ends.

use std::time::Duration;

use sortie_journal::event::Failure;
use sortie_plan::test_file::Attempt;
use sortie_plan::{Action, Command, Optional, WaitFor};
use sortie_remote::{CommandResult, Exit};
use sortie_syntax::Expr;
use tokio::time::Instant;

use super::{command, reboot, state, wait};
use crate::executor::{Halt, Task, attempt, on_change};
use crate::simulation::Simulation;

/// A step takes some time, so that hosts are inside it together.
const USUAL_DURATION: Duration = Duration::from_millis(1);
/// The clock of the runtime does not reach much further.
const LONGEST_DURATION: Duration = Duration::from_hours(365 * 24);

pub(in crate::executor) async fn run(task: &mut Task, simulation: &Simulation) -> Result<(), Halt> {
    task.resolve_host().await?;
    task.host.deadline = task.step().timeout.and_then(|it| Instant::now().checked_add(it));
    let given = check_guards(task, simulation).await?;
    let program = task.execution.program.clone();
    let action = &program[task.id.step].action;
    let fails = given.failed == Some(true)
        || !matches!(action, Action::Command(_)) && given.exit_code.is_some_and(|code| code != 0);
    if action.may_change() && !matches!(action, Action::State(_)) {
        Box::pin(on_change::before_change(task)).await?;
    }
    let is_real = action.runs_as_written() && !fails;
    if is_real {
        super::perform(task).await?;
    } else {
        let text = render(task, action).await?;
        simulation.rendered.lock().extend(text.map(|it| (task.execution.task_ref(&task.id), it)));
    }
    if waits_for_login(action)
        && task.execution.connections.reach_simulated(simulation, task.host.on).is_err()
    {
        return task.host.bounded("SSH did not answer", tokio::time::sleep(LONGEST_DURATION)).await;
    }
    let duration = given.duration.unwrap_or(USUAL_DURATION).min(LONGEST_DURATION);
    task.host.bounded("it was still running", tokio::time::sleep(duration)).await?;

    let ended = match action {
        _ if is_real => Ok(()),
        Action::Command(command) => end_command(task, command, &given).await,
        _ if fails => Err(Failure::action("the test has it fail").into()),
        Action::Approve { .. } if given.approved == Some(false) => {
            Err(Failure::action("refused by the test").into())
        }
        _ => Ok(()),
    };
    if !is_real && !matches!(action, Action::Command(_)) {
        task.result.changed = action.may_change() && ended.is_ok();
        task.result.stdout = given.stdout.clone().unwrap_or_default();
        task.result.stderr = given.stderr.clone().unwrap_or_default();
    }
    task.result.changed =
        given.changed.filter(|_| action.may_change()).unwrap_or(task.result.changed);
    task.result.value = given.value.clone().map(Box::new).or(task.result.value.take());
    if task.result.changed && matches!(action, Action::State(_)) {
        Box::pin(on_change::before_change(task)).await?;
    }
    ended?;
    if is_real || has_output(&given) { attempt::check_until(task).await } else { Ok(()) }
}

fn waits_for_login(action: &Action) -> bool {
    matches!(action, Action::Wait(it) if matches!(**it, WaitFor::Ssh))
}

/// A step whose output the test leaves open succeeds, whatever the plan would look for in it.
fn has_output(given: &Attempt) -> bool {
    given.exit_code.is_some()
        || given.stdout.is_some()
        || given.stderr.is_some()
        || given.value.is_some()
}

/// Reaches the host if the step needs it, and returns what the test says of the attempt.
pub(in crate::executor) async fn check_guards(
    task: &Task,
    simulation: &Simulation,
) -> Result<Attempt, Halt> {
    let (step, hosts) = (task.step(), &task.execution.connections);
    let given = simulation.scenario.attempt(&task.execution.task_ref(&task.id));
    simulation
        .lost
        .lock()
        .extend(given.unreachable.filter(|&it| it).map(|_| hosts.name(task.host.on)));
    let asks_nobody = step.action.runs_as_written()
        || waits_for_login(&step.action)
        || matches!(step.action, Action::Approve { .. });
    if !asks_nobody || !step.guards.is_empty() {
        hosts.reach_simulated(simulation, task.host.on)?;
    }
    for path in [&step.guards.marker, &step.guards.creates] {
        task.templates.eval(|context| path.if_set(context)).await?;
    }
    for script in [&step.guards.unless, &step.guards.only_if] {
        task.templates.eval(|context| script.if_set(context)).await?;
    }
    if given.skipped == Some(true) && !step.guards.is_empty() {
        return Err(Halt::Skipped("its guard says that it is not needed".into()));
    }
    Ok(given)
}

/// Renders the action's templates, and returns its command or its file.
async fn render(task: &mut Task, action: &Action) -> Result<Option<String>, Halt> {
    match action {
        Action::Command(command) => _ = command::prepare(task, command).await?,
        Action::State(call) => return Ok(state::prepare(task, call).await?.file_text()?),
        Action::Reboot { command } => _ = reboot::prepare(task, command).await?,
        Action::Wait(condition) => _ = wait::prepare(task, condition).await?,
        Action::Approve { question, .. } => {
            _ = task.templates.eval(|context| question.render(context)).await?
        }
        _ => {}
    }
    Ok(task.result.command.as_deref().map(str::to_owned))
}

async fn end_command(task: &mut Task, command: &Command, given: &Attempt) -> Result<(), Halt> {
    let (is_ok, fails) = (|code: &i32| command.ok_codes.contains(code), given.failed == Some(true));
    let mut usual = (0..=255).filter(|code| is_ok(code) != fails && (*code != 0 || !fails));
    let code = given.exit_code.map(i32::from).or(usual.next()).unwrap_or(1);
    let mut outcome = CommandResult::from(Exit::from_status(code as u8));
    outcome.stdout.bytes = given.stdout.clone().unwrap_or_default().into_bytes();
    outcome.stderr.bytes = given.stderr.clone().unwrap_or_default().into_bytes();
    let mut command = command.clone();
    if let Some(value) = &given.value {
        (command.parse, task.result.value) = (None, Some(Box::new(value.clone())));
    } else if !has_output(given) {
        let reads_result = |it: &mut Expr| {
            it.references()
                .iter()
                .any(|read| read.path.first().is_some_and(|root| root == "result"))
        };
        command.changed_if.take_if(reads_result);
        (command.parse, command.fail_if) = (None, None);
    } else if given.stdout.is_none() {
        command.parse = None;
    }
    command::judge(task, &command, &outcome).await
}
