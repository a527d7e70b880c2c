//! The scheduler's process: its clock, its signals and its children.

use std::ffi::OsString;
use std::io::{self};
use std::net::SocketAddr;
use std::os::unix::process::CommandExt;
use std::path::{Component, Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use rustix::process::{Pid, Signal, kill_process};
use sortie_syntax::Diagnostic;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;

use super::alert::{self, Alert};
use super::catalog::Catalog;
use super::child::WOUND_DOWN;
use super::git::Follower;
use super::http::{self, State};
use super::keeper::{Effect, Handover, Keeper};
use super::log::{Level, Line, Log};
use super::order::Order;
use super::peers;
use super::remote::Remote;
use super::watch::Watcher;
use crate::error::Error;
use crate::notify::Verdict;
use crate::options::Options;
use sortie_journal::{FiringQuery, FiringStatus, JournalError, Store};

/// The wall clock is read afresh this often, since a longer sleep would miss its being set.
const TICK: Duration = Duration::from_millis(100);
/// `timeout` signals its child and then its whole group, which is one request and not two.
const ECHO_WINDOW: Duration = Duration::from_millis(20);
/// A journal that fails on and off is told of at most this often.
const ALERT_INTERVAL: Duration = Duration::from_hours(1);

/// The latest catalog, once there is one.
type Catalogs = watch::Receiver<Option<Arc<Catalog>>>;

/// Where the plans come from.
pub enum Origin {
    /// This machine's files.
    Files,
    /// A repository, which is fetched this often.
    Git(Remote, Duration),
}

/// `sortie schedule run`
pub struct Daemon {
    /// Files and folders: here, or within the repository.
    pub paths: Vec<PathBuf>,
    /// Where those are.
    pub origin: Origin,
    /// For every run.
    pub options: Options,
    /// Where to serve `/healthz` and `/metrics`.
    pub listen: Option<SocketAddr>,
    /// The `sortie` binary.
    pub program: PathBuf,
    /// The arguments that make it call [`fire`](super::fire).
    pub fire_arguments: Vec<OsString>,
    /// Takes what the daemon has to say.
    pub log: Log,
}

struct Service {
    daemon: Daemon,
    keeper: Keeper,
    state_dir: PathBuf,
    children: Vec<(Child, Box<Handover>)>,
    /// How many times it has been asked to stop.
    stops: u8,
    /// When it last told of its journal's failing.
    alerted_at: Option<Instant>,
}

impl Daemon {
    /// Runs plans until a signal has wound their runs down. Returns false if it left some unfinished.
    pub async fn run(mut self) -> Result<bool, Error> {
        let subscribe = |kind| signal(kind).map_err(system("listen for signals"));
        let (mut terminate, mut ctrl_c) =
            (subscribe(SignalKind::terminate())?, subscribe(SignalKind::interrupt())?);
        // Edits are noticed anyway, and `systemctl reload` must not end the daemon.
        let _hangups = subscribe(SignalKind::hangup())?;

        self.anchor_paths()?;
        // Each run's lease is an open file, and a thousand plans may fire at once.
        sortie_system::process::raise_open_file_limit();
        let state_dir = sortie_journal::state_dir(self.options.state_dir.as_deref())?;
        let journal = Store::open(Some(&state_dir))?;
        let state_dir = sortie_plan::absolute(&state_dir);
        self.options.state_dir = Some(state_dir.clone());
        let _known_to_peers = peers::join(&self, &state_dir)?;
        let state = Arc::new(State::new(journal.clone()));
        if let Some(address) = self.listen {
            let address = http::serve(address, state.clone())
                .map_err(system(&format!("listen on {address}")))?;
            (self.log)(Line::new(
                Level::Info,
                "listening",
                format!("listening on http://{address}"),
            ));
        }
        let (owner, mut catalogs) = self.start_watching(journal.clone(), state_dir.clone())?;
        let keeper = Keeper::new(journal, owner, Timestamp::now());
        let mut service = Service {
            daemon: self,
            keeper,
            state_dir,
            children: Vec::new(),
            stops: 0,
            alerted_at: None,
        };

        loop {
            let is_signalled = tokio::select! {
                biased;
                Some(()) = terminate.recv() => {
                    _ = tokio::time::timeout(ECHO_WINDOW, terminate.recv()).await;
                    true
                }
                Some(()) = ctrl_c.recv() => true,
                () = tokio::time::sleep(TICK) => false,
            };
            if is_signalled {
                service.stop();
            }
            if catalogs.has_changed().is_err() && service.stops == 0 {
                return Err(Diagnostic::error(
                    "schedule::watcher",
                    "the watch over the plans has stopped",
                )
                .into());
            }
            let catalog = catalogs.borrow_and_update().clone();
            let fault = service.tick(catalog.as_ref()).err().map(|fault| fault.to_string());
            if let Some(news) = state.report(catalog.clone(), fault, Instant::now()) {
                service.stall(news, catalog.as_deref());
            }
            if service.stops > 2 || (service.stops > 0 && service.children.is_empty()) {
                service.say(Level::Info, "scheduler_stopped", "stopped");
                return Ok(service.children.is_empty());
            }
        }
    }

    /// Refuses paths that can't work, and makes absolute those that a run must find from any folder.
    fn anchor_paths(&mut self) -> Result<(), Diagnostic> {
        let folder = sortie_plan::absolute(self.options.folder());
        let anchored =
            |path: &PathBuf| sortie_plan::absolute(&sortie_project::paths::resolve(&folder, path));
        self.options.key = self.options.key.as_ref().map(anchored);
        self.options.ssh_config = self.options.ssh_config.as_ref().map(anchored);
        for path in &mut self.paths {
            let leaves =
                || path.is_absolute() || path.components().any(|part| part == Component::ParentDir);
            match self.origin {
                Origin::Git(..) if leaves() => {
                    let message = format!("{} is not a path within the repository", path.display());
                    return Err(Diagnostic::error("usage::git_path", message));
                }
                Origin::Git(..) => {}
                Origin::Files => {
                    anchored(path)
                        .metadata()
                        .map_err(system(&format!("read {}", path.display())))?;
                    *path = anchored(path);
                }
            }
        }
        self.options.folder = Some(folder);
        Ok(())
    }

    /// Returns what is watched, and the latest catalog. A fetch or an inventory may hang, so it takes a thread.
    fn start_watching(
        &self,
        journal: Store,
        state_dir: PathBuf,
    ) -> Result<(String, Catalogs), Error> {
        let (sender, catalogs) = watch::channel(None);
        let publish = move |catalog| sender.send(Some(Arc::new(catalog))).is_ok();
        let (paths, options, log) = (self.paths.clone(), self.options.clone(), self.log.clone());
        let mut watched: Vec<_> =
            paths.iter().map(|path| path.to_string_lossy().into_owned()).collect();
        let thread = super::thread();
        let started = match &self.origin {
            Origin::Files => thread.spawn(move || {
                Watcher::new(paths, options, journal, state_dir, log).watch(publish)
            }),
            Origin::Git(remote, poll) => {
                watched.insert(0, remote.id());
                let (remote, poll, program) = (remote.clone(), *poll, self.program.clone());
                thread.spawn(move || {
                    Follower { remote, poll, paths, options, program, journal, state_dir, log }
                        .follow(publish)
                })
            }
        };
        started.map_err(system("start a thread"))?;
        Ok((watched.join(" "), catalogs))
    }
}

impl Service {
    fn say(&self, level: Level, event: &'static str, message: impl Into<String>) {
        (self.daemon.log)(Line::new(level, event, message));
    }

    fn stall(&mut self, fault: String, catalog: Option<&Catalog>) {
        self.say(Level::Error, "journal_failed", format!("nothing can start: {fault}"));
        if self.alerted_at.is_some_and(|at| at.elapsed() < ALERT_INTERVAL) {
            return;
        }
        self.alerted_at = Some(Instant::now());
        let alert = Alert {
            verdict: Verdict::Stalled,
            reason: fault,
            commit: None,
            plans: catalog.iter().flat_map(|catalog| catalog.plans.values().cloned()).collect(),
            state_dir: self.state_dir.clone(),
        };
        alert.raise(&self.daemon.log);
    }

    fn stop(&mut self) {
        self.stops += 1;
        let (signal, what) = match self.stops {
            1 => (Signal::TERM, "winding down; a second signal kills the running steps"),
            2 => (Signal::USR1, "killing the running steps; a third signal leaves at once"),
            _ => (Signal::KILL, "leaving; steps may still be running on the hosts"),
        };
        self.say(Level::Info, "scheduler_stopping", what);
        for (child, _) in &self.children {
            // One that has just ended is reaped at the next tick.
            _ = kill_process(Pid::from_child(child), signal);
        }
    }

    fn tick(&mut self, catalog: Option<&Arc<Catalog>>) -> Result<(), JournalError> {
        // Asked at every tick, so that it is told now and not at the next firing.
        self.keeper.journal.check().and(self.reap())?;
        let Some(catalog) = catalog.filter(|_| self.stops == 0) else { return Ok(()) };
        let mut effects = Vec::new();
        if !Arc::ptr_eq(catalog, &self.keeper.catalog) {
            let is_first = self.keeper.catalog.folder == Path::new("");
            effects = self.keeper.adopt(catalog.clone(), Timestamp::now())?;
            if is_first {
                let level = if catalog.plans.is_empty() { Level::Warning } else { Level::Info };
                let mut message =
                    format!("started; plans with a schedule: {}", catalog.plans.len());
                message.extend(
                    catalog.checkout.as_ref().map(|it| format!(", from commit {}", it.commit)),
                );
                effects.push(Effect::Say(Line::new(level, "scheduler_started", message)));
            }
        }
        let mut result = self.keeper.advance(Timestamp::now(), &mut effects);
        for effect in effects {
            match effect {
                Effect::Say(line) => (self.daemon.log)(line),
                Effect::Hand(handover) => result = result.and(self.hand_over(handover)),
            }
        }
        result
    }

    fn hand_over(&mut self, mut handover: Box<Handover>) -> Result<(), JournalError> {
        let error = match self.spawn(&handover) {
            Ok(child) => {
                self.children.push((child, handover));
                return Ok(());
            }
            Err(error) => format!("can't start a process for it: {error}"),
        };
        let firing = &mut handover.row.firing;
        if firing.status == FiringStatus::Running {
            (firing.status, firing.reason) = (FiringStatus::Invalid, Some(error));
            // One that was to be resumed has a run on record.
            let is_recorded =
                self.keeper.journal.run(firing.run.as_deref().unwrap_or_default())?.is_some();
            (firing.run, firing.finished_at) =
                (firing.run.take().filter(|_| is_recorded), Some(Timestamp::now()));
            self.keeper.journal.update_firing(&handover.row)?;
            (self.daemon.log)(Line::ending(&handover.version.name, &handover.row.firing));
        }
        alert::of_unstarted(self.order(&handover), &self.daemon.log);
        handover.lease.finish();
        Ok(())
    }

    fn order(&self, Handover { row, version, .. }: &Handover) -> Order {
        let folder = &self.keeper.catalog.folder;
        Order {
            row: row.clone(),
            name: version.name.clone(),
            sources: version.sources.clone(),
            entry: version.entry_of(row),
            options: self.daemon.options.in_folder(&folder),
            state_dir: self.state_dir.clone(),
            parent: std::process::id(),
        }
    }

    fn spawn(&self, handover: &Handover) -> io::Result<Child> {
        let stdin = handover.lease.share(&serde_json::to_vec(&self.order(handover))?)?;
        // In a group of its own, so that Ctrl-C reaches it only through us.
        let mut command = Command::new(&self.daemon.program);
        command
            .arg0("sortie")
            .args(&self.daemon.fire_arguments)
            .current_dir(&self.keeper.catalog.folder)
            .process_group(0);
        command.stdin(stdin).stdout(Stdio::null()).spawn()
    }

    fn reap(&mut self) -> Result<(), JournalError> {
        for index in (0..self.children.len()).rev() {
            let Ok(Some(status)) = self.children[index].0.try_wait() else { continue };
            // The child stays in the list, with its lease, until the journal has how it ended.
            let row = self
                .keeper
                .journal
                .firings(FiringQuery::Key(self.children[index].1.row.key))?
                .pop();
            let Some(mut row) = row.filter(|row| row.firing.status == FiringStatus::Running) else {
                self.children.swap_remove(index).1.lease.finish();
                continue;
            };
            if self.stops > 0 {
                // The next scheduler takes it up.
                self.children.swap_remove(index);
                continue;
            }
            (row.firing.status, row.firing.finished_at) =
                (FiringStatus::Interrupted, Some(Timestamp::now()));
            row.firing.reason = Some(cause_of_death(status));
            self.keeper.journal.update_firing(&row)?;
            let (_, mut handover) = self.children.swap_remove(index);
            (self.daemon.log)(Line::ending(&handover.version.name, &row.firing));
            handover.row = row;
            if status.code() == Some(WOUND_DOWN.into()) {
                handover.lease.finish()
            } else {
                self.hand_over(handover)?
            }
        }
        Ok(())
    }
}

fn cause_of_death(status: ExitStatus) -> String {
    match status.code() == Some(WOUND_DOWN.into()) {
        true => "its process was asked to stop".to_owned(),
        false => format!("its process ended with {status}"),
    }
}

pub(super) fn system(what: &str) -> impl FnOnce(io::Error) -> Diagnostic {
    move |error| Diagnostic::error("schedule::system", format!("cannot {what}: {error}"))
}
