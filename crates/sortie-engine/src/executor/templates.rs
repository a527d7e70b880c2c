//! Evaluates one task's templates, and the settings that it inherits from its groups.

use std::sync::Arc;

use sortie_journal::event::TaskResult;
use sortie_plan::{
    Contexts, Graph, HostId, Item, MarkedValues, Optional, PathGuard, Site, StepId, Sudo,
};
use sortie_scheduler::TaskId;
use sortie_syntax::{Diagnostic, Expr, Text, Value};

use super::{Execution, Halt, live};
use crate::connections::FactParts;

/// The evaluated settings that a step has or inherits from its groups.
#[derive(Clone, Debug, Default)]
pub(crate) struct Settings {
    pub sudo: Option<String>,
    /// What `sudo` is written as. The user that it stands for may differ by host.
    pub asked_sudo: Option<Sudo>,
    pub env: Vec<(String, String)>,
    pub cwd: Option<String>,
    /// The nearest `cwd` as it is written, even if it evaluates to none, with the path guard of its step.
    pub cwd_template: Option<Arc<(Text, PathGuard)>>,
    pub shell: Option<String>,
    pub max_output: Option<usize>,
    pub diff: Option<bool>,
    /// If this step includes a plan with its own inventory, that plan's steps use this path guard.
    pub included_by: Option<Arc<PathGuard>>,
}

/// The step that sets a key, the key as written there, and its value.
type Inherited<'a, T> = (StepId, &'a T, <T as Optional>::Output);

pub(crate) struct Templates {
    pub execution: Arc<Execution>,
    pub id: TaskId,
    pub site: Site,
    /// These two are the run's own, except in a guess about a later step.
    pub contexts: Contexts,
    pub marked: Arc<MarkedValues>,
}

impl Templates {
    pub fn new(execution: Arc<Execution>, id: TaskId) -> Self {
        let (contexts, marked) = (execution.contexts.clone(), execution.marked.clone());
        Self { site: site(&execution, &id), execution, id, contexts, marked }
    }

    /// Evaluates the step's templates, gathering facts if they turn out to be read.
    pub async fn eval<T>(
        &self,
        evaluate: impl Fn(&Value) -> Result<T, Diagnostic>,
    ) -> Result<T, Halt> {
        self.with_facts(|| evaluate(&self.contexts.at(self.site.clone()))).await
    }

    /// Evaluates a condition that may read `result`.
    pub async fn holds(&self, condition: &Expr, result: &TaskResult) -> Result<bool, Halt> {
        let site = Site { result: Some(live::result_value(result)), ..self.site.clone() };
        self.with_facts(|| condition.holds(&self.contexts.at(site.clone()))).await
    }

