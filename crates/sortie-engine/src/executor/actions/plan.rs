//! `plan` with `inventory`: a plan that is compiled when it is reached, for machines made during the run.

use std::os::unix::fs::MetadataExt;
use std::pin::Pin;
use std::sync::Arc;

use indexmap::IndexMap;
use sortie_inventory::{InventorySource, LoadOptions, LoadedSources};
use sortie_journal::event::{Event, Failure, FailureKind, HostStatus, new};
use sortie_journal::state::InFlight;
use sortie_plan::{Given, Graph, Plan};
use sortie_project::{Inputs, inputs};
use sortie_scheduler::Stop;
use sortie_syntax::{Data, Diagnostics, Value, value};
use tokio::sync::watch;

use crate::controls::raise;
use crate::executor::{Execution, Halt, HostOutcomes, Task};
use crate::prepare::{self, PrepareError, Prepared, UnreachableHosts};
use crate::resume::{Choices, Decision, ResumeState, Session, pin_included};

/// The future is boxed, since a plan inside a plan makes its type recursive.
pub(super) fn perform<'a>(
    task: &'a mut Task,
    plan: &'a Arc<Plan>,
    with: &'a IndexMap<String, Data>,
    inventory: &'a Data,
) -> Pin<Box<dyn Future<Output = Result<(), Halt>> + Send + 'a>> {
    Box::pin(async move {
        let earlier = task.execution.state(task.id.host).included.remove(&task.id);
        let (events, pending) = earlier.unwrap_or_default();
        let choices = task.run().choices.and_pending(pending);
        let in_flight = !InFlight::after(&events).is_empty();
        let prepared = prepare(task, plan, with, inventory, (events, &choices)).await;
        let (execution, past, unreachable) =
            prepared.map_err(|halt| unknown_if(in_flight, halt))?;
        let history = execution.restore(past);
        let stops = watch::Sender::default();
        let ending = tokio::select! {
            ending = execution.drive(Graph::ROOT, history, unreachable, stops.subscribe()) => ending,
            ending = pass_on_stops(task, &stops) => ending,
        };
        execution.close().await;
        task.result.changed = execution.has_changed_a_host();
        let outputs = execution.outputs_by_host();
        task.result.outputs =
            outputs.values().next().filter(|_| ending.hosts.len() == 1).cloned().map(Box::new);
        task.result.value = Some(Box::new(outputs.into()));
        judge(task, &execution, &ending)
    })
}

async fn prepare(
    task: &Task,
    plan: &Arc<Plan>,
    with: &IndexMap<String, Data>,
    inventory: &Data,
    past: (Vec<Event>, &Choices),
) -> Result<(Arc<Execution>, ResumeState, UnreachableHosts), Halt> {
    let typed = |context: &Value| {
        with.iter()
            .map(|(name, data)| {
                Ok((name.clone(), Given::Typed(value::resolve(&data.evaluate(context)?)?)))
            })
            .collect()
    };
    let given: Vec<_> = task.templates.eval(typed).await?;
    let source = source(
        task.templates.eval(|context| value::resolve(&inventory.evaluate(context)?)).await?,
        inventory.as_literal().is_some(),
        &task.step().folder,
    );
    compile(task, plan, &given, source, past).await.map_err(|error| match error {
        PrepareError::Invalid(diagnostics) => first_error(diagnostics).into(),
        // No rollback may start for a refused resume, and `allow_failure` may not ignore it.
        PrepareError::Refused(diagnostics) => {
            let mut failure = first_error(diagnostics);
            failure.kind = FailureKind::Unknown;
            failure.into()
        }
    })
}

/// A plan that can't go on has not failed while one of its commands is in flight, so no rollback may start yet.
fn unknown_if(in_flight: bool, mut halt: Halt) -> Halt {
    if let (true, Halt::Failed(failure)) = (in_flight, &mut halt) {
        failure.kind = FailureKind::Unknown;
    }
    halt
}

/// `value` is the inventory itself, or the path of a file that holds it. A literal can be anything that `-i` takes.
fn source(value: Value, literal: bool, folder: &std::path::Path) -> InventorySource {
    match value
        .as_str()
        .filter(|text| !text.contains('\n'))
        .map(|text| inputs::source(text, folder))
    {
        Some(source) if literal => source,
        // A host may have printed the name, so it must never make sortie run a program or call a service.
        Some(InventorySource::Path(path)) if is_data(&path) => InventorySource::Path(path),
        _ => InventorySource::Value(value),
    }
}

fn is_data(path: &std::path::Path) -> bool {
    path.metadata().is_ok_and(|file| file.is_file() && file.mode() & 0o111 == 0)
}

