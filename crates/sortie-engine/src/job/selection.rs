//! Finishes the selectors that read facts, by asking their candidates.

use std::collections::HashMap;
use std::sync::Arc;

use futures_util::StreamExt;
use sortie_plan::{Contexts, Graph, HostId, Offline, Program, Site, Sudo};
use sortie_syntax::{Diagnostics, Value};

use crate::event::Failure;
use crate::executor::{Connections, FactParts};

/// The candidates that could not be asked, and why.
pub(crate) type Unasked = HashMap<HostId, Failure>;

/// Asks `program`'s undecided hosts for their facts, and has `recompile` select with them.
pub(crate) async fn decide_by_facts(
    program: &Arc<Program>,
    hosts: &Connections,
    recompile: impl FnOnce(&dyn Fn(HostId) -> Option<Value>) -> Result<Arc<Program>, Diagnostics>,
) -> Result<(Arc<Program>, Unasked), Diagnostics> {
    if program.undecided.is_empty() {
        return Ok((program.clone(), Unasked::new()));
    }
    let needs = &program.fact_needs;
    let parts = FactParts { facter: needs.facter, classes: needs.classes };
    let contexts = Contexts::new(program.clone(), Arc::new(Offline));
    let asked = futures_util::stream::iter(program.undecided.clone()).map(|host| {
        let sudo = plan_sudo(program, &contexts, host);
        async move { (host, hosts.gather_facts(host, parts, sudo.as_deref()).await) }
    });
    let failures = asked
        .buffer_unordered(hosts.parallelism())
        .filter_map(async |(host, result)| Some((host, result.err()?)));
    let unasked: Unasked = failures.collect().await;
    let program =
        recompile(&|host| (!unasked.contains_key(&host)).then(|| hosts.gathered_facts(host)))?;
    Ok((program, unasked))
}

/// Puppet shows its classes and custom facts only to root, so they are read with the sudo of the plan, or of its only step.
fn plan_sudo(program: &Program, contexts: &Contexts, host: HostId) -> Option<String> {
    let only_step = match program.graph[Graph::ROOT].group.as_ref()?.steps[..] {
        [step] => Some(step),
        _ => None,
    };
    let (step, sudo) = [Graph::ROOT]
        .into_iter()
        .chain(only_step)
        .find_map(|step| Some((step, program[step].settings.sudo.as_ref()?)))?;
    match sudo.get(&contexts.at(Site::new(step, host))).ok()? {
        Sudo::No => None,
        Sudo::User(user) => Some(user),
    }
}
