//! Answers what the scheduler can't work out for itself: conditions, items, guards, locks and `busy`.

use std::time::Duration;

use sortie_journal::event::{Failure, Preview, TaskResult, TaskStatus, new};
use sortie_plan::{Decision, Optional};
use sortie_scheduler::{Answer, Key, Outcome, Query, TaskId};
use sortie_syntax::shell::Purpose;
use sortie_syntax::{Diagnostic, DiagnosticKind, Expr, Value, value};
use sortie_system::hash::stable_hash;

use super::actions::simulated;
use super::{Execution, Halt, Task, check_pipelines};
use super::{attempt, guards, locks, on_change, once};
use crate::connections::{FactParts, describe_exit};

/// A `busy` command that hangs must not block a rollout forever.
const BUSY_TIMEOUT: Duration = Duration::from_secs(120);

impl Execution {
    /// Answers [`Query::Decide`] if that needs no connection, which is the usual case.
    pub(super) fn decide_at_once(self: &std::sync::Arc<Self>, task_id: &TaskId) -> Option<Answer> {
        let mut task = Task::new(self.clone(), task_id.clone());
        if on_change::lists_around(&task).next().is_some() {
            return None;
        }
        match decide(&task) {
            Ok(Answer::No) if may_hide_handlers(&task) => None,
            Ok(answer) => Some(answer),
            Err(error) if FactParts::wanted_by(&error).is_some() => None,
            Err(error) => Some(unanswered(&mut task, error.into(), Query::Decide)),
        }
    }
}

pub(super) async fn answer(mut task: Task, query: Query) -> Answer {
    let task = &mut task;
    let answer = match query {
        Query::Decide => {
            let answer = match on_change::before_deciding(task).await {
                Ok(()) => task.templates.with_facts(|| decide(task)).await,
                Err(halt) => Err(halt),
            };
            if matches!(answer, Ok(Answer::No)) && may_hide_handlers(task) {
                on_change::look_inside(task).await;
            }
            answer
        }
        Query::Keys if task.execution.program.inventory.has_departed(task.id.host) => {
            Ok(last_keys(task))
        }
        Query::Keys => match task.templates.eval(|context| keys(task, context)).await {
            // The keys may read the items of enclosing loops that have not started yet, so this error fails nothing.
            Err(_) if task.id.items.len() < task.execution.graph.enclosing_loops(task.id.step) => {
                Ok(Answer::Failed)
            }
            keys => keys.map(|keys| Answer::Run { items: Vec::new(), keys }),
        },
        Query::Guard => guard(task).await,
        Query::Mark => mark(task).await,
        Query::Share { from, .. } => once::share(task, from).await.map(|()| {
            leave_result(task);
            Answer::Yes
        }),
        Query::Lock => locks::try_lock(task).await.map(yes_or_no),
        Query::Busy { .. } => busy(task).await,
        Query::Again { failed } => again(task, failed).await.map(yes_or_no),
    };
    answer.unwrap_or_else(|halt| unanswered(task, halt, query))
}

/// Whether the step holds an `on_change`, and has an `if` that may hold in one run and not in the next.
fn may_hide_handlers(task: &Task) -> bool {
    let program = &task.execution.program;
    let reads_result = |condition: &Expr| {
        let reads = program.with_var_keys(task.id.step, condition.references());
        let reached = program.follow(task.step().scope, &reads);
        reached.iter().any(|(_, read)| read.path.first().is_some_and(|root| root == "steps"))
    };
    program.graph.inside(task.id.step).any(|step| program.is_on_change(step))
        && task.step().condition.as_ref().is_some_and(reads_result)
}

/// Turns a halt into an answer, and stores the reason for the step's result.
fn unanswered(task: &mut Task, halt: Halt, query: Query) -> Answer {
    let answer = match attempt::record_ending(task, Err(halt)) {
        Outcome::Skipped => Answer::No,
        Outcome::Unreachable { first_contact, .. } => Answer::Unreachable { first_contact },
        // A dry run can't tell, so it shows what the step would do if it ran.
        Outcome::Ok => {
            task.execution.state(task.id.host).decided_at_run_time.insert(task.id.clone());
            if query != Query::Decide {
                return Answer::Yes;
            }
            Answer::No
        }
        Outcome::Failed { .. } | Outcome::Unknown | Outcome::NotStarted => Answer::Failed,
    };
    if query != (Query::Busy { at_step: false }) {
        attempt::hide_output(task);
        leave_result(task);
    }
    answer
}

