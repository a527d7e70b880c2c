//! How tasks, hosts and runs end.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};
use sortie_syntax::Diagnostic;
use sortie_syntax::shell::PipefailError;

use super::Stream;

/// Declares a status whose JSON and printed form are the same word.
macro_rules! status {
    ($(#[$doc:meta])* $name:ident { $($(#[$variant_doc:meta])* $variant:ident = $word:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[non_exhaustive]
        pub enum $name {
            $($(#[$variant_doc])* #[serde(rename = $word)] $variant,)*
        }

        impl $name {
            /// The word used for it in JSON and in templates.
            pub fn as_str(self) -> &'static str {
                match self {
                    $(Self::$variant => $word,)*
                }
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(self.as_str())
            }
        }
    };
}

status! {
    /// The state of a run.
    RunStatus {
        /// No host failed.
        Ok = "ok",
        /// A host failed, was unreachable or is unknown.
        Failed = "failed",
        /// The run was interrupted or cancelled, or its controller died.
        Interrupted = "interrupted",
        /// The run has not ended.
        Running = "running",
    }
}

status! {
    /// The state of a host, from best to worst.
    HostStatus {
        /// The host could not be reached, and the plan says `unreachable: skip`.
        Skipped = "skipped",
        /// The host finished.
        Ok = "ok",
        /// The run is still going, and the host has not finished.
        Running = "running",
        /// The host did not fail, but was stopped before it finished.
        Stopped = "stopped",
        /// The host could not be reached.
        Unreachable = "unreachable",
        /// A step failed on the host.
        Failed = "failed",
        /// Nobody knows how one of its steps ended.
        Unknown = "unknown",
    }
}

status! {
    /// The state of a task, from best to worst.
    TaskStatus {
        /// A condition, a guard or a filter skipped the task.
        Skipped = "skipped",
        /// The task succeeded.
        Ok = "ok",
        /// The task was not reached, or a dry run withheld it.
        NotRun = "not_run",
        /// The task has started, and the run has not ended.
        Running = "running",
        /// The task failed.
        Failed = "failed",
        /// The task may have run, and nobody knows how it ended.
        Unknown = "unknown",
    }
}

impl HostStatus {
    /// Whether the host makes its run fail.
    pub fn is_failure(self) -> bool {
        matches!(self, Self::Failed | Self::Unreachable | Self::Unknown)
    }
}

/// How a task, or one attempt at it, ended.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct TaskResult {
    /// How it ended.
    pub status: TaskStatus,
    /// This or an earlier attempt changed the host. In a dry run, the task would change it.
    pub changed: bool,
    /// The command's exit code, if it exited.
    pub exit_code: Option<i32>,
    /// What the command printed. Bytes that aren't UTF-8 show as U+FFFD.
    pub stdout: String,
    /// What the command printed on standard error, in the same form.
    pub stderr: String,
    /// How many attempts were made.
    pub attempts: u32,
    /// How long the last attempt took.
    pub duration_s: f64,
    /// The signal that ended the command.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub signal: Option<i32>,
    /// The exact bytes of `stdout`, where they aren't UTF-8.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stdout_base64: Option<Box<str>>,
    /// The exact bytes of `stderr`, where they aren't UTF-8.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stderr_base64: Option<Box<str>>,
    /// Some of the output is missing. A line in the output says where.
    #[serde(default, skip_serializing_if = "is_false")]
    pub cut: bool,
    /// Why `stdout` is not all that was printed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stdout_loss: Option<Loss>,
    /// Why `stderr` is not all that was printed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stderr_loss: Option<Loss>,
    /// What `parse` made of the output, or what `print` showed.
    #[serde(default, deserialize_with = "present", skip_serializing_if = "Option::is_none")]
    pub value: Option<Box<serde_json::Value>>,
    /// The outputs of an included plan.
    #[serde(default, deserialize_with = "present", skip_serializing_if = "Option::is_none")]
    pub outputs: Option<Box<serde_json::Value>>,
    /// The item of this iteration.
    #[serde(default, deserialize_with = "present", skip_serializing_if = "Option::is_none")]
    pub item: Option<Box<serde_json::Value>>,
    /// The command as sent, or as a dry run would send it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub command: Option<Box<str>>,
    /// The delegate that the task ran on, if it has one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub delegate: Option<Box<str>>,
    /// The host that ran a step with `once`, if this result is a copy of that host's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shared_from: Option<Box<str>>,
    /// The value of each `{{ }}` that reads an item, in the titles of the step and of its groups.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub title_values: Option<Box<BTreeMap<String, String>>>,
    /// Tells people what changed, or why the task was skipped.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub message: Option<Box<str>>,
    /// A unified diff of the files that changed, or would.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub diff: Option<Box<str>>,
    /// What a dry run withheld.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub preview: Option<Preview>,
    /// In a dry run: a state action would change, or a command's `if` or guard would let it run.
    #[serde(default, skip_serializing_if = "is_false")]
    pub drift: bool,
    /// A secret was masked in the output or the value, so they are not what the host printed.
    #[serde(default, skip_serializing_if = "is_false")]
    pub masked: bool,
    /// All of the output is masked, as the step is `sensitive` or may repeat what such a step printed before a resume.
    #[serde(default, skip_serializing_if = "is_false")]
    pub sensitive: bool,
    /// Why it failed or is unknown.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failure: Option<Box<Failure>>,
}

/// Reads a JSON null as a value, so that it differs from a missing field.
pub(super) fn present<'de, D: serde::Deserializer<'de>>(
    json: D,
) -> Result<Option<Box<serde_json::Value>>, D::Error> {
    Box::deserialize(json).map(Some)
}

fn is_false(flag: &bool) -> bool {
    !flag
}

impl TaskResult {
    #[doc(hidden)]
    pub fn new(status: TaskStatus) -> Self {
        Self {
            status,
            changed: false,
            exit_code: None,
            stdout: String::new(),
            stderr: String::new(),
            attempts: 0,
            duration_s: 0.0,
            signal: None,
            stdout_base64: None,
            stderr_base64: None,
            cut: false,
            stdout_loss: None,
            stderr_loss: None,
            value: None,
            outputs: None,
            item: None,
            command: None,
            delegate: None,
            shared_from: None,
            title_values: None,
            message: None,
            diff: None,
            preview: None,
            drift: false,
            masked: false,
            sensitive: false,
            failure: None,
        }
    }

    #[doc(hidden)]
    pub fn loss(&self, stream: Stream) -> Option<Loss> {
        let (text, loss) = match stream {
            Stream::Stdout => (&self.stdout, self.stdout_loss),
            Stream::Stderr => (&self.stderr, self.stderr_loss),
        };
        // An older journal has only `cut`, and a line in each stream that says what is missing.
        let is_older = self.cut && self.stdout_loss.or(self.stderr_loss).is_none();
        loss.or_else(|| Loss::noted_in(text).filter(|_| is_older))
    }

    /// Whether the task failed because its own host could not be logged in to.
    #[doc(hidden)]
    pub fn is_unreachable(&self) -> bool {
        let before_login =
            |failure: &Failure| failure.kind == FailureKind::Connection && !failure.is_at_sudo();
        self.delegate.is_none() && self.failure.as_deref().is_some_and(before_login)
    }

    #[doc(hidden)]
    pub fn fail(&mut self, failure: Failure) {
        self.status = if failure.kind == FailureKind::Unknown {
            TaskStatus::Unknown
        } else {
            TaskStatus::Failed
        };
        self.failure = Some(Box::new(failure));
    }
}

/// Why a task's output is not what was printed, most serious first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Loss {
    /// The output was longer than `max_output`, and its middle was left out.
    Cut,
    /// The host could not store the end of the output.
    NotStored,
    /// A `print` showed output that is not UTF-8.
    NotUtf8,
}

