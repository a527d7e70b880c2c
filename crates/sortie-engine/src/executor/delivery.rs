//! Sends a command exactly once: journalled before it goes, and asked after if its connection or its controller is lost.

use sortie_remote::{Attached, CommandResult, Control, Lost, Reply, Request};
use sortie_scheduler::TaskId;

use super::{Halt, Task, actions, output};
use crate::connections::{LeasedLane, killed, lost_failure};
use crate::event::Receipt;
use crate::event::{Failure, FailureKind, Preview, new};
use crate::host_state::{Queue, Sent};
use crate::spool_record::{to_record, to_spool};

/// How often an idempotent command is started again in one attempt. One that takes its host down would never end.
const MOST_RESTARTS: u32 = 2;

/// What is known of a command that was sent for this attempt before it began.
pub(crate) enum Recovered {
    Finished(CommandResult),
    /// A reboot was asked for, when the host had this boot id.
    Reboot(String),
}

impl Task {
    /// Runs the one command by which an action changes its host. If an earlier session already sent
    /// it, this gives that command's outcome instead, so an action must call it at most once.
    pub async fn execute(&mut self, request: Request) -> Result<CommandResult, Halt> {
        if let Some(Recovered::Finished(outcome)) = self.recovered.take() {
            return Ok(outcome);
        }
        if self.is_dry_run() {
            self.lane().await?;
            return Err(Halt::Withheld(Preview::WouldRun));
        }
        let mut tries = self.execution.hosts.tries(&self.control);
        let mut restarts = 0;
        loop {
            let lost = match self.send(request.clone(), false).await? {
                Ok(Reply::Finished(outcome)) => return Ok(outcome),
                Ok(Reply::Dropped) => return Err(self.dropped_by_host()),
                Err(lost) => lost,
            };
            match self.ask_host(&self.place).await? {
                Attached::Finished(outcome) => return Ok(outcome),
                Attached::NeverStarted => {}
                Attached::Unknown(_) if self.step().idempotent && restarts < MOST_RESTARTS => {
                    restarts += 1
                }
                Attached::Unknown(reason) => return Err(unknown(&reason).into()),
            }
            self.forget(&self.place);
            self.release_followers().await;
            tries.wait(lost_failure(lost)).await?;
            self.hold_locks().await?;
        }
    }

    fn dropped_by_host(&self) -> Halt {
        self.forget(&self.place);
        if self.is_killed() { killed().into() } else { Halt::NotStarted }
    }

    fn is_killed(&self) -> bool {
        self.control.kill.as_ref().is_some_and(|kill| *kill.borrow())
    }

    pub async fn lane(&self) -> Result<LeasedLane, Failure> {
        let hosts = &self.execution.hosts;
        hosts.reach(self.on, self.settings.sudo.as_deref(), &mut hosts.tries(&self.control)).await
    }

    /// Journals `request` and the followers that can be rendered now, sends them, and waits for the first reply.
    pub async fn send(
        &mut self,
        request: Request,
        reboot: bool,
    ) -> Result<Result<Reply, Lost>, Halt> {
        let mut leased = self.lane().await?;
        let mut requests = vec![(
            self.place.clone(),
            Request { timeout: self.time_left().or(request.timeout), ..request },
        )];
        if leased.lane.spool().is_some() {
            requests.extend(self.render_followers().await);
        } else if self.execution.hosts.first_without_spool(self.on) {
            let message = "the host has nowhere to write, so its steps can't be reattached to after a lost connection";
            self.run().recorder.warn(Some(self.execution.hosts.name(self.on)), message);
        }
        for (place, request) in &mut requests {
            let receipt = Receipt {
                id: format!("{:016x}", fastrand::u64(..)),
                spool: leased.lane.spool().map(to_record),
                boot_id: leased.lane.boot_id().filter(|_| reboot).map(str::to_owned),
            };
            request.id = Some(receipt.id.clone());
            let execution = &self.execution;
            execution
                .state(place.host)
                .sent
                .insert(place.clone(), Sent { on: self.on, receipt: receipt.clone() });
            execution.emit(new::CommandSent {
                task: execution.task_ref(place),
                on: execution.hosts.name(self.on),
                receipt,
            });
        }
        let committed = self.commit().await.and_then(|()| self.heed_interrupt());
        if committed.is_err() || self.is_killed() {
            requests.iter().for_each(|(place, _)| self.forget(place));
            return Err(committed.err().unwrap_or_else(|| killed().into()));
        }
        for (_, request) in &requests {
            leased.lane.send(request).await;
        }
        let places = requests.into_iter().map(|(place, _)| place).collect();
        Ok(self.receive(Queue { lane: leased, places }, self.watched()).await)
    }

