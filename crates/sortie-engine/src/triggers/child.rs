//! The process that runs one firing, or notifies of one.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use sortie_plan::{Overlap, Plan};
use sortie_scheduler::Stop;
use sortie_syntax::Diagnostic;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;

use super::daemon::system;
use super::log::{Level, Line, Log};
use super::order::Order;
use super::{alert, catalog};
use crate::controls::{Controls, raise};
use crate::error::Error;
use crate::event::{Event, EventKind, FailureKind, RunStatus};
use crate::job::Job;
use crate::notify::{Verdict, brief};
use crate::options::ResumeOptions;
use crate::report::{Drift, RunReport};
use sortie_journal::{Firing, FiringQuery, FiringStatus, Store};
use sortie_project::PlanName;

/// The exit code of a child that was asked to stop, and left its firing to be taken up again.
pub(super) const WOUND_DOWN: u8 = 130;

/// How often a firing looks whether a run that no scheduler controls is still in its way.
const OVERLAP_POLL: Duration = Duration::from_secs(2);

struct Errand {
    order: Order,
    plan: Arc<Plan>,
    journal: Store,
    stops: watch::Receiver<Option<Stop>>,
    log: Log,
}

/// Carries out the order on standard input. Returns false if a signal cut its run short.
pub async fn fire(log: Log) -> Result<bool, Error> {
    let stops = listen()?;
    let order: Order = serde_json::from_reader(std::io::stdin().lock()).map_err(|error| {
        Diagnostic::error(
            "schedule::order",
            format!("this command is for `sortie schedule run` alone: {error}"),
        )
    })?;
    end_with_parent(order.parent);
    let (name, firing) = (order.name.clone(), order.row.firing.clone());
    carry_out(order, stops, log.clone()).await.or_else(|error| {
        // The daemon finds the firing unfinished, and deals with it as with a crash.
        let message = brief(&error.into_diagnostics());
        log(Line::new(Level::Error, "journal_failed", message).of(&name, &firing));
        Ok(true)
    })
}

async fn carry_out(
    order: Order,
    stops: watch::Receiver<Option<Stop>>,
    log: Log,
) -> Result<bool, Error> {
    let (plan, journal) = (catalog::restore(&order.sources)?, Store::open(Some(&order.state_dir))?);
    let mut errand = Errand { order, plan, journal, stops, log };
    errand.order.options.state_dir = Some(errand.order.state_dir.clone());
    if errand.order.row.firing.status == FiringStatus::Running {
        return errand.run().await;
    }
    alert::of_firing(&errand.order, &errand.plan, &errand.log);
    Ok(true)
}

/// A service manager may send SIGTERM along with the daemon, so only SIGUSR1 kills.
fn listen() -> Result<watch::Receiver<Option<Stop>>, Diagnostic> {
    let (sender, stops) = watch::channel(None);
    for (kind, stop) in
        [(SignalKind::terminate(), Stop::Interrupt), (SignalKind::user_defined1(), Stop::Kill)]
    {
        let (mut signals, sender) =
            (signal(kind).map_err(system("listen for signals"))?, sender.clone());
        tokio::spawn(async move {
            while signals.recv().await.is_some() {
                raise(&sender, stop);
            }
        });
    }
    Ok(stops)
}

/// No run goes on where no daemon can stop it. Its steps outlive it, and the next daemon reattaches to them.
fn end_with_parent(parent: u32) {
    std::thread::spawn(move || {
        while std::os::unix::process::parent_id() == parent {
            std::thread::sleep(Duration::from_millis(20));
        }
        std::process::exit(WOUND_DOWN.into());
    });
}

impl Errand {
    async fn run(mut self) -> Result<bool, Error> {
        let mut has_waited = false;
        loop {
            match self.try_to_run().await {
                Err(error) if error.is_overlap() => {
                    if !std::mem::replace(&mut has_waited, true) {
                        let message = format!("waits, since {error}");
                        let line = Line::new(Level::Info, "firing_queued", message);
                        (self.log)(line.of(&self.order.name, &self.order.row.firing));
                    }
                    _ = tokio::time::timeout(OVERLAP_POLL, self.stops.changed()).await;
                }
                ended => return ended,
            }
        }
    }

