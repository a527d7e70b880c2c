//! Inventory programs, which answer Ansible's `--list` and `--host`.

use std::io;
use std::path::Path;
use std::process::{Command, ExitStatus};
use std::time::Duration;

use serde::de::IgnoredAny;
use sortie_syntax::yaml::{Node, Style};
use sortie_syntax::{Diagnostic, Source};
use sortie_system::process::{self, Limits, Mode, ProcessError};

use super::{LoadOptions, tree};
use crate::MAX_BYTES;
use crate::sources::builder::Builder;
use crate::vars::ValueRules;

const STDERR_KEPT: usize = 2000;

#[derive(Debug, thiserror::Error)]
enum ProgramError {
    #[error("could not be run: {0}")]
    Io(io::Error),
    #[error("did not finish within {0:?}")]
    TimedOut(Duration),
    #[error("printed more than the limit of {} MiB", MAX_BYTES >> 20)]
    TooLarge,
    #[error("failed with {0}{1}")]
    Failed(ExitStatus, String),
    #[error("did not print a JSON object")]
    NotObject,
    #[error("printed nothing")]
    Silent,
    #[error("did not print valid JSON: {0}")]
    NotJson(#[from] serde_json::Error),
}

pub(super) fn read(
    builder: &mut Builder,
    program: &Path,
    options: &LoadOptions,
) -> Result<(), Diagnostic> {
    let Some(root) = ask(builder, program, &["--list"], options)? else { return Ok(()) };
    if tree::hostvars(&root).is_some() {
        tree::read(builder, &root, ValueRules::PROGRAM);
        return Ok(());
    }
    for (name, span) in tree::read_groups(builder, &root, ValueRules::PROGRAM) {
        if let Some(vars) = ask(builder, program, &["--host", &name], options)? {
            tree::add_host_vars(
                builder,
                &Node::scalar(name, Style::Double, span),
                &vars,
                ValueRules::PROGRAM,
            );
        }
    }
    Ok(())
}

fn ask(
    builder: &mut Builder,
    program: &Path,
    arguments: &[&str],
    options: &LoadOptions,
) -> Result<Option<Node>, Diagnostic> {
    // A bare name would be looked up in PATH.
    let mut command = Command::new(Path::new(".").join(program));
    if let Some(folder) = &options.folder {
        command = Command::new(std::path::absolute(program).unwrap_or_else(|_| program.to_owned()));
        command.current_dir(folder);
    }
    let name = format!("{} {}", program.display(), arguments.join(" "));
    answer(builder, command.args(arguments), &name, options)
}

/// Runs a program that prints JSON. Messages call it `name`.
pub(super) fn answer(
    builder: &mut Builder,
    command: &mut Command,
    name: &str,
    options: &LoadOptions,
) -> Result<Option<Node>, Diagnostic> {
    let failed = |error: ProgramError| {
        Diagnostic::error("inventory::program", format!("the inventory program `{name}` {error}"))
            .help("run it by hand; it must print JSON as `ansible-inventory` does, and exit 0")
    };
    let source = Source::decode(name, run(command, options).map_err(failed)?)?;
    if source.text().trim().is_empty() {
        let lists = command.get_args().any(|argument| argument == "--list");
        return if lists { Err(failed(ProgramError::Silent)) } else { Ok(None) };
    }
    serde_json::from_str::<IgnoredAny>(source.text()).map_err(|error| failed(error.into()))?;
    if !source.text().trim_start().starts_with('{') {
        return Err(failed(ProgramError::NotObject));
    }
    Ok(builder.parse_yaml(&source))
}

fn run(command: &mut Command, options: &LoadOptions) -> Result<Vec<u8>, ProgramError> {
    let limits = Limits { timeout: options.timeout, output: MAX_BYTES };
    process::run(command, Mode::Foreground, limits).map_err(|error| match error {
        ProcessError::Io(error) => ProgramError::Io(error),
        ProcessError::Timeout(timeout) => ProgramError::TimedOut(timeout),
        ProcessError::TooLarge(_) => ProgramError::TooLarge,
        ProcessError::Failed { status, stderr, .. } => {
            let end =
                &stderr[stderr.ceil_char_boundary(stderr.len().saturating_sub(STDERR_KEPT))..];
            ProgramError::Failed(status, if end.is_empty() { stderr } else { format!(":\n{end}") })
        }
    })
}
