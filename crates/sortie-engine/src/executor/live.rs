//! What templates see of a run: `steps`, `facts`, `secrets` and `run`.

use std::collections::{BTreeSet, HashSet};
use std::sync::{Arc, Weak};

use parking_lot::{Mutex, MutexGuard};
use serde_json::json;
use sortie_journal::event::{Preview, RunStatus, TaskRef, TaskResult, TaskStatus, new};
use sortie_journal::report::RunReport;
use sortie_plan::{HostId, Live, PinKey, Program, ScopeId, Step, StepId, decided_at_run_time};
use sortie_project::secrets::Secrets;
use sortie_scheduler::TaskId;
use sortie_syntax::template::Globals;
use sortie_syntax::{Value, value};

use super::Run;
use crate::connections::Connections;
use crate::host_state::HostState;
use crate::host_state::view::{self, ResultView};
use crate::translation::key_prefix;

type Fields = Vec<(&'static str, Value)>;

pub(super) struct RunValues {
    program: Arc<Program>,
    connections: Arc<Connections>,
    secrets: Secrets,
    globals: Arc<Globals>,
    /// This is weak, since a host's state may hold a value that refers back to the run.
    owner: Weak<Run>,
    caller: Option<Arc<TaskRef>>,
    run: Mutex<Fields>,
    states: Vec<Mutex<HostState>>,
}

impl RunValues {
    pub(super) fn new(
        run: &Arc<Run>,
        caller: Option<Arc<TaskRef>>,
        program: Arc<Program>,
        connections: Arc<Connections>,
        secrets: Secrets,
    ) -> Self {
        let (globals, owner) = (run.masker.globals(Some(run.started_at)), Arc::downgrade(run));
        let time = |at: jiff::Timestamp| Value::from(format!("{at:.0}"));
        let run = vec![
            ("id", run.id.as_str().into()),
            ("started_at", time(run.started_at)),
            ("scheduled_at", run.scheduled_at.map_or(Value::from(()), time)),
            ("dry_run", run.options.dry_run.into()),
        ];
        let states = (0..program.inventory.len()).map(|_| Mutex::default()).collect();
        Self { program, connections, secrets, globals, owner, caller, run: Mutex::new(run), states }
    }

    pub(super) fn state(&self, host: HostId) -> MutexGuard<'_, HostState> {
        self.states[host.index()].lock()
    }

    pub(super) fn hosts_with_commands_in_flight(&self) -> HashSet<HostId> {
        self.states
            .iter()
            .flat_map(|state| state.lock().sent.values().map(|sent| sent.on).collect::<Vec<_>>())
            .collect()
    }

    pub(super) fn set_run_result(&self, status: RunStatus, report: Option<&RunReport>) {
        let hosts = report.iter().flat_map(|report| &report.hosts).map(|(name, host)| {
            let in_step =
                report.and_then(|report| report.failed_step(host)).and_then(|(key, result)| {
                    Some((Some(key), result.failure.as_ref()?.message.as_str()))
                });
            let failure =
                in_step.or(host.failure.as_ref().map(|failure| (None, failure.message.as_str())));
            let failure = failure.filter(|_| host.status.is_failure());
            let failure = failure.map(|(step, message)| json!({"step": step, "message": message}));
            // The report's copy is masked, and masked text must never be used as input.
            let own =
                self.program.inventory.find(name).and_then(|host| self.state(host).outputs(host));
            let outputs = own.unwrap_or_else(|| json!(host.outputs));
            (
                name.to_string(),
                json!({"status": host.status, "outputs": outputs, "failure": failure}),
            )
        });
        let hosts = value::from_json(&serde_json::Value::Object(hosts.collect()));
        self.run.lock().extend([("status", status.as_str().into()), ("hosts", hosts)]);
    }

    /// The host that ran the task, if it is or is inside a step with `once` whose result its own host has shared.
    fn shared_from(&self, task_id: &TaskId) -> Option<HostId> {
        let graph = &self.program.graph;
        let once = task_id.outwards(graph).filter(|outer| graph[outer.step].once).last()?;
        let name = self.state(once.host).results.get(&once)?.shared_from.clone()?;
        let host = self.program.inventory.find(&name)?;
        self.state(host).results.contains_key(&TaskId { host, ..once }).then_some(host)
    }

    /// Whether the task may have made the change that one of the groups in `making_up` makes up for. A step that its guard
    /// or an earlier result skips now may have run then.
    fn may_have_changed(
        &self,
        state: &HostState,
        task_id: &TaskId,
        making_up: &BTreeSet<TaskId>,
    ) -> bool {
        let outwards = || {
            task_id
                .outwards(&self.program.graph)
                .take_while(|it| !self.program.is_on_change(it.step))
        };
        let could_have_run = |(task, result): (TaskId, &Arc<TaskResult>)| {
            let Step { condition, guards, .. } = &self.program[task.step];
            let reads = condition.iter().flat_map(|condition| condition.references());
            let is_guarded = !guards.is_empty() && (condition.is_none() || result.attempts > 0);
            result.status == TaskStatus::Ok
                || is_guarded
                || reads.into_iter().any(|it| it.path.first().is_some_and(|root| root == "steps"))
        };
        making_up
            .iter()
            .any(|group| outwards().any(|it| (it.step, &it.items) == (group.step, &group.items)))
            && outwards()
                .find_map(|it| state.results.get(&it).map(|result| (it, result)))
                .is_some_and(could_have_run)
    }

    fn describe(
        &self,
        state: &mut HostState,
        task_id: &TaskId,
        making_up: &BTreeSet<TaskId>,
    ) -> Value {
        let graph = &self.program.graph;
        let stored = state.results.get(task_id).cloned();
        let may_have_changed = self.may_have_changed(state, task_id, making_up);
        if let Some((view, result)) = state.views.get(task_id).zip(stored.as_ref())
            && !may_have_changed
            && Arc::ptr_eq(&view.result, result)
        {
            return Value::from_dyn_object(view.clone());
        }
        let run_time = || {
            let message =
                format!("`{}` did not run in this dry run", self.program[task_id.step].title);
            value::failed(decided_at_run_time(message))
        };
        let withheld = stored.as_ref().is_some_and(|result| {
            matches!(result.preview, Some(Preview::WouldRun | Preview::DecidedAtRunTime))
        });
        if withheld || state.is_decided_at_run_time(graph, task_id) {
            let unknown = run_time();
            return Value::from_pairs(view::FIELDS.map(|field| (field, unknown.clone())));
        }
        let mut fields = Fields::new();
        if may_have_changed {
            fields.push(("changed", true.into()));
            fields.extend(state.outputs_if_changed.get(task_id).map(|it| ("outputs", it.clone())));
        } else if state.may_change.contains(task_id) && !state.changed.contains(task_id) {
            fields.push(("changed", run_time()));
        }
        let depth = graph.enclosing_loops(task_id.step);
        if let Some(&index) = task_id.items.get(depth) {
            // If the item is another step's result, the stored copy has null for each field that could not be read.
            let whole = TaskId { items: task_id.items[..depth].to_vec(), ..*task_id };
            let item = state.items.get(&whole).and_then(|items| items.get(index as usize));
            let item = item.filter(|item| item.downcast_object_ref::<ResultView>().is_some());
            fields.extend(item.map(|item| ("item", item.clone())));
        } else if graph[task_id.step].foreach.is_some() {
            let iteration =
                |index| TaskId { items: [&task_id.items[..], &[index]].concat(), ..*task_id };
            let ended = (0..).map(iteration).take_while(|item| state.results.contains_key(item));
            let ended: Vec<_> = ended.collect();
            fields.push((
                "items",
                ended.iter().map(|item| self.describe(state, item, making_up)).collect(),
            ));
        }
        let is_stored = stored.is_some();
        let view = ResultView::new(stored.unwrap_or_else(|| self.not_run(state, task_id)), fields);
        if is_stored && !may_have_changed && view.is_worth_keeping() {
            state.views.insert(task_id.clone(), view.clone());
        }
        Value::from_dyn_object(view)
    }

    /// Makes up the result of a step that has no stored result.
    fn not_run(&self, state: &HostState, task_id: &TaskId) -> Arc<TaskResult> {
        let skipped = |task_id| {
            state.results.get(&task_id).is_some_and(|it| it.status == TaskStatus::Skipped)
        };
        let is_skipped = task_id.outwards(&self.program.graph).any(skipped);
        let mut result =
            TaskResult::new(if is_skipped { TaskStatus::Skipped } else { TaskStatus::NotRun });
        result.changed = state.changed.contains(task_id);
        Arc::new(result)
    }
}

