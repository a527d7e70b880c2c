//! The host that a task's commands run on, and the settings, deadline and kill switch that they run under.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::{MappedMutexGuard, MutexGuard};
use sortie_plan::HostId;
use sortie_remote::{CommandResult, Control, Exit, Program, Request, until_set};
use sortie_scheduler::TaskId;
use tokio::time::Instant;

use super::{Execution, Halt, Settings, locks};
use crate::connections::{LeasedLane, ending, killed};
use crate::event::{Failure, FailureKind};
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

    pub async fn lane(&self) -> Result<LeasedLane, Failure> {
        let hosts = &self.execution.hosts;
        hosts.reach(self.on, self.settings.sudo.as_deref(), &mut hosts.tries(&self.control)).await
    }

    /// Whether the scheduler has called back the steps that were sent ahead.
    pub fn is_recalled(&self) -> bool {
        self.control.drop_queued.as_ref().is_some_and(|recalled| *recalled.borrow())
    }

    /// `program` with the step's `env`, `cwd` and `max_output`, what is left of its timeout, and its locks on that host.
    pub fn request(&self, program: Program) -> Request {
        Request {
            env: self.settings.env.clone(),
            cwd: self.settings.cwd.clone(),
            max_output: self.settings.max_output.unwrap_or(DEFAULT_MAX_OUTPUT),
            timeout: self.time_left(),
            locks: locks::claims(self),
            ..Request::new(program)
        }
    }

    /// A script that the plan's author wrote, for the step's `shell`.
    pub fn user_script(&self, text: String) -> Request {
        self.request(Program::Script {
            shell: self.settings.shell.clone().unwrap_or_else(|| "sh".to_owned()),
            text,
        })
    }

    /// A script of ours: always for `sh`, and with room for its output whatever `max_output` says.
    pub fn script(&self, text: String) -> Request {
        let request = self.request(Program::Script { shell: "sh".to_owned(), text });
        Request { max_output: request.max_output.max(DEFAULT_MAX_OUTPUT), ..request }
    }

    /// Runs something that changes nothing, so that it is sent in a dry run too, and again after a cut.
    /// A timeout or a kill is an error; the exit code is the caller's to judge.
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
        self.execution.hosts.probe(self.on, self.settings.sudo.as_deref(), request, control).await
    }

    pub fn ensure_exited(&self, outcome: &CommandResult) -> Result<(), Halt> {
        if outcome.survivors {
            let message = format!(
                "the command {}, but some of its processes could not be ended",
                ending(outcome.exit)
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
        // Never zero, which a host's `sleep` would take for no time at all.
        self.deadline.map(|deadline| {
            deadline.saturating_duration_since(Instant::now()).max(Duration::from_millis(1))
        })
    }

    /// `state` says how things stood.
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
