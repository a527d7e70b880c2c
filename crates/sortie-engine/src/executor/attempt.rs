//! Runs one attempt at a task, and returns its outcome for the scheduler.

use std::sync::Arc;

use serde_json::Value as Json;
use sortie_journal::event::{Failure, FailureKind, Preview, TaskStatus};
use sortie_plan::{Action, local_path};
use sortie_scheduler::Outcome;
use sortie_syntax::template::SHORTEST_PART;
use sortie_syntax::yaml::MAX_DEPTH;
use tokio::time::Instant;

use super::delivery::unknown;
use super::{Halt, Task, actions};
use super::{delivery, guards, locks, look_ahead, on_change};

/// A task that prints more waits until the journal has the earlier results, so that they don't pile up in memory.
const LARGE_OUTPUT: usize = 64 << 10;

/// `queued` says that the previous step may have sent this step's command ahead.
pub(super) async fn run(mut owned: Task, attempt: u32, queued: bool) -> Outcome {
    let task = &mut owned;
    if let Some(outcome) = repeat_kept_result(task, attempt) {
        return outcome;
    }
    let began = Instant::now();
    task.result.attempts = attempt;
    let performed = perform(task, queued).await;
    if task.result.duration_s == 0.0 {
        task.result.duration_s = began.elapsed().as_secs_f64();
    }
    let until_is_unmet = matches!(performed, Err(Halt::UntilUnmet(_)));
    let mut outcome = record_ending(task, performed);
    if !task.is_dry_run() {
        outcome = check_retry_conditions(task, outcome, until_is_unmet).await;
    }
    if !matches!(outcome, Outcome::Ok | Outcome::Unknown) {
        delivery::release_followers(task).await;
    }
    Box::pin(on_change::after_attempt(task, outcome)).await;
    hide_output(task);
    task.execution.record_machine(task.host.on);
    if task.result.stdout.len() + task.result.stderr.len() > LARGE_OUTPUT {
        // The dispatcher learns of a journal that has failed.
        _ = task.run().recorder.commit().await;
    }
    if outcome != Outcome::NotStarted {
        owned.execution.state(owned.id.host).pending.insert(owned.id, owned.result);
    }
    outcome
}

/// Ends a task that a resume keeps with the result that it had.
fn repeat_kept_result(task: &Task, attempts: u32) -> Option<Outcome> {
    let mut state = task.execution.state(task.id.host);
    let mut result = Arc::unwrap_or_clone(state.kept.remove(&task.id)?);
    (result.attempts, result.message) = (attempts, Some("kept from before the resume".into()));
    let outcome = match result.status {
        TaskStatus::Ok => Outcome::Ok,
        TaskStatus::Skipped => Outcome::Skipped,
        _ => Outcome::Failed { retry: false },
    };
    state.pending.insert(task.id.clone(), result);
    Some(outcome)
}

async fn perform(task: &mut Task, queued: bool) -> Result<(), Halt> {
    if let Some(simulation) = task.run().access.simulation().cloned() {
        return Box::pin(actions::simulated::run(task, &simulation)).await;
    }
    let sent_to = task.execution.state(task.id.host).sent.get(&task.id).map(|sent| sent.on);
    let recovering = sent_to.map(|on| task.execution.disturb(on));
    delivery::recover(task).await?;
    drop(recovering);
    let fresh = task.recovered.is_none();
    if fresh && queued && task.host.is_recalled() {
        return Err(Halt::NotStarted);
    }
    if fresh {
        // Guards and probes start without a commit, so they wait for the journal here.
        _ = task.run().recorder.writer().outage().wait_for(Option::is_none).await;
    }
    task.resolve_host().await?;
    let _disturbance = look_ahead::disturb_unless_looking(task);
    start_clock(task).await?;
    if fresh {
        locks::ensure_held(&task.host).await?;
        guards::check_guards(task).await?;
        // A state action does this once it has found something to change.
        if task.step().action.may_change() && !matches!(task.step().action, Action::State(_)) {
            Box::pin(on_change::before_change(task)).await?;
        }
    } else {
        task.is_watched = task.step().action.may_change()
            && task.execution.program.handlers_of(task.id.step).next().is_some();
    }
    let performed = actions::perform(task).await;
    let storable = drop_deep_values(task);
    performed.and(storable)?;
    check_until(task).await?;
    guards::leave_marker(task).await
}