/// `result` as a template sees it.
pub(crate) fn result_value(result: &TaskResult) -> Value {
    Value::from_dyn_object(ResultView::new(Arc::new(result.clone()), Fields::new()))
}

impl Live for RunValues {
    fn result(&self, step: StepId, host: HostId, items: &[u32]) -> Value {
        let task_id = TaskId { host, step, items: items.to_vec() };
        let making_up = self.state(host).making_up.clone();
        let host = self.shared_from(&task_id).unwrap_or(host);
        self.describe(&mut self.state(host), &TaskId { host, ..task_id }, &making_up)
    }

    fn facts(&self, host: HostId) -> Value {
        self.connections.lazy_facts(host)
    }

    fn secret(&self, scope: ScopeId, name: &str) -> Value {
        self.secrets.get(scope.index(), name).map_or(Value::UNDEFINED, Value::from)
    }

    fn run(&self) -> Value {
        Value::from_pairs(self.run.lock().clone())
    }

    fn globals(&self) -> Option<Arc<Globals>> {
        Some(self.globals.clone())
    }

    fn attempt(&self, step: StepId, host: HostId, items: &[u32]) -> u32 {
        let (state, task_id) = (self.state(host), TaskId { host, step, items: items.to_vec() });
        let under_way = state.began.get(&task_id).map(|(attempt, _)| *attempt);
        under_way.or_else(|| Some(state.results.get(&task_id)?.attempts)).unwrap_or(1).max(1)
    }

    fn has_read_incomplete_output(&self) -> bool {
        view::has_shown_loss()
    }

    fn pinned(&self, key: &PinKey, value: &Value) {
        let Some(run) = self.owner.upgrade() else { return };
        run.recorder.emit(new::InputPinned {
            host: key.host.map(|host| self.connections.name(host)),
            caller: self.caller.clone(),
            step: format!("{}{}", key_prefix(self.caller.as_deref()), self.program[key.step].key)
                .into(),
            key: key.name.clone(),
            value: value::to_json(value),
        });
    }
}
