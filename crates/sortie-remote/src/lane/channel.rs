//! The streams of a command that is, or is about to be, a lane.

use std::time::Duration;

use futures_util::FutureExt;
use tokio::io::{AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::sync::{mpsc, watch};
use tokio::task::JoinHandle;

use super::wire::{Frame, Piece, Traffic, Wire};
use crate::Pipe;
use crate::heard::{Heard, printable};

/// How long startup files, or sudo, may take.
const STARTUP_PATIENCE: Duration = Duration::from_secs(60);
/// How much they may print on each stream.
const MOST_NOISE: usize = 4 << 20;

/// A started command whose writes never wait, so that they can't deadlock with its replies.
pub(super) struct Channel {
    pub wire: Wire,
    outbox: mpsc::UnboundedSender<Outgoing>,
    /// They write stdin and read stderr.
    tasks: [JoinHandle<()>; 2],
    stderr: watch::Receiver<Heard>,
    /// What came outside frames while starting.
    noise: Heard,
}

pub(super) enum Outgoing {
    Bytes(Vec<u8>),
    /// Each chunk of these in turn. The sender waits when they are not being written.
    Chunks(mpsc::Receiver<Vec<u8>>),
    End,
}

/// Why a frame did not come.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Silence {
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
        let (heard, stderr) = watch::channel(Heard::default());
        let listener = tokio::spawn(async move {
            let mut buffer = [0; 512];
            while let Ok(count @ 1..) = errors.read(&mut buffer).await {
                heard.send_modify(|heard| heard.push(&buffer[..count]));
            }
        });
        Self { wire, outbox, tasks: [writer, listener], stderr, noise: Heard::default() }
    }

    /// A failure to write shows as the end of the replies.
    pub fn queue(&self, outgoing: Outgoing) {
        let _ = self.outbox.send(outgoing);
    }

    pub fn write(&self, bytes: impl Into<Vec<u8>>) {
        self.queue(Outgoing::Bytes(bytes.into()));
    }

    /// The next frame, past whatever startup files or sudo print.
    pub async fn frame_after_noise(&mut self) -> Result<Frame, Silence> {
        let search = async {
            while self.noise.length() < MOST_NOISE {
                match self.wire.next().await.map_err(|_| Silence::Ended)? {
                    Piece::Frame(frame) => return Ok(frame),
                    Piece::Raw(bytes) => self.noise.push(bytes),
                }
            }
            Err(Silence::Endless)
        };
        let flood = self.stderr.wait_for(|heard| heard.length() >= MOST_NOISE).map(|it| it.is_ok());
        tokio::select! {
            found = search => found,
            true = flood => Err(Silence::Endless),
            () = tokio::time::sleep(STARTUP_PATIENCE) => Err(Silence::TimedOut),
        }
    }

    pub fn forget_noise(&mut self) {
        self.noise = Heard::default();
    }

    /// The last lines that the command printed instead of a frame, fit for a message.
    pub async fn last_words(mut self) -> String {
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
            Outgoing::Bytes(bytes) => write_noted(&mut stdin, &bytes, &traffic).await?,
            Outgoing::Chunks(mut chunks) => {
                while let Some(chunk) = chunks.recv().await {
                    write_noted(&mut stdin, &chunk, &traffic).await?;
                }
            }
            Outgoing::End => stdin.shutdown().await?,
        }
        stdin.flush().await?;
    }
    Ok(())
}

async fn write_noted(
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