fn leave_result(task: &Task) {
    task.execution.state(task.id.host).pending.insert(task.id.clone(), task.result.clone());
}

fn decide(task: &Task) -> Result<Answer, Diagnostic> {
    let execution = &task.execution;
    // A query that failed before the host got here is not part of the result.
    execution.state(task.id.host).pending.remove(&task.id);
    let items = match sortie_plan::decide(&execution.contexts, &task.templates.site) {
        Ok(Decision::Skip) => return Ok(Answer::No),
        Ok(Decision::Run) => Vec::new(),
        Ok(Decision::Each(items)) => {
            let (values, runs): (Vec<_>, _) = items.into_iter().unzip();
            check_items(task, &values)?;
            execution.state(task.id.host).items.insert(task.id.clone(), values);
            runs
        }
        Err(error)
            if error.kind == DiagnosticKind::DecidedAtRunTime && task.step().foreach.is_none() =>
        {
            execution.state(task.id.host).decided_at_run_time.insert(task.id.clone());
            Vec::new()
        }
        Err(error) => return Err(error),
    };
    let context = execution.contexts.at(task.templates.site.clone());
    let (hashes, batch) =
        (key_hashes(&task.step().per, &context)?, task.step().batch_per.as_slice());
    let batch = key_hashes(batch, &context)?;
    let keys = hashes.iter().chain(&batch).map(|&hash| execution.intern(hash)).collect();
    if !hashes.is_empty() {
        execution.emit(new::SlotsChosen { task: execution.task_ref(&task.id), keys: hashes });
    }
    Ok(Answer::Run { items, keys })
}

/// A resume keeps finished items by position, so each item must still be where it was.
fn check_items(task: &Task, values: &[Value]) -> Result<(), Diagnostic> {
    let state = task.execution.state(task.id.host);
    let own = state
        .begun_items
        .iter()
        .filter(|(begun, _)| begun.step == task.id.step && begun.items.starts_with(&task.id.items));
    for (begun, was) in own {
        let index = begun.items.last().copied().unwrap_or_default() as usize;
        let mut now = values.get(index).map(value::to_json);
        now.iter_mut().for_each(|now| _ = task.run().masker.mask_json(now));
        if now.as_ref() != Some(was) {
            let message = format!(
                "the list has changed since the run began: item {} was {was}, and has already run",
                index + 1
            );
            let span =
                task.step().foreach.as_ref().map_or(&task.step().span, |foreach| foreach.span());
            return Err(Diagnostic::error("resume::items", message)
                .at(span, "this list")
                .help("restore the list, run every item again with `--redo` for this step, or start a new run"));
        }
    }
    Ok(())
}

fn keys(task: &Task, context: &Value) -> Result<Vec<Key>, Diagnostic> {
    Ok(key_hashes(&task.step().per, context)?
        .into_iter()
        .map(|hash| task.execution.intern(hash))
        .collect())
}

fn key_hashes(expressions: &[Expr], context: &Value) -> Result<Vec<u64>, Diagnostic> {
    let hash = |per: &Expr| match per.evaluate(context) {
        Ok(key) => Ok(stable_hash(&value::display(&key))),
        Err(error) if error.kind == DiagnosticKind::DecidedAtRunTime => Ok(0),
        Err(error) => Err(error),
    };
    expressions.iter().map(hash).collect()
}

/// A host that has left the inventory has no variables, so it keeps the keys that the journal has.
fn last_keys(task: &Task) -> Answer {
    let hashes = task.execution.state(task.id.host).last_slots.get(&task.id.step).cloned();
    match hashes.filter(|hashes| hashes.len() == task.step().per.len()) {
        Some(hashes) => {
            let keys = hashes.into_iter().map(|hash| task.execution.intern(hash)).collect();
            Answer::Run { items: Vec::new(), keys }
        }
        None => Answer::Failed,
    }
}

