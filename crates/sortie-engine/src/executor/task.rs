//! One attempt at one step on one host: all that an action may use.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::{MappedMutexGuard, MutexGuard};
use sortie_plan::{DECIDED_AT_RUN_TIME, HostId, Optional, PathGuard, Site, Step, StepId, Sudo};
use sortie_remote::{CommandResult, Control, Exit, Program, Request, until_set};
use sortie_scheduler::{Stop, TaskId};
use sortie_syntax::{Diagnostic, Text, Value};
use tokio::time::Instant;

use super::{Execution, Recovered, Run, live, output};
use crate::connections::{FactParts, ending, killed};
use crate::event::{Failure, FailureKind, Preview, TaskResult, TaskStatus, new};
use crate::host_state::PackageLists;

const DEFAULT_MAX_OUTPUT: usize = 1 << 20;

/// Why an action goes no further.
#[derive(Debug)]
pub(crate) enum Halt {
    Failed(Box<Failure>),
    /// A guard said so, for this reason.
    Skipped(String),
    /// A dry run got as far as it may.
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
        match diagnostic.code.as_str() {
            DECIDED_AT_RUN_TIME => Self::Withheld(Preview::DecidedAtRunTime),
            _ => Failure::from(diagnostic).into(),
        }
    }
}

/// What a step inherits from its groups, evaluated.
#[derive(Clone, Debug, Default)]
pub(crate) struct Settings {
    pub sudo: Option<String>,
    env: Vec<(String, String)>,
    cwd: Option<String>,
    /// The nearest `cwd` as written, also if it is none, and the guard of the step that has it.
    pub cwd_template: Option<Arc<(Text, PathGuard)>>,
    shell: Option<String>,
    max_output: Option<usize>,
    pub diff: Option<bool>,
    /// For the steps of the plan that this step runs on an inventory of its own.
    included_by: Option<Arc<PathGuard>>,
}

/// The step that sets a key, the key as written there, and its value.
type Inherited<'a, T> = (StepId, &'a T, <T as Optional>::Output);

pub(crate) struct Task {
    pub execution: Arc<Execution>,
    pub place: TaskId,
    /// Where its commands run: its host, or that host's delegate.
    pub on: HostId,
    pub settings: Settings,
    /// The action fills this in as it goes.
    pub result: TaskResult,
    /// What became of the command that an earlier session, or the step before, sent for this attempt.
    pub recovered: Option<Recovered>,
    pub(super) site: Site,
    pub(super) control: Control,
    pub(super) deadline: Option<Instant>,
    /// The steps that may be queued behind this one.
    pub(super) followers: Vec<TaskId>,
}

impl Task {
    pub(super) fn new(execution: Arc<Execution>, place: TaskId) -> Self {
        Self {
            site: execution.site(&place),
            on: place.host,
            settings: Settings::default(),
            result: TaskResult::new(TaskStatus::Ok),
            recovered: None,
            control: Control::default(),
            deadline: None,
            followers: Vec::new(),
            execution,
            place,
        }
    }

    pub fn run(&self) -> &Arc<Run> {
        &self.execution.run
    }

    pub fn step(&self) -> &Step {
        &self.execution.program[self.place.step]
    }

    pub fn is_dry_run(&self) -> bool {
        self.run().options.dry_run
    }

    /// In a dry run: only a real run can tell whether this task would be reached.
    pub fn is_undecided(&self) -> bool {
        self.execution.state(self.place.host).is_undecided(&self.execution.graph, &self.place)
    }

