//! Says in words how a command ended.

use sortie_remote::{CommandResult, Exit};

use crate::event::{Failure, FailureKind};

/// How a command ended, to follow its name in a sentence.
pub(crate) fn ending(exit: Exit) -> String {
    match exit {
        Exit::Code(code) => format!("exited with code {code}"),
        Exit::Signal(signal) => {
            format!("was ended by signal {signal} (exit code {})", 128 + signal)
        }
        Exit::TimedOut => "timed out".to_owned(),
        Exit::Killed => "was killed".to_owned(),
    }
}

/// Why one of our own commands failed: its last words, or else how it ended.
pub(crate) fn complaint(outcome: &CommandResult) -> String {
    let stderr = outcome.stderr.text();
    let last = stderr.lines().map(str::trim).rfind(|line| !line.is_empty());
    last.map_or_else(|| format!("it {}", ending(outcome.exit)), str::to_owned)
}

pub(crate) fn killed() -> Failure {
    Failure::new(FailureKind::Killed, "it was killed")
}
