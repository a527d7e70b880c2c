//! What a second lane does for a running step: poll its output, check it, kill it, or drop its queue.

use std::future::pending;
use std::pin::Pin;
use std::time::Duration;

use tokio::sync::watch;
use tracing::debug;

use crate::HostSession;
use crate::protocol::capture::LiveOutput;
use crate::protocol::reply::{Event, Process, ReplyReader};
use crate::protocol::result::{CommandResult, Exit, Lost, SessionError, Stream};
use crate::protocol::script::call;
use crate::protocol::shell::Shell;
use crate::protocol::spool::{Spool, StepName};

/// Most steps end sooner than this, and so never pay for a poll of their output.
pub(super) const FIRST_POLL: Duration = Duration::from_secs(1);
pub(super) const POLL_INTERVAL: Duration = Duration::from_millis(500);

/// The result of a kill.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kill {
    /// The step had already ended.
    AlreadyEnded,
    Killed {
        survivors: bool,
    },
}

impl Kill {
    pub fn apply(self, result: &mut CommandResult) {
        if let Self::Killed { survivors } = self {
            result.survivors |= survivors;
            if result.exit != Exit::TimedOut {
                result.exit = Exit::Killed;
            }
        }
    }
}

/// Waits until `flag` is true. Without a flag, or once its sender is gone, this waits forever.
pub async fn until_set(flag: Option<watch::Receiver<bool>>) {
    if let Some(mut flag) = flag
        && flag.wait_for(|&is_set| is_set).await.is_ok()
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
            ("spared", _) => Ok(Kill::AlreadyEnded),
            ("swept", mut words) => Ok(Kill::Killed { survivors: words.word() != "0" }),
            _ => Err(Lost::garbage()),
        }
    }

    /// Shows what the step has printed since the last poll.
    pub(super) async fn poll_output(
        &mut self,
        spool: &Spool,
        step: &StepName,
        limit: usize,
        live: &LiveOutput,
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
pub(super) struct RunningStep<'a> {
    pub session: &'a HostSession,
    pub sudo: Option<&'a str>,
    pub spool: Option<&'a Spool>,
    pub step: &'a StepName,
    pub chain: u64,
}

/// Drops a lane's queue. The future ends only if that fails; the caller then closes the lane, which also drops the
/// queue.
pub(super) type QueueDrop = Pin<Box<dyn Future<Output = Lost> + Send>>;

impl RunningStep<'_> {
    /// The future outlives the step, because a chain of quick steps could otherwise finish before it.
    pub fn start_queue_drop(&self) -> QueueDrop {
        let (session, sudo) = (self.session.clone(), self.sudo.map(str::to_owned));
        let (spool, step, chain) = (self.spool.cloned(), self.step.clone(), self.chain);
        Box::pin(async move {
            let (sudo, spool) = (sudo.as_deref(), spool.as_ref());
            match (RunningStep { session: &session, sudo, spool, step: &step, chain })
                .drop_queue()
                .await
            {
                Ok(()) => pending().await,
                Err(error) => Lost::because("could not stop the queued steps", error),
            }
        })
    }

    /// Stops the lane from starting more requests of this chain.
    pub async fn drop_queue(&self) -> Result<(), SessionError> {
        let Some(spool) = self.spool else { return Ok(()) };
        debug!(host = %self.session.host(), "dropping the queued requests");
        let mut shell = self.session.helper_shell(self.sudo).await?;
        let answer = shell.ask(call("_stop", &[&spool.path, &self.chain.to_string()])).await?;
        if answer.split().0 != "idle" {
            return Err(SessionError::Failed("the spool can't be written".to_owned()));
        }
        self.session.return_shell(shell);
        Ok(())
    }

    /// Whether the step may still be running. A streamed step has no record, so its `process` is checked.
    pub async fn may_be_running(&self, process: Option<Process>) -> Result<bool, SessionError> {
        let question = match (process, self.spool) {
            (Some(Process { pid, born }), _) => {
                call("_check_process", &[&pid.to_string(), &born.to_string()])
            }
            (None, Some(spool)) => call("_check", &[&spool.path, &self.step.file]),
            (None, None) => call("_say", &["idle"]),
        };
        let mut shell = self.session.helper_shell(self.sudo).await?;
        let running = match shell.ask(question).await?.split().0 {
            "running" => true,
            "idle" => false,
            _ => return Err(Lost::garbage().into()),
        };
        self.session.return_shell(shell);
        Ok(running)
    }

    /// Kills the step. A streamed step has no record, so its `process` is killed.
    pub async fn kill(&self, process: Option<Process>) -> Result<Kill, SessionError> {
        let mut shell = self.session.helper_shell(self.sudo).await?;
        let kill = match (process, self.spool) {
            (Some(Process { pid, born }), _) => {
                let arguments = [&pid.to_string(), &born.to_string(), self.step.tag.as_str()];
                shell.ask_kill(call("_kill_streamed", &arguments)).await?
            }
            (None, Some(spool)) => shell.kill(spool, self.step).await?,
            (None, None) => Kill::AlreadyEnded,
        };
        self.session.return_shell(shell);
        Ok(kill)
    }

    /// Shows the step's output while it runs. If that fails, the output still arrives with the result.
    pub async fn follow(&self, limit: usize, live: &LiveOutput) -> Result<(), SessionError> {
        let (Some(spool), Some(_)) = (self.spool, &live.sink) else { return Ok(()) };
        tokio::time::sleep(FIRST_POLL).await;
        loop {
            let mut shell = self.session.helper_shell(self.sudo).await?;
            shell.poll_output(spool, self.step, limit, live).await?;
            self.session.return_shell(shell);
            tokio::time::sleep(POLL_INTERVAL).await;
        }
    }
}
