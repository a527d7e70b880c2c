//! Handles signals. The first Ctrl-C stops the run, the second kills its steps, and the third exits.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU8, Ordering};
use std::time::Duration;

use sortie_engine::{Controls, Event, EventKind, StopReason};
use sortie_syntax::Diagnostic;
use sortie_text::Style;
use tokio::runtime::Runtime;
use tokio::signal::unix::{SignalKind, signal};

use crate::console::Console;
use crate::exit::Exit;

/// `timeout` signals its child and then its whole group. Two SIGTERMs within this time count as one.
const DUPLICATE_WINDOW: Duration = Duration::from_millis(20);
/// How long to wait for the final message, in case stderr is a pipe that nobody reads.
const EXIT_MESSAGE_TIMEOUT: Duration = Duration::from_millis(500);

pub struct Interrupts {
    resume_hint: String,
    controls: Controls,
    console: Console,
    /// How many times the run has been asked to stop, by a signal or by `sortie cancel`.
    requests: AtomicU8,
    resumable: AtomicBool,
}

impl Interrupts {
    pub fn new(resume_hint: String, controls: Controls, console: Console) -> Arc<Interrupts> {
        let (requests, resumable) = (AtomicU8::new(0), AtomicBool::new(false));
        Arc::new(Interrupts { resume_hint, controls, console, requests, resumable })
    }

    pub fn observe(&self, event: &Event) {
        let requests = match &event.kind {
            EventKind::RunStarted(info) => {
                return self
                    .resumable
                    .store(sortie_text::summary::is_resumable(info), Ordering::Relaxed);
            }
            EventKind::RunStopping { reason: StopReason::Interrupted, .. } => 1,
            EventKind::RunStopping { reason: StopReason::Killed, .. } => 2,
            _ => return,
        };
        self.requests.fetch_max(requests, Ordering::Relaxed);
    }

    pub fn listen(self: Arc<Self>, runtime: &Runtime) -> Result<(), Diagnostic> {
        let _context = runtime.enter();
        let subscribe = |kind| {
            signal(kind).map_err(|error| {
                Diagnostic::error("system::signals", format!("cannot listen for signals: {error}"))
            })
        };
        if !ignores_hangups() {
            let (mut hangups, interrupts) = (subscribe(SignalKind::hangup())?, self.clone());
            // A closing terminal sends several SIGHUPs, which must not escalate to killing the running steps.
            runtime.spawn(async move {
                if hangups.recv().await.is_some()
                    && interrupts.requests.fetch_max(1, Ordering::Relaxed) == 0
                {
                    interrupts.controls.interrupt();
                }
            });
        }
        let mut ctrl_c = subscribe(SignalKind::interrupt())?;
        let mut terminate = subscribe(SignalKind::terminate())?;
        runtime.spawn(async move {
            loop {
                tokio::select! {
                    Some(()) = ctrl_c.recv() => {}
                    Some(()) = terminate.recv() => {
                        let _ = tokio::time::timeout(DUPLICATE_WINDOW, terminate.recv()).await;
                    }
                    else => return,
                }
                self.escalate();
            }
        });
        Ok(())
    }

    fn escalate(&self) {
        match self.requests.fetch_add(1, Ordering::Relaxed) {
            0 => self.controls.interrupt(),
            1 => self.controls.kill(),
            _ => self.exit_now(),
        }
    }

    fn exit_now(&self) -> ! {
        let mut message = format!(
            "{} Leaving now. Steps may still be running on the hosts.",
            Style::Yellow.paint("!")
        );
        if self.resumable.load(Ordering::Relaxed) {
            message.push_str(&format!("\n{}", self.resume_hint));
        }
        let console = self.console.clone();
        std::thread::spawn(move || {
            console.note(&message);
            console.exit(Exit::Interrupted)
        });
        std::thread::sleep(EXIT_MESSAGE_TIMEOUT);
        self.console.restore_terminal();
        std::process::exit(Exit::Interrupted as i32)
    }
}

/// Whether the process was started under `nohup`. Installing a SIGHUP handler would undo that.
fn ignores_hangups() -> bool {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let mask = status.lines().find_map(|line| line.strip_prefix("SigIgn:"));
    mask.and_then(|mask| u64::from_str_radix(mask.trim(), 16).ok())
        .is_some_and(|mask| mask & 1 == 1)
}

/// Raises the SIGINT for a Ctrl-C that a prompt read as a key.
pub fn raise_interrupt() {
    let _ = rustix::process::kill_process(rustix::process::getpid(), rustix::process::Signal::INT);
}
