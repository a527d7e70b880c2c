//! What the scheduler says as it goes.

use std::sync::Arc;

use jiff::Timestamp;
use serde::Serialize;

use crate::notify::host_counts;
use sortie_journal::{Firing, FiringStatus};
use sortie_project::PlanName;

/// Takes each line, from any thread.
pub type Log = Arc<dyn Fn(Line) + Send + Sync>;

/// How much a line matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs, reason = "these are syslog's")]
pub enum Level {
    Debug,
    Info,
    Warning,
    Error,
}

/// One entry in the log.
#[derive(Clone, Debug, Serialize)]
pub struct Line {
    /// When it happened.
    pub at: Timestamp,
    /// How much it matters.
    pub level: Level,
    /// What happened, for programs.
    pub event: &'static str,
    /// The plan that it is about.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub plan: Option<String>,
    /// For people. It may hold what a host printed.
    pub message: String,
    /// The firing that it is about.
    #[serde(flatten)]
    pub firing: Option<Box<Firing>>,
}

impl Line {
    pub(super) fn new(level: Level, event: &'static str, message: impl Into<String>) -> Self {
        Self {
            at: Timestamp::now(),
            level,
            event,
            plan: None,
            message: message.into(),
            firing: None,
        }
    }

    pub(super) fn about(self, plan: &PlanName) -> Self {
        Self { plan: Some(plan.shown.clone()), ..self }
    }

    pub(super) fn of(self, plan: &PlanName, firing: &Firing) -> Self {
        Self { firing: Some(Box::new(firing.clone())), ..self.about(plan) }
    }

    /// Says what came of a firing.
    pub(super) fn ending(plan: &PlanName, firing: &Firing) -> Self {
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
            .of(plan, firing)
    }
}