impl Loss {
    /// The end of the line that replaces the cut part of an output.
    #[doc(hidden)]
    pub const CUT_NOTE: &str = " bytes cut …]";
    #[doc(hidden)]
    pub const NOT_STORED_NOTE: &str = "[… the rest was lost: the host could not store it …]";

    #[doc(hidden)]
    pub fn noted_in(text: &str) -> Option<Self> {
        [(Self::CUT_NOTE, Self::Cut), (Self::NOT_STORED_NOTE, Self::NotStored)]
            .into_iter()
            .find_map(|(note, loss)| text.contains(note).then_some(loss))
    }
}

/// What a dry run did not do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Preview {
    /// A real run would send the command.
    WouldRun,
    /// A real run would make the change.
    WouldChange,
    /// The outcome depends on something that did not run.
    DecidedAtRunTime,
}

/// Why a task or a host failed.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Failure {
    /// The kind of fault.
    pub kind: FailureKind,
    /// What broke, in one sentence.
    pub message: String,
    /// What to try.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub help: Option<String>,
    /// How far a connection got: `name`, `TCP`, `jump host`, `host key`, `login`, `sudo` and so on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stage: Option<String>,
    /// The address that the inventory gives the host, where that is not its name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub address: Option<String>,
    /// The position in the plan, if a template failed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[doc(hidden)]
    pub diagnostic: Option<Box<Diagnostic>>,
}

/// The kinds of [`Failure`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum FailureKind {
    /// The action itself failed: an exit code, a `fail_if`, an `assert`.
    Action,
    /// A template or an expression could not be evaluated.
    Template,
    /// The step's `timeout` or `patience` ran out.
    Timeout,
    /// The run killed the task.
    Killed,
    /// A host could not be reached or logged in to.
    Connection,
    /// Nobody knows how the command ended.
    Unknown,
    /// A step or an iteration inside the task failed, and has its own failure.
    Inner,
}

impl Failure {
    #[doc(hidden)]
    pub fn new(kind: FailureKind, message: impl Into<String>) -> Self {
        Self {
            kind,
            message: message.into(),
            help: None,
            stage: None,
            address: None,
            diagnostic: None,
        }
    }

    #[doc(hidden)]
    pub fn action(message: impl Into<String>) -> Self {
        Self::new(FailureKind::Action, message)
    }

    #[doc(hidden)]
    pub fn help(mut self, help: impl Into<String>) -> Self {
        self.help = Some(help.into());
        self
    }

    /// Whether the login succeeded and `sudo` then failed. The stored format has the stage as a word.
    #[doc(hidden)]
    pub fn is_at_sudo(&self) -> bool {
        self.stage.as_deref() == Some("sudo")
    }

    #[doc(hidden)]
    pub fn at_stage(self, stage: Option<String>) -> Self {
        Self { stage, ..self }
    }
}

#[doc(hidden)]
impl From<Diagnostic> for Failure {
    fn from(diagnostic: Diagnostic) -> Self {
        let mut failure = Self::new(FailureKind::Template, diagnostic.message.clone());
        failure.help = diagnostic.help.clone();
        failure.diagnostic = Some(Box::new(diagnostic));
        failure
    }
}

#[doc(hidden)]
impl From<PipefailError> for Failure {
    fn from(error: PipefailError) -> Self {
        Self::action(error.to_string()).help(PipefailError::HELP)
    }
}
