//! A shell on a host with the library loaded, and how it gets there.

use std::time::Duration;

use futures_util::FutureExt;

use super::channel::{Channel, Silence};
use super::outcome::Lost;
use super::reply::{Event, Process, ReplyReader};
use super::script::{LIBRARY, nonce, quote, quote_all};
use super::spool::Spool;
use super::wire::Frame;
use crate::{ConnectError, Pipe, SessionOptions, Stage};

/// All that the login shell sees, be it tcsh or fish.
pub(crate) const BOOTSTRAP: &str = "exec /bin/sh";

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
    /// How long a call that runs no step may go without a word.
    call_limit: Duration,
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
        let (Ok(lane), "ready", path) = (Process::parse(&mut words), kind, words.rest()) else {
            return Err(ConnectError::new(Stage::Shell, Lost::garbage().reason));
        };
        // A line break in the path cuts it short, and what is left must never be removed as a spool.
        let name = path.rsplit('/').next().unwrap_or_default();
        let is_spool = recipe.spool_prefix.as_ref().is_some_and(|prefix| name.starts_with(prefix));
        let sudo = recipe.sudo.map(str::to_owned);
        let spool = is_spool.then(|| Spool {
            sudo: sudo.clone(),
            path: path.to_owned(),
            boot_id: boot_id.clone(),
            lane,
        });
        let (for_steps, epoch) = (recipe.spool_prefix.is_some(), recipe.epoch);
        let call_limit = recipe.options.patience.saturating_mul(2);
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

    /// Whether an idle shell is still there. One that is has nothing to say.
    pub(crate) fn is_alive(&mut self) -> bool {
        tokio::task::unconstrained(self.channel.wire.next()).now_or_never().is_none()
    }

    /// Makes a call and gives the first frame of its answer.
    pub(crate) async fn ask(&mut self, call: String) -> Result<Frame, Lost> {
        self.channel.write(call);
        let frame = tokio::time::timeout(self.call_limit, self.channel.wire.frame()).await;
        frame.map_err(|_| Lost::silence())?
    }

    /// Reads the answer to a call that sends a step's output, up to its first event.
    pub(super) async fn read_output(&mut self, mut reader: ReplyReader) -> Result<Event, Lost> {
        loop {
            let piece = tokio::time::timeout(self.call_limit, self.channel.wire.next()).await;
            if let Some(event) = reader.accept(piece.map_err(|_| Lost::silence())??)? {
                return Ok(event);
            }
        }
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
