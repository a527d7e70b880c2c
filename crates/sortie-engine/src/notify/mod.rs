//! `notify`: tells people how a run ended, or that there was none.

mod delivery;
mod message;
mod no_run;
mod send;

pub(crate) use sortie_project::PlanName;

pub(crate) use delivery::Told;
pub(crate) use message::{Message, Verdict, brief, host_counts};
pub use no_run::notify_of_refusal;
pub(crate) use no_run::without_run;

use crate::event::RunStatus;
use crate::executor::Execution;
use delivery::Delivery;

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
