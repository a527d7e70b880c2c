//! The child process that runs one firing, or only notifies of it.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use sortie_engine::{Error, Job};
use sortie_journal::event::RunStatus;
use sortie_journal::report::{Drift, RunReport};
use sortie_journal::{FiringQuery, FiringStatus, JournalError, Location, RunSummary, Store};
use sortie_notify::{Verdict, brief};
use sortie_plan::{Overlap, Plan, Schedule};
use sortie_syntax::Diagnostic;

use crate::child::{StopSignal, Stops, attach, resume_options};
use crate::log::{Level, Log, LogLine};
use crate::spec::{Completion, FiringSpec, INTERRUPTED};
use crate::{alert, catalog};
use sortie_system::git::{Checkout, Repository, mask_credentials};

/// How often a firing checks whether what it waits for has passed: another run, another process, or an outage.
const POLL: Duration = Duration::from_secs(2);
/// How long the commit of a run that is taken over may be out of reach.
pub(crate) const FETCH_PATIENCE: Duration = Duration::from_mins(10);

struct FiringRunner {
    spec: FiringSpec,
    plan: Arc<Plan>,
    store: Store,
    stops: Stops,
    log: Log,
}

pub(crate) async fn run(spec: FiringSpec, stops: Stops, log: Log) -> Result<Completion, Error> {
    exit_with_daemon(spec.daemon_pid);
    let (name, firing) = (spec.name.clone(), spec.row.firing.clone());
    let result = async { FiringRunner::new(spec, stops, log.clone())?.run().await }.await;
    result.or_else(|error| {
        // The daemon finds the firing unfinished, and treats it as a crash.
        let message = brief(&error.into_diagnostics());
        log(LogLine::new(Level::Error, "journal_failed", message).with_firing(&name, &firing));
        Ok(Completion::Finished)
    })
}

/// A run must not continue without a daemon to stop it. Its steps keep running, and the next daemon reattaches to them.
fn exit_with_daemon(daemon_pid: u32) {
    std::thread::spawn(move || {
        while std::os::unix::process::parent_id() == daemon_pid {
            std::thread::sleep(Duration::from_millis(20));
        }
        std::process::exit(INTERRUPTED);
    });
}

/// Repeats `work` until the journal is there, or the process is to stop.
fn outlast_outage<T>(
    stops: &Stops,
    work: impl Fn() -> Result<T, JournalError>,
) -> Result<T, JournalError> {
    loop {
        match work() {
            Err(JournalError::Unreachable { .. }) if *stops.borrow() == StopSignal::None => {
                std::thread::sleep(POLL / 4)
            }
            result => return result,
        }
    }
}

impl FiringRunner {
    fn new(spec: FiringSpec, stops: Stops, log: Log) -> Result<Self, Error> {
        let (plan, journal) = (
            catalog::restore(&spec.sources)?,
            Location::parse(&spec.journal, Path::new("."), "the daemon")?,
        );
        let store = outlast_outage(&stops, || Store::open(&journal))?;
        Ok(Self { spec, plan, store, stops, log })
    }

    async fn run(mut self) -> Result<Completion, Error> {
        if self.spec.row.firing.status != FiringStatus::Running {
            alert::notify(&self.spec, &self.plan, &self.store, &self.log);
            return Ok(Completion::Finished);
        }
        let mut has_waited = false;
        loop {
            match self.try_run().await {
                Err(error) if error.is_overlap() || error.is_taken() || error.is_outage() => {
                    if !std::mem::replace(&mut has_waited, true) {
                        self.log(Level::Info, "firing_queued", format!("waits, since {error}"));
                    }
                    _ = tokio::time::timeout(POLL, self.stops.changed()).await;
                    if *self.stops.borrow() != StopSignal::None {
                        return Ok(Completion::Interrupted);
                    }
                }
                result => return result,
            }
        }
    }

    /// Starts or resumes the firing's run.
    async fn try_run(&mut self) -> Result<Completion, Error> {
        let id = self.spec.row.firing.run.clone().unwrap_or_default();
        let mut _checkout = None;
        let job = match self.store.run(&id)? {
            None => self.new_job(&id),
            Some(run) if run.status == RunStatus::Running => {
                return Err(JournalError::Alive(id).into());
            }
            Some(run) if matches!(run.status, RunStatus::Ok | RunStatus::Failed) => {
                return self.record_report(&self.store.summary(&id)?);
            }
            Some(run) if run.cancelled => {
                return self.record(FiringStatus::Interrupted, Some("it was cancelled"));
            }
            Some(run) if run.dry_run => {
                return self.give_up(FiringStatus::Interrupted, "a dry run is never resumed");
            }
            Some(run) => self.checkout_for(&run).and_then(|(folder, checkout)| {
                _checkout = checkout;
                self.resumed_job(&id, folder)
            }),
        };
        if *self.stops.borrow() != StopSignal::None {
            return Ok(Completion::Interrupted);
        }
        let result = async { self.attach(job?).run().await }.await;
        let run = self.store.run(&id)?;
        let is_cancelled = run.as_ref().is_some_and(|run| run.cancelled);
        let waits = run.is_some() || self.entry().is_some_and(|it| it.overlap != Overlap::Skip);
        match result {
            Ok(report) if report.was_taken_over() => Err(JournalError::LeaseLost.into()),
            Err(error) if error.is_taken() || error.is_outage() => Err(error),
            Ok(report)
                if report.status == RunStatus::Interrupted && !is_cancelled && !report.dry_run =>
            {
                self.log(Level::Warning, "run_suspended", format!("run {id} has wound down"));
                Ok(Completion::Interrupted)
            }
            Ok(report) => self.record_report(&report),
            Err(_) if is_cancelled => {
                self.record(FiringStatus::Interrupted, Some("it was cancelled"))
            }
            Err(error) if error.is_overlap() && waits => Err(error),
            Err(error) if run.is_some() => {
                let reason = format!("it can't be resumed: {}", brief(&error.into_diagnostics()));
                self.give_up(FiringStatus::Interrupted, &reason)
            }
            Err(error) => {
                self.spec.row.firing.run = None;
                let status =
                    if error.is_overlap() { FiringStatus::Skipped } else { FiringStatus::Invalid };
                self.give_up(status, &brief(&error.into_diagnostics()))
            }
        }
    }

