//! Finds how a plan uses each numeric param, which decides whether a spelling such as `1.10` is kept.

use sortie_syntax::{Diagnostics, Treatment};

use super::vars::{VarGraph, direct_reads};
use crate::params::Usage;
use crate::uses::path_of;
use crate::{Given, ParamKind, Plan};

/// This must run before each template's reads are followed through `vars`.
pub(super) fn record_usage(plan: &mut Plan, vars: &VarGraph, problems: &mut Diagnostics) {
    let is_numeric = |kind| matches!(kind, ParamKind::Int | ParamKind::Number);
    if !plan.params.values().any(|param| is_numeric(param.kind)) {
        return;
    }
    let usages = usages(plan, vars);
    for ((name, param), usage) in plan.params.iter_mut().zip(usages) {
        if !is_numeric(param.kind) {
            continue;
        }
        param.usage = usage;
        match param.default.as_ref().map(|default| param.accept(name, default)) {
            Some(Ok(default)) => param.default = Some(default),
            Some(Err(problem)) => problems.push(problem.at(&param.span, "in its default")),
            None => {}
        }
    }
    for entry in &plan.schedule {
        for (name, given) in &entry.params {
            if let (Some(param), Given::Typed(value)) = (plan.params.get(name), given) {
                problems.extend(param.accept(name, value).err().map(|p| p.at(&entry.span, "")));
            }
        }
    }
}

fn usages(plan: &Plan, vars: &VarGraph) -> Vec<Usage> {
    use Treatment::{Calculated, Consumed, Printed, Tested, Unknown};
    let unseen = plan.steps.iter().any(|written| written.step.action.has_hidden_reads());
    let mut usages = vec![Usage { printed: unseen, computed: unseen }; plan.params.len()];
    let printed =
        direct_reads(plan).filter(|read| matches!(read.treatment, Printed | Tested | Unknown));
    let computed = vars.treated(plan, &[Calculated, Consumed, Tested, Unknown]);
    let reads = printed.map(|read| (read, true)).chain(computed.iter().map(|read| (read, false)));
    for (reference, is_printed) in reads {
        let named = match path_of(reference)[..] {
            ["params"] => 0..usages.len(),
            ["params", name, ..] => plan.params.get_index_of(name).map_or(0..0, |at| at..at + 1),
            _ => continue,
        };
        for usage in &mut usages[named] {
            usage.printed |= is_printed;
            usage.computed |= !is_printed;
        }
    }
    usages
}
