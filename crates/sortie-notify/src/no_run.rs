//! Notifies about a plan whose run never started.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use parking_lot::Mutex;
use sortie_journal::{JournalError, Store};
use sortie_plan::{Contexts, Given, HostId, Live, Params, Plan, Program, ScopeId, StepId};
use sortie_project::Options;
use sortie_project::PlanName;
use sortie_project::paths::{canonical, resolve};
use sortie_project::secrets;
use sortie_syntax::mask::Masker;
use sortie_syntax::template::Globals;
use sortie_syntax::{Diagnostics, Value, value};

use crate::delivery::{Delivery, Notified};
use crate::message::{Message, Verdict, brief};

/// Tells a plan's recipients why `sortie run` did not start it, and returns the warnings. This call blocks. A plan that
/// doesn't load, or whose params are wrong, has no recipients.
pub fn notify_of_refusal(path: &Path, options: &Options, errors: &Diagnostics) -> Vec<String> {
    let path = resolve(options.folder(), path);
    // A pipe can't be read again.
    if options.dry_run || !path.is_file() {
        return Vec::new();
    }
    let given: Vec<_> = options
        .params
        .iter()
        .map(|(name, text)| (name.clone(), Given::Text(text.clone())))
        .collect();
    let Ok(plan) = sortie_project::load_plan(&path) else { return Vec::new() };
    let Ok(params) = plan.bind(&given) else { return Vec::new() };
    if sortie_plan::compile_hostless(&plan, &params, false).notify.is_empty() {
        return Vec::new();
    }
    let name = PlanName::of_file(&plan.path, &canonical(options.folder()));
    let mut message = Message::new(&name, Verdict::Invalid);
    message.reason = Some(brief(errors));
    let journal = sortie_project::journal::open(options, Some(&plan.path));
    let journal = journal.as_ref().map_err(|error| JournalError::Storage(error.message.clone()));
    without_run(&plan, &params, journal, &message, &mut Notified::default())
}

/// Sends `message`, and returns the warnings. This call blocks. It reads no inventory, and only the secrets that
/// `notify` uses, because a failure to read either may be why there is no run.
pub fn without_run(
    plan: &Arc<Plan>,
    params: &Params,
    journal: Result<&Store, JournalError>,
    message: &Message,
    notified: &mut Notified,
) -> Vec<String> {
    let program = sortie_plan::compile_hostless(plan, params, false);
    if program.notify.is_empty() {
        return Vec::new();
    }
    let live = Arc::new(NoRun {
        program,
        masker: Masker::default(),
        secrets: Mutex::default(),
        run: message.as_run_value(),
    });
    let contexts = Contexts::new(live.program.clone(), live.clone());
    Delivery::new(&contexts, &live.masker, journal, message, notified).send(&live.masker)
}

struct NoRun {
    program: Arc<Program>,
    masker: Masker,
    /// The secrets that have been read.
    secrets: Mutex<HashMap<(usize, String), Value>>,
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
        let Some(secret) = self.program[scope].secrets.get(name) else { return Value::UNDEFINED };
        let read = || {
            secrets::read_one(name, secret, &self.masker).map_or_else(value::failed, Value::from)
        };
        self.secrets.lock().entry((scope.index(), name.to_owned())).or_insert_with(read).clone()
    }

    fn run(&self) -> Value {
        self.run.clone()
    }

    fn globals(&self) -> Option<Arc<Globals>> {
        Some(self.masker.globals(None))
    }
}