async fn compile(
    task: &Task,
    plan: &Arc<Plan>,
    given: &[(String, Given)],
    source: InventorySource,
    (events, choices): (Vec<Event>, &Choices),
) -> Result<(Arc<Execution>, ResumeState, UnreachableHosts), PrepareError> {
    let (run, caller) = (task.run(), task.execution.task_ref(&task.id));
    let params = plan.bind(given)?;
    // Hosts from a step's output must not be sent the passwords in `group_vars/`.
    let folders = match source {
        InventorySource::Value(_) => Vec::new(),
        _ => {
            let config = inputs::config_of(&run.options, Some(plan))?;
            inputs::vars_folders(&run.options, &config, Some(plan))
        }
    };
    let outer = &task.execution.program.inventory;
    let options = LoadOptions {
        vault: outer.vault().clone(),
        settings: outer.settings().clone(),
        files_only: run.access.simulation().is_some(),
        ..LoadOptions::default()
    };
    let loading = tokio::task::spawn_blocking(move || {
        LoadedSources::read(&[source], &options).finish(&folders)
    });
    let inventory =
        loading.await.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))?;
    let mut inputs = Inputs { included: true, ..Inputs::new(plan.clone(), params, inventory) };
    let earlier = pin_included(&mut inputs, &caller, events, choices)?;
    let session = Session {
        compiled: &inputs.compile()?,
        caller: Some(&caller),
        earlier: &earlier,
        choices,
        sources: &run.files.sources,
        masker: &run.masker,
        is_preview: false,
    };
    let Prepared { mut program, connections, secrets, unreachable, decision } =
        prepare::prepare(session, &run.access).await?;
    let Decision { steps, baseline, state: past, reruns, warnings, .. } = decision;
    if task.step().sensitive {
        Arc::make_mut(&mut program).steps.iter_mut().for_each(|step| step.sensitive = true);
    }
    warnings.into_iter().chain(reruns).for_each(|warning| run.recorder.warn(None, warning));
    let hosts = program.hosts.iter().map(|&host| connections.name(host)).collect();
    run.recorder.emit(new::StepsAdded { caller, steps, hosts, baseline: Some(Arc::new(baseline)) });
    Ok((Execution::new(run.clone(), program, connections, secrets, Some(task)), past, unreachable))
}

fn first_error(diagnostics: Diagnostics) -> Failure {
    let error = diagnostics.into_iter().find(|diagnostic| diagnostic.is_error());
    error.map_or_else(|| Failure::action("the included plan does not compile"), Failure::from)
}

/// Passes the outer plan's stops to the included plan, unless the host must finish its group. A timeout kills the
/// included plan. This never returns.
async fn pass_on_stops(task: &Task, inner: &watch::Sender<Option<Stop>>) -> HostOutcomes {
    let must_finish = task.execution.must_finish(task.id.step);
    let mut outer = task.execution.stops();
    let relay = async {
        loop {
            let stop = outer
                .borrow_and_update()
                .filter(|&stop| stop == Stop::JournalFailed || (!must_finish && stop < Stop::Kill));
            stop.into_iter().for_each(|stop| raise(inner, stop));
            if outer.changed().await.is_err() {
                std::future::pending::<()>().await;
            }
        }
    };
    _ = task.host.bounded("", relay).await;
    raise(inner, Stop::Kill);
    std::future::pending().await
}

fn judge(task: &Task, execution: &Execution, ending: &HostOutcomes) -> Result<(), Halt> {
    if ending.is_success() {
        return Ok(());
    }
    let named = |wanted: &dyn Fn(HostStatus) -> bool| {
        let hosts = ending.hosts.iter().filter(|(_, status)| wanted(**status));
        Some(sortie_inventory::fold(hosts.map(|(&host, _)| execution.program.inventory.name(host))))
            .filter(|names| !names.is_empty())
    };
    if let Some(names) = named(&|status| status == HostStatus::Unknown) {
        return Err(Failure::new(
            FailureKind::Unknown,
            format!("the included plan has a step of unknown outcome on {names}"),
        )
        .into());
    }
    if task.host.is_overdue() {
        return Err(task.host.timed_out("the included plan was still running"));
    }
    match named(&HostStatus::is_failure) {
        Some(names) => {
            Err(Failure::new(FailureKind::Inner, format!("the included plan failed on {names}"))
                .into())
        }
        None if task.execution.stops().borrow().is_some_and(|stop| stop >= Stop::Interrupt) => {
            Err(Halt::NotStarted)
        }
        None => {
            Err(Failure::action("the included plan was stopped before all its hosts had finished")
                .into())
        }
    }
}
