//! How a command ends.

use sortie_engine::{RunReport, RunStatus};
use sortie_syntax::{Diagnostic, Diagnostics};

/// The exit codes. Scripts depend on them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Ok = 0,
    Failed = 1,
    Invalid = 2,
    Drift = 3,
    Interrupted = 130,
}

impl Exit {
    pub fn of(report: &RunReport, fail_on_change: bool) -> Exit {
        match report.status {
            RunStatus::Ok if fail_on_change && report.drift => Exit::Drift,
            RunStatus::Ok => Exit::Ok,
            RunStatus::Interrupted => Exit::Interrupted,
            _ => Exit::Failed,
        }
    }
}

pub type ExitResult = Result<Exit, Refusal>;

/// Why a command did nothing. It is shown, and the exit code is 2.
#[derive(Debug)]
pub struct Refusal(pub Diagnostics);

impl From<Diagnostics> for Refusal {
    fn from(diagnostics: Diagnostics) -> Self {
        Refusal(diagnostics)
    }
}

impl From<Diagnostic> for Refusal {
    fn from(diagnostic: Diagnostic) -> Self {
        Refusal(diagnostic.into())
    }
}

impl From<sortie_journal::JournalError> for Refusal {
    fn from(error: sortie_journal::JournalError) -> Self {
        error.diagnostic().into()
    }
}

impl From<sortie_engine::Error> for Refusal {
    fn from(error: sortie_engine::Error) -> Self {
        Refusal(error.into_diagnostics())
    }
}
