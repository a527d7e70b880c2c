//! Waits for a reply, and meanwhile acts on the caller's [`Control`].

use std::future::pending;
use std::pin::pin;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{Instant, sleep};
use tracing::debug;

use super::running::{Kill, RunningStep, until_set};
use crate::protocol::capture::LiveOutput;
use crate::protocol::reply::{Event, Process};
use crate::protocol::request::Control;
use crate::protocol::result::{Lost, Reply, SessionError};
use crate::protocol::wire::Traffic;

/// How long after its timeout a step may take to end before its lane is abandoned.
const TIMEOUT_GRACE: Duration = Duration::from_secs(120);
/// How long after a kill the step's lane may take to report.
const KILL_GRACE: Duration = Duration::from_secs(60);

/// How far a request has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Progress {
    Queued,
    Started,
    Streaming(Process),
}

pub(super) struct Waiter<'a> {
    pub running: RunningStep<'a>,
    pub progress: watch::Receiver<Progress>,
    pub timeout: Option<Duration>,
    pub limit: usize,
    pub live: LiveOutput,
    pub traffic: Traffic,
    /// Whether more requests are queued behind this request.
    pub has_queue: bool,
}

pub(super) fn record_progress(progress: &watch::Sender<Progress>, event: &Event) {
    match event {
        Event::Started => progress.send_replace(Progress::Started),
        Event::Streaming(process) => progress.send_replace(Progress::Streaming(*process)),
        _ => return,
    };
}

impl Waiter<'_> {
    /// Returns the result of `reading`. If a kill has begun, this first waits for the kill's confirmation.
    pub async fn wait<E: From<Lost>>(
        &self,
        control: &Control,
        reading: impl Future<Output = Result<Reply, E>>,
    ) -> Result<Reply, E> {
        let killing = AtomicBool::new(false);
        let mut kill = pin!(async {
            until_set(control.kill.clone()).await;
            killing.store(true, Ordering::Relaxed);
            Box::pin(self.kill()).await
        });
        let mut reading = pin!(reading);
        let (mut reply, kill) = tokio::select! {
            biased;
            reply = &mut reading => match reply? {
                reply @ Reply::Finished(_) if killing.load(Ordering::Relaxed) => (reply, kill.await?),
                reply => return Ok(reply),
            },
            kill = &mut kill => {
                let kill = kill?;
                let late = |_| Lost::new("the step did not end when it was killed");
                (tokio::time::timeout(KILL_GRACE, reading).await.map_err(late)??, kill)
            }
            lost = self.watch() => return Err(lost.into()),
        };
        if let Reply::Finished(result) = &mut reply {
            kill.apply(result);
        }
        Ok(reply)
    }

    async fn kill(&self) -> Result<Kill, Lost> {
        let failed = |error| Lost::because("could not kill the step", error);
        debug!(host = %self.running.session.host(), "killing the step");
        if self.has_queue {
            self.running.drop_queue().await.map_err(failed)?;
        }
        let mut progress = self.progress.clone();
        let _ = progress.wait_for(|&now| now != Progress::Queued).await;
        if self.running.spool.is_some() && *progress.borrow() == Progress::Started {
            let kill = self.running.kill(None).await.map_err(failed)?;
            // The step may have turned out to be streamed.
            if kill != Kill::AlreadyEnded || *progress.borrow() == Progress::Started {
                return Ok(kill);
            }
        }
        let streaming = progress.wait_for(|now| matches!(now, Progress::Streaming(_)));
        let streaming = tokio::time::timeout(KILL_GRACE, streaming).await;
        match streaming.ok().and_then(|now| now.ok().map(|now| *now)) {
            Some(Progress::Streaming(process)) => {
                self.running.kill(Some(process)).await.map_err(failed)
            }
            _ => Ok(Kill::AlreadyEnded),
        }
    }

    /// Shows live output. Returns only if the lane must be abandoned.
    async fn watch(&self) -> Lost {
        let following = async {
            let _ = self.progress.clone().wait_for(|&now| now != Progress::Queued).await;
            if self.live.sink.is_some() {
                let _ = Box::pin(self.running.follow(self.limit, &self.live)).await;
            }
            pending().await
        };
        let overdue = async {
            let Some(timeout) = self.timeout else { return pending().await };
            sleep(timeout.saturating_add(TIMEOUT_GRACE)).await;
            Lost::new("the step did not end when it timed out")
        };
        tokio::select! {
            lost = following => lost,
            lost = overdue => lost,
            lost = self.stalled() => lost,
        }
    }

    /// Returns if the lane stays silent although no step is running. SSH keepalives can't detect that.
    async fn stalled(&self) -> Lost {
        let silence_limit = self.running.session.silence_limit();
        let (mut count, mut in_doubt_since) = (self.traffic.count(), None);
        loop {
            sleep(silence_limit).await;
            let asked = Instant::now();
            let in_doubt = self.traffic.count() == count && !Box::pin(self.may_be_quiet()).await;
            // On a slow link, the lane's own bytes arrive before the second lane's answer.
            if !in_doubt || self.traffic.count() != count {
                (count, in_doubt_since) = (self.traffic.count(), None);
            } else if in_doubt_since.get_or_insert(asked).elapsed() >= silence_limit {
                return Lost::silence();
            }
        }
    }

    async fn may_be_quiet(&self) -> bool {
        let progress = *self.progress.borrow();
        let process =
            if let Progress::Streaming(process) = progress { Some(process) } else { None };
        let host = self.running.session.host();
        debug!(%host, ?progress, "the lane is silent; checking its step from a second lane");
        let running = self.running.may_be_running(process).await;
        match running {
            Ok(running) => debug!(%host, running, "checked the step's process"),
            Err(_) => debug!(%host, "could not check the step's process"),
        }
        match running {
            _ if progress == Progress::Queued => false,
            Ok(running) => running,
            Err(SessionError::Lost(lost)) => !lost.misbehaved,
            // A step may block new lanes for a while, for example by restarting sshd.
            Err(SessionError::Connect(error)) if error.transient => true,
            // A refused login is not repeated, because that could get us banned.
            Err(_) => pending().await,
        }
    }
}
