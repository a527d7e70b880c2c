//! What templates see of a run: `steps`, `facts`, `secrets` and `run`.

use std::collections::HashSet;
use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};
use serde_json::json;
use sortie_plan::{DECIDED_AT_RUN_TIME, HostId, Live, Program, ScopeId, StepId};
use sortie_scheduler::Place;
use sortie_syntax::{Diagnostic, Value, value};

use super::state::HostState;
use super::{Hosts, Run, outwards};
use crate::event::{Preview, RunStatus, TaskResult, TaskStatus};
use crate::report::RunReport;
use crate::secrets::Secrets;

type Fields = Vec<(&'static str, Value)>;

const RESULT_FIELDS: [&str; 13] = [
    "status",
    "ok",
    "failed",
    "skipped",
    "changed",
    "attempts",
    "duration_s",
    "exit_code",
    "stdout",
    "stderr",
    "value",
    "items",
    "outputs",
];

pub(super) struct RunValues {
    program: Arc<Program>,
    hosts: Arc<Hosts>,
    secrets: Secrets,
    run: Mutex<Fields>,
    states: Vec<Mutex<HostState>>,
}

impl RunValues {
    pub(super) fn new(
        run: &Run,
        program: Arc<Program>,
        hosts: Arc<Hosts>,
        secrets: Secrets,
    ) -> Self {
        let time = |at: jiff::Timestamp| Value::from(format!("{at:.0}"));
        let run = vec![
            ("id", run.id.as_str().into()),
            ("started_at", time(run.started_at)),
            ("scheduled_at", run.scheduled_at.map_or(Value::from(()), time)),
            ("dry_run", run.options.dry_run.into()),
        ];
        let states = (0..program.inventory.len()).map(|_| Mutex::default()).collect();
        Self { program, hosts, secrets, run: Mutex::new(run), states }
    }

    pub(super) fn state(&self, host: HostId) -> MutexGuard<'_, HostState> {
        self.states[host.index()].lock()
    }

    pub(super) fn hosts_with_commands_out(&self) -> HashSet<HostId> {
        self.states
            .iter()
            .flat_map(|state| state.lock().sent.values().map(|sent| sent.on).collect::<Vec<_>>())
            .collect()
    }

    pub(super) fn conclude(&self, status: RunStatus, report: Option<&RunReport>) {
        let hosts = report.iter().flat_map(|report| &report.hosts).map(|(name, host)| {
            let in_step =
                report.and_then(|report| report.culprit(host)).and_then(|(key, result)| {
                    Some((Some(key), result.failure.as_ref()?.message.as_str()))
                });
            let failure =
                in_step.or(host.failure.as_ref().map(|failure| (None, failure.message.as_str())));
            let failure = failure.filter(|_| host.status.is_failure());
            let failure = failure.map(|(step, message)| json!({"step": step, "message": message}));
            // The report's copy is masked, and a mask is never input.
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

    fn describe(&self, state: &HostState, place: &Place) -> Value {
        let graph = &self.program.graph;
        let stored = state.results.get(place);
        let run_time = |fields: &[&'static str]| {
            let message =
                format!("`{}` did not run in this dry run", self.program[place.step].title);
            let unknown = value::failed(Diagnostic::error(DECIDED_AT_RUN_TIME, message));
            fields.iter().map(|&field| (field, unknown.clone())).collect::<Fields>()
        };
        let withheld = stored.is_some_and(|result| {
            matches!(result.preview, Some(Preview::WouldRun | Preview::DecidedAtRunTime))
        });
        if withheld || state.is_undecided(graph, place) {
            return Value::from_pairs(run_time(&RESULT_FIELDS));
        }
        let mut fields = match stored {
            Some(result) => result_fields(result),
            None => {
                let skipped = |place| {
                    state
                        .results
                        .get(&place)
                        .is_some_and(|result| result.status == TaskStatus::Skipped)
                };
                let status = if outwards(graph, place).any(skipped) {
                    TaskStatus::Skipped
                } else {
                    TaskStatus::NotRun
                };
                let mut result = TaskResult::new(status);
                result.changed = state.changed.contains(place);
                result_fields(&result)
            }
        };
        if state.may_change.contains(place) && !state.changed.contains(place) {
            fields.extend(run_time(&["changed"]));
        }
        if graph[place.step].foreach.is_some() && place.items.len() == graph.loops_round(place.step)
        {
            let iteration =
                |index| Place { items: [&place.items[..], &[index]].concat(), ..*place };
            let items = (0..).map(iteration).take_while(|item| state.results.contains_key(item));
            fields.push(("items", items.map(|item| self.describe(state, &item)).collect()));
        }
        Value::from_pairs(fields)
    }
}

/// `result` as a template sees it.
pub(crate) fn result_value(result: &TaskResult) -> Value {
    Value::from_pairs(result_fields(result))
}

fn result_fields(result: &TaskResult) -> Fields {
    let mut fields = vec![
        ("status", result.status.as_str().into()),
        ("ok", (result.status == TaskStatus::Ok).into()),
        ("failed", matches!(result.status, TaskStatus::Failed | TaskStatus::Unknown).into()),
        ("skipped", (result.status == TaskStatus::Skipped).into()),
        ("changed", result.changed.into()),
        ("attempts", result.attempts.into()),
        ("duration_s", result.duration_s.into()),
    ];
    // Only a result that came from the journal can be masked.
    let input = |value: Value| match result.masked {
        true => value::failed(Diagnostic::error(
            "resume::masked",
            "this output held a secret, and the journal has it masked",
        )),
        false => value,
    };
    if !matches!(result.status, TaskStatus::Skipped | TaskStatus::NotRun) {
        fields.push(("exit_code", result.exit_code.map_or(Value::from(()), Value::from)));
        fields.push(("stdout", input(result.stdout.trim_end_matches('\n').into())));
        fields.push(("stderr", input(result.stderr.trim_end_matches('\n').into())));
    }
    for (name, json) in
        [("value", &result.value), ("outputs", &result.outputs), ("item", &result.item)]
    {
        fields.extend(json.as_deref().map(|json| (name, input(value::from_json(json)))));
    }
    fields
}

impl Live for RunValues {
    fn result(&self, step: StepId, host: HostId, items: &[u32]) -> Value {
        self.describe(&self.state(host), &Place { host, step, items: items.to_vec() })
    }

    fn facts(&self, host: HostId) -> Value {
        self.hosts.lazy_facts(host)
    }

    fn secret(&self, scope: ScopeId, name: &str) -> Value {
        self.secrets.get(scope.index(), name).map_or(Value::UNDEFINED, Value::from)
    }

    fn run(&self) -> Value {
        Value::from_pairs(self.run.lock().clone())
    }
}