    /// An overlap error says to try again later.
    async fn try_to_run(&mut self) -> Result<bool, Error> {
        let id = self.order.row.firing.run.clone().unwrap_or_default();
        let job = match self.journal.run(&id)? {
            None => self.fresh(&id),
            Some(run) if matches!(run.status, RunStatus::Ok | RunStatus::Failed) => {
                return self.conclude(&self.journal.report(&id)?);
            }
            Some(run) if run.cancelled => {
                return self.close(FiringStatus::Interrupted, Some("it was cancelled"));
            }
            Some(run) if run.dry_run => {
                return self.give_up(FiringStatus::Interrupted, "a dry run is never resumed");
            }
            Some(_) => {
                let mut resume = ResumeOptions::default();
                resume.options.state_dir = self.order.options.state_dir.clone();
                Job::reopen(&self.journal, &id, &resume, true)
            }
        };
        if self.stops.borrow().is_some() {
            return Ok(false);
        }
        let result = match job {
            Ok(job) => {
                tokio::spawn(relay(self.stops.clone(), job.controls()));
                let (name, firing, log) =
                    (self.order.name.clone(), self.order.row.firing.clone(), self.log.clone());
                job.on_event(move |event| {
                    narrate(event, &name, &firing).into_iter().for_each(&*log)
                })
                .run()
                .await
            }
            Err(error) => Err(error),
        };
        let run = self.journal.run(&id)?;
        let is_cancelled = run.as_ref().is_some_and(|run| run.cancelled);
        match result {
            Ok(report)
                if report.status == RunStatus::Interrupted && !is_cancelled && !report.dry_run =>
            {
                let line =
                    Line::new(Level::Warning, "run_suspended", format!("run {id} has wound down"));
                (self.log)(line.of(&self.order.name, &self.order.row.firing));
                Ok(false)
            }
            Ok(report) => self.conclude(&report),
            Err(_) if is_cancelled => {
                self.close(FiringStatus::Interrupted, Some("it was cancelled"))
            }
            Err(error) if error.is_overlap() => {
                let entry = self.order.entry.and_then(|index| self.plan.schedule.get(index));
                if run.is_some() || entry.is_some_and(|entry| entry.overlap != Overlap::Skip) {
                    return Err(error);
                }
                self.order.row.firing.run = None;
                self.give_up(FiringStatus::Skipped, &brief(&error.into_diagnostics()))
            }
            Err(error) if run.is_some() => {
                let reason = format!("it can't be resumed: {}", brief(&error.into_diagnostics()));
                self.give_up(FiringStatus::Interrupted, &reason)
            }
            Err(error) => {
                self.order.row.firing.run = None;
                self.give_up(FiringStatus::Invalid, &brief(&error.into_diagnostics()))
            }
        }
    }

    fn fresh(&self, id: &str) -> Result<Job, Error> {
        let Order { name, row, entry, options, .. } = &self.order;
        let entry = entry.and_then(|index| self.plan.schedule.get(index));
        let entry = entry.ok_or_else(|| {
            Diagnostic::error("schedule::entry", "its entry has left the schedule")
        })?;
        Job::scheduled(
            &self.journal,
            id,
            (name, &self.plan),
            (entry, row.firing.scheduled_at),
            options,
        )
    }

    fn conclude(&mut self, report: &RunReport) -> Result<bool, Error> {
        let firing = &mut self.order.row.firing;
        (firing.counts, firing.duration_s) = (report.counts(), Some(report.duration_s));
        let status = match Verdict::of(report) {
            Verdict::Ok => FiringStatus::Ok,
            Verdict::Drift => FiringStatus::Drift,
            Verdict::Interrupted => FiringStatus::Interrupted,
            _ => FiringStatus::Failed,
        };
        let drift = (status == FiringStatus::Drift).then(|| Drift::of(report).brief(str::to_owned));
        self.close(status, report.error.as_deref().or(drift.as_deref()))
    }

    /// Ends a firing that has no run to notify for it.
    fn give_up(&mut self, status: FiringStatus, reason: &str) -> Result<bool, Error> {
        (self.order.row.firing.status, self.order.row.firing.reason) =
            (status, Some(reason.to_owned()));
        alert::of_firing(&self.order, &self.plan, &self.log);
        self.close(status, Some(reason))
    }

    fn close(&mut self, status: FiringStatus, reason: Option<&str>) -> Result<bool, Error> {
        let row = &mut self.order.row;
        let lock = self.journal.lock_plans(&[&row.plan])?;
        // The daemon may have noted that it replaced the run.
        let noted =
            lock.firings(FiringQuery::Key(row.key))?.pop().and_then(|row| row.firing.reason);
        row.firing.reason =
            noted.filter(|_| status == FiringStatus::Interrupted).or(reason.map(str::to_owned));
        (row.firing.status, row.firing.finished_at) = (status, Some(Timestamp::now()));
        lock.update_firing(row)?;
        lock.commit()?;
        (self.log)(Line::ending(&self.order.name, &row.firing));
        Ok(true)
    }
}

async fn relay(mut stops: watch::Receiver<Option<Stop>>, controls: Controls) {
    loop {
        if let Some(stop) = *stops.borrow_and_update() {
            controls.stop(stop);
        }
        if stops.changed().await.is_err() {
            return;
        }
    }
}

/// The events that belong in a service's log. `sortie show` has the rest.
fn narrate(event: &Event, name: &PlanName, firing: &Firing) -> Option<Line> {
    let run = firing.run.as_deref().unwrap_or_default();
    let (level, kind, message) = match &event.kind {
        EventKind::RunStarted(info) if info.resumed => {
            (Level::Info, "run_resumed", "resumed".to_owned())
        }
        EventKind::RunStarted(_) => (
            Level::Info,
            "run_started",
            format!("started for the firing of {}", firing.scheduled_at),
        ),
        EventKind::RunStopping { message, .. } => {
            (Level::Info, "run_stopping", format!("stopping: {message}"))
        }
        EventKind::ApprovalRequested { question, number, .. } => (
            Level::Warning,
            "approval_requested",
            format!("waits for `sortie approve {run} --question {number}`: {question}"),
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
    Some(Line::new(level, kind, format!("run {run}: {message}")).of(name, firing))
}
