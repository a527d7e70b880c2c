//! Warnings for plans that compile but mislead.

use std::collections::HashSet;

use sortie_syntax::{Diagnostic, Diagnostics, Reference, Script, Span};

use super::vars::VarGraph;
use crate::arg::is_identifier_char;
use crate::model::vars::VarView;
use crate::model::written::{Written, WrittenSecret};
use crate::uses::{path_of, root_of};
use crate::{Action, Body, Implied, Plan, Recipient, Wait, WaitFor};

pub(super) fn check(plan: &Plan, vars: &VarGraph, warnings: &mut Diagnostics) {
    unused_params(plan, warnings);
    let is_secret = |view, reads: &[Reference]| {
        vars.follow(&plan.with_var_keys(view, reads)).iter().any(|r| root_of(r) == "secrets")
    };
    for (view, script) in scripts(plan) {
        let secrets =
            script.values().iter().filter(|it| it.argument && is_secret(view, &it.references));
        warnings.extend(secrets.map(|value| secret_argument(&value.span)));
    }
    for written in &plan.steps {
        warnings.extend(useless_on_change(plan, written));
        warnings.extend(overlapping_groups(plan, written));
        let Action::Command(command) = &written.step.action else { continue };
        match &command.body {
            Body::Argv(args) | Body::File { args: Some(args), .. } => {
                let secrets = args
                    .data
                    .references()
                    .iter()
                    .filter(|r| is_secret(written.step.vars, std::slice::from_ref(r)));
                warnings.extend(secrets.map(|reference| secret_argument(&reference.span)));
            }
            Body::Script(_) | Body::File { .. } => {}
        }
    }
}

fn unused_params(plan: &Plan, warnings: &mut Diagnostics) {
    if plan.steps.iter().any(|written| written.step.action.has_hidden_reads()) {
        return;
    }
    let mut used = HashSet::new();
    for reference in plan.steps.iter().flat_map(|w| &w.uses).flat_map(|used| &used.reads) {
        match path_of(reference)[..] {
            ["params"] => return,
            ["params", name, ..] => used.insert(name),
            _ => continue,
        };
    }
    let names = plan.steps.iter().filter_map(|written| written.step.name.as_deref());
    let after_params = names.flat_map(|name| name.split("params.").skip(1));
    used.extend(after_params.filter_map(|rest| rest.split(|c| !is_identifier_char(c)).next()));
    for (name, param) in plan.params.iter().filter(|(name, _)| !used.contains(name.as_str())) {
        warnings.push(
            Diagnostic::warning("plan::unused_param", format!("nothing reads the param `{name}`"))
                .at(&param.span, "")
                .help(format!("read it as `params.{name}`, or remove it")),
        );
    }
}

fn scripts(plan: &Plan) -> impl Iterator<Item = (VarView, &Script)> {
    let of_steps = plan.steps.iter().flat_map(|Written { step, .. }| {
        let of_action: Vec<&Script> = match &step.action {
            Action::Command(command) => match &command.body {
                Body::Script(script) => vec![script],
                Body::Argv(_) | Body::File { .. } => Vec::new(),
            },
            Action::State(call) => call.arguments.iter().filter_map(|it| it.script()).collect(),
            Action::Reboot { command } => command.iter().collect(),
            Action::Wait(wait) => match &**wait {
                WaitFor::Command(script) => vec![script],
                _ => Vec::new(),
            },
            _ => Vec::new(),
        };
        let of_keys = [&step.guards.unless, &step.guards.only_if, &step.busy];
        of_action.into_iter().chain(of_keys.into_iter().flatten()).map(|it| (step.vars, it))
    });
    let of_notify = plan.notify.iter().map(|notify| match &notify.to {
        Recipient::Run(script) => Some(script),
        Recipient::Webhook(_) => None,
    });
    let of_secrets = plan.secrets.values().map(|(_, secret)| match secret {
        Some(WrittenSecret::Command(script)) => Some(script),
        _ => None,
    });
    of_steps.chain(of_notify.chain(of_secrets).flatten().map(|it| (VarView::default(), it)))
}

fn useless_on_change(plan: &Plan, list: &Written) -> Option<Diagnostic> {
    let group =
        &plan.steps[list.parent.filter(|_| list.step.implied == Some(Implied::OnChange))?];
    let action = &plan.steps[*group.children.first()?].step.action;
    let is_alone = group.step.implied == Some(Implied::Wrapper)
        && !matches!(action, Action::Group | Action::Plan { .. });
    (is_alone && !action.may_change()).then(|| {
        Diagnostic::warning(
            "plan::useless_key",
            "`on_change` does nothing on a step that changes nothing",
        )
        .at(&list.step.span, "")
    })
}

fn secret_argument(span: &Span) -> Diagnostic {
    Diagnostic::warning("plan::secret_in_argument", "a secret is passed as a program's argument")
        .at(span, "any user of the host can see this with `ps`")
        .help("pass it in `stdin` or `env`")
}

/// Each of two groups keeps its own limit, so with no barrier between them the hosts that skip the
/// first are in the second while the others are still in the first.
fn overlapping_groups(plan: &Plan, second: &Written) -> Option<Diagnostic> {
    let limited = |written: &Written| {
        written.step.action.is_group()
            && written.step.condition.is_some()
            && (!written.limits.concurrency.is_empty() || written.has_batches())
    };
    let needs = &second.order.needs;
    let &(first, _) = needs.iter().find(|&&(needed, _)| limited(&plan.steps[needed]))?;
    (limited(second) && !needs.contains(&(first, Wait::Barrier))).then(|| {
        let message = "these two groups can run at the same time, so their limits add up";
        Diagnostic::warning("plan::limits_add_up", message)
            .at(&second.step.span, "hosts that skip the group above start here at once")
            .at(&plan.steps[first].step.span, "while others are still here")
            .help("add `barrier: true` to the second group")
    })
}
