//! Appends a live run's events from a thread of its own, many to a commit, and relays what others ask of the run.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use rusqlite::{Connection, params};
use serde::{Deserialize, Serialize};
use tokio::sync::{oneshot, watch};

use super::{Claim, Journal, JournalError, Retention, RunSummary};
use crate::controls::Controls;
use crate::event::Event;
use sortie_journal::questions::Approval;

/// How long an event that nobody waits for may stay unwritten, and how often requests are looked for.
const TICK: Duration = Duration::from_millis(100);

/// What another process asks of a live run.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Request {
    Cancel { kill: bool },
    Answer { approved: bool, by: String, number: u32 },
}

type Reply = oneshot::Sender<Result<(), JournalError>>;

enum Message {
    Event(Event),
    Summary { summary: Box<RunSummary>, has_spools: bool },
    Commit(Reply),
    Close(Retention, Reply),
}

pub(crate) struct Writer {
    messages: mpsc::Sender<Message>,
    fault: watch::Receiver<Option<JournalError>>,
}

impl Writer {
    pub(super) fn start(journal: Journal, run: i64, claim: Claim, controls: Controls) -> Self {
        let (messages, inbox) = mpsc::channel();
        let (fault_sender, fault) = watch::channel(None);
        let thread = Thread { journal, run, controls, fault: fault_sender, pending: Vec::new() };
        std::thread::spawn(move || {
            let closer = thread.serve(&inbox);
            drop(claim);
            if let Some((reply, result)) = closer {
                _ = reply.send(result);
            }
        });
        Self { messages, fault }
    }

    pub(crate) fn append(&self, event: Event) {
        // With the thread gone, the next commit reports it.
        _ = self.messages.send(Message::Event(event));
    }

    /// Replaces the run's line in the list of runs.
    pub(crate) fn summarise(&self, summary: RunSummary, has_spools: bool) {
        _ = self.messages.send(Message::Summary { summary: Box::new(summary), has_spools });
    }

    pub(crate) async fn commit(&self) -> Result<(), JournalError> {
        self.ask(Message::Commit).await
    }

    /// Commits, prunes some old runs, and gives up the claim on this one.
    pub(crate) async fn close(&self, retention: Retention) -> Result<(), JournalError> {
        self.ask(|reply| Message::Close(retention, reply)).await
    }

    async fn ask(&self, message: impl FnOnce(Reply) -> Message) -> Result<(), JournalError> {
        let (reply, answer) = oneshot::channel();
        _ = self.messages.send(message(reply));
        answer.await.unwrap_or_else(|_| Err(JournalError::Storage("its writer has stopped".into())))
    }

    /// The first write that failed. Nothing is written after it, so the record has no gap.
    pub(crate) fn fault(&self) -> watch::Receiver<Option<JournalError>> {
        self.fault.clone()
    }
}

pub(super) fn insert(
    connection: &Connection,
    run: i64,
    event: &Event,
) -> Result<usize, JournalError> {
    let mut insert =
        connection.prepare_cached("INSERT INTO events (run, event) VALUES (?1, ?2)")?;
    Ok(insert.execute(params![run, serde_json::to_string(event)?])?)
}

struct Thread {
    journal: Journal,
    run: i64,
    controls: Controls,
    fault: watch::Sender<Option<JournalError>>,
    pending: Vec<Message>,
}

impl Thread {
    /// Returns whoever asked it to close, and the answer for them.
    fn serve(
        mut self,
        inbox: &mpsc::Receiver<Message>,
    ) -> Option<(Reply, Result<(), JournalError>)> {
        let mut next_tick = Instant::now() + TICK;
        loop {
            let first = inbox.recv_timeout(next_tick.saturating_duration_since(Instant::now()));
            let abandoned = matches!(first, Err(RecvTimeoutError::Disconnected));
            let (mut waiters, mut closer) = (Vec::new(), None);
            for message in first.into_iter().chain(inbox.try_iter()) {
                match message {
                    Message::Commit(reply) => waiters.push(reply),
                    Message::Close(retention, reply) => closer = Some((retention, reply)),
                    record => self.pending.push(record),
                }
            }
            let ticked = Instant::now() >= next_tick;
            if !ticked && waiters.is_empty() && closer.is_none() && !abandoned {
                continue;
            }
            let result = self.flush();
            waiters.into_iter().for_each(|reply| _ = reply.send(result.clone()));
            if let Some((retention, reply)) = closer {
                // The next run tries again.
                _ = self.journal.prune_quietly(&retention);
                return Some((reply, result));
            }
            if abandoned {
                return None;
            }
            if ticked {
                // A request that can't be read now is tried again at the next tick.
                _ = self.relay_requests();
                next_tick = Instant::now() + TICK;
            }
        }
    }

    fn flush(&mut self) -> Result<(), JournalError> {
        let records = std::mem::take(&mut self.pending);
        if let Some(fault) = &*self.fault.borrow() {
            return Err(fault.clone());
        }
        if records.is_empty() {
            return Ok(());
        }
        self.write(&records).inspect_err(|error| _ = self.fault.send_replace(Some(error.clone())))
    }

    fn write(&self, records: &[Message]) -> Result<(), JournalError> {
        let transaction = self.journal.transaction()?;
        for record in records {
            match record {
                Message::Event(event) => insert(&transaction, self.run, event)?,
                Message::Summary { summary, has_spools } => transaction.execute(
                    "UPDATE runs SET summary = ?2, has_spools = ?3, cancelled = max(cancelled, ?4) WHERE key = ?1",
                    params![self.run, serde_json::to_string(summary)?, has_spools, summary.cancelled],
                )?,
                Message::Commit(_) | Message::Close(..) => 0,
            };
        }
        Ok(transaction.commit()?)
    }

    fn relay_requests(&self) -> Result<(), JournalError> {
        let mut select = self
            .journal
            .connection
            .prepare_cached("SELECT key, request FROM requests WHERE run = ?1")?;
        let requests = select
            .query_map([self.run], |row| Ok((row.get::<_, i64>(0)?, row.get::<_, String>(1)?)))?;
        for (key, request) in requests.collect::<Result<Vec<_>, _>>()? {
            self.journal.execute("DELETE FROM requests WHERE key = ?1", [key])?;
            match serde_json::from_str(&request)? {
                Request::Cancel { kill: true } => self.controls.kill(),
                Request::Cancel { kill: false } => self.controls.escalate(),
                Request::Answer { number, approved, by } => {
                    self.controls.answer_as(number, Approval { approved, by })
                }
            }
        }
        Ok(())
    }
}
