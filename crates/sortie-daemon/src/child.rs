//! What every process does that a daemon starts for a run.

use std::path::PathBuf;

use sortie_engine::{Controls, EventKind, Job, LiveOutput, Options, ResumeOptions};
use sortie_journal::Store;
use sortie_syntax::Diagnostic;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;

use crate::log::LogLine;
use crate::system::cannot;

/// The strongest request to stop that has arrived.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum StopSignal {
    None,
    Interrupt,
    Kill,
}

pub(crate) type Stops = watch::Receiver<StopSignal>;

/// A service manager may send SIGTERM at the same time as the daemon does, so only SIGUSR1 kills.
pub(crate) fn listen_for_signals() -> Result<Stops, Diagnostic> {
    let (sender, stops) = watch::channel(StopSignal::None);
    for (kind, stop) in [
        (SignalKind::terminate(), StopSignal::Interrupt),
        (SignalKind::user_defined1(), StopSignal::Kill),
    ] {
        let (mut signals, sender) =
            (signal(kind).map_err(cannot("listen for signals"))?, sender.clone());
        tokio::spawn(async move {
            while signals.recv().await.is_some() {
                sender.send_if_modified(|level| stop > std::mem::replace(level, stop.max(*level)));
            }
        });
    }
    Ok(stops)
}

async fn forward_signals(mut stops: Stops, controls: Controls) {
    stops.mark_changed();
    while stops.changed().await.is_ok() {
        match *stops.borrow_and_update() {
            StopSignal::None => {}
            StopSignal::Interrupt => controls.interrupt(),
            StopSignal::Kill => controls.kill(),
        }
    }
}

/// Connects a job to this process's signals and to the log. `on_start` is called once the journal has the session.
pub(crate) fn attach(
    job: Job,
    store: &Store,
    stops: &Stops,
    log: impl Fn(LogLine) + Send + 'static,
    on_start: impl Fn() + Send + 'static,
) -> Job {
    tokio::spawn(forward_signals(stops.clone(), job.controls()));
    let (run, flag) = (job.id().to_owned(), sortie_project::journal::flag_for(store.location()));
    job.summary_only().live_output(LiveOutput::Always).on_event(move |event| {
        LogLine::of_event(event, &run, &flag).into_iter().for_each(&log);
        if matches!(event.kind, EventKind::RunStarted(_)) {
            on_start();
        }
    })
}

/// The run may be from another machine, whose keys and password files are not here.
pub(crate) fn resume_options(own: &Options, store: &Store, folder: PathBuf) -> ResumeOptions {
    let (mut resume, own) = (ResumeOptions::default(), own.clone());
    if store.location().is_shared() {
        (resume.options.key, resume.options.ssh_config) = (own.key, own.ssh_config);
        (resume.options.vault_password_files, resume.options.vault_ids) =
            (own.vault_password_files, own.vault_ids);
    }
    resume.options.folder = Some(folder);
    resume
}
