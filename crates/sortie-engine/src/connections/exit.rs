//! Describes how a command ended.

use sortie_journal::event::{Failure, FailureKind};
use sortie_remote::{CommandResult, Exit};

/// Says how a command ended, in words that can follow "the command".
pub(crate) fn describe_exit(exit: Exit) -> String {
    match exit {
        Exit::Code(code) => format!("exited with code {code}"),
        Exit::Signal(signal) => {
            format!("was ended by signal {signal} (exit code {})", 128 + signal)
        }
        Exit::TimedOut => "timed out".to_owned(),
        Exit::Killed => "was killed".to_owned(),
    }
}

/// Says why one of sortie's own commands failed: the last line of its stderr, or else how it ended.
pub(crate) fn last_error_line(outcome: &CommandResult) -> String {
    let stderr = outcome.stderr.text();
    let last = stderr.lines().map(str::trim).rfind(|line| !line.is_empty());
    last.map_or_else(|| format!("it {}", describe_exit(outcome.exit)), str::to_owned)
}

pub(crate) fn killed() -> Failure {
    Failure::new(FailureKind::Killed, "it was killed")
}
