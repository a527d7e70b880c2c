//! The course of a state action whose change is a command: probe, compare, run it once, and check.

use sortie_remote::CommandResult;

use super::answer::{Answer, COMMON, ask, failure};
use crate::event::Failure;
use crate::executor::{Halt, Recovered, Task, complaint, ending};

/// What would put a host right.
#[derive(Default)]
pub(super) struct Remedy {
    summary: Vec<String>,
    commands: Vec<String>,
    pub diff: Option<String>,
}

impl Remedy {
    pub fn add(&mut self, summary: String, commands: impl IntoIterator<Item = String>) {
        self.summary.push(summary);
        self.commands.extend(commands);
    }

    /// Puts `command` before the others, if there are any.
    pub fn prepare_with(&mut self, command: &str) {
        if !self.commands.is_empty() {
            self.commands.insert(0, command.to_owned());
        }
    }

    /// Fails if there is something left to do.
    pub fn expect_none(&self) -> Result<(), Failure> {
        if self.commands.is_empty() { Ok(()) } else { Err(no_effect(&self.summary.join(", "))) }
    }
}

/// The failure of a change that exited 0, and that the host still needs.
pub(super) fn no_effect(left: &str) -> Failure {
    Failure::action(format!("the host reported success, but this is still to do: {left}"))
}

/// How a step wants something on a host to be.
pub(super) trait Goal: Sync {
    /// A script that tells how things stand.
    fn probe(&self) -> String;

    fn compare(&self, found: &Answer) -> Result<Remedy, Failure>;

    /// A script that tells how things stand once the command has run.
    fn probe_result(&self) -> String {
        self.probe()
    }

    /// Judges the answer to [`Goal::probe_result`].
    fn check(&self, found: &Answer) -> Result<(), Failure> {
        self.compare(found)?.expect_none()
    }

    /// A script whose `log` may explain a failure.
    fn probe_log(&self) -> Option<String> {
        None
    }
}

/// Makes the change that `goal` calls for, and checks the result, since an exit code of 0 proves little.
pub(super) async fn converge(task: &mut Task, goal: &impl Goal) -> Result<(), Halt> {
    // The command has run, so a probe would find nothing left to do and hide how it ended.
    if let Some(Recovered::Finished(outcome)) = task.recovered.take() {
        task.result.changed = true;
        return conclude(task, goal, "finish the change", &outcome).await;
    }
    let before = ask(task, &goal.probe()).await?;
    let remedy = goal.compare(&before)?;
    if remedy.commands.is_empty() {
        return Ok(());
    }
    let (summary, commands) = (remedy.summary.join(", "), remedy.commands.join("\n"));
    task.result.command = Some(commands.as_str().into());
    task.result.diff = remedy.diff.map(Into::into);
    task.change(summary.clone()).await?;
    let outcome = task.execute(task.script(format!("{COMMON}{commands}"))).await?;
    let ended = conclude(task, goal, &summary, &outcome).await;
    if ended.is_err() && ask(task, &goal.probe()).await.is_ok_and(|after| after == before) {
        unchanged(task);
    }
    ended
}

async fn conclude(
    task: &mut Task,
    goal: &impl Goal,
    aim: &str,
    outcome: &CommandResult,
) -> Result<(), Halt> {
    let ended = match judge(task, aim, outcome) {
        Ok(()) => goal.check(&ask(task, &goal.probe_result()).await?).map_err(Halt::from),
        failed => failed,
    };
    if ended.is_err()
        && let Some(probe) = goal.probe_log()
        && let Ok(found) = ask(task, &probe).await
    {
        task.result.stderr.extend(found.text("log").lines().flat_map(|line| [line, "\n"]));
    }
    ended
}

/// Takes back what [`Task::change`] announced.
pub(super) fn unchanged(task: &mut Task) {
    task.result.changed = false;
    task.result.message = None;
    task.result.diff = None;
}

/// `aim` follows "could not".
pub(super) fn judge(task: &mut Task, aim: &str, outcome: &CommandResult) -> Result<(), Halt> {
    task.absorb(outcome)?;
    if outcome.exit.code() == Some(0) {
        return Ok(());
    }
    let silent = outcome.stderr.text().trim().is_empty();
    let reason =
        if silent { format!("the command {}", ending(outcome.exit)) } else { complaint(outcome) };
    let mut failed = failure(task, format!("could not {aim}: {reason}"));
    // The line that speaks of permission is often not the last.
    failed.help = failed.help.or(failure(task, outcome.stderr.text().into_owned()).help);
    Err(failed.into())
}
