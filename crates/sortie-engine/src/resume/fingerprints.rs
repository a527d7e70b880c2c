//! Hashes what decides a plan's effect besides the steps' own text: inherited settings, variables and local files.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::PathBuf;
use std::sync::Arc;

use jiff::Timestamp;
use sortie_actions::{SourceVersion, Sources};
use sortie_inventory::{Inventory, Selector};
use sortie_journal::event::{Baseline, LocalSource, ShortHash};
use sortie_plan::{HostId, Program, StepInputs};
use sortie_syntax::mask::Masker;
use sortie_syntax::template::{Globals, read_template};
use sortie_syntax::{Source, value};
use sortie_system::hash::stable_hash;

pub(crate) fn short_hash(text: &str) -> ShortHash {
    stable_hash(text) as ShortHash
}

/// Returns the part of a baseline that needs no past. A variable that holds a secret gets no hash.
pub(super) fn of_plan(program: &Program, inputs: &[StepInputs], masker: &Masker) -> Baseline {
    let hashed = |inputs: &StepInputs| {
        inputs.definitions.iter().map(|(name, text)| (name.clone(), short_hash(text))).collect()
    };
    let names: BTreeSet<_> =
        inputs.iter().flat_map(|it| it.variables.iter().chain(&it.list_variables)).collect();
    // A variable that reads the clock must get the same hash in every session.
    let globals = masker.globals(Some(Timestamp::UNIX_EPOCH));
    let variables = Globals::enter(Some(globals), || {
        names.into_iter().map(|name| (name.clone(), on_each_host(program, name, masker))).collect()
    });
    Baseline { inputs: inputs.iter().map(hashed).collect(), variables, ..Baseline::default() }
}

fn on_each_host(program: &Program, name: &str, masker: &Masker) -> Vec<Option<ShortHash>> {
    let inventory = &program.inventory;
    let of_others =
        name.strip_prefix("hosts").map(|call| short_hash(&describe_hosts(inventory, call)));
    let hash = |host: HostId| match name {
        // Evaluating every variable of every host would cost far more than the step that picks one of them.
        "host" | "host.vars" => {
            Some(short_hash(&(inventory.fingerprint(host) + &inventory.vault_fingerprint(host))))
        }
        _ if let Some(variable) = name.strip_prefix("host.vars.") => {
            // What a variable reads is an input of its own, so its text is enough.
            let written = inventory.describe_var(host, variable);
            let setting =
                || inventory.settings().managed.clone().filter(|_| variable == "ansible_managed");
            let written = written.or_else(setting).unwrap_or_default();
            let mut json = serde_json::from_str(&written)
                .unwrap_or_else(|_| serde_json::Value::from(&*written));
            (!masker.mask_json(&mut json)).then(|| short_hash(&written))
        }
        _ => {
            let found = inventory
                .host_value(host, &Arc::default())
                .get_attr(name.trim_start_matches("host."));
            let mut json = found.map(|found| value::to_json(&found)).unwrap_or_default();
            let text = json.to_string();
            (!masker.mask_json(&mut json)).then(|| short_hash(&text))
        }
    };
    let of_host =
        |&host| of_others.or_else(|| hash(host)).filter(|_| !inventory.has_departed(host));
    program.hosts.iter().map(of_host).collect()
}

/// A text that changes with the hosts that a call of `hosts` may return, and with their variables. `call` is its
/// argument in brackets, or is empty if that is not known.
fn describe_hosts(inventory: &Arc<Inventory>, call: &str) -> String {
    let selector = call.strip_prefix("('").and_then(|it| it.strip_suffix("')"));
    let selected = selector.and_then(|it| Selector::parse(it, None).ok()?.select(inventory).ok());
    let hosts = selected.map_or_else(|| inventory.all().to_vec(), |it| it.hosts);
    hosts
        .into_iter()
        .map(|it| {
            format!(
                "{} {}{}\n",
                inventory.name(it),
                inventory.fingerprint(it),
                inventory.vault_fingerprint(it)
            )
        })
        .collect()
}

/// Hashes what each of `sent` holds now. One that is gone is left out, since a run often deletes a file that it made.
pub(super) async fn of_sources(
    sent: Vec<LocalSource>,
    recorded: Vec<(PathBuf, Arc<Source>)>,
    sources: &Arc<Sources>,
) -> BTreeMap<LocalSource, ShortHash> {
    if sent.is_empty() {
        return BTreeMap::new();
    }
    // The daemon's resume sends the templates that were recorded with the plan.
    let (templates, sources): (HashMap<_, _>, _) =
        (recorded.into_iter().collect(), sources.clone());
    let hash = move |source: LocalSource| {
        let LocalSource { path, exclude, is_template } = source.clone();
        let read = || templates.get(&path).cloned().or_else(|| read_template(&path).ok());
        let template = if is_template { Some(read()?) } else { None };
        Some((source, short_hash(&sources.hash_now(path, exclude, template.as_deref())?)))
    };
    let hashing = tokio::task::spawn_blocking(move || sent.into_iter().filter_map(hash).collect());
    hashing.await.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))
}

/// Hashes the sources that the run has itself rewritten since they were last read.
pub(crate) async fn of_rewritten(sources: &Arc<Sources>) -> BTreeMap<LocalSource, ShortHash> {
    let shared = sources.clone();
    let reading = tokio::task::spawn_blocking(move || shared.rewritten()).await;
    let versions = reading.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()));
    let source = |SourceVersion { path, exclude, is_template, .. }| LocalSource {
        path,
        exclude,
        is_template,
    };
    of_sources(versions.into_iter().map(source).collect(), Vec::new(), sources).await
}
