//! Sends the notifications that no run can send.

use std::sync::Arc;

use sortie_journal::{FiringStatus, Store};
use sortie_notify::{Message, Notified, Verdict, brief, without_run};
use sortie_plan::Plan;

use crate::catalog::{self, PlanVersion};
use crate::log::{Level, Log, LogLine};
use crate::spec::FiringSpec;
use crate::system;

/// Notifies of a firing that did not run or did not finish, and blocks until the notifications are sent.
pub(crate) fn notify(spec: &FiringSpec, plan: &Arc<Plan>, store: &Store, log: &Log) {
    let FiringSpec { name, row, entry, .. } = spec;
    let firing = &row.firing;
    let verdict = match firing.status {
        FiringStatus::Skipped | FiringStatus::Missed => Verdict::Skipped,
        FiringStatus::Invalid => Verdict::Invalid,
        _ => Verdict::Interrupted,
    };
    let mut message = Message::new(name, verdict);
    (message.dry_run, message.scheduled_at) = (firing.dry_run, Some(firing.scheduled_at));
    (message.run, message.commit, message.reason) =
        (firing.run.clone(), firing.commit.clone(), firing.reason.clone());
    let given = plan.schedule.get(entry.unwrap_or(0)).map(|entry| &entry.params[..]);
    let warnings = match plan.bind(given.unwrap_or_default()) {
        Ok(params) => without_run(plan, &params, Ok(store), &message, &mut Notified::default()),
        Err(problems) => vec![format!("nobody was notified: {}", brief(&problems))],
    };
    warnings.into_iter().for_each(|text| log(warning(text).with_firing(name, firing)));
}

/// Notifies from the daemon itself, when it can't start a process for the firing.
pub(crate) fn notify_in_background(spec: FiringSpec, store: &Store, log: &Log) {
    in_background(store, log, move |store, log| {
        if let Ok(plan) = catalog::restore(&spec.sources) {
            notify(&spec, &plan, store, log);
        }
    });
}

/// A problem of the daemon that is not about one firing.
pub(crate) struct Alert {
    pub verdict: Verdict,
    pub reason: String,
    pub commit: Option<String>,
    /// The plans that the problem affects.
    pub plans: Vec<Arc<PlanVersion>>,
}

impl Alert {
    /// Notifies each recipient once, under the first plan that names them.
    pub(crate) fn send(self, store: &Store, log: &Log) {
        in_background(store, log, move |store, log| {
            let mut notified = Notified::default();
            for version in &self.plans {
                let Ok(plan) = catalog::restore(&version.sources) else { continue };
                let mut message = Message::new(&version.name, self.verdict);
                (message.commit, message.reason) = (self.commit.clone(), Some(self.reason.clone()));
                for params in plan.schedule.iter().filter_map(|entry| plan.bind(&entry.params).ok())
                {
                    without_run(&plan, &params, Ok(store), &message, &mut notified)
                        .into_iter()
                        .for_each(|text| log(warning(text).with_plan(&version.name)));
                }
            }
        });
    }
}

/// A slow recipient must not delay a firing.
fn in_background(store: &Store, log: &Log, work: impl FnOnce(&Store, &Log) + Send + 'static) {
    let (store, thread_log) = (store.clone(), log.clone());
    if let Err(error) = system::thread().spawn(move || work(&store, &thread_log)) {
        log(warning(format!("nobody was notified: {error}")));
    }
}

fn warning(text: String) -> LogLine {
    LogLine::new(Level::Warning, "warning_raised", text)
}
