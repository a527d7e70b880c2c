//! `run` and `script`.

use std::sync::Arc;

use sortie_journal::event::{Failure, Preview, TaskResult};
use sortie_plan::{Body, Command, Optional, Parse, local_path, required_script};
use sortie_remote::{CommandResult, Executable, Request};
use sortie_syntax::mask::Masker;
use sortie_syntax::shell::{Purpose, quote_all};
use sortie_syntax::template::track_parser;
use sortie_syntax::{data, value};

use super::state::read_source;
use crate::connections::describe_exit;
use crate::executor::delivery;
use crate::executor::{Halt, Task, check_pipelines};
use crate::host_state::view::refusal;

pub(super) async fn perform(task: &mut Task, command: &Command) -> Result<(), Halt> {
    let request = prepare(task, command).await?;
    let outcome = match (task.is_dry_run(), command.read_only) {
        (true, true) if task.is_decided_at_run_time() => {
            return Err(Halt::Withheld(Preview::DecidedAtRunTime));
        }
        (true, true) => task.host.probe(&request).await?,
        _ => delivery::execute(task, request).await?,
    };
    task.result.duration_s = outcome.duration.as_secs_f64();
    judge(task, command, &outcome).await
}

/// Renders the request, and stores the command in the result as people should see it.
pub(super) async fn prepare(task: &mut Task, command: &Command) -> Result<Request, Halt> {
    let (request, shown) = match &command.body {
        Body::Script(script) => {
            let text = task.templates.eval(|context| required_script(script, context)).await?;
            let request = task.host.user_script(text.clone());
            // The command of `exec` behaves as it would with `ssh`.
            let is_bare = task.run().is_bare_command;
            (if is_bare { request } else { check_pipelines(request, Purpose::Command)? }, text)
        }
        Body::Argv(argv) => {
            let argv = task.templates.eval(|context| argv.get(context)).await?;
            (task.host.request(Executable::Argv(argv.clone())), quote_all(&argv))
        }
        Body::File { src, args } => {
            let src = task.templates.eval(|context| src.render(context)).await?;
            let args =
                task.templates.eval(|context| args.if_set(context)).await?.unwrap_or_default();
            let shown = quote_all([&src].into_iter().chain(&args));
            (
                task.host
                    .request(Executable::File { content: read_script(task, &src).await?, args }),
                shown,
            )
        }
    };
    task.result.command = Some(shown.into());
    let stdin = task.templates.eval(|context| command.stdin.if_set(context)).await?;
    Ok(Request {
        stdin: stdin.map(String::into_bytes),
        ok_codes: command.ok_codes.clone(),
        ..request
    })
}

async fn read_script(task: &Task, src: &str) -> Result<Arc<[u8]>, Halt> {
    let path = local_path(&task.step().folder, src);
    let bytes = read_source(task, path).await?;
    // In a script saved on Windows, a CR would become part of the interpreter's name.
    Ok(match std::str::from_utf8(&bytes).ok().filter(|text| !text.contains('\0')) {
        Some(text) => text.trim_start_matches('\u{feff}').replace("\r\n", "\n").into_bytes().into(),
        None => bytes.into(),
    })
}

pub(super) async fn judge(
    task: &mut Task,
    command: &Command,
    outcome: &CommandResult,
) -> Result<(), Halt> {
    task.result.changed = !command.read_only && command.changed_if.is_none();
    task.take_output(outcome)?;
    let accepted = outcome.exit.code().is_some_and(|code| command.ok_codes.contains(&code));
    let sensitive = task.step().sensitive;
    let parsed = command
        .parse
        .as_ref()
        .map(|format| parse(format, &task.result, sensitive, &task.run().masker))
        .transpose();
    if let Ok(Some(value)) = &parsed {
        task.result.value = Some(Box::new(value.clone()));
    }
    let changed = match &command.changed_if {
        Some(condition) => task.templates.holds(condition, &task.result).await,
        None => Ok(task.result.changed),
    };
    task.result.changed = !command.read_only && *changed.as_ref().unwrap_or(&true);
    // The exit code comes first: a command that failed seldom prints what `parse` and the conditions expect.
    if !accepted {
        let mut failure = Failure::action(format!("the command {}", describe_exit(outcome.exit)));
        if outcome.exit.code() == Some(127) {
            failure = failure.help("127 means that a program was not found; steps get the PATH of a login without a terminal");
        }
        return Err(failure.into());
    }
    parsed?;
    changed?;
    if let Some(condition) = &command.fail_if
        && task.templates.holds(condition, &task.result).await?
    {
        return Err(Failure::action(format!(
            "`fail_if` holds: {}",
            condition.span().text().trim()
        ))
        .into());
    }
    Ok(())
}

fn parse(
    format: &Parse,
    result: &TaskResult,
    sensitive: bool,
    masker: &Masker,
) -> Result<serde_json::Value, Failure> {
    if let Some(loss) = result.stdout_loss {
        let refusal = refusal(loss, "the output");
        let mut failure = Failure::action(refusal.message);
        failure.help = refusal.help;
        return Err(failure);
    }
    if result.stdout_base64.is_some() {
        return Err(Failure::action("the output is not UTF-8, so it can't be parsed")
            .help("have the command pass it through `iconv`"));
    }
    let invalid = |name, error: &dyn std::fmt::Display| {
        // A parser may quote a piece of the output, which no mask would match.
        let cause = if sensitive { String::new() } else { format!(": {error}") };
        Failure::action(format!("the output is not {name}{cause}"))
    };
    let read = |text: &str| match format {
        Parse::Json => serde_json::from_str(text).map_err(|error| invalid("JSON", &error)),
        Parse::Yaml => data::from_yaml(text)
            .map(|parsed| value::to_json(&parsed))
            .map_err(|error| invalid("YAML", &error)),
        Parse::Lines => Ok(text.lines().collect()),
    };
    track_parser(masker, &result.stdout, read, |failure| &failure.message)
}
