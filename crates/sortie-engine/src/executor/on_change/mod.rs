//! `on_change`. The host records that handlers are due before the change is made, and until they have succeeded.

mod record;

use std::sync::Arc;

use sortie_journal::event::Failure;
use sortie_plan::{Action, HostId, StepId, Sudo};
use sortie_remote::Request;
use sortie_scheduler::{Outcome, TaskId};
use sortie_syntax::shell::quote_all;

pub(super) use record::Handlers;

use super::{Execution, Halt, Task};
use crate::connections::last_error_line;
use record::{Record, hash};

const FUNCTIONS: &str = include_str!("records.sh");
const LONGEST_LISTING: usize = 16 << 20;

/// The records of one `on_change` on one host.
struct Records(Task);

impl Records {
    /// They are kept on the group's host or delegate, for the group's user. If the group has no `sudo` and its first
    /// handler has `sudo: true`, they are root's, so that operators who log in as themselves share them.
    async fn open(execution: &Arc<Execution>, list: TaskId) -> Result<Self, Halt> {
        let program = &execution.program;
        let first = program.graph[list.step].children().next().map(|step| &program[step]);
        let first =
            first.filter(|step| step.condition.is_none() && step.settings.delegate.is_none());
        let mut task = Task::new(execution.clone(), list);
        Box::pin(task.resolve_host()).await?;
        let sudo = first.and_then(|step| step.settings.sudo.as_ref()?.fixed());
        if let (None, Some(sudo @ Sudo::Yes)) = (&task.host.settings.sudo, sudo) {
            task.host.settings.sudo = sudo.user(&program.inventory, task.host.on)?;
        }
        Ok(Self(task))
    }

    /// Neither the step's settings nor a kill apply, since they must not move a record or leave it half made.
    async fn run(&self, words: &[&str]) -> Result<String, Halt> {
        let script = Request::script(format!("{FUNCTIONS}{}", quote_all(words)));
        let request = Request { max_output: LONGEST_LISTING, ..script };
        let outcome = self.0.host.probe_with(&request, &Default::default()).await?;
        if outcome.exit.code() == Some(0) {
            return Ok(outcome.stdout.text().into_owned());
        }
        let cause = last_error_line(&outcome);
        Err(Failure::action(format!("the host can't keep track of `on_change`: {cause}")).into())
    }

    /// Several hosts may share a machine, a home or a delegate.
    fn prefix(&self) -> String {
        format!("{}-", hash(&self.0.execution.connections.name(self.0.id.host)))
    }

    fn subject(&self) -> sortie_plan::Subject {
        self.0.execution.contexts.subject(&self.0.templates.site)
    }

    /// Returns the new record's path.
    async fn add(&self, by: StepId, level: usize) -> Result<String, Halt> {
        let Task { execution, id, .. } = &self.0;
        let by = (&*execution.program[by].fingerprint, level);
        let record = execution.handlers.record(id.step, by, &self.subject());
        let text = serde_json::json!(record).to_string();
        let name = format!("{}{:016x}", self.prefix(), fastrand::u64(..));
        // The name is noted first, since another task may list the file at any moment.
        execution.state(id.host).on_change.written.insert(name.clone(), id.clone());
        Ok(self.run(&["add", &name, &text]).await?.trim_end().to_owned())
    }

    /// Returns the paths of this list's records. Those of earlier runs are noted as left, until they are removed.
    async fn find(&self) -> Result<Vec<String>, Halt> {
        let Task { execution, id, .. } = &self.0;
        let listing = self.run(&["list", &self.prefix()]).await?;
        let (lines, subject) = (Vec::from_iter(listing.lines()), self.subject());
        let (mut state, mut own) = (execution.state(id.host), Vec::new());
        for &[path, text] in lines.as_chunks().0 {
            let name = path.rsplit('/').next().unwrap_or_default();
            if let Some(list) = state.on_change.written.get(name) {
                own.extend((list == id).then(|| path.to_owned()));
            } else if let Ok(record) = serde_json::from_str::<Record>(text) {
                let owners = execution.handlers.owners(&record);
                own.extend(
                    (owners.contains(&id.step) && record.is_about(&subject))
                        .then(|| path.to_owned()),
                );
                let is_filtered = owners.iter().any(|&list| execution.graph[list].excluded);
                if execution.handlers.has_file_of(&record) && !is_filtered {
                    state.on_change.left.entry(path.to_owned()).or_insert(Some(record.plan));
                }
            }
        }
        for path in &own {
            state.on_change.left.insert(path.clone(), None);
        }
        Ok(own)
    }

    async fn remove(&self, paths: &[String]) -> Result<(), Halt> {
        let words = ["rm", "-f", "--"].into_iter().chain(paths.iter().map(String::as_str));
        self.run(&words.collect::<Vec<_>>()).await.map(drop)
    }
}

