//! Reconnects to a host after its connection is lost.

use std::time::Duration;

use sortie_journal::event::{Failure, FailureKind};
use sortie_plan::HostId;
use sortie_remote::{CommandResult, Control, Exit, Lost, Request, SessionError, until_set};
use tokio::time::Instant;

use super::Connections;
use super::{LaneHandle, connect_failure, is_transient};

const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);
/// A first connection that took longer than this to fail has timed out, and would time out again.
const QUICK_FAILURE: Duration = Duration::from_millis(900);

/// Spaces out the tries to reach one host, until the reconnect timeout has passed or the task is killed.
pub(crate) struct Tries {
    timeout: Duration,
    control: Control,
    /// The first failure sets this, so that time spent on work does not count.
    deadline: Option<Instant>,
    pause: Duration,
    last_try: Instant,
    misbehaved: bool,
}

impl Tries {
    /// Waits for the next try, or returns `failure` if no try is left.
    pub(crate) async fn wait(&mut self, failure: Failure) -> Result<(), Failure> {
        let now = Instant::now();
        let deadline = *self.deadline.get_or_insert(now + self.timeout);
        if now >= deadline {
            return Err(failure);
        }
        tokio::select! {
            () = tokio::time::sleep_until(deadline.min(now + self.pause)) => {}
            () = until_set(self.control.kill.clone()) => return Err(failure),
        }
        self.pause = (self.pause * 2).min(LONGEST_PAUSE);
        self.last_try = Instant::now();
        Ok(())
    }

    /// Waits for the next try if `error` is worth retrying, and otherwise returns it as a failure.
    pub(crate) async fn after(&mut self, error: SessionError) -> Result<(), Failure> {
        match error {
            SessionError::Connect(error) if is_transient(&error) => {
                self.wait(connect_failure(error)).await
            }
            SessionError::Connect(error) => Err(connect_failure(error)),
            SessionError::Lost(lost) => {
                // A host that sends garbage or goes silent gets only one more try, since each takes long to detect.
                if lost.misbehaved && std::mem::replace(&mut self.misbehaved, true) {
                    return Err(lost_failure(lost));
                }
                // The last try stayed connected for a long time, so this is a new outage with a new deadline.
                if self.last_try.elapsed() > LONGEST_PAUSE * 5 {
                    (self.deadline, self.pause) = (None, FIRST_PAUSE);
                }
                self.wait(lost_failure(lost)).await
            }
            SessionError::Failed(message) => Err(Failure::action(message)),
        }
    }
}

pub(crate) fn lost_failure(lost: Lost) -> Failure {
    Failure::new(FailureKind::Connection, format!("the connection was lost: {lost}"))
}

impl Connections {
    pub(crate) fn tries(&self, control: &Control) -> Tries {
        let control = Control { kill: control.kill.clone(), ..Control::default() };
        Tries {
            timeout: self.reconnect_timeout(),
            control,
            deadline: None,
            pause: FIRST_PAUSE,
            last_try: Instant::now(),
            misbehaved: false,
        }
    }

    /// Waits after a transient failure to connect. A host that the run has logged in to gets the whole reconnect
    /// timeout. Any other host, and a host that already timed out, gets only two quick retries.
    pub(crate) async fn wait_to_connect(
        &self,
        host: HostId,
        tries: &mut Tries,
        failure: Failure,
    ) -> Result<(), Failure> {
        if self.was_contacted(host) && !self.is_given_up(host) {
            tracing::debug!(host = %self.name(host), limit = ?tries.timeout, "waiting to reconnect");
            return tries.wait(failure).await.inspect_err(|_| self.give_up(host));
        }
        let quick = tries.pause <= FIRST_PAUSE * 2 && tries.last_try.elapsed() < QUICK_FAILURE;
        if quick { tries.wait(failure).await } else { Err(failure) }
    }

    /// Opens a lane on `host`, with retries.
    pub(crate) async fn reach(
        &self,
        host: HostId,
        sudo: Option<&str>,
        tries: &mut Tries,
    ) -> Result<LaneHandle, Failure> {
        tries.last_try = Instant::now();
        loop {
            let lane = tokio::select! {
                lane = self.lane(host, sudo) => lane,
                () = until_set(tries.control.kill.clone()) => return Err(super::killed()),
            };
            match lane {
                Ok(lane) => return Ok(lane),
                Err(error) if error.is_transient => {
                    self.wait_to_connect(host, tries, error.failure).await?
                }
                Err(error) => return Err(error.failure),
            }
        }
    }

    /// Runs a request that is safe to repeat, and repeats it after a lost connection.
    pub(crate) async fn probe(
        &self,
        host: HostId,
        sudo: Option<&str>,
        request: &Request,
        control: &Control,
    ) -> Result<CommandResult, Failure> {
        if let Some(simulation) = self.access.simulation() {
            return self.reach_simulated(simulation, host).map(|()| Exit::Code(0).into());
        }
        Ok(self.probe_before(host, sudo, request, None, control).await?.1)
    }

    /// Also queues `next`, and returns the lane on which its reply arrives.
    pub(crate) async fn probe_before(
        &self,
        host: HostId,
        sudo: Option<&str>,
        request: &Request,
        next: Option<&Request>,
        control: &Control,
    ) -> Result<(LaneHandle, CommandResult), Failure> {
        let mut tries = self.tries(control);
        loop {
            let mut handle = self.reach(host, sudo, &mut tries).await?;
            let lost = match handle.lane.run_before(request, next, control.clone()).await {
                Ok(outcome) => return Ok((handle, outcome)),
                Err(_)
                    if control.kill.as_ref().is_some_and(|kill| *kill.borrow())
                        && next.is_some() =>
                {
                    return Err(super::killed());
                }
                Err(lost) => lost,
            };
            drop(handle);
            tries.wait(lost_failure(lost)).await?;
        }
    }
}
