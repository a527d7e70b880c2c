//! `on_change`. The host records that handlers are due before the change is made, and until they have succeeded.

mod record;
mod store;

use std::sync::Arc;

use futures_util::{StreamExt, stream};
use sortie_journal::event::Preview;
use sortie_plan::{Action, HostId, StepId};
use sortie_scheduler::{Outcome, TaskId};
use sortie_syntax::value;

pub(super) use store::{Ledger, RecordFile, list_early};

use super::{Execution, Halt, Task, Templates};
use store::Records;

/// How many hosts are written to at once.
const MOST_AT_ONCE: usize = 32;

/// Records the handlers that a change by `task` makes due. A step with its own `targets` has none on the hosts that are
/// not its group's.
pub(super) async fn before_change(task: &mut Task) -> Result<(), Halt> {
    let (execution, by) = (task.execution.clone(), task.id.step);
    let lists: Vec<_> = execution.program.handlers_of(by).zip(0..).collect();
    task.is_watched = !lists.is_empty() && !execution.run.options.dry_run;
    for (step, level) in lists.into_iter().filter(|_| !execution.run.options.dry_run) {
        let own = task.id.enclosing(&execution.graph, step);
        let hosts = &execution.graph[step].hosts;
        let lacks_record = |list: &TaskId| {
            !execution.on_change.of(list.host).recorded.contains_key(list)
                && !task.made_due.iter().any(|(made, _)| made == list)
        };
        let add = async |list: TaskId| {
            let file = Records::open(&execution, list.clone()).await?.add(by, level).await?;
            Ok::<_, Halt>((list, file))
        };
        let others =
            hosts.iter().filter(|&&host| host != own.host && task.result.shared_from.is_none());
        let others = others.map(|&host| TaskId { host, ..own.clone() });
        let others: Vec<_> = match is_shared_by_all(&execution, by, step) {
            true => others.filter(lacks_record).collect(),
            false => Vec::new(),
        };
        if hosts.binary_search(&own.host).is_ok() && lacks_record(&own) {
            task.made_due.push(add(own).await?);
        }
        // A host that can't be written to now gets its record when it arrives.
        let added = stream::iter(others).map(add).buffer_unordered(MOST_AT_ONCE);
        task.made_due.extend(added.collect::<Vec<_>>().await.into_iter().flatten());
    }
    Ok(())
}

/// Whether every host of the handlers in `list` is bound to share the change of `step`, through `once`.
fn is_shared_by_all(execution: &Execution, step: StepId, list: StepId) -> bool {
    let (program, graph) = (&execution.program, &execution.graph);
    let inside = graph.lineage(step).take_while(|&outer| Some(outer) != graph[list].parent);
    let Some(once) = inside.filter(|&outer| graph[outer].once).last() else { return false };
    let may_skip = |outer: StepId| {
        program[outer].condition.is_some()
            || (outer != once && (graph[outer].decided || !program[outer].guards.is_empty()))
    };
    graph[once].hosts == graph[list].hosts && !graph.lineage(once).any(may_skip)
}

/// Takes back what the attempt has recorded, if it is known to have changed nothing.
pub(super) async fn after_attempt(task: &mut Task, outcome: Outcome) {
    let is_known = match outcome {
        Outcome::Ok | Outcome::Skipped | Outcome::NotStarted => true,
        // A command may fail after its change, and before it prints what `changed_if` looks for.
        Outcome::Failed { .. } => matches!(task.step().action, Action::State(_)),
        Outcome::Unreachable { .. } | Outcome::Unknown => false,
    };
    // The journal must say so too, since a handler may test `changed` after a retry or a resume.
    task.result.changed |= task.is_watched && !is_known;
    let (execution, made_due) = (&task.execution, std::mem::take(&mut task.made_due));
    if task.result.changed {
        for (list, file) in made_due {
            execution.on_change.of(list.host).recorded.entry(list).or_default().push(file);
        }
    } else {
        // A record that stays makes the handlers run once too often, which is the safe side.
        let remove = async |(_, file): (_, RecordFile)| _ = file.remove(execution).await;
        stream::iter(made_due).for_each_concurrent(MOST_AT_ONCE, remove).await;
    }
}

fn group_of(execution: &Execution, list: &TaskId) -> Option<TaskId> {
    list.outwards(&execution.graph).nth(1)
}

/// Returns the records from before this session. If there are some of another run, nobody knows which steps made the
/// change, so each counts as changed while the handlers run.
async fn take_up(task: &Task, list: &TaskId) -> Result<Vec<RecordFile>, Halt> {
    let execution = &task.execution;
    let files = Records::open(execution, list.clone()).await?.take_up().await?;
    if files.iter().any(|file| file.is_of_another_run(execution)) {
        group_of(execution, list).inspect(|group| begin_making_up(execution, group));
    }
    Ok(files)
}