/// Records the handlers that a change by `task` makes due. A step with its own `targets` has none on the hosts that are
/// not its group's.
pub(super) async fn before_change(task: &mut Task) -> Result<(), Halt> {
    let (execution, host) = (task.execution.clone(), task.id.host);
    let lists: Vec<_> = execution.program.handlers_of(task.id.step).zip(0..).collect();
    for (step, level) in lists.into_iter().filter(|_| !execution.run.options.dry_run) {
        let list = task.id.enclosing(&execution.graph, step);
        let is_recorded = execution.state(host).on_change.recorded.contains(&list)
            || task.made_due.iter().any(|(own, _)| *own == list);
        if !is_recorded && execution.graph[step].hosts.binary_search(&host).is_ok() {
            let records = Records::open(&execution, list.clone()).await?;
            task.made_due.push((list, records.add(task.id.step, level).await?));
        }
    }
    Ok(())
}

/// Takes back what the attempt has recorded, if it is known to have changed nothing.
pub(super) async fn after_attempt(task: &mut Task, outcome: Outcome) {
    let knows_its_change =
        matches!(task.step().action, Action::State(_)) || task.result.exit_code.is_some();
    let is_known = match outcome {
        Outcome::Ok | Outcome::Skipped | Outcome::NotStarted => true,
        Outcome::Failed { .. } => knows_its_change,
        Outcome::Unreachable { .. } | Outcome::Unknown => false,
    };
    for (list, path) in std::mem::take(&mut task.made_due) {
        if task.result.changed || !is_known {
            task.execution.state(list.host).on_change.recorded.insert(list);
        } else if let Ok(records) = Records::open(&task.execution, list).await {
            // A record that stays makes the handlers run once too often, which is the safe side.
            _ = records.remove(&[path]).await;
        }
    }
}

/// Returns [`Halt::Skipped`] unless the handlers in the group `list` are due.
pub(super) async fn check_due(list: &Task) -> Result<(), Halt> {
    let (execution, id) = (&list.execution, &list.id);
    let Some(group) = id.outwards(&execution.graph).nth(1) else { return Ok(()) };
    let (has_changed, may_change) = {
        let state = execution.state(id.host);
        let is_handled = state.on_change.handled.contains(id);
        (state.changed.contains(&group) && !is_handled, state.may_change.contains(&group))
    };
    let records = match Records::open(execution, id.clone()).await {
        Ok(records) => records.find().await,
        Err(halt) => Err(halt),
    };
    match records {
        // In a dry run, the group's user may not have been made yet.
        Err(_) if has_changed && list.is_dry_run() => Ok(()),
        Err(halt) => Err(halt),
        Ok(_) if has_changed => Ok(()),
        Ok(records) if !records.is_empty() => {
            let message =
                format!("{} is still due from an earlier run", describe(execution, id.step));
            execution.run.recorder.warn(Some(execution.connections.name(id.host)), message);
            Ok(())
        }
        Ok(_) if may_change => {
            Err(Halt::Withheld(sortie_journal::event::Preview::DecidedAtRunTime))
        }
        Ok(_) => Err(Halt::Skipped("nothing changed".to_owned())),
    }
}

fn describe(execution: &Execution, list: StepId) -> String {
    let span = &execution.program[list].span;
    format!("the `on_change` at {}:{}", span.source.name(), span.line())
}

/// Removes the records of handlers that have succeeded, unless a filter has left out some of them.
pub(super) async fn clear(list: &Task) -> Result<(), Halt> {
    let (execution, id) = (&list.execution, &list.id);
    if execution.graph.inside(id.step).any(|step| execution.graph[step].excluded) {
        return Ok(());
    }
    let records = Records::open(execution, id.clone()).await?;
    records.remove(&records.find().await?).await?;
    let mut state = execution.state(id.host);
    state.on_change.recorded.remove(id);
    state.on_change.handled.insert(id.clone());
    Ok(())
}

/// Looks for records where a skipped group would keep them, so that [`warn_of_left`] can name them.
pub(super) async fn look_inside(skipped: &Task) {
    let (execution, id) = (&skipped.execution, &skipped.id);
    let graph = &execution.graph;
    let lists = graph.inside(id.step).filter(|&step| execution.program.is_on_change(step));
    for step in lists.collect::<Vec<_>>() {
        let list = TaskId { step, ..id.clone() };
        if let Ok(records) = Records::open(execution, list).await
            && let Ok(paths) = records.find().await
        {
            let plan = execution.program[execution.program[step].scope].plan.file_name();
            let left = paths.into_iter().map(|path| (path, Some(plan.to_string())));
            execution.state(id.host).on_change.left.extend(left);
        }
    }
}

/// Warns of each record that a host still has when it has finished the plan.
pub(super) fn warn_of_left(execution: &Execution, host: HostId) {
    let left = std::mem::take(&mut execution.state(host).on_change.left);
    for (path, plan) in left.into_iter().filter_map(|(path, plan)| Some((path, plan?))) {
        let message = format!(
            "an `on_change` of {plan} is still due: its group was skipped, or is gone, or had other params \
             or items. If it is not needed, remove {path}"
        );
        execution.run.recorder.warn(Some(execution.connections.name(host)), message);
    }
}
