//! Starts a shell on a host, and loads the library into it.

use std::time::Duration;

use futures_util::FutureExt;
use tracing::debug;

use super::channel::{Channel, NoFrame};
use super::reply::{Event, Process, ReplyReader};
use super::result::Lost;
use super::script::{LIBRARY, digest, nonce, quote, quote_all};
use super::spool::Spool;
use super::wire::Frame;
use crate::{ConnectError, Fences, Pipe, SessionOptions, Stage};

/// The only command that the login shell sees. It works in tcsh and fish too.
pub(crate) const BOOTSTRAP: &str = "exec /bin/sh";

pub(crate) struct Shell {
    pub(crate) channel: Channel,
    pub(crate) sudo: Option<String>,
    pub(crate) spool: Option<Spool>,
    /// Whether the shell tried to make a spool.
    pub(crate) for_steps: bool,
    /// The shell is on a terminal, so end of file can't be sent to it.
    pub(crate) on_terminal: bool,
    /// The session's epoch when the shell was opened.
    pub(crate) epoch: u64,
    pub(crate) boot_id: String,
    /// The number of the current chain: a sequence of requests in which a failure drops the rest.
    pub(crate) chain: u64,
    /// How long a call that runs no step may stay silent.
    call_limit: Duration,
}

/// What kind of shell to start.
pub(crate) struct ShellSpec<'a> {
    pub options: &'a SessionOptions,
    pub sudo: Option<&'a str>,
    /// The prefix of the spool's name, if the shell is to have a spool.
    pub spool_prefix: Option<String>,
    pub epoch: u64,
}

impl Shell {
    /// Starts a lane on a pipe to [`BOOTSTRAP`].
    pub(crate) async fn start(pipe: Pipe, spec: &ShellSpec<'_>) -> Result<Self, ConnectError> {
        let marker = new_marker();
        let channel = Channel::new(pipe, &marker);
        channel.write(spec.opening(&marker));
        Self::when_ready(channel, spec, false).await
    }

    /// Waits for the answer to [`ShellSpec::opening`].
    pub(crate) async fn when_ready(
        mut channel: Channel,
        spec: &ShellSpec<'_>,
        on_terminal: bool,
    ) -> Result<Self, ConnectError> {
        debug!("waiting for the login's startup files and /bin/sh");
        let frame = match channel.frame_after_noise().await {
            Ok(frame) => frame,
            Err(cause) => return Err(no_shell(channel, cause).await),
        };
        channel.forget_noise();
        let (kind, mut words) = frame.split();
        let boot_id = words.word().to_owned();
        let (Ok(lane), "ready", path) = (Process::parse(&mut words), kind, words.rest()) else {
            return Err(ConnectError::new(Stage::Shell, Lost::garbage().reason));
        };
        // A line break truncates the path. The truncated path must never be removed as if it were a spool.
        let name = path.rsplit('/').next().unwrap_or_default();
        let is_spool = spec.spool_prefix.as_ref().is_some_and(|prefix| name.starts_with(prefix));
        let sudo = spec.sudo.map(str::to_owned);
        let spool = is_spool.then(|| Spool {
            sudo: sudo.clone(),
            path: path.to_owned(),
            boot_id: boot_id.clone(),
            lane,
        });
        debug!(pid = lane.pid, spool = is_spool, "the shell is ready");
        let (for_steps, epoch) = (spec.spool_prefix.is_some(), spec.epoch);
        let call_limit = spec.options.silence_limit.saturating_mul(2);
        Ok(Self {
            channel,
            sudo,
            spool,
            for_steps,
            on_terminal,
            epoch,
            boot_id,
            chain: 0,
            call_limit,
        })
    }

    /// Whether an idle shell is still alive. A live idle shell prints nothing.
    pub(crate) fn is_alive(&mut self) -> bool {
        tokio::task::unconstrained(self.channel.wire.next()).now_or_never().is_none()
    }

    /// Makes a call, and returns the first frame of its answer.
    pub(crate) async fn ask(&mut self, call: String) -> Result<Frame, Lost> {
        self.channel.write(call);
        let frame = tokio::time::timeout(self.call_limit, self.channel.wire.frame()).await;
        frame.map_err(|_| Lost::silence())?
    }

    /// Reads the answer to a call that sends a step's output, up to its first event.
    pub(crate) async fn read_output(&mut self, mut reader: ReplyReader) -> Result<Event, Lost> {
        loop {
            let piece = tokio::time::timeout(self.call_limit, self.channel.wire.next()).await;
            if let Some(event) = reader.accept(piece.map_err(|_| Lost::silence())??)? {
                return Ok(event);
            }
        }
    }
}

impl ShellSpec<'_> {
    /// The library, followed by the call that opens the lane. Both are sent in one write.
    pub(crate) fn opening(&self, marker: &str) -> String {
        let folders = &self.options.folders;
        let spool = self.spool_prefix.as_ref().map(|prefix| {
            let home = if self.options.spool_in_home { " \"$HOME\"" } else { "" };
            format!(" {prefix}.{}{}{home}", nonce(), quote_all(folders))
        });
        let Fences { own, earlier } = &self.options.fences;
        let names = |names: &[String]| {
            names.iter().map(|name| digest(&[name])).collect::<Vec<_>>().join(" ")
        };
        format!(
            "{{ {}_shared={} _fence='{}' _fenced='{}'; _open {marker}{}; }}\n",
            *LIBRARY,
            quote(&folders.join("\n")),
            names(own.as_slice()),
            names(earlier),
            spool.unwrap_or_default()
        )
    }
}

/// A marker starts with a byte that is rare in output, because output that could be a marker is delayed.
pub(crate) fn new_marker() -> String {
    format!("\x1e{}", nonce())
}

pub(crate) fn hung_up() -> ConnectError {
    ConnectError::transient(Stage::Shell, "the connection ended before /bin/sh answered")
}

pub(crate) async fn no_shell(channel: Channel, cause: NoFrame) -> ConnectError {
    debug!(?cause, "/bin/sh did not answer");
    let said = channel.last_lines().await;
    let problem = match cause {
        NoFrame::Ended if said.is_empty() => return hung_up(),
        NoFrame::Ended => "the login shell ended without starting /bin/sh",
        NoFrame::Endless => "the login shell prints without end",
        NoFrame::TimedOut => "/bin/sh did not answer within a minute",
    };
    let message = if said.is_empty() { problem.to_owned() } else { format!("{problem}: {said}") };
    ConnectError {
        transient: cause != NoFrame::Endless,
        ..ConnectError::new(Stage::Shell, message)
    }
    .with_help(
        "check that `echo 'echo ok' | ssh HOST /bin/sh` prints ok: the account needs a shell \
             and no forced command, and its startup files must not read input",
    )
}
