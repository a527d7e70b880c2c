//! The daemon's log. Its fields and event names are part of the manual, and the binary prints it.

use std::sync::Arc;

use jiff::Timestamp;
use serde::Serialize;
use sortie_journal::event::{Event, EventKind, FailureKind};
use sortie_journal::{Firing, FiringStatus};
use sortie_notify::host_counts;
use sortie_project::PlanName;

/// Receives each line, from any thread.
pub type Log = Arc<dyn Fn(LogLine) + Send + Sync>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Level {
    Debug,
    Info,
    Warning,
    Error,
}

#[derive(Clone, Debug, Serialize)]
pub struct LogLine {
    pub at: Timestamp,
    pub level: Level,
    /// The name of the event, for programs.
    pub event: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub plan: Option<String>,
    /// The text for people. It may hold what a host printed.
    pub message: String,
    #[serde(flatten)]
    pub firing: Option<Box<Firing>>,
}

impl LogLine {
    pub fn new(level: Level, event: &'static str, message: impl Into<String>) -> Self {
        Self {
            at: Timestamp::now(),
            level,
            event,
            plan: None,
            message: message.into(),
            firing: None,
        }
    }

    pub(crate) fn with_plan(self, plan: &PlanName) -> Self {
        Self { plan: Some(plan.shown.clone()), ..self }
    }

    pub(crate) fn with_firing(self, plan: &PlanName, firing: &Firing) -> Self {
        Self { firing: Some(Box::new(firing.clone())), ..self.with_plan(plan) }
    }

    /// Describes how a firing ended.
    pub(crate) fn of_result(plan: &PlanName, firing: &Firing) -> Self {
        let (level, event) = match firing.status {
            FiringStatus::Ok => (Level::Info, "run_finished"),
            FiringStatus::Skipped => (Level::Warning, "firing_skipped"),
            FiringStatus::Missed => (Level::Warning, "firing_missed"),
            FiringStatus::Drift | FiringStatus::Interrupted => (Level::Warning, "run_finished"),
            _ => (Level::Error, "run_finished"),
        };
        let subject = match &firing.run {
            Some(run) => format!("run {run}"),
            None => format!("the firing of {}", firing.scheduled_at),
        };
        let counts = Some(host_counts(&firing.counts)).filter(|counts| !counts.is_empty());
        let details: Vec<_> = counts.into_iter().chain(firing.reason.clone()).collect();
        Self::new(level, event, format!("{subject}: {} ({})", firing.status, details.join("; ")))
            .with_firing(plan, firing)
    }

    /// Describes a run's event, if it belongs in a service's log. `sortie show` has the other events.
    pub(crate) fn of_event(event: &Event, run: &str, journal_flag: &str) -> Option<Self> {
        let (level, kind, message) = match &event.kind {
            EventKind::RunStarted(info) if info.resumed => {
                (Level::Info, "run_resumed", "resumed".to_owned())
            }
            EventKind::RunStarted(info) => {
                let firing = info.scheduled_at.map(|at| format!("the firing of {at}"));
                let cause = firing.unwrap_or_else(|| info.user.clone());
                (Level::Info, "run_started", format!("started for {cause}"))
            }
            EventKind::RunStopping { message, .. } => {
                (Level::Info, "run_stopping", format!("stopping: {message}"))
            }
            EventKind::ApprovalRequested { question, number, .. } => (
                Level::Warning,
                "approval_requested",
                format!(
                    "waits for `sortie approve {run}{journal_flag} --question {number}`: {question}"
                ),
            ),
            EventKind::WarningRaised { host: Some(host), message, .. } => {
                (Level::Warning, "warning_raised", format!("{host}: {message}"))
            }
            EventKind::WarningRaised { message, .. } => {
                (Level::Warning, "warning_raised", message.clone())
            }
            EventKind::HostFinished { host, failure: Some(failure), .. } => {
                (Level::Warning, "host_failed", format!("{host}: {}", failure.message))
            }
            EventKind::TaskFinished { task, result, .. } if !task.step.is_empty() => {
                match &result.failure {
                    Some(failure) if failure.kind != FailureKind::Inner => (
                        Level::Warning,
                        "task_failed",
                        format!("{}: {}: {}", task.host, task.step, failure.message),
                    ),
                    _ => (
                        Level::Debug,
                        "task_finished",
                        format!("{}: {}: {}", task.host, task.step, result.status),
                    ),
                }
            }
            _ => return None,
        };
        Some(Self::new(level, kind, format!("run {run}: {message}")))
    }
}
