//! Finds the result of an attempt whose lane was lost.

use std::time::{Duration, Instant};

use tracing::debug;

use super::running::{FIRST_POLL, Kill, POLL_INTERVAL, until_set};
use crate::HostSession;
use crate::protocol::capture::LiveOutput;
use crate::protocol::reply::{Event, ReplyReader};
use crate::protocol::request::Control;
use crate::protocol::result::{CommandResult, Lost, SessionError};
use crate::protocol::script::call;
use crate::protocol::shell::Shell;
use crate::protocol::spool::Spool;
use crate::protocol::wire::Words;

/// The host reports the request's `max_output`. It is capped at this size, because the host may lie.
const MAX_OUTPUT: usize = 512 << 20;
const STUCK: &str = "the step's shell on the host is stopped or stuck, and has recorded no result";

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Attached {
    Finished(CommandResult),
    /// The command did not start, and now never will.
    NeverStarted,
    /// The command may have done none, some or all of its work. The text says why that is not known.
    Unknown(String),
}

/// How far an attempt has got.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Activity {
    /// The command has not started. Its lane may still start it, until [`HostSession::attach`] asks about it.
    Unstarted,
    Running,
    /// The command has ended, or the host has no record of it.
    Idle,
}

impl HostSession {
    /// Finds the result of the attempt `id` in `spool`. If the attempt is still running, this waits for it.
    pub async fn attach(
        &self,
        spool: &Spool,
        id: &str,
        control: Control,
    ) -> Result<Attached, SessionError> {
        let host = self.host();
        debug!(%host, %id, "reattaching: asking the spool, and waiting while the command runs");
        let mut shell = self.helper_shell(spool.sudo()).await?;
        let attached = shell.attach(spool, id, control, self.silence_limit()).await?;
        match &attached {
            Attached::Finished(result) => {
                debug!(%host, %id, exit = ?result.exit, "the command ended")
            }
            Attached::NeverStarted => debug!(%host, %id, "the command never started"),
            Attached::Unknown(reason) => debug!(%host, %id, reason, "the result is unknown"),
        }
        self.return_shell(shell);
        Ok(attached)
    }

    /// Finds how far the attempt `id` has got. Asking changes nothing on the host.
    pub async fn activity(&self, spool: &Spool, id: &str) -> Result<Activity, SessionError> {
        let mut shell = self.helper_shell(spool.sudo()).await?;
        let question = call("_activity", &[&spool.path, &spool.step(id).file, &spool.boot_id]);
        let activity = match shell.ask(question).await?.split().0 {
            "unstarted" => Activity::Unstarted,
            "running" => Activity::Running,
            "idle" => Activity::Idle,
            _ => return Err(Lost::garbage().into()),
        };
        self.return_shell(shell);
        Ok(activity)
    }
}

impl Shell {
    async fn attach(
        &mut self,
        spool: &Spool,
        id: &str,
        mut control: Control,
        silence_limit: Duration,
    ) -> Result<Attached, Lost> {
        let step = spool.step(id);
        let (pid, born) = (spool.lane.pid.to_string(), spool.lane.born.to_string());
        let question = call("_ask", &[&spool.path, &step.file, &spool.boot_id, &pid, &born]);
        let live = LiveOutput::new(control.output.take());
        let (began, mut pause) = (Instant::now(), Duration::from_millis(20));
        let mut between_since = None;
        loop {
            let frame = self.ask(question.clone()).await?;
            match frame.split() {
                ("running", _) => between_since = None,
                ("between", _) => {
                    if between_since.get_or_insert_with(Instant::now).elapsed() >= silence_limit {
                        return Ok(Attached::Unknown(STUCK.to_owned()));
                    }
                }
                ("never", _) => return Ok(Attached::NeverStarted),
                ("unknown", words) => return Ok(Attached::Unknown(reason(words)?.to_owned())),
                ("finished", words) => {
                    return self.collect(words, &step.tag, live).await.map(Attached::Finished);
                }
                _ => return Err(Lost::garbage()),
            }
            if live.sink.is_some() && began.elapsed() >= FIRST_POLL {
                self.poll_output(spool, &step, MAX_OUTPUT, &live).await?;
            }
            let kill = until_set(control.kill.clone());
            if tokio::time::timeout(pause, kill).await.is_ok() {
                // The next query reads the result of the kill from the step's record.
                self.kill(spool, &step).await?;
                control.kill = None;
            }
            pause = (pause * 2).min(POLL_INTERVAL);
        }
    }

    /// Reads the result that follows a `finished` frame.
    async fn collect(
        &mut self,
        mut words: Words<'_>,
        tag: &str,
        live: LiveOutput,
    ) -> Result<CommandResult, Lost> {
        let limit = usize::try_from(words.number::<u64>()?).unwrap_or(usize::MAX).min(MAX_OUTPUT);
        let kill = match words.word() {
            "" => Kill::AlreadyEnded,
            swept => Kill::Killed { survivors: swept != "killed0" },
        };
        let Event::Finished(mut result) =
            self.read_output(ReplyReader::new(limit, tag, live)).await?
        else {
            return Err(Lost::garbage());
        };
        kill.apply(&mut result);
        Ok(result)
    }
}

fn reason(mut words: Words<'_>) -> Result<&'static str, Lost> {
    Ok(match words.word() {
        "gone" => "the host no longer has its record of the run",
        "rebooted" => "the host may have restarted before it recorded a result",
        "full" => "the host's disk is too full to tell whether the step started",
        "streamed" => "the host's disk was too full to record the step's result",
        "unkillable" => "the step is still running, and could not be killed",
        "died" => "the step's shell died on the host before it recorded a result",
        _ => return Err(Lost::garbage()),
    })
}
