//! Does what the scheduler decides.
//!
//! A [`Run`] has one [`Execution`] for its plan, and one more for each plan that it includes with an
//! inventory of its own. `dispatch` feeds the scheduler; each effect that takes time becomes a [`Task`].

mod actions;
mod attempt;
mod debug_log;
mod delivery;
mod dispatch;
mod erasure;
mod guards;
mod live;
mod locks;
mod look_ahead;
mod on_change;
mod once;
mod output;
mod pipelines;
mod queries;
mod reporting;
mod run;
mod task;
mod task_host;
mod templates;
mod transfer;

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use parking_lot::{Mutex, MutexGuard};
use sortie_plan::{Contexts, Graph, HostId, MarkedValues, Program, Section, StepId};
use sortie_scheduler::{History, Key, Stop, TaskId};
use sortie_syntax::Expr;
use tokio::sync::watch;

pub(crate) use actions::Files;
use delivery::Recovered;
pub use output::LiveOutput;
use pipelines::check_pipelines;
use reporting::HostOutcomes;
use task::{Halt, Task};

use crate::connections::Connections;
use crate::host_state::HostState;
use crate::prepare::UnreachableHosts;
use crate::resume::ResumeState;
use crate::translation::Translator;
use live::RunValues;
pub(crate) use run::Run;
use sortie_journal::event::{EventKind, RunStatus, TaskRef, new};
use sortie_journal::report::RunReport;
use sortie_project::secrets::Secrets;
use task_host::TaskHost;
use templates::{Settings, Templates};

/// One compiled plan, running on its hosts.
pub(crate) struct Execution {
    pub run: Arc<Run>,
    pub program: Arc<Program>,
    pub connections: Arc<Connections>,
    pub contexts: Contexts,
    marked: Arc<MarkedValues>,
    /// The task that included this plan, if it is not the run's own.
    pub caller: Option<Arc<TaskRef>>,
    /// What the plan inherits from that task.
    inherited: Settings,
    /// The program's graph, in which each plan with outputs is marked, so that the scheduler asks for them.
    graph: Arc<Graph>,
    guesses: look_ahead::Guesses,
    on_change: on_change::Ledger,
    translator: Translator,
    values: Arc<RunValues>,
    /// The strongest stop that the scheduler's current pass has been given.
    stopping: watch::Sender<Option<Stop>>,
    /// The hashes of the values of `per` expressions, numbered for the scheduler.
    per_keys: Mutex<HashMap<u64, Key>>,
}

impl Execution {
    pub(crate) fn new(
        run: Arc<Run>,
        program: Arc<Program>,
        connections: Connections,
        secrets: Secrets,
        included_by: Option<&Task>,
    ) -> Arc<Self> {
        let caller = included_by.map(|task| Arc::new(task.execution.task_ref(&task.id)));
        let inherited = included_by.map(|task| task.host.settings.clone()).unwrap_or_default();
        let connections = Arc::new(connections);
        let mut graph = Graph::clone(&program.graph);
        for scope in program.scopes.iter().filter(|scope| !scope.outputs.is_empty()) {
            if let Some(group) = &mut graph[scope.root].group {
                group.outputs = true;
            }
        }
        let translator = Translator::new(&program, caller.clone());
        let values = Arc::new(RunValues::new(
            &run,
            caller.clone(),
            program.clone(),
            connections.clone(),
            secrets,
        ));
        let contexts = Contexts::new(program.clone(), values.clone());
        let (stopping, per_keys) = Default::default();
        Arc::new(Self {
            guesses: look_ahead::Guesses::new(&program, values.clone()),
            on_change: on_change::Ledger::new(&program),
            run,
            program,
            connections,
            contexts,
            marked: Arc::default(),
            caller,
            inherited,
            graph: Arc::new(graph),
            translator,
            values,
            stopping,
            per_keys,
        })
    }

    /// Runs the plan's steps and then its `finally`, and closes the connections.
    pub(crate) async fn run_to_end(
        self: &Arc<Self>,
        past: ResumeState,
        unreachable: UnreachableHosts,
    ) -> RunStatus {
        let mut history = self.restore(past);
        self.connections.raise_fences(self.values.hosts_with_commands_in_flight()).await;
        let in_finally =
            history.split_off(|step| self.program.finally.is_some_and(|it| step >= it));
        let ending = self.drive(Graph::ROOT, history, unreachable, self.run.controls.stops()).await;
        let mut status = match self.run.controls.stopped() {
            Some(Stop::Interrupt | Stop::Kill) => RunStatus::Interrupted,
            _ if ending.is_success() => RunStatus::Ok,
            _ => RunStatus::Failed,
        };
        if let Some(finally) = self.program.finally {
            self.set_run_result(status, self.run.recorder.report().as_ref());
            // `finally` runs however the run ended, so only a later stop can stop it.
            let stops = self.run.controls.later_stops();
            let ending = self.drive(finally, in_finally, UnreachableHosts::new(), stops).await;
            if !ending.is_success() && status == RunStatus::Ok {
                status = if self.run.controls.stopped().is_some() {
                    RunStatus::Interrupted
                } else {
                    RunStatus::Failed
                };
            }
        }
        self.close().await;
        status
    }

