//! Why an action can't go on.

use sortie_syntax::Diagnostic;
use sortie_syntax::template::RegexError;

pub const NOT_REFRESHED: &str = "a real run refreshes the package lists first";

#[derive(Debug, thiserror::Error)]
pub enum ActionError {
    /// An argument, a local file or the host does not allow the change.
    #[error("{message}")]
    Failed { message: String, help: Option<String> },
    /// A template could not be evaluated.
    #[error("{}", .0.message)]
    Template(Box<Diagnostic>),
    /// Only fresh package lists can tell what to change. `refusal` is what the package manager said, if anything.
    #[error("{NOT_REFRESHED}")]
    StalePackageLists { refusal: String },
}

impl ActionError {
    pub(crate) fn new(message: impl Into<String>) -> Self {
        Self::Failed { message: message.into(), help: None }
    }

    /// Adds advice to an error that [`ActionError::new`] made.
    pub(crate) fn help(mut self, advice: impl Into<String>) -> Self {
        if let Self::Failed { help, .. } = &mut self {
            *help = Some(advice.into());
        }
        self
    }
}

impl From<RegexError> for ActionError {
    fn from(error: RegexError) -> Self {
        Self::new(error.to_string())
    }
}

impl From<Diagnostic> for ActionError {
    fn from(diagnostic: Diagnostic) -> Self {
        Self::Template(Box::new(diagnostic))
    }
}
