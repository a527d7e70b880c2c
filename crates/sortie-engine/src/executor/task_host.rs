//! The host that a task's commands run on, and the settings, deadline and kill switch that they run under.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::{MappedMutexGuard, MutexGuard};
use sortie_journal::event::{Failure, FailureKind};
use sortie_plan::HostId;
use sortie_remote::{CommandResult, Control, Executable, Exit, Request, until_set};
use sortie_scheduler::TaskId;
use tokio::time::Instant;

use super::{Execution, Halt, Settings, locks};
use crate::connections::{LaneHandle, describe_exit, killed};
use crate::host_state::PackageLists;

const DEFAULT_MAX_OUTPUT: usize = 1 << 20;

pub(crate) struct TaskHost {
    pub execution: Arc<Execution>,
    pub id: TaskId,
    /// The task's own host, or that host's delegate.
    pub on: HostId,
    pub settings: Settings,
    pub control: Control,
    pub deadline: Option<Instant>,
}

impl TaskHost {
    pub fn new(execution: Arc<Execution>, id: TaskId) -> Self {
        let (settings, control, deadline) = Default::default();
        Self { on: id.host, execution, id, settings, control, deadline }
    }

    pub fn is_killed(&self) -> bool {
        self.control.kill.as_ref().is_some_and(|kill| *kill.borrow())
    }

    pub async fn lane(&self) -> Result<LaneHandle, Failure> {
        let hosts = &self.execution.connections;
        hosts.reach(self.on, self.settings.sudo.as_deref(), &mut hosts.tries(&self.control)).await
    }

    /// Whether the scheduler has called back the steps that were sent ahead.
    pub fn is_recalled(&self) -> bool {
        self.control.drop_queued.as_ref().is_some_and(|recalled| *recalled.borrow())
    }

    /// Makes a request for `program`, with the step's `env`, `cwd`, `max_output`, remaining timeout and locks.
    pub fn request(&self, program: Executable) -> Request {
        Request {
            env: self.settings.env.clone(),
            cwd: self.settings.cwd.clone(),
            max_output: self.settings.max_output.unwrap_or(DEFAULT_MAX_OUTPUT),
            timeout: self.time_left(),
            locks: locks::claims(self),
            ..Request::new(program)
        }
    }

    /// Makes a request for a script that the plan's author wrote, in the step's `shell`.
    pub fn user_script(&self, text: String) -> Request {
        self.request(Executable::Script {
            shell: self.settings.shell.clone().unwrap_or_else(|| "sh".to_owned()),
            text,
        })
    }

    /// Makes a request for one of sortie's own scripts. It always runs in `sh`, and a small `max_output` does not
    /// apply.
    pub fn script(&self, text: String) -> Request {
        let request = self.request(Executable::Script { shell: "sh".to_owned(), text });
        Request { max_output: request.max_output.max(DEFAULT_MAX_OUTPUT), ..request }
    }

    /// The same, for a script that can be an [`Executable::Subshell`].
    pub fn subshell(&self, text: String) -> Request {
        Request { program: Executable::Subshell(text), ..self.script(String::new()) }
    }

    /// Runs a request that changes nothing, so it is sent in a dry run too, and again after a lost connection. A
    /// timeout or a kill is an error. The caller checks the exit code.
    pub async fn probe(&self, request: &Request) -> Result<CommandResult, Halt> {
        let outcome = self.probe_with(request, &self.control).await?;
        self.ensure_exited(&outcome)?;
        Ok(outcome)
    }

    /// Runs a probe under another `control` than the task's, and leaves the whole result to the caller.
    pub async fn probe_with(
        &self,
        request: &Request,
        control: &Control,
    ) -> Result<CommandResult, Failure> {
        self.execution
            .connections
            .probe(self.on, self.settings.sudo.as_deref(), request, control)
            .await
    }

    pub fn ensure_exited(&self, outcome: &CommandResult) -> Result<(), Halt> {
        if outcome.survivors {
            let message = format!(
                "the command {}, but some of its processes could not be ended",
                describe_exit(outcome.exit)
            );
            return Err(Failure::new(FailureKind::Unknown, message)
                .help("end them on the host, then resume with --rerun-unknown")
                .into());
        }
        match outcome.exit {
            Exit::Code(_) | Exit::Signal(_) => Ok(()),
            Exit::TimedOut => Err(self.timed_out("it was still running")),
            Exit::Killed => Err(killed().into()),
        }
    }

    pub fn time_left(&self) -> Option<Duration> {
        // This is never zero, since a host's `sleep` would then not wait at all.
        self.deadline.map(|deadline| {
            deadline.saturating_duration_since(Instant::now()).max(Duration::from_millis(1))
        })
    }

    /// Moves the deadline, since the task has been waiting on behalf of later steps.
    pub fn excuse_time_since(&mut self, then: Instant) {
        self.deadline = self.deadline.and_then(|deadline| deadline.checked_add(then.elapsed()));
    }

    /// `state` says what the step was waiting for.
    pub fn timed_out(&self, state: &str) -> Halt {
        let timeout = sortie_plan::format_duration(
            self.execution.program[self.id.step].timeout.unwrap_or_default(),
        );
        Failure::new(FailureKind::Timeout, format!("timed out after {timeout}: {state}")).into()
    }

    /// Waits for `work`, unless the step is killed or times out first. `state` says what was still awaited.
    pub async fn bounded<T>(&self, state: &str, work: impl Future<Output = T>) -> Result<T, Halt> {
        let expired = async {
            match self.deadline {
                Some(deadline) => tokio::time::sleep_until(deadline).await,
                None => std::future::pending().await,
            }
        };
        tokio::select! {
            done = work => Ok(done),
            () = until_set(self.control.kill.clone()) => Err(killed().into()),
            () = expired => Err(self.timed_out(state)),
        }
    }

    pub fn package_lists(&self) -> MappedMutexGuard<'_, PackageLists> {
        MutexGuard::map(self.execution.state(self.on), |state| &mut state.package_lists)
    }

    pub fn is_overdue(&self) -> bool {
        self.deadline.is_some_and(|deadline| deadline <= Instant::now())
    }
}
