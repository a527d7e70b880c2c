//! Makes changes to a host's files, and tries again after a cut or another writer.

use std::time::Duration;

use serde_json::json;
use sortie_remote::{CommandResult, SessionError};

use super::changes::Changes;
use super::local::Feed;
use super::script::Script;
use crate::actions::answer::failure;
use crate::actions::remedy::unchanged;
use crate::event::Failure;
use crate::executor::{Halt, Task, complaint};

/// How often a file may turn out to have changed between the look and the write.
const MOST_CONFLICTS: u64 = 50;

/// How a step wants some files to be.
pub(crate) trait Wanted: Sync {
    /// Looks at the host, and changes nothing.
    fn compare(&self, task: &Task) -> impl Future<Output = Result<Changes, Halt>> + Send;
}

pub(crate) async fn converge(task: &mut Task, wanted: &impl Wanted) -> Result<(), Halt> {
    let mut cuts = task.cuts();
    let (mut abandoned, mut conflicts) = (Vec::new(), 0);
    // Whether a try that was cut has changed something.
    let mut landed = false;
    let mut changes = wanted.compare(task).await?;
    while !changes.notes.is_empty() {
        let mut script = Script::new(&changes);
        if !landed {
            task.result.diff = changes.diff().map(Into::into);
            if task.is_dry_run() {
                changes.note_withheld(task);
            }
            task.change(changes.summary()).await?;
            task.result.value =
                script.backup().map(|path| Box::new(json!({"backup": path.to_string_lossy()})));
        }
        let (text, feed) =
            (script.text(&abandoned), Feed::start(std::mem::take(&mut script.contents)));
        let length = feed.length;
        let outcome = match task.upload(&task.script(text), feed, length).await? {
            Ok(outcome) if outcome.exit.code() == Some(0) => return Ok(()),
            Ok(outcome) => outcome,
            Err(error) => {
                if !landed && !matches!(error, SessionError::Lost(_)) {
                    take_back(task);
                }
                task.get_over(&mut cuts, error).await?;
                abandoned.extend(script.stages);
                let left = wanted.compare(task).await?;
                landed |= left.notes != changes.notes;
                changes = left;
                continue;
            }
        };
        let verdict = outcome.stdout.text();
        let (committed, outdated) =
            (verdict.starts_with("committing\n"), verdict == "committing\noutdated\n");
        if !landed && (outdated || !committed || is_as_before(task, wanted, &changes).await) {
            take_back(task);
        }
        if !outdated {
            task.absorb(&outcome)?;
            task.result.stdout.clear();
            return Err(explain(task, &changes, &script, &outcome).into());
        }
        conflicts += 1;
        if conflicts == MOST_CONFLICTS {
            let message = format!("something else keeps changing {}", changes.root.display());
            return Err(Failure::action(message).into());
        }
        let pause = tokio::time::sleep(Duration::from_millis(fastrand::u64(..conflicts * 20)));
        task.bounded("something else kept changing the file", pause).await?;
        changes = wanted.compare(task).await?;
    }
    Ok(())
}

async fn is_as_before(task: &Task, wanted: &impl Wanted, before: &Changes) -> bool {
    wanted.compare(task).await.is_ok_and(|left| left.notes == before.notes)
}

fn take_back(task: &mut Task) {
    unchanged(task);
    task.result.value = None;
}

fn explain(
    task: &Task,
    changes: &Changes,
    script: &Script<'_>,
    outcome: &CommandResult,
) -> Failure {
    if let Some(path) = outcome.stdout.text().strip_prefix("rejected ") {
        let reason = script.unstage(&complaint(outcome));
        return Failure::action(format!(
            "`validate` rejected the new {}: {reason}",
            path.trim_end()
        ));
    }
    // What follows the first complaint follows from it.
    let stderr = outcome.stderr.text();
    let reason =
        stderr.lines().next().map_or_else(|| complaint(outcome), |line| script.unstage(line));
    failure(task, format!("could not change {}: {reason}", changes.root.display()))
}
