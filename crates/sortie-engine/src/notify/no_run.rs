//! Notifies where there is no run to speak for a plan.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use parking_lot::Mutex;
use sortie_plan::{Contexts, Given, HostId, Live, Params, Plan, Program, ScopeId, StepId};
use sortie_syntax::template::Ambient;
use sortie_syntax::{Diagnostics, Value, value};

use super::delivery::{Delivery, Told};
use super::{Message, PlanName, Verdict, brief};
use crate::mask::Masker;
use crate::options::Options;
use crate::secrets;
use sortie_project::paths::resolve;

/// Tells a plan's recipients why `sortie run` did not start it, and returns the warnings. It blocks.
/// A plan that doesn't load, or whose params are wrong, has no recipients.
pub fn notify_of_refusal(path: &Path, options: &Options, faults: &Diagnostics) -> Vec<String> {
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
    let Ok(plan) = Plan::load(&path, &sortie_actions::ALL) else { return Vec::new() };
    let Ok(params) = plan.bind(&given) else { return Vec::new() };
    let name = PlanName::of_file(&plan.path, &crate::job::absolute(options.folder()));
    let mut message = Message::new(&name, Verdict::Invalid);
    message.reason = Some(brief(faults));
    without_run(&plan, &params, options.state_dir.as_deref(), &message, &mut Told::default())
}

/// Blocks, and returns the warnings. It needs no inventory, and only the secrets that `notify`
/// reads: either may be why there is no run.
pub(crate) fn without_run(
    plan: &Arc<Plan>,
    params: &Params,
    state_dir: Option<&Path>,
    message: &Message,
    told: &mut Told,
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
    Delivery::new(&contexts, &live.masker, state_dir, message, told).send(&live.masker)
}

struct NoRun {
    program: Arc<Program>,
    masker: Masker,
    /// Those that have been asked for.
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

    fn ambient(&self) -> Option<Arc<Ambient>> {
        Some(self.masker.ambient(None))
    }
}
