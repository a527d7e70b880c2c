//! Uploads and downloads: runs a script on a stream of any length, in bounded memory.

use std::future::pending;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::sync::{mpsc, watch};
use tracing::debug;

use super::Sending;
use super::running::RunningStep;
use super::wait::{Progress, Waiter, record_progress};
use crate::HostSession;
use crate::protocol::capture::LiveOutput;
use crate::protocol::channel::{Channel, Outgoing};
use crate::protocol::reply::{Event, ReplyReader};
use crate::protocol::request::{Control, Request};
use crate::protocol::result::{CommandResult, Exit, Lost, Reply, SessionError};
use crate::protocol::script::nonce;
use crate::protocol::spool::StepName;
use crate::protocol::wire::Piece;

const CHUNK: usize = 256 << 10;
/// `head` reads an upload of up to this length from the lane's input, which costs a copy. A longer upload takes over
/// the input, so the lane can't be reused.
const LONGEST_COUNTED: u64 = 8 << 20;

type Source<'a> = &'a mut (dyn AsyncRead + Send + Unpin);
type Sink<'a> = &'a mut (dyn AsyncWrite + Send + Unpin);

impl HostSession {
    /// Runs `request` with `length` bytes of `source` as its stdin.
    ///
    /// The request is not recorded, and must leave no daemon. If the connection is lost, its input ends early, so the
    /// script should check what it received.
    pub async fn upload(
        &self,
        sudo: Option<&str>,
        request: &Request,
        mut source: impl AsyncRead + Send + Unpin,
        length: u64,
        control: Control,
    ) -> Result<CommandResult, SessionError> {
        self.transfer(sudo, request, (&mut source, length), None, control).await
    }

    /// Runs `request`, and writes its stdout to `sink` instead of keeping it in the result.
    ///
    /// The request is not recorded, and must leave no daemon.
    pub async fn download(
        &self,
        sudo: Option<&str>,
        request: &Request,
        mut sink: impl AsyncWrite + Send + Unpin,
        control: Control,
    ) -> Result<CommandResult, SessionError> {
        let mut stdin = request.stdin.as_deref().unwrap_or_default();
        let length = stdin.len() as u64;
        self.transfer(sudo, request, (&mut stdin, length), Some(&mut sink), control).await
    }

    async fn transfer(
        &self,
        sudo: Option<&str>,
        request: &Request,
        (source, length): (Source<'_>, u64),
        sink: Option<Sink<'_>>,
        control: Control,
    ) -> Result<CommandResult, SessionError> {
        let mut shell = self.helper_shell(sudo).await?;
        debug!(host = %self.host(), download = sink.is_some(), "starting a transfer");
        let counted = length <= LONGEST_COUNTED || shell.on_terminal;
        let call = if counted { format!("_transfer {length}") } else { "_transfer ''".to_owned() };
        let step = StepName::new(&nonce(), "");
        let code = request.encode(&step.file, &step.tag, 0, &call);
        let live = LiveOutput::new(control.output.clone());
        let (chunks, outgoing) = mpsc::channel(2);
        let transfer = Transfer {
            sending: Sending::begin(code, &shell.channel),
            channel: &mut shell.channel,
            reader: ReplyReader::new(request.max_output, &step.tag, live.clone()),
            progress: watch::Sender::new(Progress::Queued),
            input: Some(outgoing),
            counted,
            sink,
        };
        let waiter = Waiter {
            running: RunningStep { session: self, sudo, spool: None, step: &step, chain: 0 },
            progress: transfer.progress.subscribe(),
            timeout: request.timeout,
            limit: request.max_output,
            live,
            traffic: transfer.channel.wire.traffic.clone(),
            has_queue: false,
        };
        let mut all_sent = false;
        let exchange = async {
            let feeding = async {
                feed(source, length, chunks).await?;
                all_sent = true;
                pending().await
            };
            tokio::select! {
                biased;
                failed = feeding => failed,
                reply = transfer.read() => reply,
            }
        };
        let Reply::Finished(result) = waiter.wait(&control, exchange).await? else {
            return Err(Lost::garbage().into());
        };
        debug!(host = %self.host(), exit = ?result.exit, "the transfer ended");
        if counted && all_sent && result.exit == Exit::Code(0) {
            let idle = shell.ask(String::new()).await;
            if idle.is_ok_and(|frame| frame.split().0 == "idle") {
                shell.channel.wire.shrink();
                self.return_shell(shell);
            }
        }
        Ok(result)
    }
}

struct Transfer<'a, 'b> {
    channel: &'a mut Channel,
    sending: Sending,
    reader: ReplyReader,
    progress: watch::Sender<Progress>,
    /// The script's input, until the lane asks for it.
    input: Option<mpsc::Receiver<Vec<u8>>>,
    counted: bool,
    sink: Option<Sink<'b>>,
}

impl Transfer<'_, '_> {
    async fn read(mut self) -> Result<Reply, SessionError> {
        let unwritable = |error| SessionError::Failed(format!("could not save the data: {error}"));
        loop {
            let event = match (self.channel.wire.next().await?, &mut self.sink) {
                (Piece::Raw(bytes), Some(sink)) if self.reader.is_streamed() => {
                    sink.write_all(bytes).await.map_err(unwritable)?;
                    continue;
                }
                (piece, _) => self.reader.accept(piece)?,
            };
            let Some(event) = event else { continue };
            record_progress(&self.progress, &event);
            match event {
                Event::Started | Event::Streaming(_) => {}
                Event::Feed if self.sending.complete(self.channel) => {}
                Event::Feed => {
                    let input = self.input.take().ok_or_else(Lost::garbage)?;
                    self.channel.queue(Outgoing::Chunks(input));
                    if !self.counted {
                        self.channel.queue(Outgoing::End);
                    }
                }
                Event::Finished(result) => {
                    if let Some(sink) = self.sink {
                        sink.flush().await.map_err(unwritable)?;
                    }
                    return Ok(Reply::Finished(result));
                }
                Event::Dropped | Event::Idle => return Err(Lost::garbage().into()),
            }
        }
    }
}

async fn feed(
    source: Source<'_>,
    length: u64,
    chunks: mpsc::Sender<Vec<u8>>,
) -> Result<(), SessionError> {
    let unreadable = |reason| SessionError::Failed(format!("could not read the data: {reason}"));
    let mut source = source.take(length);
    while source.limit() > 0 {
        let mut chunk = Vec::with_capacity(source.limit().min(CHUNK as u64) as usize);
        match source.read_buf(&mut chunk).await {
            Ok(0) => return Err(unreadable(format!("it ended before its {length} bytes"))),
            Ok(_) => {}
            Err(error) => return Err(unreadable(error.to_string())),
        }
        if chunks.send(chunk).await.is_err() {
            // The reply will say why the lane stopped reading.
            return pending().await;
        }
    }
    Ok(())
}
