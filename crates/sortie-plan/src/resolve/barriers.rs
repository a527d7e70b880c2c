//! Refuses barriers that could deadlock, and finds the places where a barrier is missing.

use std::collections::HashSet;

use sortie_syntax::{Diagnostic, Diagnostics, Span};

use crate::context::missing_barrier;
use crate::model::written::Written;
use crate::{Implied, Plan, Section, Wait};

/// A group with one of these keys admits only some hosts at a time, or repeats its steps.
const CONFINING_KEYS: [&str; 6] = ["concurrency", "batches", "lock", "foreach", "retry", "once"];

/// Checks the file's barriers and returns the first, which an including plan must check too. `from_reads` has the steps
/// that wait because `steps.ID.hosts` is read.
pub(super) fn check(
    plan: &Plan,
    from_reads: Vec<(usize, Span)>,
    problems: &mut Diagnostics,
) -> Option<Span> {
    let own = written_barriers(plan).into_iter().chain(from_reads);
    let own = own.map(|(step, barrier)| (confined(plan, step, &barrier), barrier));
    let included = plan.steps.iter().enumerate().filter_map(|(step, written)| {
        let barrier = written.include.as_ref()?.plan.first_barrier.clone()?;
        let by_step = confining_key(written).map(|(key, span)| barrier_error(&barrier, key, span));
        Some((by_step.or_else(|| confined(plan, step, &barrier)), barrier))
    });
    let mut first = None;
    for (problem, barrier) in own.chain(included) {
        match problem {
            Some(problem) => problems.push(problem),
            None => first = first.or(Some(barrier)),
        }
    }
    first
}

/// Each host leaves a group on its own, so any step whose results it then reads from other hosts must already have
/// ended everywhere. `reads` has each such step, and where it is read.
pub(super) fn check_closing(plan: &Plan, reads: Vec<(usize, Span)>, problems: &mut Diagnostics) {
    let needs = plan.steps.iter().flat_map(|written| &written.order.needs);
    let awaited: HashSet<usize> =
        needs.filter(|(_, wait)| *wait == Wait::Barrier).map(|&(needed, _)| needed).collect();
    for (step, span) in reads {
        if plan.steps[step].targets.is_none() && !awaited.contains(&step) {
            let problem = missing_barrier().at(&span, "");
            let problem = problem.at(&plan.steps[step].step.span, "no barrier follows this");
            problems
                .push(problem.help("read it in `finally`, or give the next step `barrier: true`"));
        }
    }
}

/// The steps that have a key which makes them wait for all hosts, each with that key.
fn written_barriers(plan: &Plan) -> Vec<(usize, Span)> {
    let of_step = |(index, written): (usize, &Written)| {
        let keys = [
            ("targets", index > 0 && written.targets.is_some()),
            ("batches", written.has_batches()),
            ("barrier", written.barrier),
        ];
        let own = keys.into_iter().find(|&(_, set)| set).and_then(|(key, _)| written.key_span(key));
        own.map(|span| (index, span.clone()))
    };
    plan.steps.iter().enumerate().filter_map(of_step).collect()
}

/// Refuses a barrier if the hosts that wait at it could keep other hosts from reaching it.
fn confined(plan: &Plan, step: usize, barrier: &Span) -> Option<Diagnostic> {
    plan.lineage(step).find_map(|inner| {
        let (written, group) = (&plan.steps[inner], &plan.steps[plan.steps[inner].parent?]);
        let (key, span) = match written.section {
            Section::OnFailure => ("on_failure", group.key_span("on_failure")?),
            Section::Always => ("always", group.key_span("always")?),
            Section::Steps if written.parent == plan.finally => ("finally", &group.step.span),
            Section::Steps if group.step.implied == Some(Implied::OnChange) => {
                ("on_change", &group.step.span)
            }
            Section::Steps => confining_key(group)?,
        };
        Some(barrier_error(barrier, key, span))
    })
}

fn confining_key(group: &Written) -> Option<(&'static str, &Span)> {
    CONFINING_KEYS.into_iter().find_map(|key| Some((key, group.key_span(key)?)))
}

fn barrier_error(barrier: &Span, key: &str, confining: &Span) -> Diagnostic {
    let (place, why) = match key {
        "on_change" | "on_failure" | "always" => ("in", "each host runs these on its own"),
        "finally" => ("in", "these run on the controller alone"),
        "foreach" | "retry" => ("under", "each host goes round on its own"),
        _ => ("under", "only some hosts are inside at a time"),
    };
    let mut help = "to run a step on another host, use `delegate`; or move it out".to_owned();
    if key == "concurrency" {
        help += ". To cap how many hosts work at once, drop `concurrency` and pass `-c N`";
    }
    let message = format!("a barrier can't stand {place} `{key}`, where it might never open");
    Diagnostic::error("plan::barrier_inside", message)
        .at(barrier, "this waits for every host")
        .at(confining, why)
        .help(help)
}
