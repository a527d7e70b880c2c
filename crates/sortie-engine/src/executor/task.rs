//! One attempt at one step on one host.

use std::sync::Arc;

use sortie_journal::event::{Failure, Preview, TaskResult, TaskStatus, new};
use sortie_plan::Step;
use sortie_remote::CommandResult;
use sortie_scheduler::{Stop, TaskId};
use sortie_syntax::{Diagnostic, DiagnosticKind};

use super::actions::works_on_the_host;
use super::{Execution, Recovered, Run, TaskHost, Templates, on_change, output};

/// Why an action goes no further.
#[derive(Debug)]
pub(crate) enum Halt {
    Failed(Box<Failure>),
    /// The action succeeded, and its `until` does not hold yet.
    UntilUnmet(Box<Failure>),
    /// The step is not needed, for this reason.
    Skipped(String),
    /// A dry run stops here.
    Withheld(Preview),
    /// The run is stopping, and nothing was sent.
    NotStarted,
}

impl From<Failure> for Halt {
    fn from(failure: Failure) -> Self {
        Self::Failed(Box::new(failure))
    }
}

impl From<Diagnostic> for Halt {
    fn from(diagnostic: Diagnostic) -> Self {
        match diagnostic.kind {
            DiagnosticKind::DecidedAtRunTime => Self::Withheld(Preview::DecidedAtRunTime),
            _ => Failure::from(diagnostic).into(),
        }
    }
}

pub(crate) struct Task {
    pub execution: Arc<Execution>,
    pub id: TaskId,
    pub templates: Templates,
    pub host: TaskHost,
    /// The action fills this in as it goes.
    pub result: TaskResult,
    /// What became of the command that an earlier session, or the step before, sent for this attempt.
    pub recovered: Option<Recovered>,
    /// The steps whose commands may be sent ahead, behind this task's command.
    pub(super) followers: Vec<TaskId>,
    /// The attempt has come to a change that makes handlers due.
    pub(super) is_watched: bool,
    /// Each `on_change` that this attempt has recorded as due, with its record.
    pub(super) made_due: Vec<(TaskId, on_change::RecordFile)>,
}

impl Task {
    pub(super) fn new(execution: Arc<Execution>, id: TaskId) -> Self {
        Self {
            templates: Templates::new(execution.clone(), id.clone()),
            host: TaskHost::new(execution.clone(), id.clone()),
            result: TaskResult::new(TaskStatus::Ok),
            recovered: None,
            followers: Vec::new(),
            is_watched: false,
            made_due: Vec::new(),
            execution,
            id,
        }
    }

    /// Evaluates the step's `delegate`, and then the settings that its commands run with.
    pub(super) async fn resolve_host(&mut self) -> Result<(), Halt> {
        self.host.on = self.templates.delegate().await?.unwrap_or(self.id.host);
        if self.host.on != self.id.host {
            self.execution.connections.mark_delegate(self.host.on);
            self.result.delegate = Some(self.execution.program.inventory.name(self.host.on).into());
        }
        self.host.settings = self.templates.settings(self.host.on).await?;
        Ok(())
    }

    pub fn run(&self) -> &Arc<Run> {
        &self.execution.run
    }

    pub fn step(&self) -> &Step {
        &self.execution.program[self.id.step]
    }

    /// Whether nothing that the task prints may be shown or stored.
    pub fn hides_output(&self) -> bool {
        let action = &self.step().action;
        let asks_a_host = !self.step().guards.is_empty()
            || self.step().busy.is_some()
            || works_on_the_host(action);
        self.step().sensitive || (self.run().hides_all_output && asks_a_host)
    }

    pub fn is_dry_run(&self) -> bool {
        self.run().options.dry_run
    }

    /// Whether this is a dry run that can't tell if a real run would reach the task.
    pub fn is_decided_at_run_time(&self) -> bool {
        self.execution.state(self.id.host).is_decided_at_run_time(&self.execution.graph, &self.id)
    }

    /// Records that the action is about to change the host. A dry run ends here.
    pub async fn change(&mut self, summary: String) -> Result<(), Halt> {
        self.stop_if_interrupted()?;
        Box::pin(on_change::before_change(self)).await?;
        self.result.changed = true;
        self.result.message = Some(summary.as_str().into());
        if self.is_dry_run() {
            return Err(Halt::Withheld(Preview::WouldChange));
        }
        self.execution
            .emit(new::ChangeStarted { task: self.execution.task_ref(&self.id), summary });
        self.commit().await
    }

    /// The first Ctrl-C may have come during the login or a probe, before the task changed anything.
    pub(super) fn stop_if_interrupted(&self) -> Result<(), Halt> {
        let interrupted = *self.execution.stopping.borrow() == Some(Stop::Interrupt);
        if interrupted && !self.result.changed && !self.execution.must_finish(self.id.step) {
            return Err(Halt::NotStarted);
        }
        Ok(())
    }

    /// The journal may be away for long, which the step's `timeout` must not count.
    pub(super) async fn commit(&mut self) -> Result<(), Halt> {
        tracing::debug!("waiting for the journal to commit");
        let began = tokio::time::Instant::now();
        self.run().recorder.commit().await.map_err(|_| Halt::NotStarted)?;
        self.host.excuse_time_since(began);
        Ok(())
    }

    /// Stores a command's output in the result, and fails if the command timed out or was killed.
    pub fn take_output(&mut self, outcome: &CommandResult) -> Result<(), Halt> {
        let has_secrets = !self.run().masker.is_empty();
        output::take_output(&mut self.result, outcome, has_secrets);
        self.host.ensure_exited(outcome)
    }
}