    pub async fn with_facts<T>(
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

    /// Gathers the facts whose absence caused `error`. Any other error is returned.
    pub async fn gather_missing_facts(&self, error: Diagnostic) -> Result<(), Halt> {
        let (host, missing) = FactParts::wanted_by(&error).ok_or(error)?;
        let Execution { program, connections, contexts, .. } = &*self.execution;
        let user = |sudo: Sudo, host| sudo.user(&program.inventory, host).ok()?;
        if FactParts::PUPPET.contains(missing) && !missing.is_empty() {
            let sudo = self.inherited(|settings| &settings.sudo).ok().flatten();
            let sudo = sudo.and_then(|(.., sudo)| user(sudo, host));
            return Ok(Box::pin(connections.gather_facts(host, missing, sudo.as_deref())).await?);
        }
        let names = program.ansible_facts(self.id.step);
        let parts = names
            .iter()
            .map(|name| FactParts::of_ansible_fact(name))
            .fold(missing, FactParts::union);
        // Ansible gathers facts as the user that the whole play becomes.
        let sudo = |host| {
            let written = program[Graph::ROOT].settings.sudo.as_ref()?;
            user(written.get(&contexts.at(Site::new(Graph::ROOT, host))).ok()?, host)
        };
        match host == self.id.host {
            true => Box::pin(connections.gather_facts(host, parts, sudo(host).as_deref())).await?,
            false => {
                Box::pin(connections.gather_facts_of_other(host, &program.hosts, parts, sudo))
                    .await?
            }
        }
        Ok(())
    }

    /// Evaluates a key on the nearest step that sets it: this step, or an enclosing group.
    fn inherited<T: Optional>(
        &self,
        key: impl Fn(&sortie_plan::Settings) -> &Option<T>,
    ) -> Result<Option<Inherited<'_, T>>, Diagnostic> {
        let program = &self.execution.program;
        for step in program.graph.lineage(self.id.step) {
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
        if step == self.id.step {
            return self.site.clone();
        }
        let group = self.id.enclosing(&self.execution.graph, step);
        let items = self.site.items.iter().take(group.items.len()).cloned().collect();
        Site { items, ..site(&self.execution, &group) }
    }

    fn context_of(&self, step: StepId) -> Value {
        self.contexts.at(self.site_of(step))
    }

    /// Returns the guard for the paths written on `step`, which is this step or an enclosing group.
    pub fn path_guard(&self, step: StepId) -> PathGuard {
        PathGuard {
            contexts: self.contexts.clone(),
            marked: self.marked.clone(),
            site: self.site_of(step),
            caller: self.execution.inherited.included_by.clone(),
        }
    }

    /// The host that the step's `delegate` names, if it has one.
    pub async fn delegate(&self) -> Result<Option<HostId>, Halt> {
        self.with_facts(|| self.evaluate_delegate()).await
    }

    pub fn evaluate_delegate(&self) -> Result<Option<HostId>, Diagnostic> {
        let found = self.inherited(|settings| &settings.delegate)?;
        found.map(|(_, written, to)| self.contexts.delegate(&to, written.span())).transpose()
    }

    /// The settings for commands that run on the host `on`.
    pub async fn settings(&self, on: HostId) -> Result<Settings, Halt> {
        self.with_facts(|| self.evaluate_settings(on)).await
    }

    pub fn evaluate_settings(&self, on: HostId) -> Result<Settings, Diagnostic> {
        let program = &self.execution.program;
        let lineage = || program.graph.lineage(self.id.step);
        let sudo = self.inherited(|settings| &settings.sudo)?;
        let mut env = Vec::new();
        for step in lineage() {
            if let Some(written) = &program[step].settings.env
                && let Some(own) = written.if_set(&self.context_of(step))?
            {
                // An outer group's variables go first, so that the inner variables win.
                env.splice(..0, own.0);
            }
        }
        let outer = self.execution.inherited.clone();
        let cwd = self.inherited(|settings| &settings.cwd)?;
        let cwd_template = lineage().find_map(|step| {
            Some(Arc::new((program[step].settings.cwd.clone()?, self.path_guard(step))))
        });
        let shell = self.inherited(|settings| &settings.shell)?;
        let includes =
            matches!(program[self.id.step].action, sortie_plan::Action::PlanWithInventory { .. });
        let max_output = lineage().find_map(|step| program[step].settings.max_output);
        let asked_sudo = sudo.map(|(.., sudo)| sudo).or(outer.asked_sudo);
        let user =
            asked_sudo.as_ref().filter(|_| !includes).map(|sudo| sudo.user(&program.inventory, on));
        Ok(Settings {
            sudo: user.transpose()?.flatten(),
            asked_sudo,
            env: [outer.env, env].concat(),
            cwd: cwd.map(|(.., cwd)| cwd).or(outer.cwd),
            cwd_template: cwd_template.or(outer.cwd_template),
            shell: shell.map(|(.., shell)| shell).or(outer.shell),
            max_output: max_output.or(outer.max_output),
            diff: lineage().find_map(|step| program[step].settings.diff).or(outer.diff),
            included_by: includes.then(|| Arc::new(self.path_guard(self.id.step))),
        })
    }
}

/// Returns the context for a task's templates: its items and, in a handler, its group's failure.
pub(super) fn site(execution: &Execution, task_id: &TaskId) -> Site {
    let graph = &execution.graph;
    let state = execution.state(task_id.host);
    let mut loops: Vec<_> =
        graph.lineage(task_id.step).filter(|&step| graph[step].foreach.is_some()).collect();
    loops.reverse();
    let items = loops.into_iter().zip(&task_id.items).enumerate().map(|(depth, (step, &index))| {
        let whole = TaskId { host: task_id.host, step, items: task_id.items[..depth].to_vec() };
        let value = state.items.get(&whole).and_then(|items| items.get(index as usize));
        Item { index, value: value.cloned().unwrap_or(Value::UNDEFINED) }
    });
    let group = execution
        .enclosing_handler(task_id.step)
        .and_then(|handler| graph[handler].parent)
        .map(|group| task_id.enclosing(graph, group));
    let failure = group.and_then(|group| state.cut_short_by.get(&group)).map(|failed| {
        let message = execution.reason_for_handlers(&state, failed);
        Value::from_pairs([
            ("step", Value::from(execution.program[failed.step].key.as_str())),
            ("message", message.into()),
        ])
    });
    Site { items: items.collect(), failure, ..Site::new(task_id.step, task_id.host) }
}
