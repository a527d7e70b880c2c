//! Waits for a reply while serving its [`Control`].

use std::future::pending;
use std::pin::pin;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{Instant, sleep};

use super::capture::Live;
use super::outcome::{Lost, Reply, SessionError};
use super::reply::{Event, Process};
use super::request::Control;
use super::side::{Kill, Running, raised};
use super::wire::Traffic;

/// How long after its timeout a step may take to end before the host is given up.
const TIMEOUT_GRACE: Duration = Duration::from_secs(120);
/// How long after a kill the step's lane may take to report.
const KILL_GRACE: Duration = Duration::from_secs(60);

/// How far a request has come.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Progress {
    Queued,
    Started,
    Streaming(Process),
}

pub(super) struct Waiter<'a> {
    pub running: Running<'a>,
    pub progress: watch::Receiver<Progress>,
    pub timeout: Option<Duration>,
    pub limit: usize,
    pub live: Live,
    pub traffic: Traffic,
    /// Whether requests were sent behind this one.
    pub has_queue: bool,
}

pub(super) fn note_progress(progress: &watch::Sender<Progress>, event: &Event) {
    match event {
        Event::Started => progress.send_replace(Progress::Started),
        Event::Streaming(process) => progress.send_replace(Progress::Streaming(*process)),
        _ => return,
    };
}

impl Waiter<'_> {
    /// Gives what `reading` does, but not before a kill that has begun is confirmed.
    pub async fn wait<E: From<Lost>>(
        &self,
        control: &Control,
        reading: impl Future<Output = Result<Reply, E>>,
    ) -> Result<Reply, E> {
        let killing = AtomicBool::new(false);
        let mut kill = pin!(async {
            raised(control.kill.clone()).await;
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
        if let Reply::Finished(outcome) = &mut reply {
            kill.apply(outcome);
        }
        Ok(reply)
    }

    async fn kill(&self) -> Result<Kill, Lost> {
        let failed = |error| Lost::new(format!("could not kill the step: {error}"));
        if self.has_queue {
            self.running.drop_queue().await.map_err(failed)?;
        }
        let mut progress = self.progress.clone();
        let _ = progress.wait_for(|&now| now != Progress::Queued).await;
        if self.running.spool.is_some() && *progress.borrow() == Progress::Started {
            let kill = self.running.kill(None).await.map_err(failed)?;
            // It may have turned out to be streamed.
            if kill != Kill::Spared || *progress.borrow() == Progress::Started {
                return Ok(kill);
            }
        }
        let streaming = progress.wait_for(|now| matches!(now, Progress::Streaming(_)));
        let streaming = tokio::time::timeout(KILL_GRACE, streaming).await;
        match streaming.ok().and_then(|now| now.ok().map(|now| *now)) {
            Some(Progress::Streaming(process)) => {
                self.running.kill(Some(process)).await.map_err(failed)
            }
            _ => Ok(Kill::Spared),
        }
    }

    /// Shows output. Ends only if the lane must be given up.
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

    /// Ends if the lane stays silent though no step is at work. SSH's keepalives can't see that.
    async fn stalled(&self) -> Lost {
        let patience = self.running.session.patience();
        let (mut count, mut in_doubt_since) = (self.traffic.count(), None);
        loop {
            sleep(patience).await;
            let asked = Instant::now();
            let in_doubt = self.traffic.count() == count && !Box::pin(self.may_be_quiet()).await;
            // On a slow link the lane's bytes come before the answer about it.
            if !in_doubt || self.traffic.count() != count {
                (count, in_doubt_since) = (self.traffic.count(), None);
            } else if in_doubt_since.get_or_insert(asked).elapsed() >= patience {
                return Lost::silence();
            }
        }
    }

    async fn may_be_quiet(&self) -> bool {
        let progress = *self.progress.borrow();
        let process =
            if let Progress::Streaming(process) = progress { Some(process) } else { None };
        match self.running.is_at_work(process).await {
            _ if progress == Progress::Queued => false,
            Ok(at_work) => at_work,
            Err(SessionError::Lost(lost)) => !lost.misbehaved,
            // A step may well keep new lanes out for a while, as one that restarts sshd does.
            Err(SessionError::Connect(error)) if error.transient => true,
            // Refused logins are not repeated, which could get us banned.
            Err(_) => pending().await,
        }
    }
}
