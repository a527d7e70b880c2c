//! Decides whether a resume may go on without the hosts that have left the inventory.

use sortie_inventory::fold;
use sortie_plan::{Graph, Program, StepId};
use sortie_syntax::{Diagnostic, Diagnostics};

use super::verdicts::Prospects;
use crate::resume::Choices;

const CODE: &str = "resume::host_gone";

/// Returns the warnings and the refusals. `accepted` names the hosts that the last session continued without.
pub(super) fn review(
    prospects: &Prospects,
    accepted: &[String],
    choices: &Choices,
) -> (Vec<String>, Diagnostics) {
    let program = prospects.plan.today.program;
    let blocked = program.graph.ids().filter(|&step| has_no_host_left(prospects, step));
    let refusals: Diagnostics = blocked.map(|step| refusal(program, step)).collect();
    let new: Vec<_> =
        program.departed_hosts().filter(|name| !accepted.iter().any(|it| it == name)).collect();
    if !refusals.is_empty() || new.is_empty() {
        return (Vec::new(), refusals);
    }
    let them = if new.len() == 1 { "it" } else { "them" };
    let message = format!("the inventory no longer has {}", fold(new));
    if choices.flags.accept_edits {
        return (vec![format!("{message}; the run goes on without {them}")], refusals);
    }
    let command = choices.command(&["--accept-edits"]);
    let help =
        format!("to go on without {them}:\n  {command}\nor put {them} back, or start a new run");
    (Vec::new(), Diagnostic::error(CODE, message).help(help).into())
}

/// Whether the step has work left, and none of its own hosts to do it on.
fn has_no_host_left(prospects: &Prospects, step: StepId) -> bool {
    let node = &prospects.plan.today.program.graph[step];
    node.own_targets
        && !node.excluded
        && node.hosts.iter().all(|&host| prospects.plan.has_departed(host))
        && node.hosts.iter().any(|&host| !prospects.is_done_with(step, host))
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