/// The timeout starts after the login, unless logging in is the step's own work.
async fn start_clock(task: &mut Task) -> Result<(), Halt> {
    let Some(timeout) = task.step().timeout else { return Ok(()) };
    if task.recovered.is_none() && actions::works_on_the_host(&task.step().action) {
        task.host.lane().await?;
    }
    task.host.deadline = Instant::now().checked_add(timeout);
    Ok(())
}

/// The journal could write a value that is nested too deep, but could not read the run back.
pub(super) fn drop_deep_values(task: &mut Task) -> Result<(), Halt> {
    let dropped = [&mut task.result.value, &mut task.result.outputs]
        .map(|value| value.take_if(|value| is_deeper(value, MAX_DEPTH)).is_some());
    if dropped.contains(&true) {
        return Err(
            Failure::action(format!("the value is nested more than {MAX_DEPTH} deep")).into()
        );
    }
    Ok(())
}

pub(super) async fn check_until(task: &Task) -> Result<(), Halt> {
    let Some(until) = task.step().until.as_ref().filter(|_| !task.is_dry_run()) else {
        return Ok(());
    };
    if task.templates.holds(until, &task.result).await? {
        Ok(())
    } else {
        Err(Halt::UntilUnmet(Box::new(until_failure(until))))
    }
}

/// Writes how the attempt ended into its result.
pub(super) fn record_ending(task: &mut Task, performed: Result<(), Halt>) -> Outcome {
    let decided_at_run_time = task.is_decided_at_run_time();
    match performed {
        Ok(()) => Outcome::Ok,
        Err(Halt::NotStarted) => Outcome::NotStarted,
        Err(Halt::Skipped(reason)) => {
            (task.result.status, task.result.message) = (TaskStatus::Skipped, Some(reason.into()));
            Outcome::Skipped
        }
        Err(Halt::Withheld(preview)) => {
            withhold(task, if decided_at_run_time { Preview::DecidedAtRunTime } else { preview })
        }
        Err(Halt::Failed(failure))
            if may_pass_in_a_real_run(task, &failure, decided_at_run_time) =>
        {
            task.result.message = Some(failure.message.into());
            withhold(task, Preview::DecidedAtRunTime)
        }
        Err(Halt::Failed(failure) | Halt::UntilUnmet(failure)) => fail(task, *failure),
    }
}

/// In a dry run, a probe may fail only because an earlier change was withheld.
fn may_pass_in_a_real_run(task: &Task, failure: &Failure, decided_at_run_time: bool) -> bool {
    let withheld =
        [task.id.host, task.host.on].into_iter().any(|host| task.execution.state(host).withheld);
    let probed = matches!(failure.kind, FailureKind::Action | FailureKind::Connection)
        && !matches!(task.step().action, Action::Assert { .. });
    task.is_dry_run()
        && (decided_at_run_time || (withheld && probed) || lacks_unmade_file(task, failure))
}

/// Whether the local file that the step sends is missing, and a withheld step on the controller may have made it.
fn lacks_unmade_file(task: &Task, failure: &Failure) -> bool {
    let (step, execution) = (task.step(), &task.execution);
    let Some((src, _)) = step.action.local_source() else { return false };
    let is_withheld = execution.state(execution.program.inventory.localhost()).withheld;
    let written = || src.render(&execution.contexts.at(task.templates.site.clone()));
    is_withheld
        && failure.kind == FailureKind::Action
        && written().is_ok_and(|path| !local_path(&step.folder, &path).exists())
}

