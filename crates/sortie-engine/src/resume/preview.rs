//! What a resume has decided, in the form that `sortie resume --dry-run` shows.

use std::sync::Arc;

use serde::Serialize;

use crate::error::Diagnostic;

/// What a resume would do. Its JSON is what `sortie resume --dry-run --json` prints.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct ResumePreview {
    /// The document's version, 1.
    pub format: u32,
    /// The run's id.
    pub run: String,
    /// The steps that have an action, in the plan's order. A step of `on_failure` is listed only if it has begun.
    pub steps: Vec<StepPreview>,
    /// What the resume would warn of, besides the steps that run again.
    pub warnings: Vec<String>,
    /// What the operator must decide first. The resume goes ahead only if this is empty.
    pub diagnostics: Vec<Diagnostic>,
}

/// What a resume does with one step.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct StepPreview {
    /// The step's key, which `--redo` and `--keep` take.
    pub key: Arc<str>,
    /// The name that people are shown.
    pub title: String,
    /// A host has several verdicts if they differ among a loop's items.
    pub verdicts: Vec<VerdictOnHosts>,
}

/// The hosts on which a step has the same verdict for the same reason.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct VerdictOnHosts {
    /// What happens.
    pub verdict: Verdict,
    /// The hosts, in inventory order.
    pub hosts: Vec<Arc<str>>,
    /// Why, where that is not plain.
    pub reason: Option<String>,
}

/// What a resume does with a task.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Verdict {
    /// The task has finished, and its result stands.
    Kept,
    /// Its command is in flight. The host is asked for the result, and runs it if it never started.
    Collected,
    /// The task has finished, and runs again.
    RunAgain,
    /// The task has not finished, and runs if its conditions hold.
    Run,
    /// The task has not finished, and the host will not get to it.
    LeftOut,
    /// The operator must decide.
    Undecided,
}
