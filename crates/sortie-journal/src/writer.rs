//! A thread that appends a live run's events, many to a commit, and passes on the run's requests.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::{oneshot, watch};

use crate::error::JournalError;
use crate::event::{Event, EventKind};
use crate::runs::tails::Tails;
use crate::runs::{Request, Retention, RunLease, SessionEnd};
use crate::store::Store;

/// How long an event that nobody waits for may stay unwritten, and how often requests are polled.
const TICK: Duration = Duration::from_millis(100);
/// How often a journal that is away is tried.
const RETRY: Duration = Duration::from_millis(500);
/// A server that is silent for this long is away. A pooler makes its clients wait, and so does a network that drops packets.
const SILENCE: Duration = Duration::from_secs(3);

type Reply = oneshot::Sender<Result<(), JournalError>>;

enum Message {
    Event(Event),
    Commit(Reply),
    Close(Box<SessionEnd>, Retention, Reply),
}

/// Writes a run that has begun. Dropping it commits what was appended, and ends the lease.
pub struct Writer {
    messages: mpsc::Sender<Message>,
    error: watch::Receiver<Option<JournalError>>,
    outage: watch::Receiver<Option<JournalError>>,
    gives_up: Arc<AtomicBool>,
    /// Live output goes here and not into the queue, which nobody empties while the journal is away.
    tails: Arc<Mutex<Tails>>,
    /// A writer that has no thread keeps the channel of its faults open with this.
    discards: Option<watch::Sender<Option<JournalError>>>,
}

impl Writer {
    /// A writer for a run that leaves no record.
    pub fn discarding() -> Self {
        let ((sender, error), (gives_up, tails)) = (watch::channel(None), Default::default());
        let (messages, outage) = (mpsc::channel().0, error.clone());
        Self { messages, error, outage, gives_up, tails, discards: Some(sender) }
    }

    /// Starts the thread, which calls `on_request` with each request from another process.
    pub fn start(
        store: Store,
        lease: RunLease,
        on_request: impl FnMut(Request) + Send + 'static,
    ) -> Self {
        let (messages, inbox) = mpsc::channel();
        let (error_sender, error) = watch::channel(None);
        let ((outage_sender, outage), gives_up) =
            (watch::channel(None), Arc::<AtomicBool>::default());
        let tails = Arc::<Mutex<Tails>>::default();
        let thread = Thread {
            store,
            lease,
            error: error_sender,
            outage: outage_sender,
            gives_up: gives_up.clone(),
            pending: Vec::new(),
            tails: tails.clone(),
        };
        std::thread::spawn(move || {
            // `serve` consumes the lease, so the run can be resumed as soon as the reply arrives.
            if let Some((reply, result)) = thread.serve(&inbox, on_request) {
                _ = reply.send(result);
            }
        });
        Self { messages, error, outage, gives_up, tails, discards: None }
    }

    pub fn append(&self, event: Event) {
        self.tails.lock().apply(&event.kind);
        if !matches!(event.kind, EventKind::TaskPrinted { .. }) {
            // If the thread is gone, the next commit reports that.
            _ = self.messages.send(Message::Event(event));
        }
    }

    /// Returns once every event so far is stored. While the journal is away, it waits.
    pub async fn commit(&self) -> Result<(), JournalError> {
        self.call(Message::Commit).await
    }

    /// Commits the end of the session, prunes some old runs, and ends the lease.
    pub async fn close(&self, end: SessionEnd, retention: Retention) -> Result<(), JournalError> {
        self.call(|reply| Message::Close(Box::new(end), retention, reply)).await
    }

    async fn call(&self, message: impl FnOnce(Reply) -> Message) -> Result<(), JournalError> {
        if self.discards.is_some() {
            return Ok(());
        }
        let (reply, answer) = oneshot::channel();
        _ = self.messages.send(message(reply));
        answer.await.unwrap_or_else(|_| Err(JournalError::Storage("its writer has stopped".into())))
    }

    /// The error of the first write that failed. Nothing is written after it, so the events have no gap.
    pub fn fault(&self) -> watch::Receiver<Option<JournalError>> {
        self.error.clone()
    }

