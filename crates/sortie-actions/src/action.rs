//! What the engine asks of a state action, and what it gets back.

use crate::commands::Commands;
use crate::context::CompareContext;
use crate::error::ActionError;
use crate::files::{Download, FileChanges};
use crate::probe::{Answer, Probe};

/// What an action's `prepare` returns, once it has checked its arguments and read its local files.
pub type Prepared = Result<Box<dyn StateAction>, ActionError>;

/// The state that one task wants on its host. Most actions define only `probe` and `compare`.
///
/// No method talks to the host or changes anything. `compare` and `check` may block to hash local files.
pub trait StateAction: Send + Sync {
    /// What to ask the host. It is `None` if the step names nothing to look at.
    fn probe(&self) -> Option<Probe>;

    /// Returns the change that the host needs, or `None` if it is already as wanted.
    fn compare(
        &self,
        answer: &Answer,
        context: &CompareContext,
    ) -> Result<Option<Change>, ActionError>;

    /// A second probe that depends on the change. Its records join the first answer, and `compare` is called again.
    fn follow_up(&self, _change: &Change) -> Option<Probe> {
        None
    }

    /// What to ask the host after commands or an edit, since an exit code of 0 proves little.
    /// Other changes are not checked this way, since a transfer verifies what it writes.
    /// `before` is the answer that led to the commands, unless an earlier session sent them.
    fn check_probe(&self, _before: Option<&Answer>) -> Option<Probe> {
        self.probe()
    }

    /// Fails unless the answer to [`StateAction::check_probe`] shows that the change worked.
    fn check(&self, answer: &Answer, context: &CompareContext) -> Result<(), ActionError> {
        expect_no_change(self.compare(answer, context)?)
    }

    /// A probe whose `log` record may explain why the commands failed.
    fn log_probe(&self) -> Option<Probe> {
        None
    }

    /// How to refresh the host's package lists before the probe, if they should be refreshed.
    fn refresh(&self) -> Option<Refresh> {
        None
    }

    /// Whether the change depends on a file's old content. Such edits run one at a time on a host.
    fn edits_file(&self) -> bool {
        false
    }

    /// Whether the commands print an answer, which then stands in for that of [`StateAction::check_probe`].
    fn commands_answer(&self) -> bool {
        false
    }

    /// The task's `value`, whether or not there is a change. An answer after the change replaces the one before it.
    fn value(&self, _answer: &Answer) -> Result<Option<serde_json::Value>, ActionError> {
        Ok(None)
    }

    /// The text of the one file that the task sends, for a test to look at.
    fn file_text(&self) -> Result<Option<String>, ActionError> {
        Ok(None)
    }

    /// Further states that the task wants, in order, after this one. A task sends commands at most once, so these may
    /// change only files.
    fn then(&self, _answer: &Answer) -> Result<Vec<Box<dyn StateAction>>, ActionError> {
        Ok(Vec::new())
    }
}

/// What would bring a host to the wanted state.
pub enum Change {
    Commands(Commands),
    Files(Box<FileChanges>),
    Download(Download),
}

impl Change {
    pub(crate) fn of_commands(commands: Commands) -> Option<Self> {
        (!commands.is_empty()).then_some(Self::Commands(commands))
    }

    pub(crate) fn of_files(changes: FileChanges) -> Option<Self> {
        (!changes.is_empty()).then(|| Self::Files(Box::new(changes)))
    }

    pub(crate) fn summary(&self) -> String {
        match self {
            Self::Commands(commands) => commands.summary.clone(),
            Self::Files(changes) => changes.summary(),
            Self::Download(download) => download.summary.clone(),
        }
    }
}

/// A refresh of package lists does not count as a change, and may be repeated.
pub struct Refresh {
    pub probe: Probe,
    /// If this probe reports `fresh`, the lists are left as they are.
    pub unless: Option<Probe>,
    /// One refresh is enough for all the items of the step's loop.
    pub once_per_loop: bool,
}

/// Fails if a host still needs a change that it reported as made.
pub(crate) fn expect_no_change(left: Option<Change>) -> Result<(), ActionError> {
    let Some(left) = left.as_ref().map(Change::summary) else { return Ok(()) };
    Err(ActionError::new(format!("the host reported success, but this is still to do: {left}")))
}
