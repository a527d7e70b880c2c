//! The daemon's main loop: its clock and its signals.

use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use sortie_engine::Error;
use sortie_journal::{JournalError, RECOVERY_TIME, Store};
use sortie_notify::Verdict;
use sortie_syntax::Diagnostic;
use tokio::signal::unix::{SignalKind, signal};

use crate::admission::{Admission, Effect};
use crate::alert::Alert;
use crate::catalog::Catalog;
use crate::handle::Handle;
use crate::http::{self, Status};
use crate::launcher::Launcher;
use crate::log::{Level, Log, LogLine};
use crate::peers::Membership;
use crate::settings::{Origin, Settings};
use crate::spec::Completion;
use crate::supervisor::Supervisor;
use crate::system::{self, cannot};
use crate::{takeover, watch};

/// How often the clock is read. A longer sleep would not notice that the clock was set.
const TICK: Duration = Duration::from_millis(100);
/// `timeout` signals its child and then its whole group. Two signals within this time count as one.
const DUPLICATE_SIGNAL: Duration = Duration::from_millis(20);
/// The least time between two notifications that the journal has failed.
const ALERT_INTERVAL: Duration = Duration::from_hours(1);
/// A shorter outage of the journal, such as a restart of its server, notifies nobody.
const SHORT_OUTAGE: Duration = Duration::from_mins(1);

struct Daemon {
    store: Store,
    admission: Admission,
    supervisor: Supervisor,
    launcher: Arc<Launcher>,
    has_site: bool,
    log: Log,
    has_started: bool,
    /// When the journal went away, and when it was last found to be.
    outage: Option<(Instant, Instant)>,
    alerted_at: Option<Instant>,
}

/// Starts a site in the background.
pub type StartSite<'a> = Box<dyn FnOnce(Handle) -> Result<(), Diagnostic> + 'a>;

/// Runs plans on their schedules, until a signal has stopped their runs.
pub async fn run(mut settings: Settings, site: Option<StartSite<'_>>) -> Result<Completion, Error> {
    let subscribe = |kind| signal(kind).map_err(cannot("listen for signals"));
    let (mut terminate, mut ctrl_c) =
        (subscribe(SignalKind::terminate())?, subscribe(SignalKind::interrupt())?);
    // Edits are noticed without a reload, and `systemctl reload` must not end the daemon.
    let _hangups = subscribe(SignalKind::hangup())?;

    settings.resolve_paths()?;
    // Each run's lease is an open file, and a thousand plans may fire at once.
    sortie_system::process::raise_open_file_limit();
    let settings = Arc::new(settings);
    let first_plan = settings.paths.first().filter(|_| matches!(settings.origin, Origin::Files));
    let store = sortie_project::journal::open(&settings.options, first_plan.map(|path| &**path))?;
    let mut membership = Membership::join(&settings, &store)?;
    let (status, log) = (Arc::new(Status::new(store.clone())), settings.log.clone());
    if let Some(address) = settings.listen {
        let served = http::serve(address, status.clone()).await;
        let address = served.map_err(cannot(&format!("listen on {address}")))?;
        log(LogLine::new(Level::Info, "listening", format!("listening on http://{address}")));
    }
    let mut catalogs = watch::start(&settings, &store)?;
    let (launcher, has_site) =
        (Arc::new(Launcher::new(settings.clone(), store.clone())), site.is_some());
    if let Some(start) = site {
        let (launcher, catalogs) = (launcher.clone(), catalogs.clone());
        start(Handle {
            launcher: launcher.clone(),
            catalogs: catalogs.clone(),
            status: status.clone(),
        })?;
        let thread = system::thread().spawn(move || takeover::watch(&launcher, &catalogs));
        thread.map_err(cannot("start a thread"))?;
    }
    let mut daemon = Daemon {
        admission: Admission::new(store.clone(), settings.owner(), Timestamp::now()),
        supervisor: Supervisor::new(settings, store.clone()),
        launcher,
        has_site,
        store,
        log: log.clone(),
        has_started: false,
        outage: None,
        alerted_at: None,
    };

    loop {
        tokio::select! {
            biased;
            Some(()) = terminate.recv() => {
                _ = tokio::time::timeout(DUPLICATE_SIGNAL, terminate.recv()).await;
                daemon.supervisor.stop();
            }
            Some(()) = ctrl_c.recv() => daemon.supervisor.stop(),
            () = tokio::time::sleep(TICK) => {}
        }
        if catalogs.has_changed().is_err() && !daemon.supervisor.is_stopping() {
            let message = "the watch over the plans has stopped";
            return Err(Diagnostic::error("schedule::watcher", message).into());
        }
        let catalog = catalogs.borrow_and_update().clone();
        let error = match membership.keep() {
            Ok(false) => return Err(membership.conflict().into()),
            kept => kept.and_then(|_| daemon.tick(catalog.as_ref())).err(),
        };
        error.iter().for_each(|error| daemon.note_failure(error, catalog.as_deref()));
        if let Some(reason) = status.update(catalog, error.map(|error| error.to_string())) {
            log(LogLine::new(
                Level::Error,
                "journal_failed",
                format!("nothing can start: {reason}"),
            ));
        }
        if let Some(completion) = daemon.supervisor.completion() {
            log(LogLine::new(Level::Info, "scheduler_stopped", "stopped"));
            return Ok(completion);
        }
    }
}