    fn entry(&self) -> Option<&Schedule> {
        self.plan.schedule.get(self.spec.entry?)
    }

    fn new_job(&self, id: &str) -> Result<Job, Error> {
        let FiringSpec { name, row, options, .. } = &self.spec;
        let entry = self.entry().ok_or_else(|| {
            Diagnostic::error("schedule::entry", "its entry has left the schedule")
        })?;
        Job::scheduled(
            &self.store,
            id,
            (name, &self.plan),
            (entry, row.firing.scheduled_at),
            options,
        )
    }

    /// A folder in the checkout that the run goes on in, and that checkout if it is not the daemon's.
    fn checkout_for(&self, run: &RunSummary) -> Result<(PathBuf, Option<Checkout>), Error> {
        if !self.store.location().is_shared() {
            return Ok((run.project.as_ref().map_or(&run.folder, |it| &it.folder).clone(), None));
        }
        let Some((repository, commit)) =
            self.spec.repository.as_ref().zip(self.spec.row.firing.commit.as_ref())
        else {
            return Ok((self.plan.folder.to_path_buf(), None));
        };
        let checkout = self.check_out(repository, commit)?;
        let inside =
            self.plan.folder.strip_prefix(self.spec.options.folder()).unwrap_or(Path::new(""));
        Ok((checkout.folder.join(inside), Some(checkout)))
    }

    /// A git server that is briefly away must not cost the rest of a run.
    fn check_out(&self, repository: &Repository, commit: &str) -> Result<Checkout, Diagnostic> {
        let (started, mut has_waited) = (Instant::now(), false);
        loop {
            let cause = match repository.provide(commit) {
                Ok(checkout) => return Ok(checkout),
                Err(error) => mask_credentials(&repository.url, &error.to_string()),
            };
            let message = format!("its commit {commit} can't be checked out: {cause}");
            if started.elapsed() > FETCH_PATIENCE || *self.stops.borrow() != StopSignal::None {
                return Err(Diagnostic::error("schedule::source", message));
            }
            if !std::mem::replace(&mut has_waited, true) {
                self.log(Level::Warning, "firing_queued", format!("waits, since {message}"));
            }
            std::thread::sleep(POLL);
        }
    }

    fn resumed_job(&self, id: &str, folder: PathBuf) -> Result<Job, Error> {
        let resume = resume_options(&self.spec.options, &self.store, folder);
        Job::reopen(&self.store, id, &resume, true)
    }

    /// Connects a job to this process's signals and to the log.
    fn attach(&self, job: Job) -> Job {
        let (name, firing, log) =
            (self.spec.name.clone(), self.spec.row.firing.clone(), self.log.clone());
        let log = move |line: LogLine| log(line.with_firing(&name, &firing));
        attach(job, &self.store, &self.stops, log, || {})
    }

    fn log(&self, level: Level, event: &'static str, message: String) {
        let line = LogLine::new(level, event, message);
        (self.log)(line.with_firing(&self.spec.name, &self.spec.row.firing));
    }

    fn record_report(&mut self, report: &RunReport) -> Result<Completion, Error> {
        let firing = &mut self.spec.row.firing;
        (firing.counts, firing.duration_s) = (report.counts(), Some(report.duration_s));
        let status = match Verdict::of(report) {
            Verdict::Ok => FiringStatus::Ok,
            Verdict::Drift => FiringStatus::Drift,
            Verdict::Interrupted => FiringStatus::Interrupted,
            _ => FiringStatus::Failed,
        };
        let drift = (status == FiringStatus::Drift).then(|| Drift::of(report).brief(str::to_owned));
        self.record(status, report.error.as_deref().or(drift.as_deref()))
    }

    /// Ends the firing, and sends the notification that its run would have sent.
    fn give_up(&mut self, status: FiringStatus, reason: &str) -> Result<Completion, Error> {
        (self.spec.row.firing.status, self.spec.row.firing.reason) =
            (status, Some(reason.to_owned()));
        alert::notify(&self.spec, &self.plan, &self.store, &self.log);
        self.record(status, Some(reason))
    }

    /// Stores and logs the firing's result.
    fn record(&mut self, status: FiringStatus, reason: Option<&str>) -> Result<Completion, Error> {
        let stored = outlast_outage(&self.stops, || {
            let mut row = self.spec.row.clone();
            let lock = self.store.schedules().lock_plans(&[&row.plan])?;
            // If the daemon replaced the run, it has already stored the reason.
            let stored =
                lock.firings(FiringQuery::Key(row.key))?.pop().and_then(|row| row.firing.reason);
            row.firing.reason = stored
                .filter(|_| status == FiringStatus::Interrupted)
                .or(reason.map(str::to_owned));
            (row.firing.status, row.firing.finished_at) = (status, Some(Timestamp::now()));
            lock.update_firing(&row)?;
            lock.commit_under(self.spec.token.as_deref()).map(|()| row)
        });
        match stored {
            // The daemon that has taken the firing over records it.
            Err(JournalError::LeaseLost) => {}
            stored => (self.log)(LogLine::of_result(&self.spec.name, &stored?.firing)),
        }
        Ok(Completion::Finished)
    }
}
