//! Hashes what decides a plan's effect besides the steps' own text: inherited settings, variables and local files.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use jiff::Timestamp;
use sortie_actions::Sources;
use sortie_journal::event::{Baseline, LocalSource, ShortHash};
use sortie_plan::{HostId, Plan, Program, StepInputs, read_template};
use sortie_syntax::mask::Masker;
use sortie_syntax::template::Globals;
use sortie_syntax::value;
use sortie_system::hash::stable_hash;

pub(crate) fn short_hash(text: &str) -> ShortHash {
    stable_hash(text) as ShortHash
}

/// Returns the part of a baseline that needs no past. `passwords` are left out of it, so they may change freely.
pub(super) fn of_plan(program: &Program, inputs: &[StepInputs], passwords: &Masker) -> Baseline {
    let hashed = |inputs: &StepInputs| {
        inputs.definitions.iter().map(|(name, text)| (name.clone(), short_hash(text))).collect()
    };
    let names: BTreeSet<_> =
        inputs.iter().flat_map(|it| it.variables.iter().chain(&it.list_variables)).collect();
    // A variable that reads the clock must get the same hash in every session.
    let globals = passwords.globals(Some(Timestamp::UNIX_EPOCH));
    let variables = Globals::enter(Some(globals), || {
        names
            .into_iter()
            .map(|name| (name.clone(), on_each_host(program, name, passwords)))
            .collect()
    });
    Baseline { inputs: inputs.iter().map(hashed).collect(), variables, ..Baseline::default() }
}

fn on_each_host(program: &Program, name: &str, passwords: &Masker) -> Vec<Option<ShortHash>> {
    let inventory = &program.inventory;
    let members = (name == "hosts").then(|| short_hash(&inventory.order()));
    let hash = |host: HostId| match name {
        // Evaluating every variable of every host would cost far more than the step that picks one of them.
        "host" | "host.vars" => short_hash(&inventory.fingerprint(host)),
        _ => {
            let mut path = name.split('.').skip(1);
            let found = path.try_fold(inventory.host_value(host), |it, part| it.get_attr(part));
            let mut json = found.map(|found| value::to_json(&found)).unwrap_or_default();
            passwords.mask_json(&mut json);
            short_hash(&json.to_string())
        }
    };
    let of_host =
        |&host| (!inventory.has_departed(host)).then(|| members.unwrap_or_else(|| hash(host)));
    program.hosts.iter().map(of_host).collect()
}

/// Hashes what each of `sent` holds now. One that is gone is left out, since a run often deletes a file that it made.
pub(super) async fn of_sources(
    sent: Vec<LocalSource>,
    plan: &Plan,
    sources: &Arc<Sources>,
) -> BTreeMap<LocalSource, ShortHash> {
    if sent.is_empty() {
        return BTreeMap::new();
    }
    // The daemon's resume sends the templates that were recorded with the plan.
    let (templates, sources): (HashMap<_, _>, _) =
        (plan.templates().into_iter().collect(), sources.clone());
    let hash = move |source: LocalSource| {
        let LocalSource { path, exclude, is_template } = source.clone();
        let read = || templates.get(&path).cloned().or_else(|| read_template(&path).ok());
        let template = if is_template { Some(read()?) } else { None };
        Some((source, short_hash(&sources.hash_now(path, exclude, template.as_deref())?)))
    };
    let hashing = tokio::task::spawn_blocking(move || sent.into_iter().filter_map(hash).collect());
    hashing.await.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))
}
