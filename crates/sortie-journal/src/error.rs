//! What can go wrong with the journal.

use std::path::{Path, PathBuf};

use sortie_syntax::Diagnostic;

/// The journal can't be used, or does not hold what was asked for.
#[derive(Clone, Debug, thiserror::Error)]
pub enum JournalError {
    #[error("there is nowhere to keep the journal: HOME is not set")]
    NoHome,
    #[error("can't use {}: {reason}", path.display())]
    Folder { path: PathBuf, reason: String },
    #[error("can't use the journal: {0}")]
    Storage(String),
    #[error(
        "a newer sortie has taken the journal to format {found}, and this one knows up to {known}"
    )]
    TooNew { found: u32, known: u32 },
    #[error("{origin} does not name a journal: {reason}")]
    Url { origin: String, reason: String },
    /// Another try may work.
    #[error("can't reach the journal at {server}: {reason}")]
    Unreachable { server: String, reason: String },
    #[error("can't use the journal at {server}: {reason}")]
    Rejected { server: String, reason: String },
    #[error("there is no journal at {0}")]
    NoJournal(String),
    #[error("{0} belongs to no project, and a shared journal knows a plan by its project")]
    NoProject(PathBuf),
    #[error("the journal is damaged: {0}")]
    Damaged(String),
    #[error("no run has an id that starts with `{0}`")]
    NoSuchRun(String),
    #[error("`{prefix}` starts more than one run's id: {ids}")]
    Ambiguous { prefix: String, ids: String },
    #[error("there are no runs yet")]
    Empty,
    #[error("no failed or interrupted run was started from {}", .0.display())]
    NothingToResume(PathBuf),
    #[error("run {0} is still going")]
    Alive(String),
    #[error("another process has taken over this run")]
    LeaseLost,
    #[error("run {0} is over")]
    Over(String),
    #[error("run {run} is not waiting for an answer to `{step}`")]
    NotAsked { run: String, step: String },
    #[error("`{step}` has asked several questions in run {run}")]
    SeveralQuestions { run: String, step: String },
    #[error(
        "`{step}` needs an answer from somebody other than {starter}, who started or resumed run {run}"
    )]
    OwnRun { run: String, step: String, starter: String },
    #[error("there is already a token named `{0}`")]
    TokenExists(String),
    #[error("there is no token named `{0}`")]
    NoSuchToken(String),
}

impl JournalError {
    pub(crate) fn at(path: &Path) -> impl Fn(std::io::Error) -> Self {
        move |error| Self::Folder { path: path.to_owned(), reason: error.to_string() }
    }

    pub(crate) fn silent(server: impl ToString, waited: std::time::Duration) -> Self {
        let reason = format!("it did not answer within {} s", waited.as_secs());
        Self::Unreachable { server: server.to_string(), reason }
    }

    pub fn no_start(run: &str) -> Self {
        Self::Damaged(format!("run {run} has no start"))
    }

    pub fn diagnostic(&self) -> Diagnostic {
        let elsewhere =
            "free some space or fix the permissions, or set SORTIE_STATE_DIR to another folder";
        let (code, help) = match self {
            Self::NoHome => ("journal::folder", "set SORTIE_STATE_DIR"),
            Self::Folder { .. } => ("journal::folder", elsewhere),
            Self::Storage(_) => ("journal::storage", elsewhere),
            Self::Url { .. } => ("journal::url", "write it as postgres://USER@HOST:PORT/DATABASE"),
            Self::Unreachable { reason, .. } => ("journal::unreachable", connection_help(reason)),
            Self::Rejected { .. } => (
                "journal::rejected",
                "the role must be a member of the role that owns the database, or its schema `sortie`",
            ),
            Self::NoJournal(_) => ("journal::missing", "check the path or the URL"),
            Self::NoProject(_) => (
                "journal::no_project",
                "write `project = \"NAME\"` in the sortie.toml at the top of its repository",
            ),
            Self::OwnRun { .. } => {
                ("journal::own_run", "ask a colleague; `sortie cancel` stops the run")
            }
            Self::TokenExists(_) => {
                ("token::exists", "choose another name, or revoke that token first")
            }
            Self::NoSuchToken(_) => ("token::missing", "`sortie token list` lists the tokens"),
            Self::TooNew { .. } => ("journal::too_new", "upgrade sortie"),
            Self::Damaged(_) => (
                "journal::damaged",
                "if a newer sortie wrote it, upgrade; otherwise move journal.db out of the state folder to begin a new one",
            ),
            Self::NoSuchRun(_) | Self::Empty => (
                "journal::no_such_run",
                "`sortie runs` lists the runs; for one in another journal, pass `--journal` or go to its project",
            ),
            Self::Ambiguous { .. } => ("journal::ambiguous_run", "give more of the id"),
            Self::NothingToResume(_) => ("resume::nothing", "name a run: `sortie runs` lists them"),
            Self::Alive(_) | Self::LeaseLost => (
                "resume::alive",
                "`sortie show RUN --follow` follows it, and `sortie cancel RUN` stops it; a shared journal takes 20 s to notice that a controller has died",
            ),
            Self::Over(_) => ("journal::run_is_over", "`sortie show` says how it ended"),
            Self::SeveralQuestions { .. } => {
                ("journal::several_questions", "answer one of them by its number")
            }
            Self::NotAsked { .. } => {
                ("journal::not_asked", "`sortie show` says what it is waiting for")
            }
        };
        Diagnostic::error(code, self.to_string()).help(help)
    }
}

/// The driver gives no code for a missing password, and PgBouncer none of its own for a wrong one.
pub(crate) fn is_about_password(reason: &str) -> bool {
    reason.contains("password") || reason.contains("authentication")
}

fn connection_help(reason: &str) -> &'static str {
    if reason.contains("client") && reason.contains("certificate") {
        "`sslcert=FILE` and `sslkey=FILE` in the URL name an X.509 version 3 certificate and its key"
    } else if reason.contains("TLS") || reason.contains("certificate") {
        "`sslrootcert=FILE` in the URL names the authority to trust, and `sslmode` says what is checked"
    } else if is_about_password(reason) {
        "give the password in PGPASSWORD, or in a ~/.pgpass that only you can read (chmod 600), on a line with this host, port, database and user"
    } else {
        "check the URL, and that the server is up"
    }
}

impl From<JournalError> for Diagnostic {
    fn from(error: JournalError) -> Self {
        error.diagnostic()
    }
}

impl From<serde_json::Error> for JournalError {
    fn from(error: serde_json::Error) -> Self {
        Self::Damaged(error.to_string())
    }
}
