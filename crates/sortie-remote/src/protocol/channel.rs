//! The streams of a shell on a host, from its startup onwards.

use std::time::Duration;

use futures_util::FutureExt;
use tokio::io::{AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::sync::{mpsc, watch};
use tokio::task::JoinHandle;

use super::wire::{Frame, Piece, Traffic, Wire};
use crate::Pipe;
use crate::text::{TailBuffer, printable};

/// How long startup files, or sudo, may take.
const STARTUP_TIMEOUT: Duration = Duration::from_secs(60);
/// How much startup files, or sudo, may print on each stream.
const MAX_NOISE: usize = 4 << 20;

/// A started command whose writes never wait, so that they can't deadlock with its replies.
pub(crate) struct Channel {
    pub wire: Wire,
    outbox: mpsc::UnboundedSender<Outgoing>,
    /// The tasks that write stdin and read stderr.
    tasks: [JoinHandle<()>; 2],
    stderr: watch::Receiver<TailBuffer>,
    /// What the command printed outside frames during startup.
    noise: TailBuffer,
}

pub(crate) enum Outgoing {
    Bytes(Vec<u8>),
    /// Chunks to write in order. The channel is bounded, so their sender waits for the writer.
    Chunks(mpsc::Receiver<Vec<u8>>),
    End,
}

/// Why a frame did not come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum NoFrame {
    Ended,
    Endless,
    TimedOut,
}

impl Channel {
    pub fn new(pipe: Pipe, marker: &str) -> Self {
        let Pipe { stdin, stdout, stderr: mut errors } = pipe;
        let wire = Wire::new(stdout, marker);
        let (outbox, outgoing) = mpsc::unbounded_channel();
        let writer = tokio::spawn(write_out(stdin, outgoing, wire.traffic.clone()).map(drop));
        let (tail, stderr) = watch::channel(TailBuffer::default());
        let listener = tokio::spawn(async move {
            let mut buffer = [0; 512];
            while let Ok(count @ 1..) = errors.read(&mut buffer).await {
                tail.send_modify(|tail| tail.push(&buffer[..count]));
            }
        });
        Self { wire, outbox, tasks: [writer, listener], stderr, noise: TailBuffer::default() }
    }

    /// A failure to write shows as the end of the replies.
    pub fn queue(&self, outgoing: Outgoing) {
        let _ = self.outbox.send(outgoing);
    }

    pub fn write(&self, bytes: impl Into<Vec<u8>>) {
        self.queue(Outgoing::Bytes(bytes.into()));
    }

    /// Reads the next frame, skipping whatever startup files or sudo print.
    pub async fn frame_after_noise(&mut self) -> Result<Frame, NoFrame> {
        let search = async {
            while self.noise.length() < MAX_NOISE {
                match self.wire.next().await.map_err(|_| NoFrame::Ended)? {
                    Piece::Frame(frame) => return Ok(frame),
                    Piece::Raw(bytes) => self.noise.push(bytes),
                }
            }
            Err(NoFrame::Endless)
        };
        let flood = self.stderr.wait_for(|tail| tail.length() >= MAX_NOISE).map(|it| it.is_ok());
        tokio::select! {
            found = search => found,
            true = flood => Err(NoFrame::Endless),
            () = tokio::time::sleep(STARTUP_TIMEOUT) => Err(NoFrame::TimedOut),
        }
    }

    pub fn forget_noise(&mut self) {
        self.noise = TailBuffer::default();
    }

    /// The last lines that the command printed instead of a frame, cleaned for an error message.
    pub async fn last_lines(mut self) -> String {
        let stderr_ends = self.stderr.wait_for(|_| false).map(drop);
        let _ = tokio::time::timeout(Duration::from_millis(500), stderr_ends).await;
        let said = format!("{}\n{}", self.noise.text(), self.stderr.borrow().text());
        let lines: Vec<_> = said.lines().map(str::trim).filter(|line| !line.is_empty()).collect();
        printable(&lines[lines.len().saturating_sub(3)..].join("; "))
    }
}

impl Drop for Channel {
    fn drop(&mut self) {
        self.tasks.iter().for_each(JoinHandle::abort);
    }
}

async fn write_out(
    mut stdin: Box<dyn AsyncWrite + Send + Unpin>,
    mut outgoing: mpsc::UnboundedReceiver<Outgoing>,
    traffic: Traffic,
) -> std::io::Result<()> {
    while let Some(next) = outgoing.recv().await {
        match next {
            Outgoing::Bytes(bytes) => write_counted(&mut stdin, &bytes, &traffic).await?,
            Outgoing::Chunks(mut chunks) => {
                while let Some(chunk) = chunks.recv().await {
                    write_counted(&mut stdin, &chunk, &traffic).await?;
                }
            }
            Outgoing::End => stdin.shutdown().await?,
        }
        stdin.flush().await?;
    }
    Ok(())
}

async fn write_counted(
    stdin: &mut (impl AsyncWrite + Unpin),
    bytes: &[u8],
    traffic: &Traffic,
) -> std::io::Result<()> {
    for part in bytes.chunks(64 << 10) {
        stdin.write_all(part).await?;
        traffic.note();
    }
    Ok(())
}
