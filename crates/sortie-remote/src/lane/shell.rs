//! A shell on a host with the library loaded, and how it gets there.

use std::time::Duration;

use futures_util::FutureExt;
use tokio::io::{AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::sync::mpsc;
use tokio::task::JoinHandle;

use super::outcome::Lost;
use super::reply::Process;
use super::script::{LIBRARY, nonce, quote, quote_all};
use super::spool::Spool;
use super::wire::{Frame, Piece, Wire};
use crate::{ConnectError, Pipe, SessionOptions, Stage};

/// All that the login shell sees, be it tcsh or fish.
pub(crate) const BOOTSTRAP: &str = "exec /bin/sh";
/// How long startup files, or sudo, may take.
pub(super) const STARTUP_PATIENCE: Duration = Duration::from_secs(60);
/// How long a call that runs no step may take.
const CALL_PATIENCE: Duration = Duration::from_secs(120);
const MOST_NOISE: usize = 4 << 20;
const NOISE_KEPT: usize = 1 << 10;

/// A started command whose writes never wait, so that they can't deadlock with its replies.
pub(crate) struct Channel {
    pub(super) wire: Wire,
    outbox: mpsc::UnboundedSender<Outgoing>,
    writer: JoinHandle<()>,
    stderr: JoinHandle<Vec<u8>>,
    /// The end of what came outside frames while starting.
    noise: Vec<u8>,
}

pub(super) enum Outgoing {
    Bytes(Vec<u8>),
    /// Each chunk of these in turn. The sender waits when they are not being written.
    Chunks(mpsc::Receiver<Vec<u8>>),
    End,
}

impl Channel {
    pub(super) fn new(pipe: Pipe, marker: &str) -> Self {
        let Pipe { stdin, stdout, mut stderr } = pipe;
        let (outbox, outgoing) = mpsc::unbounded_channel();
        let writer = tokio::spawn(write_out(stdin, outgoing).map(drop));
        let stderr = tokio::spawn(async move {
            let (mut kept, mut buffer) = (Vec::new(), [0; 512]);
            while let Ok(count @ 1..) = stderr.read(&mut buffer).await {
                keep_end(&mut kept, &buffer[..count]);
            }
            kept
        });
        Self { wire: Wire::new(stdout, marker), outbox, writer, stderr, noise: Vec::new() }
    }

    /// A failure to write shows as the end of the replies.
    pub(super) fn queue(&self, outgoing: Outgoing) {
        let _ = self.outbox.send(outgoing);
    }

    pub(super) fn write(&self, bytes: impl Into<Vec<u8>>) {
        self.queue(Outgoing::Bytes(bytes.into()));
    }

    /// The next frame, past whatever startup files or sudo print.
    pub(super) async fn frame_after_noise(&mut self) -> Result<Frame, Silence> {
        let search = async {
            let mut heard = 0;
            while heard < MOST_NOISE {
                match self.wire.next().await.map_err(|_| Silence::Ended)? {
                    Piece::Frame(frame) => return Ok(frame),
                    Piece::Raw(bytes) => {
                        heard += bytes.len();
                        keep_end(&mut self.noise, bytes);
                    }
                }
            }
            Err(Silence::Endless)
        };
        tokio::time::timeout(STARTUP_PATIENCE, search).await.unwrap_or(Err(Silence::TimedOut))
    }

    pub(super) fn forget_noise(&mut self) {
        self.noise = Vec::new();
    }

    /// The last lines that the command printed instead of a frame, fit for a message.
    pub(super) async fn last_words(mut self) -> String {
        let stderr = tokio::time::timeout(Duration::from_millis(500), &mut self.stderr).await;
        self.noise.push(b'\n');
        self.noise.extend(stderr.ok().and_then(Result::ok).unwrap_or_default());
        let noise = String::from_utf8_lossy(&self.noise);
        let lines: Vec<_> = noise.lines().map(str::trim).filter(|line| !line.is_empty()).collect();
        printable(&lines[lines.len().saturating_sub(3)..].join("; "))
    }
}

impl Drop for Channel {
    fn drop(&mut self) {
        self.writer.abort();
        self.stderr.abort();
    }
}

async fn write_out(
    mut stdin: Box<dyn AsyncWrite + Send + Unpin>,
    mut outgoing: mpsc::UnboundedReceiver<Outgoing>,
) -> std::io::Result<()> {
    while let Some(next) = outgoing.recv().await {
        match next {
            Outgoing::Bytes(bytes) => stdin.write_all(&bytes).await?,
            Outgoing::Chunks(mut chunks) => {
                while let Some(chunk) = chunks.recv().await {
                    stdin.write_all(&chunk).await?;
                }
            }
            Outgoing::End => stdin.shutdown().await?,
        }
        stdin.flush().await?;
    }
    Ok(())
}

fn keep_end(kept: &mut Vec<u8>, bytes: &[u8]) {
    kept.extend_from_slice(bytes);
    kept.drain(..kept.len().saturating_sub(NOISE_KEPT));
}

/// `text` without what a terminal would obey.
pub(super) fn printable(text: &str) -> String {
    text.chars().map(|each| if each.is_control() { ' ' } else { each }).collect()
}

/// Why a frame did not come.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Silence {
    Ended,
    Endless,
    TimedOut,
}

