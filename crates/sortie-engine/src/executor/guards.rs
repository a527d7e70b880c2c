//! `creates`, `unless`, `only_if` and `marker`.

use sortie_journal::event::Failure;
use sortie_plan::Optional;
use sortie_remote::{Exit, path_word};
use sortie_syntax::shell::Purpose;
use sortie_syntax::{Script, Text};

use super::{Halt, Task, check_pipelines};
use crate::connections::{describe_exit, last_error_line};

/// Returns [`Halt::Skipped`] if a guard says that the step is not needed.
pub(super) async fn check_guards(task: &Task) -> Result<(), Halt> {
    let guards = &task.step().guards;
    for path in [&guards.marker, &guards.creates].into_iter().flatten() {
        skip_if_exists(task, path).await?;
    }
    if let Some(script) = &guards.unless
        && succeeds(task, "unless", script).await? == Some(true)
    {
        return Err(Halt::Skipped("`unless` succeeded".into()));
    }
    if let Some(script) = &guards.only_if
        && succeeds(task, "only_if", script).await? == Some(false)
    {
        return Err(Halt::Skipped("`only_if` failed".into()));
    }
    Ok(())
}

async fn skip_if_exists(task: &Task, path: &Text) -> Result<(), Halt> {
    let Some(path) = task.templates.eval(|context| path.if_set(context)).await? else {
        return Ok(());
    };
    // Inside a folder that the user may not enter, `test -e` would say that an existing file is absent.
    let script = format!(
        "p={}; if [ -e \"$p\" ] || [ -L \"$p\" ]; then exit 0; fi\n\
         while [ ! -e \"$p\" ]; do case $p in */*) p=${{p%/*}}; p=${{p:-/}} ;; *) exit 1 ;; esac; done\n\
         if [ -d \"$p\" ] && [ ! -x \"$p\" ]; then echo \"no permission to look in $p\" >&2; exit 2; fi; exit 1",
        path_word(&path)
    );
    let outcome = task.host.probe(&task.host.script(script)).await?;
    match outcome.exit.code() {
        Some(0) => Err(Halt::Skipped(format!("{path} exists"))),
        Some(1) => Ok(()),
        _ => Err(Failure::action(format!(
            "can't tell whether {path} exists: {}",
            last_error_line(&outcome)
        ))
        .into()),
    }
}

/// Returns None if the guard is not set.
async fn succeeds(task: &Task, key: &str, script: &Script) -> Result<Option<bool>, Halt> {
    let Some(text) = task.templates.eval(|context| script.if_set(context)).await? else {
        return Ok(None);
    };
    let outcome =
        task.host.probe(&check_pipelines(task.host.user_script(text), Purpose::Guard)?).await?;
    match outcome.exit {
        Exit::Code(126 | 127) => Err(Failure::action(format!("the `{key}` command could not be run: {}", last_error_line(&outcome)))
            .help("that is no answer; if a command may be missing or fail, say so: `{ app --version || true; } | grep -q 1.2`")
            .into()),
        Exit::Code(code) => Ok(Some(code == 0)),
        exit => Err(Failure::action(format!("the `{key}` command {}", describe_exit(exit))).into()),
    }
}

pub(super) async fn leave_marker(task: &Task) -> Result<(), Halt> {
    let Some(marker) = task.step().guards.marker.as_ref().filter(|_| !task.is_dry_run()) else {
        return Ok(());
    };
    let Some(path) = task.templates.eval(|context| marker.if_set(context)).await? else {
        return Ok(());
    };
    let script = format!("p={}; mkdir -p \"$(dirname \"$p\")\"; : >>\"$p\"", path_word(&path));
    // The step's work is done, so neither its timeout nor a kill may keep the marker from being written.
    let request = sortie_remote::Request { timeout: None, ..task.host.script(script) };
    let outcome = task.host.probe_with(&request, &Default::default()).await?;
    if outcome.exit.code() == Some(0) {
        return Ok(());
    }
    let message = format!(
        "the step succeeded, but its marker {path} could not be written: {}",
        last_error_line(&outcome)
    );
    Err(Failure::action(message)
        .help("create the marker by hand, or the step will run again")
        .into())
}