impl Daemon {
    fn note_failure(&mut self, error: &JournalError, catalog: Option<&Catalog>) {
        let now = Instant::now();
        if matches!(error, JournalError::Unreachable { .. }) {
            let since = self.outage.map_or(now, |(since, _)| since);
            self.outage = Some((since, now));
            if since.elapsed() < SHORT_OUTAGE {
                return;
            }
        }
        if let Some(catalog) =
            catalog.filter(|_| self.alerted_at.is_none_or(|at| at.elapsed() >= ALERT_INTERVAL))
        {
            self.alerted_at = Some(now);
            let plans = catalog.plans.values().cloned().collect();
            let alert =
                Alert { verdict: Verdict::Stalled, reason: error.to_string(), commit: None, plans };
            alert.send(&self.store, &self.log);
        }
    }

    fn tick(&mut self, catalog: Option<&Arc<Catalog>>) -> Result<(), JournalError> {
        let launched =
            self.launcher.reap(self.supervisor.load().running, self.supervisor.is_stopping());
        // The check reports an unusable store now, and not only at the next firing.
        self.store.check().and(self.supervisor.reap(&self.admission.catalog))?;
        self.outage.take_if(|(_, latest)| latest.elapsed() > RECOVERY_TIME);
        let Some(catalog) =
            catalog.filter(|_| !self.supervisor.is_stopping() && self.outage.is_none())
        else {
            return Ok(());
        };
        if !Arc::ptr_eq(catalog, &self.admission.catalog) {
            self.admission
                .load(catalog.clone(), Timestamp::now())?
                .into_iter()
                .for_each(&*self.log);
        }
        if !std::mem::replace(&mut self.has_started, true) {
            let is_idle = catalog.plans.is_empty() && !self.has_site;
            let level = if is_idle { Level::Warning } else { Level::Info };
            let mut message = format!("started; plans with a schedule: {}", catalog.plans.len());
            message.extend(catalog.commit().map(|commit| format!(", from commit {commit}")));
            (self.log)(LogLine::new(level, "scheduler_started", message));
        }
        let (mut effects, mut load) = (Vec::new(), self.supervisor.load());
        load.running += launched;
        let mut result = self.admission.advance(Timestamp::now(), load, &mut effects);
        for effect in effects {
            match effect {
                Effect::Log(line) => (self.log)(line),
                Effect::Spawn(firing) => {
                    result = result.and(self.supervisor.start(firing, catalog));
                }
            }
        }
        result
    }
}
