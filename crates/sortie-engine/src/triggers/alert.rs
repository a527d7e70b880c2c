//! The notifications that no run is there to send.

use std::path::PathBuf;
use std::sync::Arc;

use sortie_plan::Plan;

use super::catalog::{self, Version};
use super::log::{Level, Line, Log};
use super::order::Order;
use crate::notify::{self, Message, Notified, Verdict, brief};
use sortie_journal::FiringStatus;

/// Tells of a firing that did not run, or did not finish. It blocks.
pub(super) fn of_firing(order: &Order, plan: &Arc<Plan>, log: &Log) {
    let Order { name, row, entry, state_dir, .. } = order;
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
        Ok(params) => notify::without_run(
            plan,
            &params,
            sortie_journal::Store::open(Some(state_dir)).as_ref().map_err(Clone::clone),
            &message,
            &mut Notified::default(),
        ),
        Err(problems) => vec![format!("nobody was notified: {}", brief(&problems))],
    };
    warnings.into_iter().for_each(|text| log(warning(text).of(name, firing)));
}

/// The same from the daemon itself, for a firing that it could start no process for.
pub(super) fn of_unstarted(order: Order, log: &Log) {
    in_background(log, move |log| {
        if let Ok(plan) = catalog::restore(&order.sources) {
            of_firing(&order, &plan, log);
        }
    });
}

/// A fault of the scheduler's that is not about one firing.
pub(super) struct Alert {
    pub verdict: Verdict,
    pub reason: String,
    pub commit: Option<String>,
    /// The plans that it keeps from running as their authors expect.
    pub plans: Vec<Arc<Version>>,
    pub state_dir: PathBuf,
}

impl Alert {
    /// Each recipient hears of it once, under the first plan that names them.
    pub(super) fn raise(self, log: &Log) {
        in_background(log, move |log| {
            let mut told = Notified::default();
            for version in &self.plans {
                let Ok(plan) = catalog::restore(&version.sources) else { continue };
                let mut message = Message::new(&version.name, self.verdict);
                (message.commit, message.reason) = (self.commit.clone(), Some(self.reason.clone()));
                for params in plan.schedule.iter().filter_map(|entry| plan.bind(&entry.params).ok())
                {
                    notify::without_run(
                        &plan,
                        &params,
                        sortie_journal::Store::open(Some(&self.state_dir))
                            .as_ref()
                            .map_err(Clone::clone),
                        &message,
                        &mut told,
                    )
                    .into_iter()
                    .for_each(|text| log(warning(text).about(&version.name)));
                }
            }
        });
    }
}

/// A recipient that is slow must hold up no firing.
fn in_background(log: &Log, work: impl FnOnce(&Log) + Send + 'static) {
    let own = log.clone();
    if let Err(error) = super::thread().spawn(move || work(&own)) {
        log(warning(format!("nobody was notified: {error}")));
    }
}

fn warning(text: String) -> Line {
    Line::new(Level::Warning, "warning_raised", text)
}