/// An included plan may pass a change on in its outputs, so those are evaluated again, inner ones first.
fn begin_making_up(execution: &Arc<Execution>, group: &TaskId) {
    if !execution.state(group.host).making_up.insert(group.clone()) {
        return;
    }
    for step in Vec::from_iter(execution.graph.inside(group.step)).into_iter().rev() {
        let Action::Plan { scope } = execution.program[step].action else { continue };
        let includes: Vec<_> = {
            let state = execution.state(group.host);
            let results = state.results_inside(group, step).filter(|(_, it)| it.outputs.is_some());
            results.map(|(include, _)| include.clone()).collect()
        };
        for include in includes {
            let items = Templates::new(execution.clone(), include.clone()).site.items;
            let outputs = execution.contexts.outputs(scope, group.host, items);
            let outputs = outputs.and_then(|outputs| value::resolve(&outputs));
            execution.state(group.host).outputs_if_changed.extend(outputs.map(|it| (include, it)));
        }
    }
}

/// The lists of handlers that `task` is inside.
pub(super) fn lists_around(task: &Task) -> impl Iterator<Item = TaskId> {
    let outer = task.id.outwards(&task.execution.graph).skip(1);
    outer.filter(|outer| task.execution.program.is_on_change(outer.step))
}

/// A resume may come to a handler's `if` without asking whether the handlers are due.
pub(super) async fn before_deciding(task: &Task) -> Result<(), Halt> {
    for list in lists_around(task).filter(|_| !task.is_dry_run()).collect::<Vec<_>>() {
        take_up(task, &list).await?;
    }
    Ok(())
}

/// Returns [`Halt::Skipped`] unless the handlers in the group `list` are due.
pub(super) async fn check_due(list: &Task) -> Result<(), Halt> {
    let (execution, id) = (&list.execution, &list.id);
    let Some(group) = group_of(execution, id) else { return Ok(()) };
    let (is_handled, is_recorded) = {
        let ledger = execution.on_change.of(id.host);
        (ledger.handled.contains(id), ledger.recorded.contains_key(id))
    };
    let (has_changed, may_change) = {
        let state = execution.state(id.host);
        (
            is_recorded || (state.changed.contains(&group) && !is_handled),
            state.may_change.contains(&group),
        )
    };
    match take_up(list, id).await {
        // In a dry run, the group's user may not have been made yet.
        Err(_) if has_changed && list.is_dry_run() => Ok(()),
        Err(halt) => Err(halt),
        Ok(_) if has_changed => Ok(()),
        Ok(files) if !files.is_empty() => {
            let message =
                format!("{} is still due from an earlier run", describe(execution, id.step));
            execution.run.recorder.warn(Some(execution.connections.name(id.host)), message);
            Ok(())
        }
        Ok(_) if may_change => Err(Halt::Withheld(Preview::DecidedAtRunTime)),
        Ok(_) => Err(Halt::Skipped("nothing changed".to_owned())),
    }
}

fn describe(execution: &Execution, list: StepId) -> String {
    let span = &execution.program[list].span;
    format!("the `on_change` at {}:{}", span.source.name(), span.line())
}

/// Removes the records of handlers that have ended, unless one of them has failed or a filter has left one out.
pub(super) async fn clear(list: &Task) -> Result<(), Halt> {
    let (execution, id, graph) = (&list.execution, &list.id, &list.execution.graph);
    let earlier = take_up(list, id).await?;
    // A probe that is allowed to fail has answered a question, and has left nothing undone.
    let is_probe = |step: StepId| {
        graph[step].allow_failure
            && graph[step].group.is_none()
            && !execution.program[step].action.may_change()
    };
    let has_failed = graph.inside(id.step).skip(1).filter(|&step| !is_probe(step)).any(|step| {
        execution.state(id.host).results_inside(id, step).any(|(_, it)| it.failure.is_some())
    });
    if has_failed || graph.inside(id.step).any(|step| graph[step].excluded) {
        return Ok(());
    }
    let own = execution.on_change.of(id.host).recorded.remove(id).unwrap_or_default();
    for file in earlier.iter().chain(&own) {
        file.remove(execution).await?;
        execution.on_change.of(id.host).found.remove(file.name());
    }
    execution.on_change.of(id.host).handled.insert(id.clone());
    Ok(())
}

/// Reads the records where a skipped group would keep them, so that [`warn_of_left`] can name them.
pub(super) async fn look_inside(skipped: &Task) {
    let (execution, id) = (&skipped.execution, &skipped.id);
    let lists =
        execution.graph.inside(id.step).filter(|&step| execution.program.is_on_change(step));
    for step in lists.collect::<Vec<_>>() {
        if let Ok(records) = Records::open(execution, TaskId { step, ..id.clone() }).await {
            _ = records.read().await;
        }
    }
}

/// Warns of each record that a host still has when it has finished the plan.
pub(super) fn warn_of_left(execution: &Execution, host: HostId) {
    let found = execution.on_change.take(host).into_iter().flat_map(|it| it.found.into_values());
    for left in found.filter(|found| found.is_left) {
        let what = match left.owners.first() {
            Some(&list) => format!(
                "{} is still due, but its group was skipped, or had other params or items",
                describe(execution, list)
            ),
            None => "an `on_change` that the plan no longer has is still due".to_owned(),
        };
        let message = format!("{what}. If it is not needed, remove {}", left.file.path);
        execution.run.recorder.warn(Some(execution.connections.name(host)), message);
    }
}
