//! Decides whether a resume may go on without the hosts that have left the inventory.

use sortie_inventory::fold;
use sortie_plan::{Graph, HostId, Program, StepId};
use sortie_syntax::{Diagnostic, Diagnostics};

use super::ResumeState;

const CODE: &str = "resume::host_gone";

/// Returns a warning about newly removed hosts. `accepted` names the hosts that the last session continued without.
pub(crate) fn review(
    program: &Program,
    past: &ResumeState,
    accepted: &[String],
    accept_edits: bool,
) -> Result<Option<String>, Diagnostics> {
    let blocked = program.graph.ids().filter(|&step| has_no_host_left(program, past, step));
    let refusals: Diagnostics = blocked.map(|step| refusal(program, step)).collect();
    if !refusals.is_empty() {
        return Err(refusals);
    }
    let new: Vec<_> =
        names(program).filter(|name| !accepted.iter().any(|known| known == name)).collect();
    if new.is_empty() {
        return Ok(None);
    }
    let them = if new.len() == 1 { "it" } else { "them" };
    let message = format!("the inventory no longer has {}", fold(new));
    if accept_edits {
        return Ok(Some(format!("{message}; the run goes on without {them}")));
    }
    let help = format!(
        "`sortie resume --accept-edits` goes on without {them}; or put {them} back, or start a new run"
    );
    Err(Diagnostic::error(CODE, message).help(help).into())
}

/// The hosts of the run that have left the inventory.
pub(crate) fn names(program: &Program) -> impl Iterator<Item = &str> {
    let inventory = &program.inventory;
    let departed = program.hosts.iter().filter(|&&host| inventory.has_departed(host));
    departed.map(|&host| inventory.name(host))
}

/// Whether the step has work left, and none of its own hosts to do it on.
fn has_no_host_left(program: &Program, past: &ResumeState, step: StepId) -> bool {
    let node = &program.graph[step];
    let is_unfinished = |&host: &HostId| !past.has_finished(&program.graph, step, host);
    node.own_targets
        && !node.excluded
        && node.hosts.iter().all(|&host| program.inventory.has_departed(host))
        && node.hosts.iter().any(is_unfinished)
}

fn refusal(program: &Program, step: StepId) -> Diagnostic {
    let hosts = fold(program.graph[step].hosts.iter().map(|&host| program.inventory.name(host)));
    let what = match step {
        Graph::ROOT => "the plan".to_owned(),
        _ => format!("the step `{}`", program[step].title),
    };
    let message = format!("the inventory no longer has {hosts}, so {what} has no host left");
    let refusal = Diagnostic::error(CODE, message)
        .help("put back a host for it to finish on, or start a new run");
    match step {
        Graph::ROOT => refusal,
        _ => refusal.at(&program[step].span, "this has not finished"),
    }
}
