//! `notify`: tells people how a run ended, or that there was none.

mod delivery;
mod message;
mod no_run;
mod send;

use std::path::Path;

use serde::{Deserialize, Serialize};

pub(crate) use delivery::Told;
pub(crate) use message::{Message, Verdict, brief, host_counts};
pub use no_run::notify_of_refusal;
pub(crate) use no_run::without_run;

use crate::event::RunStatus;
use crate::executor::Execution;
use delivery::Delivery;

/// What stays the same about a plan from one run to the next, and from one commit to the next.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct PlanName {
    /// Unique in a journal.
    pub id: String,
    pub shown: String,
}

impl PlanName {
    /// For a plan at the absolute `path`, as seen from `folder`.
    pub(crate) fn of_file(path: &Path, folder: &Path) -> Self {
        let shown = path.strip_prefix(folder).unwrap_or(path);
        Self {
            id: path.to_string_lossy().into_owned(),
            shown: shown.to_string_lossy().into_owned(),
        }
    }
}

/// Notifies at the end of a run. What goes wrong is a warning in the run's record.
pub(crate) async fn after_run(
    execution: &Execution,
    plan: &PlanName,
    status: RunStatus,
    error: Option<String>,
) {
    let run = &execution.run;
    if execution.program.notify.is_empty() || (run.options.dry_run && run.scheduled_at.is_none()) {
        return;
    }
    let Some(mut report) = run.recorder.report().finish(false) else { return };
    (report.status, report.error) = (status, error);
    execution.conclude(status, Some(&report));
    let message = Message::of_run(plan, &report);
    let (state_dir, masker) = (run.options.state_dir.as_deref(), run.masker.clone());
    let delivery =
        Delivery::new(&execution.contexts, &masker, state_dir, &message, &mut Told::default());
    let sent = tokio::task::spawn_blocking(move || delivery.send(&masker)).await;
    for warning in sent.unwrap_or_else(|panic| vec![panic.to_string()]) {
        run.recorder.warn(None, warning);
    }
}
