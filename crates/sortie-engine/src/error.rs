//! The error for a run that did not start, and the diagnostics in it.

use std::fmt;

use serde::Serialize;
use sortie_journal::JournalError;
use sortie_syntax::Diagnostics;

/// A problem that kept every step from running: in the plan, the inventory, a secret, an option or the journal. A
/// host's failure is never an error: it is in the report.
#[derive(Debug)]
pub struct Error {
    diagnostics: Vec<Diagnostic>,
    is_overlap: bool,
}

impl Error {
    /// The [`Diagnostic::code`] of its first error, such as `journal::no_such_run`.
    pub fn code(&self) -> &str {
        self.diagnostics
            .iter()
            .find(|diagnostic| diagnostic.is_error())
            .map_or("", Diagnostic::code)
    }

    /// Every problem that was found, including warnings.
    pub fn diagnostics(&self) -> &[Diagnostic] {
        &self.diagnostics
    }

    pub(crate) fn overlap(diagnostic: sortie_syntax::Diagnostic) -> Self {
        Self { is_overlap: true, ..diagnostic.into() }
    }

    /// Whether another run of the plan blocked this run, so that a later try may succeed.
    #[doc(hidden)]
    pub fn is_overlap(&self) -> bool {
        self.is_overlap
    }

    /// Whether the journal was away, so that a later try may succeed.
    #[doc(hidden)]
    pub fn is_outage(&self) -> bool {
        self.code() == "journal::unreachable"
    }

    /// Whether another process has the run.
    #[doc(hidden)]
    pub fn is_taken(&self) -> bool {
        self.code() == "resume::alive"
    }

    #[doc(hidden)]
    pub fn into_diagnostics(self) -> Diagnostics {
        self.diagnostics.into_iter().map(|diagnostic| diagnostic.0).collect()
    }
}

/// A line for each diagnostic.
impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(
            &self.diagnostics.iter().map(ToString::to_string).collect::<Vec<_>>().join("\n"),
        )
    }
}

impl std::error::Error for Error {}

#[doc(hidden)]
impl From<Diagnostics> for Error {
    fn from(diagnostics: Diagnostics) -> Self {
        Self { diagnostics: diagnostics.into_iter().map(Diagnostic).collect(), is_overlap: false }
    }
}

#[doc(hidden)]
impl From<sortie_syntax::Diagnostic> for Error {
    fn from(diagnostic: sortie_syntax::Diagnostic) -> Self {
        Diagnostics::from(diagnostic).into()
    }
}

#[doc(hidden)]
impl From<JournalError> for Error {
    fn from(error: JournalError) -> Self {
        error.diagnostic().into()
    }
}

/// One error or warning. It serialises as in the `diagnostics` of `--json`.
#[derive(Clone, Debug, Serialize)]
#[serde(transparent)]
pub struct Diagnostic(pub(crate) sortie_syntax::Diagnostic);

impl Diagnostic {
    /// False for a warning.
    pub fn is_error(&self) -> bool {
        self.0.is_error()
    }

    /// Its kind, such as `plan::unknown_key`. The manual's `errors.md` lists them.
    pub fn code(&self) -> &str {
        &self.0.code
    }

    /// What is wrong. The wording may change in any release.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// What to try.
    pub fn help(&self) -> Option<&str> {
        self.0.help.as_deref()
    }

    /// The file, line and column that it points at. Both numbers count from 1.
    pub fn place(&self) -> Option<(&str, usize, usize)> {
        self.0.labels.first().map(|label| (label.file.as_str(), label.line, label.column))
    }
}

#[doc(hidden)]
impl From<&Diagnostic> for sortie_syntax::Diagnostic {
    fn from(diagnostic: &Diagnostic) -> Self {
        diagnostic.0.clone()
    }
}

/// `file:line:column: message`, with control characters made visible.
impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Diagnostics::from(self.0.clone()).fmt(f)
    }
}