    /// Restores the state of earlier sessions, and returns the scheduler's part of it.
    pub(crate) fn restore(&self, past: ResumeState) -> History {
        let is_resumed = !past.states.is_empty();
        for (host, state) in past.states {
            let delegates = state.sent.values().map(|sent| sent.on).filter(|&on| on != host);
            delegates.for_each(|on| self.connections.mark_delegate(on));
            *self.state(host) = state;
        }
        past.pins.into_iter().for_each(|(key, value)| self.contexts.restore_pin(key, value));
        past.machines.into_iter().for_each(|(host, it)| self.connections.restore_machine(host, it));
        self.contexts.mask_skipped_steps(|step| is_resumed || self.graph[step].excluded);
        past.spools.iter().for_each(|(host, spool)| self.connections.add_spool(*host, spool));
        past.contacted.iter().for_each(|&host| self.connections.mark_contacted(host));
        past.history
    }

    /// Makes the run's result visible to the templates of `finally` and `notify`.
    pub(crate) fn set_run_result(&self, status: RunStatus, report: Option<&RunReport>) {
        self.values.set_run_result(status, report);
    }

    /// Evaluates a condition inside a group that has ended. The error is a masked message.
    pub(crate) async fn holds_inside(
        self: &Arc<Self>,
        condition: &Expr,
        group: TaskId,
    ) -> Result<bool, String> {
        let templates = Templates::new(self.clone(), group);
        let holds = || condition.holds(&self.contexts.inside(templates.site.clone()));
        templates.with_facts(holds).await.map_err(|halt| match halt {
            Halt::Failed(failure) => self.run.masker.mask(&failure.message).into_owned(),
            _ => "it has no value".to_owned(),
        })
    }

    /// Removes the spools whose results are all in the journal, and closes every connection.
    pub(crate) async fn close(&self) {
        let journalled = self.run.recorder.commit().await.is_ok();
        let awaited = self.values.hosts_with_commands_in_flight();
        let (removed, left) =
            self.connections.close_all(|host| !journalled || awaited.contains(&host)).await;
        removed.into_iter().for_each(|host| self.emit_spools_removed(host));
        self.run.left_spools.fetch_or(left, Ordering::Relaxed);
    }

    /// Closes one host that has finished, so that few connections are open at once.
    async fn release(&self, host: HostId) {
        let awaited = {
            let mut state = self.state(host);
            state.queue = None;
            state.shrink();
            !state.sent.is_empty()
        };
        self.forget_answers(host);
        let journalled = self.run.recorder.commit().await.is_ok();
        // A delegate may still be asked about another host's command, so it keeps its spools until the end.
        let keep = awaited || !journalled || self.connections.is_delegate(host);
        if self.connections.close(host, keep).await {
            self.emit_spools_removed(host);
        }
    }

    fn emit_spools_removed(&self, host: HostId) {
        self.emit(new::SpoolsRemoved {
            host: self.connections.name(host),
            caller: self.caller.clone(),
        });
    }

    /// Journals which machine a host is, before the first work that is done on it.
    fn record_machine(&self, host: HostId) {
        if let Some(machine) = self.connections.take_new_machine(host) {
            let (host, caller) = (self.connections.name(host), self.caller.clone());
            self.emit(new::MachineReached { host, caller, machine });
        }
    }

    pub(crate) fn emit(&self, event: impl Into<EventKind>) {
        self.run.recorder.emit(event);
    }

    pub(crate) fn key(&self, step: StepId) -> Arc<str> {
        self.translator.key(step)
    }

    pub(crate) fn task_ref(&self, task_id: &TaskId) -> TaskRef {
        self.translator.task_ref(self.connections.name(task_id.host), task_id)
    }

    fn state(&self, host: HostId) -> MutexGuard<'_, HostState> {
        self.values.state(host)
    }

    /// Returns the nearest step of an `on_failure` or `always` list that is `step` or encloses it.
    fn enclosing_handler(&self, step: StepId) -> Option<StepId> {
        self.graph.lineage(step).find(|&step| self.graph[step].section != Section::Steps)
    }

    fn intern(&self, per: u64) -> Key {
        let mut keys = self.per_keys.lock();
        let next = Key(keys.len() as u32);
        *keys.entry(per).or_insert(next)
    }

    pub(crate) fn stops(&self) -> watch::Receiver<Option<Stop>> {
        self.stopping.subscribe()
    }

    pub(crate) fn has_changed_a_host(&self) -> bool {
        self.program.hosts.iter().any(|&host| !self.state(host).changed.is_empty())
    }

    /// Returns the plan's outputs on each host that finished it.
    pub(crate) fn outputs_by_host(&self) -> serde_json::Map<String, serde_json::Value> {
        let outputs = |&host| {
            Some((self.program.inventory.name(host).to_owned(), self.state(host).outputs(host)?))
        };
        self.program.hosts.iter().filter_map(outputs).collect()
    }

    /// Whether a host that has reached `step` continues through a wind-down or the first Ctrl-C.
    pub(crate) fn must_finish(&self, step: StepId) -> bool {
        let mut groups = self.graph.lineage(step).skip(1).map(|group| &self.graph[group].limits);
        self.enclosing_handler(step).is_some()
            || groups.any(|limits| {
                limits.lock || !limits.concurrency.is_empty() || !limits.batches.is_empty()
            })
    }
}
