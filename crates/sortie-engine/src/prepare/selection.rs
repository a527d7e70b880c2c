//! Resolves the selectors that read facts, by asking the hosts that they might select.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use futures_util::StreamExt;
use sortie_journal::event::Failure;
use sortie_plan::{Contexts, Graph, HostId, Offline, Program, Site};
use sortie_project::{Compiled, Pinned};
use sortie_syntax::{Diagnostics, Value};

use crate::connections::{Connections, FactParts};

/// The hosts that could not be asked for their facts, and why.
pub(crate) type UnreachableHosts = HashMap<HostId, Failure>;

/// Returns the program with its final hosts. A resume keeps the recorded hosts, except for the
/// `undecided` ones, which stay only if their facts select them.
pub(crate) async fn select_hosts(
    compiled: &Compiled,
    undecided: &[Arc<str>],
    hosts: &Connections,
) -> Result<(Arc<Program>, UnreachableHosts), Diagnostics> {
    if undecided.is_empty() {
        let recompile =
            |facts: &dyn Fn(_) -> _| compiled.recompile(Some(facts), compiled.pinned.as_ref());
        return decide_by_facts(&compiled.program, hosts, recompile).await;
    }
    let mut pinned = compiled.pinned.clone().unwrap_or_default();
    // Empty pins, rather than none, let `--only` and `--skip` name hosts that have left.
    let afresh = |facts: Option<&dyn Fn(_) -> _>| compiled.recompile(facts, Some(&Pinned::new()));
    let unpinned = afresh(None)?;
    let (fresh, mut unreachable) =
        decide_by_facts(&unpinned, hosts, |facts| afresh(Some(facts))).await?;
    let inventory = &fresh.inventory;
    let can_be_asked =
        |name: &&str| inventory.find(name).is_some_and(|host| !inventory.has_departed(host));
    let doubtful: HashSet<&str> =
        undecided.iter().map(|name| &**name).filter(can_be_asked).collect();
    for step in fresh.graph.ids() {
        let Some(names) = pinned.get_mut(&fresh[step].key) else { continue };
        let selected: HashSet<&str> =
            fresh.graph[step].hosts.iter().map(|&host| fresh.inventory.name(host)).collect();
        names.retain(|name| !doubtful.contains(name.as_str()) || selected.contains(name.as_str()));
    }
    unreachable.retain(|&host, _| doubtful.contains(fresh.inventory.name(host)));
    Ok((compiled.recompile(None, Some(&pinned))?, unreachable))
}

/// Asks `program`'s undecided hosts for their facts, and has `recompile` select with them.
async fn decide_by_facts(
    program: &Arc<Program>,
    hosts: &Connections,
    recompile: impl FnOnce(&dyn Fn(HostId) -> Option<Value>) -> Result<Arc<Program>, Diagnostics>,
) -> Result<(Arc<Program>, UnreachableHosts), Diagnostics> {
    if program.undecided.is_empty() {
        return Ok((program.clone(), UnreachableHosts::new()));
    }
    let needs = &program.fact_needs;
    let mut parts = FactParts::empty();
    parts.set(FactParts::FACTER, needs.facter);
    parts.set(FactParts::CLASSES, needs.classes);
    let contexts = Contexts::new(program.clone(), Arc::new(Offline));
    let asked = futures_util::stream::iter(program.undecided.clone()).map(|host| {
        let sudo = plan_sudo(program, &contexts, host);
        async move { (host, hosts.gather_facts(host, parts, sudo.as_deref()).await) }
    });
    let failures = asked
        .buffer_unordered(hosts.parallelism())
        .filter_map(async |(host, result)| Some((host, result.err()?)));
    let unreachable: UnreachableHosts = failures.collect().await;
    let program =
        recompile(&|host| (!unreachable.contains_key(&host)).then(|| hosts.gathered_facts(host)))?;
    Ok((program, unreachable))
}

/// Puppet shows its classes and custom facts only to root, so they are read with the sudo of the plan, or of its only step.
pub(crate) fn plan_sudo(program: &Program, contexts: &Contexts, host: HostId) -> Option<String> {
    let only_step = match program.graph[Graph::ROOT].group.as_ref()?.steps[..] {
        [step] => Some(step),
        _ => None,
    };
    let (step, sudo) = [Graph::ROOT]
        .into_iter()
        .chain(only_step)
        .find_map(|step| Some((step, program[step].settings.sudo.as_ref()?)))?;
    sudo.get(&contexts.at(Site::new(step, host))).ok()?.user(&program.inventory, host).ok()?
}
