//! Runs commands on a host. A lane is one long-lived `sh` that runs requests in order.
//!
//! `docs/hosts.md` says what a lane guarantees.

mod attach;
mod erase;
mod lock;
mod running;
mod transfer;
mod wait;

use std::collections::VecDeque;
use std::time::Duration;

use tokio::sync::watch;

pub use attach::{Activity, Attached};
pub use lock::{Lock, LockHolder, Locking, Previous};
pub use running::until_set;
use tracing::debug;

use crate::protocol::capture::LiveOutput;
use crate::protocol::channel::Channel;
use crate::protocol::reply::{Event, ReplyReader};
use crate::protocol::script::{call, nonce};
use crate::protocol::shell::Shell;
use crate::protocol::spool::StepName;
use crate::{CommandResult, ConnectError, Control, HostSession, Lost, Reply, Request, Spool};
use running::{QueueDrop, RunningStep};
use wait::{Progress, Waiter, record_progress};

/// A longer request is sent only when the lane asks for it. That costs a round trip, but the host reads it much faster.
const LONGEST_INLINE: usize = 32 << 10;

/// A shell on a host, as one user. When an idle lane is dropped, its session keeps the shell for reuse.
pub struct Lane {
    session: HostSession,
    sudo: Option<String>,
    boot_id: String,
    spool: Option<Spool>,
    /// `None` after a streamed step, which leaves its shell unusable. The next request opens a new shell.
    shell: Option<Shell>,
    /// The requests that have no reply yet, oldest first.
    queue: VecDeque<Pending>,
    chain: u64,
    queue_drop: Option<QueueDrop>,
    lost: Option<Lost>,
}

struct Pending {
    id: String,
    step: StepName,
    sending: Sending,
    reader: ReplyReader,
    progress: watch::Sender<Progress>,
    timeout: Option<Duration>,
    limit: usize,
    ok_codes: Vec<i32>,
}

enum Sending {
    Unsent(Vec<u8>),
    /// The lane was told the request's length, and will ask for the request.
    Announced(Vec<u8>),
    /// The request is being written. Nothing may follow until the lane has it, because `head` reads ahead.
    Feeding,
    Sent,
    Dropped,
}

impl Sending {
    /// Sends `code`, or its length if it is long.
    fn begin(code: Vec<u8>, channel: &Channel) -> Self {
        if code.len() > LONGEST_INLINE {
            channel.write(call("_bulk", &[&code.len().to_string()]));
            return Self::Announced(code);
        }
        channel.write(code);
        Self::Sent
    }

    /// Sends the announced request. Returns false if there is none.
    fn complete(&mut self, channel: &Channel) -> bool {
        let Self::Announced(code) = self else { return false };
        channel.write(std::mem::take(code));
        *self = Self::Feeding;
        true
    }
}

impl HostSession {
    /// Returns an idle lane, or opens a new lane. With `sudo`, the lane runs as that user.
    pub async fn lane(&self, sudo: Option<&str>) -> Result<Lane, ConnectError> {
        let shell = match self.take_idle(sudo, true) {
            Some(shell) => shell,
            None => Box::pin(self.open(sudo, true)).await?,
        };
        Ok(Lane::new(self.clone(), shell))
    }
}

impl Lane {
    fn new(session: HostSession, shell: Shell) -> Self {
        Self {
            session,
            sudo: shell.sudo.clone(),
            boot_id: shell.boot_id.clone(),
            spool: shell.spool.clone(),
            chain: shell.chain,
            shell: Some(shell),
            queue: VecDeque::new(),
            queue_drop: None,
            lost: None,
        }
    }

    /// Where the next request will be recorded. Without a spool the request is streamed, and can't be reattached.
    pub fn spool(&self) -> Option<&Spool> {
        self.spool.as_ref()
    }

    /// An id that changes when the host reboots, if the host has one.
    pub fn boot_id(&self) -> Option<&str> {
        Some(self.boot_id.as_str()).filter(|&id| id != "-")
    }