    /// Why the journal can't be reached, for as long as the thread keeps trying.
    pub fn outage(&self) -> watch::Receiver<Option<JournalError>> {
        self.outage.clone()
    }

    /// Makes an outage a fault.
    pub fn give_up(&self) {
        self.gives_up.store(true, Ordering::Relaxed);
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        self.give_up();
    }
}

struct Thread {
    store: Store,
    lease: RunLease,
    error: watch::Sender<Option<JournalError>>,
    outage: watch::Sender<Option<JournalError>>,
    gives_up: Arc<AtomicBool>,
    pending: Vec<Event>,
    tails: Arc<Mutex<Tails>>,
}

impl Thread {
    /// Returns the reply that `close` waits for, if `close` was called.
    fn serve(
        mut self,
        inbox: &mpsc::Receiver<Message>,
        mut on_request: impl FnMut(Request),
    ) -> Option<(Reply, Result<(), JournalError>)> {
        let mut next_tick = Instant::now() + TICK;
        loop {
            let first = inbox.recv_timeout(next_tick.saturating_duration_since(Instant::now()));
            let is_dropped = matches!(first, Err(RecvTimeoutError::Disconnected));
            let (mut waiters, mut close) = (Vec::new(), None);
            for message in first.into_iter().chain(inbox.try_iter()) {
                match message {
                    Message::Event(event) => self.pending.push(event),
                    Message::Commit(reply) => waiters.push(reply),
                    Message::Close(end, retention, reply) => close = Some((end, retention, reply)),
                }
            }
            let ticked = Instant::now() >= next_tick;
            if !ticked && waiters.is_empty() && close.is_none() && !is_dropped {
                continue;
            }
            let result = self.flush(close.as_ref().map(|(end, ..)| &**end));
            waiters.into_iter().for_each(|reply| _ = reply.send(result.clone()));
            if let Some((_, retention, reply)) = close {
                // If pruning fails, the next run tries again.
                _ = result.as_ref().map(|()| self.store.prune_some(&retention));
                return Some((reply, result));
            }
            if is_dropped {
                return None;
            }
            if ticked {
                // Requests that can't be read now stay queued for the next tick.
                let requests = self.persist(|lease| match lease.take_requests() {
                    Err(JournalError::Storage(_)) => Ok(Vec::new()),
                    taken => taken,
                });
                requests.into_iter().flatten().for_each(&mut on_request);
                let due = self.tails.lock().take_due().map(<[_]>::to_vec);
                if let Some(tails) = due {
                    _ = self.persist(|lease| lease.store_tails(&tails));
                }
                next_tick = Instant::now() + TICK;
            }
        }
    }

    fn flush(&mut self, end: Option<&SessionEnd>) -> Result<(), JournalError> {
        let events = std::mem::take(&mut self.pending);
        self.persist(|lease| lease.append(&events, end))
    }

    /// Repeats `work` until the journal is there. Nothing is tried after a fault.
    fn persist<T>(
        &mut self,
        work: impl Fn(&mut RunLease) -> Result<T, JournalError>,
    ) -> Result<T, JournalError> {
        if let Some(error) = &*self.error.borrow() {
            return Err(error.clone());
        }
        let mut result = std::thread::scope(|scope| {
            let (_working, done) = mpsc::channel::<()>();
            let (journal, outage) = (self.store.location(), &self.outage);
            if journal.is_shared() {
                scope.spawn(move || {
                    if done.recv_timeout(SILENCE) == Err(RecvTimeoutError::Timeout) {
                        outage.send_replace(Some(JournalError::silent(journal, SILENCE)));
                    }
                });
            }
            // One broken connection is no outage yet.
            work(&mut self.lease).or_else(|error| match error {
                JournalError::Unreachable { .. } => work(&mut self.lease),
                error => Err(error),
            })
        });
        while let Err(error @ JournalError::Unreachable { .. }) = &result
            && !self.gives_up.load(Ordering::Relaxed)
        {
            self.outage.send_if_modified(|outage| outage.replace(error.clone()).is_none());
            std::thread::sleep(RETRY);
            result = work(&mut self.lease);
        }
        let result = result.inspect_err(|error| _ = self.error.send_replace(Some(error.clone())));
        self.outage.send_if_modified(|outage| outage.take().is_some());
        result
    }
}