fn withhold(task: &mut Task, preview: Preview) -> Outcome {
    let (program, graph) = (&task.execution.program, &task.execution.graph);
    let conditional = task.id.outwards(graph).any(|task_id| {
        let step = &program[task_id.step];
        step.condition.is_some() || !step.guards.is_empty() || program.is_on_change(task_id.step)
    });
    task.result.preview = Some(preview);
    task.result.drift =
        preview == Preview::WouldChange || (preview == Preview::WouldRun && conditional);
    task.result.changed = preview == Preview::WouldChange;
    if preview != Preview::WouldChange {
        task.result.status = TaskStatus::NotRun;
    }
    for host in [task.id.host, task.host.on] {
        task.execution.state(host).withheld = true;
    }
    Outcome::Ok
}

fn fail(task: &mut Task, mut failure: Failure) -> Outcome {
    let in_flight = task.execution.state(task.id.host).sent.contains_key(&task.id);
    if in_flight && failure.kind == FailureKind::Connection {
        // The command was sent, so another attempt could run it twice.
        failure = unknown(&failure.message).at_stage(failure.stage);
    }
    let own_host = task.host.on == task.id.host && !failure.is_at_sudo();
    let outcome = match failure.kind {
        FailureKind::Unknown => Outcome::Unknown,
        FailureKind::Connection if own_host => Outcome::Unreachable {
            first_contact: !task.execution.connections.was_contacted(task.id.host),
            retry: true,
        },
        FailureKind::Template | FailureKind::Killed => Outcome::Failed { retry: false },
        _ => Outcome::Failed { retry: true },
    };
    task.result.fail(failure);
    outcome
}

/// Checks whether the retry's conditions allow another attempt.
async fn check_retry_conditions(
    task: &mut Task,
    outcome: Outcome,
    until_is_unmet: bool,
) -> Outcome {
    if !matches!(outcome, Outcome::Failed { retry: true } | Outcome::Unreachable { .. }) {
        return outcome;
    }
    let skippable = matches!(outcome, Outcome::Unreachable { first_contact: true, .. })
        && task.execution.program.skip_unreachable;
    let retried =
        if until_is_unmet || skippable { Ok(true) } else { failure_is_retried(task).await };
    match (retried, outcome) {
        (Ok(true), _) => outcome,
        // A condition may fail because there is no result, and that must not hide the real cause.
        (_, Outcome::Unreachable { first_contact, .. }) => {
            Outcome::Unreachable { first_contact, retry: false }
        }
        (Ok(false), _) => Outcome::Failed { retry: false },
        (Err(halt), _) => record_ending(task, Err(halt)),
    }
}

/// `if` must match the failure, and `until` must not hold yet.
pub(super) async fn failure_is_retried(task: &Task) -> Result<bool, Halt> {
    if let Some(until) = &task.step().until
        // A failed attempt often lacks what `until` reads, such as a parsed value.
        && task.templates.holds(until, &task.result).await.unwrap_or(false)
    {
        return Ok(false);
    }
    match &task.step().retry_if {
        Some(condition) => task.templates.holds(condition, &task.result).await,
        None => Ok(true),
    }
}

pub(super) fn hide_output(task: &mut Task) {
    if !task.hides_output() {
        return;
    }
    let (masker, step) = (task.run().masker.clone(), task.step());
    let (is_secret, may_spread) =
        (step.sensitive, step.result_is_read || task.result.failure.is_some());
    let result = &mut task.result;
    result.sensitive = true;
    // Output that is hidden only as a precaution is masked elsewhere if it can get there, and is long enough to mean something.
    if is_secret || may_spread {
        let texts = [&result.stdout, &result.stderr].into_iter();
        texts
            .filter(|text| is_secret || text.trim().len() >= SHORTEST_PART)
            .for_each(|it| masker.add(it));
        result.value.iter().for_each(|value| masker.add_parts(value));
    }
}

fn is_deeper(value: &Json, levels: usize) -> bool {
    match value {
        Json::Array(_) | Json::Object(_) if levels == 0 => true,
        Json::Array(items) => items.iter().any(|item| is_deeper(item, levels - 1)),
        Json::Object(fields) => fields.values().any(|field| is_deeper(field, levels - 1)),
        _ => false,
    }
}

pub(super) fn until_failure(until: &sortie_syntax::Expr) -> Failure {
    Failure::action(format!("`until` does not hold: {}", until.span().text().trim()))
}