pub(crate) struct Shell {
    pub(super) channel: Channel,
    pub(crate) sudo: Option<String>,
    pub(crate) spool: Option<Spool>,
    /// Whether it tried to make a spool.
    pub(crate) for_steps: bool,
    /// It is on a terminal, so its input can't be ended.
    pub(super) on_terminal: bool,
    /// The session's count of logins when it was opened.
    pub(crate) epoch: u64,
    pub(super) boot_id: String,
    /// Counts the runs of requests in which a failure drops the rest.
    pub(super) chain: u64,
}

/// What kind of shell to start.
pub(crate) struct Recipe<'a> {
    pub options: &'a SessionOptions,
    pub sudo: Option<&'a str>,
    /// How its spool's name starts, if it is to have one.
    pub spool_prefix: Option<String>,
    pub epoch: u64,
}

impl Shell {
    /// Starts a lane on a pipe to [`BOOTSTRAP`].
    pub(crate) async fn start(pipe: Pipe, recipe: &Recipe<'_>) -> Result<Self, ConnectError> {
        let marker = new_marker();
        let channel = Channel::new(pipe, &marker);
        channel.write(recipe.opening(&marker));
        Self::when_ready(channel, recipe, false).await
    }

    /// Waits for the answer to [`Recipe::opening`].
    pub(super) async fn when_ready(
        mut channel: Channel,
        recipe: &Recipe<'_>,
        on_terminal: bool,
    ) -> Result<Self, ConnectError> {
        let frame = match channel.frame_after_noise().await {
            Ok(frame) => frame,
            Err(silence) => return Err(no_shell(channel, silence).await),
        };
        channel.forget_noise();
        let (kind, mut words) = frame.split();
        let boot_id = words.word().to_owned();
        let (Ok(lane), "ready") = (Process::parse(&mut words), kind) else {
            return Err(ConnectError::new(Stage::Shell, Lost::garbage().reason));
        };
        let sudo = recipe.sudo.map(str::to_owned);
        let spool = Some(words.rest()).filter(|path| !path.is_empty()).map(|path| Spool {
            sudo: sudo.clone(),
            path: path.to_owned(),
            boot_id: boot_id.clone(),
            lane,
        });
        let (for_steps, epoch) = (recipe.spool_prefix.is_some(), recipe.epoch);
        Ok(Self { channel, sudo, spool, for_steps, on_terminal, epoch, boot_id, chain: 0 })
    }

    /// Whether an idle shell is still there. One that is has nothing to say.
    pub(crate) fn is_alive(&mut self) -> bool {
        tokio::task::unconstrained(self.channel.wire.next()).now_or_never().is_none()
    }

    /// Makes a call and gives the first frame of its answer.
    pub(crate) async fn ask(&mut self, call: String) -> Result<Frame, Lost> {
        self.channel.write(call);
        tokio::time::timeout(CALL_PATIENCE, self.channel.wire.frame())
            .await
            .map_err(|_| Lost::new("the host's shell stopped answering"))?
    }
}

impl Recipe<'_> {
    /// The library and the call that opens the lane, which needs no answer in between.
    pub(super) fn opening(&self, marker: &str) -> String {
        let folders = &self.options.folders;
        let spool = self.spool_prefix.as_ref().map(|prefix| {
            let home = if self.options.spool_in_home { " \"$HOME\"" } else { "" };
            format!(" {prefix}{}{}{home}", nonce(), quote_all(folders))
        });
        format!(
            "{{ {}_shared={}; _open {marker}{}; }}\n",
            *LIBRARY,
            quote(&folders.join("\n")),
            spool.unwrap_or_default()
        )
    }
}

/// It starts with a byte that is rare in output, which is held back while it could be the marker.
pub(super) fn new_marker() -> String {
    format!("\x1e{}", nonce())
}

pub(crate) fn hung_up() -> ConnectError {
    ConnectError::transient(Stage::Shell, "the connection ended before /bin/sh answered")
}

pub(super) async fn no_shell(channel: Channel, silence: Silence) -> ConnectError {
    let said = channel.last_words().await;
    let problem = match silence {
        Silence::Ended if said.is_empty() => return hung_up(),
        Silence::Ended => "the login shell ended without starting /bin/sh",
        Silence::Endless => "the login shell prints without end",
        Silence::TimedOut => "/bin/sh did not answer within a minute",
    };
    let message = if said.is_empty() { problem.to_owned() } else { format!("{problem}: {said}") };
    ConnectError {
        transient: silence != Silence::Endless,
        ..ConnectError::new(Stage::Shell, message)
    }
    .with_help(
        "check that `echo 'echo ok' | ssh HOST /bin/sh` prints ok: the account needs a shell \
             and no forced command, and its startup files must not read input",
    )
}
