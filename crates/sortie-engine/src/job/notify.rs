//! Sends a plan's notifications at the end of a run.

use sortie_journal::Store;
use sortie_journal::event::RunStatus;
use sortie_notify::{Delivery, Message, Notified};
use sortie_project::PlanName;

use crate::executor::Execution;

/// A notification that fails becomes a warning in the run's events.
pub(crate) async fn after_run(
    execution: &Execution,
    journal: &Store,
    plan: &PlanName,
    status: RunStatus,
    error: Option<String>,
) {
    let run = &execution.run;
    if execution.program.notify.is_empty() || (run.options.dry_run && run.scheduled_at.is_none()) {
        return;
    }
    let Some(mut report) = run.recorder.report() else { return };
    (report.status, report.error) = (status, error);
    execution.set_run_result(status, Some(&report));
    let message = Message::of_run(plan, &report);
    let masker = run.masker.clone();
    let delivery = Delivery::new(
        &execution.contexts,
        &masker,
        Ok(journal),
        &message,
        &mut Notified::default(),
    );
    let sent = tokio::task::spawn_blocking(move || delivery.send(&masker)).await;
    for warning in sent.unwrap_or_else(|panic| vec![panic.to_string()]) {
        run.recorder.warn(None, warning);
    }
}