    /// Runs `request` on a lane that has nothing queued.
    pub async fn run(
        &mut self,
        request: &Request,
        control: Control,
    ) -> Result<CommandResult, Lost> {
        self.run_before(request, None, control).await
    }

    /// Like [`Lane::run`], but also queues `next`, unless that would need another shell.
    pub async fn run_before(
        &mut self,
        request: &Request,
        next: Option<&Request>,
        control: Control,
    ) -> Result<CommandResult, Lost> {
        if self.has_queue() {
            return Err(Lost::new("the lane has requests whose replies were not received"));
        }
        self.send(request).await;
        if let Some(next) = next.filter(|_| self.spool.is_some()) {
            self.send(next).await;
        }
        match self.receive(Control { drop_queued: None, ..control }).await? {
            Reply::Finished(result) => Ok(result),
            Reply::Dropped => {
                // The shell may have been retired, and would then drop the next request too.
                let lost = Lost::new("the host dropped the request before it started");
                (self.shell, self.lost) = (None, Some(lost.clone()));
                Err(lost)
            }
        }
    }

    /// Whether a request has a reply that has not been received.
    pub fn has_queue(&self) -> bool {
        !self.queue.is_empty()
    }

    /// Queues `request`, without waiting. It starts when the earlier requests have succeeded.
    pub async fn send(&mut self, request: &Request) {
        if self.queue.is_empty() {
            self.chain += 1;
        }
        let id = request.id.clone().unwrap_or_else(nonce);
        let step = match &self.spool {
            Some(spool) => spool.step(&id),
            None => StepName::new(&nonce(), &id),
        };
        let sending = match self.queue.back().map(|last| &last.sending) {
            Some(Sending::Dropped) => Sending::Dropped,
            _ => Sending::Unsent(request.encode(&step.file, &step.tag, self.chain, "_run")),
        };
        debug!(
            host = %self.session.host(),
            %id,
            probe = request.id.is_none(),
            queued_behind = self.queue.len(),
            "sending a request"
        );
        self.queue.push_back(Pending {
            id,
            sending,
            reader: ReplyReader::new(request.max_output, &step.tag, LiveOutput::default()),
            step,
            progress: watch::Sender::new(Progress::Queued),
            timeout: request.timeout,
            limit: request.max_output,
            ok_codes: request.ok_codes.clone(),
        });
        if let (Some(shell), Some(_), None) = (&self.shell, &self.spool, &self.lost) {
            send_ahead(&mut self.queue, &shell.channel);
        }
    }

    /// Waits for the reply to the oldest request. If cancelled, it may be called again.
    pub async fn receive(&mut self, control: Control) -> Result<Reply, Lost> {
        if let Some(lost) = &self.lost {
            return Err(lost.clone());
        }
        let reply = self.wait_for_reply(&control).await.inspect_err(|lost| {
            debug!(host = %self.session.host(), reason = lost.summary, "the lane is lost");
            self.lost = Some(lost.clone());
            self.shell = None;
            self.session.begin_epoch();
        })?;
        let Some(done) = self.queue.pop_front() else { return Ok(reply) };
        log_reply(self.session.host(), &done.id, &reply);
        self.queue_drop.take_if(|_| self.queue.is_empty());
        let succeeded = matches!(&reply, Reply::Finished(result)
            if result.exit.code().is_some_and(|code| done.ok_codes.contains(&code)));
        let stopping = [&control.kill, &control.drop_queued]
            .into_iter()
            .any(|flag| flag.as_ref().is_some_and(|flag| *flag.borrow()));
        let mut discarded = false;
        if done.reader.is_streamed() {
            discarded = self.spool.take().is_some();
            self.shell = None;
        }
        for pending in &mut self.queue {
            let unsent = matches!(pending.sending, Sending::Unsent(_));
            if discarded || (unsent && (stopping || !succeeded)) {
                pending.sending = Sending::Dropped;
            }
        }
        Ok(reply)
    }

