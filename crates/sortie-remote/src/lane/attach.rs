//! Finding out what became of an attempt whose lane was lost.

use std::time::{Duration, Instant};

use super::capture::Live;
use super::outcome::{CommandResult, Lost, SessionError};
use super::reply::{Event, ReplyReader};
use super::request::Control;
use super::script::call;
use super::shell::Shell;
use super::side::{BETWEEN_LOOKS, FIRST_LOOK, Kill, raised};
use super::spool::Spool;
use super::wire::Words;
use crate::Session;

/// The request's `max_output` comes back from the host, which is not trusted with more than this.
const MOST_OUTPUT: usize = 512 << 20;
const STUCK: &str = "the step's shell on the host is stopped or stuck, and has recorded no result";

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Attached {
    Finished(CommandResult),
    /// It did not start, and now never will.
    NeverStarted,
    /// It may have done none, some or all of its work, for this reason.
    Unknown(String),
}

impl Session {
    /// Says what became of the attempt `id` that was meant for `spool`, waiting while it runs.
    pub async fn attach(
        &self,
        spool: &Spool,
        id: &str,
        control: Control,
    ) -> Result<Attached, SessionError> {
        let mut shell = self.helper(spool.sudo()).await?;
        let attached = shell.attach(spool, id, control, self.patience()).await?;
        self.keep(shell);
        Ok(attached)
    }

    /// Whether that attempt is running at this moment. Asking changes nothing on the host.
    pub async fn is_running(&self, spool: &Spool, id: &str) -> Result<bool, SessionError> {
        let mut shell = self.helper(spool.sudo()).await?;
        let question = call("_still_runs", &[&spool.path, &spool.step(id).file, &spool.boot_id]);
        let is_running = match shell.ask(question).await?.split().0 {
            "running" => true,
            "idle" => false,
            _ => return Err(Lost::garbage().into()),
        };
        self.keep(shell);
        Ok(is_running)
    }
}

impl Shell {
    async fn attach(
        &mut self,
        spool: &Spool,
        id: &str,
        mut control: Control,
        patience: Duration,
    ) -> Result<Attached, Lost> {
        let step = spool.step(id);
        let (pid, born) = (spool.lane.pid.to_string(), spool.lane.born.to_string());
        let question = call("_ask", &[&spool.path, &step.file, &spool.boot_id, &pid, &born]);
        let live = Live::new(control.output.take());
        let (began, mut pause) = (Instant::now(), Duration::from_millis(20));
        let mut between_since = None;
        loop {
            let frame = self.ask(question.clone()).await?;
            match frame.split() {
                ("running", _) => between_since = None,
                ("between", _) => {
                    if between_since.get_or_insert_with(Instant::now).elapsed() >= patience {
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
            if live.sink.is_some() && began.elapsed() >= FIRST_LOOK {
                self.look(spool, &step, MOST_OUTPUT, &live).await?;
            }
            let kill = raised(control.kill.clone());
            if tokio::time::timeout(pause, kill).await.is_ok() {
                // The record says how it went.
                self.kill(spool, &step).await?;
                control.kill = None;
            }
            pause = (pause * 2).min(BETWEEN_LOOKS);
        }
    }

    /// Reads the result that follows a `finished` frame.
    async fn collect(
        &mut self,
        mut words: Words<'_>,
        tag: &str,
        live: Live,
    ) -> Result<CommandResult, Lost> {
        let limit = usize::try_from(words.number::<u64>()?).unwrap_or(usize::MAX).min(MOST_OUTPUT);
        let kill = match words.word() {
            "" => Kill::Spared,
            swept => Kill::Swept { survivors: swept != "killed0" },
        };
        let Event::Finished(mut outcome) =
            self.read_output(ReplyReader::new(limit, tag, live)).await?
        else {
            return Err(Lost::garbage());
        };
        kill.apply(&mut outcome);
        Ok(outcome)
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