    /// Those of the host that its commands run on.
    pub fn package_lists(&self) -> MappedMutexGuard<'_, PackageLists> {
        MutexGuard::map(self.execution.state(self.on), |state| &mut state.package_lists)
    }

    pub fn is_overdue(&self) -> bool {
        self.deadline.is_some_and(|deadline| deadline <= Instant::now())
    }

    /// What earlier sessions recorded inside the plan that this task includes.
    pub fn take_included_events(&self) -> Vec<crate::Event> {
        self.execution.state(self.place.host).included.remove(&self.place).unwrap_or_default()
    }

    /// Evaluates the step's templates, gathering facts if they turn out to be read.
    pub async fn eval<T>(
        &self,
        evaluate: impl Fn(&Value) -> Result<T, Diagnostic>,
    ) -> Result<T, Halt> {
        self.with_facts(|| evaluate(&self.execution.contexts.at(self.site.clone()))).await
    }

    /// The same, with `result` as it stands.
    pub async fn judge<T>(
        &self,
        evaluate: impl Fn(&Value) -> Result<T, Diagnostic>,
    ) -> Result<T, Halt> {
        let site = Site { result: Some(live::result_value(&self.result)), ..self.site.clone() };
        self.with_facts(|| evaluate(&self.execution.contexts.at(site.clone()))).await
    }

    pub(super) async fn with_facts<T>(
        &self,
        evaluate: impl Fn() -> Result<T, Diagnostic>,
    ) -> Result<T, Halt> {
        loop {
            match evaluate() {
                Ok(value) => return Ok(value),
                Err(error) => self.gather_missing_facts(error).await?,
            }
        }
    }

    /// Gathers the facts that a template failed for lack of. Any other error is returned.
    pub async fn gather_missing_facts(&self, error: Diagnostic) -> Result<(), Halt> {
        let parts = FactParts::wanted_by(&error).ok_or(error)?;
        let sudo = self.inherited(|settings| &settings.sudo).ok().flatten();
        let sudo = sudo.and_then(|(.., sudo)| user(sudo));
        Box::pin(self.execution.hosts.gather_facts(self.place.host, parts, sudo.as_deref()))
            .await?;
        Ok(())
    }

    /// A key from the nearest step that sets it: this one, or a group around it.
    fn inherited<T: Optional>(
        &self,
        key: impl Fn(&sortie_plan::Settings) -> &Option<T>,
    ) -> Result<Option<Inherited<'_, T>>, Diagnostic> {
        let program = &self.execution.program;
        for step in program.graph.lineage(self.place.step) {
            if let Some(written) = key(&program[step].settings)
                && let Some(value) = written.if_set(&self.context_of(step))?
            {
                return Ok(Some((step, written, value)));
            }
        }
        Ok(None)
    }

    /// A group's templates see its own file and its own items.
    fn site_of(&self, step: StepId) -> Site {
        if step == self.place.step {
            return self.site.clone();
        }
        self.execution.site(&crate::task_ids::enclosing(&self.execution.graph, &self.place, step))
    }

    fn context_of(&self, step: StepId) -> Value {
        self.execution.contexts.at(self.site_of(step))
    }

    /// For the paths that are written on `step`, which is this one or a group around it.
    pub fn path_guard(&self, step: StepId) -> PathGuard {
        PathGuard {
            contexts: self.execution.contexts.clone(),
            marked: self.execution.marked.clone(),
            site: self.site_of(step),
            caller: self.execution.inherited.included_by.clone(),
        }
    }

    pub(super) async fn resolve_delegate(&mut self) -> Result<(), Halt> {
        let contexts = &self.execution.contexts;
        let find = || match self.inherited(|settings| &settings.delegate)? {
            Some((_, written, selector)) => contexts.delegate(&selector, written.span()),
            None => Ok(self.on),
        };
        let on = self.with_facts(find).await?;
        if on != self.place.host {
            self.execution.hosts.note_delegate(on);
            self.result.delegate = Some(self.execution.program.inventory.name(on).into());
        }
        self.on = on;
        Ok(())
    }

    pub(super) async fn resolve_settings(&mut self) -> Result<(), Halt> {
        self.settings = self.with_facts(|| self.evaluate_settings()).await?;
        Ok(())
    }

    fn evaluate_settings(&self) -> Result<Settings, Diagnostic> {
        let program = &self.execution.program;
        let lineage = || program.graph.lineage(self.place.step);
        let sudo = self.inherited(|settings| &settings.sudo)?;
        let mut env = Vec::new();
        for step in lineage() {
            if let Some(written) = &program[step].settings.env
                && let Some(own) = written.if_set(&self.context_of(step))?
            {
                // An outer group's variables go first, so that an inner one's win.
                env.splice(..0, own.0);
            }
        }
        let outer = self.execution.inherited.clone();
        let cwd = self.inherited(|settings| &settings.cwd)?;
        let cwd_template = lineage().find_map(|step| {
            Some(Arc::new((program[step].settings.cwd.clone()?, self.path_guard(step))))
        });
        let shell = self.inherited(|settings| &settings.shell)?;
        let includes = matches!(self.step().action, sortie_plan::Action::PlanOn { .. });
        let max_output = lineage().find_map(|step| program[step].settings.max_output);
        Ok(Settings {
            sudo: sudo.map_or(outer.sudo, |(.., sudo)| user(sudo)),
            env: [outer.env, env].concat(),
            cwd: cwd.map(|(.., cwd)| cwd).or(outer.cwd),
            cwd_template: cwd_template.or(outer.cwd_template),
            shell: shell.map(|(.., shell)| shell).or(outer.shell),
            max_output: max_output.or(outer.max_output),
            diff: lineage().find_map(|step| program[step].settings.diff).or(outer.diff),
            included_by: includes.then(|| Arc::new(self.path_guard(self.place.step))),
        })
    }

    /// `program` with the step's `env`, `cwd` and `max_output`, what is left of its timeout, and its locks on that host.
    pub fn request(&self, program: Program) -> Request {
        Request {
            env: self.settings.env.clone(),
            cwd: self.settings.cwd.clone(),
            max_output: self.settings.max_output.unwrap_or(DEFAULT_MAX_OUTPUT),
            timeout: self.time_left(),
            locks: self.lock_claims(),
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
        let outcome = self
            .execution
            .hosts
            .probe(self.on, self.settings.sudo.as_deref(), request, &self.control)
            .await?;
        self.ensure_exited(&outcome)?;
        Ok(outcome)
    }

    /// Says that the action is about to change the host. A dry run ends here.
    pub async fn change(&mut self, summary: String) -> Result<(), Halt> {
        self.heed_interrupt()?;
        self.result.changed = true;
        self.result.message = Some(summary.as_str().into());
        if self.is_dry_run() {
            return Err(Halt::Withheld(Preview::WouldChange));
        }
        self.execution
            .emit(new::ChangeStarted { task: self.execution.task_ref(&self.place), summary });
        self.commit().await
    }

    /// The first Ctrl-C may have come while the task was logging in or looking, before it changed anything.
    pub(super) fn heed_interrupt(&self) -> Result<(), Halt> {
        let interrupted = *self.execution.stopping.borrow() == Some(Stop::Interrupt);
        if interrupted && !self.result.changed && !self.execution.must_finish(self.place.step) {
            return Err(Halt::NotStarted);
        }
        Ok(())
    }

    pub(super) async fn commit(&self) -> Result<(), Halt> {
        tracing::debug!("waiting for the journal to commit");
        self.run().recorder.commit().await.map_err(|_| Halt::NotStarted)
    }

    /// Makes a command's output the task's, and fails if it timed out or was killed.
    pub fn absorb(&mut self, outcome: &CommandResult) -> Result<(), Halt> {
        let has_secrets = !self.run().masker.is_empty();
        output::absorb(&mut self.result, outcome, has_secrets);
        self.ensure_exited(outcome)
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
        let timeout = sortie_plan::format_duration(self.step().timeout.unwrap_or_default());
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

    /// For a transfer, which reaches the session by itself.
    pub fn control(&self) -> Control {
        self.control.clone()
    }
}

fn user(sudo: Sudo) -> Option<String> {
    match sudo {
        Sudo::No => None,
        Sudo::User(user) => Some(user),
    }
}
