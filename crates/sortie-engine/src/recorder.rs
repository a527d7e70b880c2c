//! Every event leaves the engine here. It is masked, then journalled, folded and shown to the observer.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, mpsc};

use jiff::Timestamp;
use parking_lot::Mutex;
use sortie_journal::event::{Event, EventKind, new};
use sortie_journal::report::RunReport;
use sortie_journal::state::{Approval, RunState};
use sortie_journal::{JournalError, Writer};
use sortie_syntax::mask::Masker;

pub(crate) type Observer = Box<dyn FnMut(&Event) + Send>;

/// Live output is dropped while the observer is more than this many bytes behind.
const LIVE_BACKLOG: usize = 32 << 20;

pub(crate) struct Recorder {
    masker: Masker,
    writer: Writer,
    state: Mutex<Inner>,
    backlog: Arc<AtomicUsize>,
}

struct Inner {
    run: RunState,
    observer: Option<(mpsc::Sender<Event>, std::thread::JoinHandle<()>)>,
}

impl Recorder {
    pub(crate) fn new(
        masker: Masker,
        writer: Writer,
        run: RunState,
        observer: Option<Observer>,
    ) -> Self {
        let backlog = Arc::new(AtomicUsize::new(0));
        // The observer has its own thread, so that a blocked terminal or pipe can't stall the connections.
        let observer = observer.map(|mut observer| {
            let (sender, events) = mpsc::channel::<Event>();
            let backlog = backlog.clone();
            let thread = std::thread::spawn(move || {
                for event in events {
                    observer(&event);
                    backlog.fetch_sub(live_size(&event.kind), Ordering::Relaxed);
                }
            });
            (sender, thread)
        });
        Self { masker, writer, state: Mutex::new(Inner { run, observer }), backlog }
    }

    pub(crate) fn emit(&self, kind: impl Into<EventKind>) {
        let mut kind = kind.into();
        kind.mask(&self.masker);
        let live = matches!(kind, EventKind::TaskPrinted { .. });
        if live && self.backlog.load(Ordering::Relaxed) > LIVE_BACKLOG {
            return;
        }
        let mut state = self.state.lock();
        let event = Event::new(Timestamp::now(), kind);
        self.writer.append(event.clone());
        self.show(&mut state, event);
    }

    /// Folds and shows an event that was masked and journalled along with the run itself.
    pub(crate) fn announce(&self, start: Event) {
        self.show(&mut self.state.lock(), start);
    }

    fn show(&self, state: &mut Inner, event: Event) {
        state.run.apply(&event);
        if let Some((observer, _)) = &state.observer {
            self.backlog.fetch_add(live_size(&event.kind), Ordering::Relaxed);
            // The run continues even if the observer has panicked.
            _ = observer.send(event);
        }
    }

    pub(crate) fn warn(&self, host: Option<Arc<str>>, message: impl Into<String>) {
        self.emit(new::WarningRaised { host, message: message.into() });
    }

    /// Returns once every event so far is on the disk.
    pub(crate) async fn commit(&self) -> Result<(), JournalError> {
        self.writer.commit().await
    }

    pub(crate) fn writer(&self) -> &Writer {
        &self.writer
    }

    /// The recorded texts are masked, so a question that holds a secret matches none.
    pub(crate) fn approval(&self, step: &Arc<str>, question: &str) -> Option<Approval> {
        self.state
            .lock()
            .run
            .questions()
            .approved
            .get(&(step.clone(), question.to_owned()))
            .cloned()
    }

    /// Builds the report so far, as if the run ended now.
    pub(crate) fn report(&self) -> Option<RunReport> {
        self.state.lock().run.report(false)
    }

    /// Waits until the observer has seen every event, and returns the report.
    pub(crate) async fn close(&self) -> Option<RunReport> {
        let observer = self.state.lock().observer.take();
        if let Some((sender, thread)) = observer {
            drop(sender);
            _ = tokio::task::spawn_blocking(move || thread.join()).await;
        }
        std::mem::take(&mut self.state.lock().run).into_report(false)
    }
}

fn live_size(event: &EventKind) -> usize {
    match event {
        EventKind::TaskPrinted { text, .. } => text.len() + size_of::<Event>(),
        _ => 0,
    }
}