    async fn render_followers(&self) -> Vec<(TaskId, Request)> {
        let mut requests = Vec::new();
        for place in &self.followers {
            if self.is_recalled() || self.execution.state(place.host).sent.contains_key(place) {
                break;
            }
            // One that can't be rendered now says why when its turn comes.
            let mut follower = Task::new(self.execution.clone(), place.clone());
            follower.site.early = true;
            let ready = follower.resolve_settings().await.is_ok()
                && follower.settings.sudo == self.settings.sudo;
            match Box::pin(actions::prepare_ahead(&mut follower)).await {
                Some(request) if ready && self.on == place.host => {
                    requests.push((place.clone(), request))
                }
                _ => break,
            }
        }
        requests
    }

    pub(super) fn is_recalled(&self) -> bool {
        self.control.drop_queued.as_ref().is_some_and(|recalled| *recalled.borrow())
    }

    /// Reads the reply for the head of `queue`, and keeps the rest for the steps that follow.
    async fn receive(&self, mut queue: Queue, control: Control) -> Result<Reply, Lost> {
        let reply = queue.lane.lane.receive(control).await?;
        queue.places.pop_front();
        if !queue.places.is_empty() {
            self.execution.state(self.place.host).queue = Some(queue);
        }
        Ok(reply)
    }

    /// The task's control, with its output followed if the run wants that.
    fn watched(&self) -> Control {
        let output = if self.step().sensitive {
            None
        } else {
            output::follow(self.run(), self.execution.task_ref(&self.place))
        };
        Control { output, ..self.control.clone() }
    }

    /// Finds out what became of the command that was sent for `place`, from its lane or else from the host's spool.
    pub async fn ask_host(&self, place: &TaskId) -> Result<Attached, Failure> {
        let (sent, queue) = {
            let mut state = self.execution.state(place.host);
            (
                state.sent.get(place).cloned(),
                state.queue.take_if(|queue| queue.places.front() == Some(place)),
            )
        };
        let Some(Sent { on, receipt }) = sent else { return Ok(Attached::NeverStarted) };
        let control = if *place == self.place { self.watched() } else { self.control.clone() };
        if let Some(queue) = queue {
            match self.receive(queue, control.clone()).await {
                Ok(Reply::Finished(outcome)) => return Ok(Attached::Finished(outcome)),
                Ok(Reply::Dropped) => return Ok(Attached::NeverStarted),
                Err(_) => {}
            }
        }
        let Some(spool) = &receipt.spool.as_ref().map(to_spool) else {
            return Ok(Attached::Unknown(
                "its connection was lost, and the host had nowhere to keep its result".into(),
            ));
        };
        let hosts = &self.execution.hosts;
        let mut tries = hosts.tries(&self.control);
        let unanswered = |failure: Failure| unknown(&failure.message).at_stage(failure.stage);
        loop {
            let error = match hosts
                .lease(on)
                .await
                .map_err(unanswered)?
                .session
                .attach(spool, &receipt.id, control.clone())
                .await
            {
                Ok(attached) => {
                    hosts.note_contact(on);
                    return Ok(attached);
                }
                Err(error) => error,
            };
            tries.after(error).await.inspect_err(|_| hosts.give_up(on)).map_err(unanswered)?;
        }
    }

    /// Takes up the command that was sent for this attempt before it began, if there is one.
    pub(super) async fn recover(&mut self) -> Result<(), Halt> {
        let Some(sent) = self.execution.state(self.place.host).sent.get(&self.place).cloned()
        else {
            return Ok(());
        };
        if let Some(boot_id) = sent.receipt.boot_id {
            self.recovered = Some(Recovered::Reboot(boot_id));
            return Ok(());
        }
        match self.ask_host(&self.place).await? {
            Attached::Finished(outcome) => self.recovered = Some(Recovered::Finished(outcome)),
            Attached::Unknown(reason) if !self.step().idempotent && !self.run().rerun_unknown => {
                return Err(unknown(&reason).into());
            }
            Attached::NeverStarted | Attached::Unknown(_) => {
                self.forget(&self.place);
                self.release_followers().await;
            }
        }
        Ok(())
    }

    /// After a step that did not succeed: records that those queued behind it never started.
    /// One that the host can't vouch for stays in the journal as sent.
    pub(super) async fn release_followers(&self) {
        for place in &self.followers {
            if !self.execution.state(place.host).sent.contains_key(place) {
                continue;
            }
            match self.ask_host(place).await {
                Ok(Attached::NeverStarted) => self.forget(place),
                Ok(Attached::Finished(_) | Attached::Unknown(_)) => {}
                Err(_) => break,
            }
        }
    }

    /// Records that the command sent for `place` need not be asked after again.
    pub fn forget(&self, place: &TaskId) {
        if self.execution.state(place.host).sent.remove(place).is_some() {
            self.execution.emit(new::CommandDropped { task: self.execution.task_ref(place) });
        }
    }
}

pub(super) fn unknown(reason: &str) -> Failure {
    Failure::new(FailureKind::Unknown, format!("nobody knows how the command ended: {reason}"))
        .help("`sortie resume` asks the host again; look at the host, and add --rerun-unknown if the step should run again")
}
