//! Why a run did not start.

use sortie_syntax::{Diagnostic, Diagnostics};

use crate::journal::JournalError;

/// A fault that kept every step from running. A host's failure is never an error: it is in the report.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The plan, the inventory, a secret or an option is wrong.
    #[error(transparent)]
    Invalid(#[from] Diagnostics),
    /// The journal can't be used, or has no such run.
    #[error(transparent)]
    Journal(#[from] JournalError),
}

impl From<Diagnostic> for Error {
    fn from(diagnostic: Diagnostic) -> Self {
        Self::Invalid(diagnostic.into())
    }
}

impl Error {
    /// The fault, with its code and help.
    pub fn into_diagnostics(self) -> Diagnostics {
        match self {
            Self::Invalid(diagnostics) => diagnostics,
            Self::Journal(error) => error.diagnostic().into(),
        }
    }
}