async fn guard(task: &mut Task) -> Result<Answer, Halt> {
    if task.execution.program.is_on_change(task.id.step) {
        return on_change::check_due(task).await.map(|()| Answer::Yes);
    }
    task.resolve_host().await?;
    locks::ensure_held(&task.host).await?;
    let checked = match task.run().access.simulation() {
        Some(simulation) => Box::pin(simulated::check_guards(task, simulation)).await.map(drop),
        None => guards::check_guards(task).await,
    };
    if matches!(checked, Err(Halt::Skipped(_))) {
        on_change::look_inside(task).await;
    }
    checked.map(|()| Answer::Yes)
}

/// Finishes a group whose steps succeeded: evaluates a plan's outputs, and writes the marker. An `on_change` is no longer due.
async fn mark(task: &mut Task) -> Result<Answer, Halt> {
    let execution = task.execution.clone();
    if execution.program.is_on_change(task.id.step) {
        return on_change::clear(task).await.map(|()| Answer::Yes);
    }
    let scopes = (0..).map(sortie_plan::ScopeId).zip(&execution.program.scopes);
    if let Some((scope, _)) = scopes
        .into_iter()
        .find(|(_, scope)| scope.root == task.id.step && !scope.outputs.is_empty())
    {
        match task
            .templates
            .with_facts(|| {
                value::resolve(&execution.contexts.outputs(
                    scope,
                    task.id.host,
                    task.templates.site.items.clone(),
                )?)
            })
            .await
        {
            Ok(outputs) => task.result.outputs = Some(Box::new(value::to_json(&outputs))),
            Err(Halt::Withheld(_)) => task.result.preview = Some(Preview::DecidedAtRunTime),
            Err(halt) => return Err(halt),
        }
        attempt::drop_deep_values(task)?;
        leave_result(task);
    }
    if task.step().guards.marker.is_some() && !task.is_dry_run() {
        task.resolve_host().await?;
        guards::leave_marker(task).await?;
    }
    Ok(Answer::Yes)
}

async fn busy(task: &mut Task) -> Result<Answer, Halt> {
    task.host.settings = task.templates.settings(task.host.on).await?;
    let Some(text) = task.templates.eval(|context| task.step().busy.if_set(context)).await? else {
        return Ok(Answer::No);
    };
    let request = sortie_remote::Request {
        timeout: Some(BUSY_TIMEOUT),
        ..check_pipelines(task.host.user_script(text.clone()), Purpose::Guard)?
    };
    let outcome = task.host.probe_with(&request, &task.host.control).await?;
    match outcome.exit.code() {
        // A simulated host lets every command succeed, and is never busy.
        Some(0) if task.run().access.simulation().is_some() => Ok(Answer::No),
        Some(0) => {
            Ok(Answer::Busy { keys: task.templates.eval(|context| keys(task, context)).await? })
        }
        Some(1) => Ok(Answer::No),
        _ => {
            task.result.command = Some(text.into());
            _ = task.take_output(&outcome);
            let message = format!("the `busy` command {}", describe_exit(outcome.exit));
            Err(Failure::action(message).help("it must exit 0 for busy, or 1 for idle").into())
        }
    }
}

/// Decides whether to retry a group. Its `result` is that of the step that failed in it, or else a plain success.
async fn again(task: &mut Task, failed: bool) -> Result<bool, Halt> {
    let seen = {
        let state = task.execution.state(task.id.host);
        let inner = state.latest_failure(&task.execution.graph, &task.id).filter(|_| failed);
        let mut seen = inner.cloned().unwrap_or_else(|| {
            TaskResult::new(if failed { TaskStatus::Failed } else { TaskStatus::Ok })
        });
        seen.changed = state.changed.contains(&task.id);
        seen.attempts = state.began.get(&task.id).map_or(1, |(attempt, _)| *attempt);
        seen
    };
    let own = std::mem::replace(&mut task.result, seen);
    let again = match &task.step().until {
        _ if failed => attempt::failure_is_retried(task).await,
        Some(until) => task.templates.holds(until, &task.result).await.map(|holds| !holds),
        None => Ok(false),
    };
    task.result = own;
    if let (Ok(true), false, Some(until)) = (&again, failed, &task.step().until) {
        task.result.fail(attempt::until_failure(until));
        leave_result(task);
    }
    again
}

fn yes_or_no(yes: bool) -> Answer {
    if yes { Answer::Yes } else { Answer::No }
}
