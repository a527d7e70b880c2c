//! The course of a state action whose change is a command: probe, compare, and run it once.

use sortie_remote::Outcome;

use super::answer::{Answer, COMMON, ask, failure};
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
}

/// Runs `probe`, and then whatever `compare` makes of its answer.
pub(super) async fn converge(
    task: &mut Task,
    probe: &str,
    compare: impl FnOnce(&Answer) -> Result<Remedy, Halt>,
) -> Result<(), Halt> {
    // The command has run, so a probe would find nothing left to do and hide how it ended.
    if let Some(Recovered::Finished(outcome)) = task.recovered.take() {
        task.result.changed = true;
        return judge(task, "finish the change", &outcome);
    }
    let before = ask(task, probe).await?;
    let remedy = compare(&before)?;
    if remedy.commands.is_empty() {
        return Ok(());
    }
    let (summary, commands) = (remedy.summary.join(", "), remedy.commands.join("\n"));
    task.result.command = Some(commands.as_str().into());
    task.result.diff = remedy.diff.map(Into::into);
    task.change(summary.clone()).await?;
    let outcome = task.execute(task.script(format!("{COMMON}{commands}"))).await?;
    let judged = judge(task, &summary, &outcome);
    if judged.is_err() && ask(task, probe).await.is_ok_and(|after| after == before) {
        unchanged(task);
    }
    judged
}

/// Takes back what [`Task::change`] announced.
pub(super) fn unchanged(task: &mut Task) {
    task.result.changed = false;
    task.result.message = None;
    task.result.diff = None;
}

/// `aim` follows "could not".
pub(super) fn judge(task: &mut Task, aim: &str, outcome: &Outcome) -> Result<(), Halt> {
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
