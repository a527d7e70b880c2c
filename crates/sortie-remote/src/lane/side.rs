//! What a second lane does for a step that is running: look, check, kill, drop the queue.

use std::future::pending;
use std::pin::Pin;
use std::time::Duration;

use tokio::sync::watch;

use super::capture::Live;
use super::outcome::{CommandResult, Exit, Lost, SessionError, Stream};
use super::reply::{Event, Process, ReplyReader};
use super::script::call;
use super::shell::Shell;
use super::spool::{Spool, StepName};
use crate::Session;

/// Quick steps, which are most, never pay for a look at their output.
pub(super) const FIRST_LOOK: Duration = Duration::from_secs(1);
pub(super) const BETWEEN_LOOKS: Duration = Duration::from_millis(500);

/// How a kill went.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kill {
    /// The step had ended by itself.
    Spared,
    Swept {
        survivors: bool,
    },
}

impl Kill {
    pub fn apply(self, outcome: &mut CommandResult) {
        if let Self::Swept { survivors } = self {
            outcome.survivors |= survivors;
            if outcome.exit != Exit::TimedOut {
                outcome.exit = Exit::Killed;
            }
        }
    }
}

/// Waits until `flag` is true, which may be never.
pub async fn raised(flag: Option<watch::Receiver<bool>>) {
    if let Some(mut flag) = flag
        && flag.wait_for(|&raised| raised).await.is_ok()
    {
        return;
    }
    pending().await
}

impl Shell {
    pub(super) async fn kill(&mut self, spool: &Spool, step: &StepName) -> Result<Kill, Lost> {
        self.ask_kill(call("_kill", &[&spool.path, &step.file, &step.tag])).await
    }

    async fn ask_kill(&mut self, call: String) -> Result<Kill, Lost> {
        let frame = self.ask(call).await?;
        match frame.split() {
            ("spared", _) => Ok(Kill::Spared),
            ("swept", mut words) => Ok(Kill::Swept { survivors: words.word() != "0" }),
            _ => Err(Lost::garbage()),
        }
    }

    /// Shows what the step has printed since the last look.
    pub(super) async fn look(
        &mut self,
        spool: &Spool,
        step: &StepName,
        limit: usize,
        live: &Live,
    ) -> Result<(), Lost> {
        let [out, err] = [Stream::Stdout, Stream::Stderr].map(|it| live.shown(it).to_string());
        self.channel.write(call("_peek", &[&spool.path, &step.file, &out, &err]));
        match self.read_output(ReplyReader::for_display(limit, &step.tag, live.clone())).await? {
            Event::Idle => Ok(()),
            _ => Err(Lost::garbage()),
        }
    }
}

/// A step on a lane, as other lanes see it.
pub(super) struct Running<'a> {
    pub session: &'a Session,
    pub sudo: Option<&'a str>,
    pub spool: Option<&'a Spool>,
    pub step: &'a StepName,
    pub chain: u64,
}

/// The dropping of a lane's queue. It ends only if that fails, and giving the lane up then drops the queue too.
pub(super) type Recall = Pin<Box<dyn Future<Output = Lost> + Send>>;

impl Running<'_> {
    /// It outlives the step, since a chain of quick steps would otherwise outrun it.
    pub fn recall(&self) -> Recall {
        let (session, sudo) = (self.session.clone(), self.sudo.map(str::to_owned));
        let (spool, step, chain) = (self.spool.cloned(), self.step.clone(), self.chain);
        Box::pin(async move {
            let (sudo, spool) = (sudo.as_deref(), spool.as_ref());
            match (Running { session: &session, sudo, spool, step: &step, chain })
                .drop_queue()
                .await
            {
                Ok(()) => pending().await,
                Err(error) => Lost::new(format!("could not stop the queued steps: {error}")),
            }
        })
    }

    /// Keeps the lane from starting anything more of this chain.
    pub async fn drop_queue(&self) -> Result<(), SessionError> {
        let Some(spool) = self.spool else { return Ok(()) };
        let mut shell = self.session.helper(self.sudo).await?;
        let answer = shell.ask(call("_stop", &[&spool.path, &self.chain.to_string()])).await?;
        if answer.split().0 != "idle" {
            return Err(SessionError::Failed("the spool can't be written".to_owned()));
        }
        self.session.keep(shell);
        Ok(())
    }

    /// Whether the step may still be running, by its record, or as `process` if it has none.
    pub async fn is_at_work(&self, process: Option<Process>) -> Result<bool, SessionError> {
        let question = match (process, self.spool) {
            (Some(Process { pid, born }), _) => {
                call("_check_process", &[&pid.to_string(), &born.to_string()])
            }
            (None, Some(spool)) => call("_check", &[&spool.path, &self.step.file]),
            (None, None) => call("_say", &["idle"]),
        };
        let mut shell = self.session.helper(self.sudo).await?;
        let at_work = match shell.ask(question).await?.split().0 {
            "running" => true,
            "idle" => false,
            _ => return Err(Lost::garbage().into()),
        };
        self.session.keep(shell);
        Ok(at_work)
    }

    /// Kills the step by its record, or as `process` if it has none.
    pub async fn kill(&self, process: Option<Process>) -> Result<Kill, SessionError> {
        let mut shell = self.session.helper(self.sudo).await?;
        let kill = match (process, self.spool) {
            (Some(Process { pid, born }), _) => {
                let arguments = [&pid.to_string(), &born.to_string(), self.step.tag.as_str()];
                shell.ask_kill(call("_kill_streamed", &arguments)).await?
            }
            (None, Some(spool)) => shell.kill(spool, self.step).await?,
            (None, None) => Kill::Spared,
        };
        self.session.keep(shell);
        Ok(kill)
    }

    /// Shows the step's output as it comes. If that fails, it comes with the result.
    pub async fn follow(&self, limit: usize, live: &Live) -> Result<(), SessionError> {
        let (Some(spool), Some(_)) = (self.spool, &live.sink) else { return Ok(()) };
        tokio::time::sleep(FIRST_LOOK).await;
        loop {
            let mut shell = self.session.helper(self.sudo).await?;
            shell.look(spool, self.step, limit, live).await?;
            self.session.keep(shell);
            tokio::time::sleep(BETWEEN_LOOKS).await;
        }
    }
}
