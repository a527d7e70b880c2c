//! `notify`: tells people how a run ended, or that a firing did not run.

mod message;
mod send;

use std::path::Path;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use sortie_plan::{
    Contexts, Graph, HostId, Live, Occasion, Params, Plan, Recipient, ScopeId, Site, StepId,
};
use sortie_syntax::Value;

pub(crate) use message::{Message, Verdict, host_counts};

use crate::event::RunStatus;
use crate::executor::Execution;
use crate::journal::Journal;
use crate::mask::Masker;
use crate::secrets::Secrets;
use send::Address;

/// How much of a recipient's complaint a warning repeats.
const COMPLAINT_CHARACTERS: usize = 500;

/// What stays the same about a plan from one run to the next, and from one commit to the next.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct PlanName {
    /// Unique in a journal.
    pub id: String,
    /// For people.
    pub shown: String,
}

impl PlanName {
    /// For a plan at the absolute `path`, as seen from `folder`.
    pub(crate) fn of_file(path: &Path, folder: &Path) -> Self {
        let shown = path.strip_prefix(folder).unwrap_or(path);
        Self {
            id: path.to_string_lossy().into_owned(),
            shown: shown.to_string_lossy().into_owned(),
        }
    }
}

/// Notifies at the end of a run. What goes wrong is a warning in the run's record.
pub(crate) async fn after_run(
    execution: &Execution,
    plan: &PlanName,
    status: RunStatus,
    error: Option<String>,
) {
    let run = &execution.run;
    if execution.program.notify.is_empty() || (run.options.dry_run && run.scheduled_at.is_none()) {
        return;
    }
    let Some(mut report) = run.recorder.report().finish(false) else { return };
    (report.status, report.error) = (status, error);
    execution.conclude(status, Some(&report));
    let message = Message::of_run(plan, &report);
    for warning in
        deliver(&execution.contexts, &run.masker, run.options.state_dir.as_deref(), message).await
    {
        run.recorder.warn(None, warning);
    }
}

/// Notifies of a firing that has no run to speak for it, and returns the warnings. It needs no
/// inventory, and only the secrets that `notify` reads: either may be why there is no run.
pub(crate) async fn without_run(
    plan: &Arc<Plan>,
    params: &Params,
    state_dir: &Path,
    message: Message,
) -> Vec<String> {
    let program = sortie_plan::compile_header(plan, params);
    if program.notify.is_empty() {
        return Vec::new();
    }
    let masker = Masker::default();
    let (secrets, _unreadable) = Secrets::read_each(&program, &masker);
    let live = NoRun { secrets, run: message.as_run_value() };
    deliver(&Contexts::new(program, Arc::new(live)), &masker, Some(state_dir), message).await
}

struct NoRun {
    secrets: Secrets,
    run: Value,
}

impl Live for NoRun {
    fn result(&self, _: StepId, _: HostId, _: &[u32]) -> Value {
        Value::UNDEFINED
    }

    fn facts(&self, _: HostId) -> Value {
        Value::UNDEFINED
    }

    fn secret(&self, scope: ScopeId, name: &str) -> Value {
        self.secrets.get(scope.index(), name).map_or(Value::UNDEFINED, Value::from)
    }

    fn run(&self) -> Value {
        self.run.clone()
    }
}

async fn deliver(
    contexts: &Contexts,
    masker: &Masker,
    state_dir: Option<&Path>,
    message: Message,
) -> Vec<String> {
    let mut warnings = Vec::new();
    let had_failed = previous_failed(state_dir, &message).unwrap_or_else(|error| {
        warnings.push(format!("can't tell whether the plan's previous run failed: {error}"));
        false
    });
    let occasions = message.occasions(had_failed);
    let program = contexts.program();
    let context = contexts.at(Site::new(Graph::ROOT, program.inventory.localhost()));
    let wanted = program
        .notify
        .iter()
        .filter(|notify| notify.when.iter().any(|when| occasions.contains(when)));
    let addressed: Vec<_> = wanted
        .map(|notify| {
            let address = match &notify.to {
                Recipient::Webhook(url) => {
                    url.render(&context).inspect(|url| masker.add(url)).map(Address::Webhook)
                }
                Recipient::Run(script) => script.render(&context).map(|script| Address::Script {
                    script,
                    folder: program[ScopeId::ROOT].plan.folder.clone(),
                }),
            };
            (notify.span.line(), address)
        })
        .collect();
    let body: Arc<str> = message.body(&occasions, masker).to_string().into();
    let sent = addressed.into_iter().map(async |(line, address)| {
        let body = body.clone();
        let fault = match address {
            Err(diagnostic) => diagnostic.message,
            Ok(address) => match tokio::task::spawn_blocking(move || address.send(&body)).await {
                Ok(result) => result.err()?.to_string(),
                Err(panic) => panic.to_string(),
            },
        };
        let fault: String = masker.mask(&fault).chars().take(COMPLAINT_CHARACTERS).collect();
        Some(format!("the notification on line {line} was not delivered: {fault}"))
    });
    warnings.extend(futures_util::future::join_all(sent).await.into_iter().flatten());
    warnings
}

/// Whether the plan's previous run failed. This one then takes its place.
fn previous_failed(state_dir: Option<&Path>, message: &Message) -> Result<bool, crate::Error> {
    if message.verdict == Verdict::Skipped {
        return Ok(false);
    }
    let failed = message.occasions(false).contains(&Occasion::Failure);
    Ok(Journal::open(state_dir)?.swap_verdict(&message.plan.id, message.dry_run, failed)?)
}