    async fn wait_for_reply(&mut self, control: &Control) -> Result<Reply, Lost> {
        let has_queue = self.queue.len() > 1;
        let Some(first) = self.queue.front_mut() else {
            return Err(Lost::new("the lane has no request to receive a reply to"));
        };
        if matches!(first.sending, Sending::Dropped) {
            return Ok(Reply::Dropped);
        }
        let shell = match &mut self.shell {
            Some(shell) => shell,
            missing => {
                let opened = Box::pin(self.session.open(self.sudo.as_deref(), false)).await;
                missing.insert(opened.map_err(|error| Lost {
                    reason: error.to_string(),
                    ..Lost::new("no new shell opened")
                })?)
            }
        };
        if let Sending::Unsent(code) = &mut first.sending {
            first.sending = Sending::begin(std::mem::take(code), &shell.channel);
        }
        let host = self.session.host();
        debug!(%host, id = %first.id, timeout = ?first.timeout, "waiting for the result");
        first.reader.live.sink.clone_from(&control.output);
        let step = first.step.clone();
        let waiter = Waiter {
            running: RunningStep {
                session: &self.session,
                sudo: self.sudo.as_deref(),
                spool: self.spool.as_ref(),
                step: &step,
                chain: self.chain,
            },
            progress: first.progress.subscribe(),
            timeout: first.timeout,
            limit: first.limit,
            live: first.reader.live.clone(),
            traffic: shell.channel.wire.traffic.clone(),
            has_queue,
        };
        let reading = read_reply(host, &mut self.queue, &mut shell.channel, self.spool.is_some());
        let dropping = async {
            if self.queue_drop.is_none() {
                until_set(control.drop_queued.clone().filter(|_| has_queue)).await;
            }
            self.queue_drop.get_or_insert_with(|| waiter.running.start_queue_drop()).await
        };
        tokio::select! {
            biased;
            reply = waiter.wait(control, reading) => reply,
            lost = dropping => Err(lost),
        }
    }
}

/// Sends the unsent requests, and stops at a long request that the lane has not asked for yet.
fn send_ahead(queue: &mut VecDeque<Pending>, channel: &Channel) {
    for pending in queue {
        if let Sending::Unsent(code) = &mut pending.sending {
            pending.sending = Sending::begin(std::mem::take(code), channel);
        }
        if !matches!(pending.sending, Sending::Sent) {
            break;
        }
    }
}

/// Logs how a request ended, and nothing of what it printed.
fn log_reply(host: &str, id: &str, reply: &Reply) {
    match reply {
        Reply::Finished(CommandResult { exit, duration, .. }) => {
            debug!(%host, %id, ?exit, ?duration, "the command ended");
        }
        Reply::Dropped => debug!(%host, %id, "the request was dropped before it started"),
    }
}

async fn read_reply(
    host: &str,
    queue: &mut VecDeque<Pending>,
    channel: &mut Channel,
    may_send_ahead: bool,
) -> Result<Reply, Lost> {
    while let Some(first) = queue.front_mut() {
        let Some(event) = first.reader.accept(channel.wire.next().await?)? else { continue };
        record_progress(&first.progress, &event);
        if matches!(event, Event::Started) {
            debug!(%host, id = %first.id, "the command started");
        }
        match event {
            Event::Started if may_send_ahead => {
                first.sending = Sending::Sent;
                send_ahead(queue, channel);
            }
            Event::Started | Event::Streaming(_) => {}
            Event::Feed if first.sending.complete(channel) => {}
            Event::Dropped => return Ok(Reply::Dropped),
            Event::Finished(result) => return Ok(Reply::Finished(result)),
            Event::Feed | Event::Idle => break,
        }
    }
    Err(Lost::garbage())
}

impl Drop for Lane {
    fn drop(&mut self) {
        if let Some(mut shell) = self.shell.take().filter(|_| self.queue.is_empty()) {
            shell.chain = self.chain;
            shell.channel.wire.shrink();
            self.session.return_shell(shell);
        }
    }
}
