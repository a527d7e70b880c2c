//! Decides which steps wait for which.

use petgraph::algo::toposort;
use sortie_syntax::{Diagnostic, Diagnostics};

use super::names::unknown_step;
use super::{SHOWN, barriers, cycle_path, cycles, to_graph};
use crate::result_reads::{Need, Read};
use crate::uses::{Role, path_of};
use crate::{Implied, Plan, Wait};

pub(super) fn arrange(plan: &mut Plan, problems: &mut Diagnostics) {
    let mut needs = written_needs(plan, problems);
    let mut gathering_reads = Vec::new();
    let mut closing_reads = Vec::new();
    let mut output_reads = Vec::new();
    let mut read =
        vec![plan.steps.iter().any(|w| w.step.action.has_hidden_reads()); plan.steps.len()];
    for each in reads(plan) {
        read[each.target] = true;
        if each.output {
            output_reads.push((each.target, each.reader, each.all_hosts));
        }
        match each.need(plan) {
            Ok(Some(need)) => {
                gathering_reads.extend(each.all_hosts.then(|| (need.step, each.span.clone())));
                needs.push(need);
            }
            Ok(None) => closing_reads.extend(each.closing(plan)),
            Err(problem) => problems.push(problem),
        }
    }
    for (target, reader, all_hosts) in output_reads {
        plan.steps[target].step.output_reads.push((reader, all_hosts));
    }
    plan.first_barrier = barriers::check(plan, gathering_reads, problems);

    let mut edges = vec![Vec::new(); plan.steps.len()];
    for need in &needs {
        edges[need.step].push(need.needed);
    }
    problems.extend(cycles(&edges).iter().map(|cycle| cycle_error(plan, cycle, &needs)));
    for need in needs {
        let (step, needed) = (&plan.steps[need.step], &plan.steps[need.needed]);
        let gathers = step.gathers_hosts() || step.targets.is_some() || needed.targets.is_some();
        let wait = if gathers { Wait::Barrier } else { need.wait };
        plan.steps[need.step].order.needs.push((need.needed, wait));
    }
    barriers::check_closing(plan, closing_reads, problems);
    for (index, alone) in alone(plan, &edges).into_iter().enumerate() {
        let written = &mut plan.steps[index];
        written.order.merge_needs();
        written.order.alone = alone;
        written.step.result_is_read =
            read[index] && plan.ids.get(&written.step.key) == Some(&index);
    }
}

/// Each step needs the step above it, or else the steps that its `needs` names.
fn written_needs(plan: &Plan, problems: &mut Diagnostics) -> Vec<Need> {
    let mut needs = Vec::new();
    for list in lists(plan) {
        for (position, &step) in list.iter().enumerate() {
            let need = |needed, reason| Need { step, needed, wait: Wait::PerHost, reason };
            let Some(named) = &plan.steps[step].named_needs else {
                // `on_change` waits for every step, which the step above stands for unless some have `needs`.
                let is_last = plan.steps[step].step.implied == Some(Implied::OnChange)
                    && list.iter().any(|&other| plan.steps[other].named_needs.is_some());
                let awaited =
                    list[..position].iter().rev().take(if is_last { position } else { 1 });
                needs.extend(awaited.map(|&above| need(above, None)));
                continue;
            };
            for node in named {
                match sibling(plan, step, node.as_str().unwrap_or_default()) {
                    Ok(needed) => needs.push(need(needed, Some(node.span.clone()))),
                    Err(problem) => problems.push(problem.at(&node.span, "")),
                }
            }
        }
    }
    needs
}

/// Every list of steps: each section of each group.
fn lists(plan: &Plan) -> impl Iterator<Item = &[usize]> {
    let same_section = |&a: &usize, &b: &usize| plan.steps[a].section == plan.steps[b].section;
    plan.steps.iter().flat_map(move |group| group.children.chunk_by(same_section))
}

fn sibling(plan: &Plan, step: usize, id: &str) -> Result<usize, Diagnostic> {
    let &needed = plan.ids.get(id).ok_or_else(|| unknown_step(plan, id))?;
    let is_wrapper = |&group: &usize| plan.steps[group].step.implied == Some(Implied::Wrapper);
    let needed = plan.steps[needed].parent.filter(is_wrapper).unwrap_or(needed);
    let list = |step: usize| (plan.steps[step].parent, plan.steps[step].section);
    if list(needed) == list(step) {
        return Ok(needed);
    }
    let help = if plan.lineage(needed).any(|group| list(group) == list(step)) {
        "name the group that holds it"
    } else {
        "`needs` names steps of the same list; put it on the group round this step"
    };
    Err(Diagnostic::error("plan::needs_outside", format!("`{id}` is in another list of steps"))
        .help(help))
}

fn reads(plan: &Plan) -> Vec<Read<'_>> {
    let mut reads = Vec::new();
    for (reader, written) in plan.steps.iter().enumerate() {
        for used in written.uses.iter().filter(|used| used.role != Role::Constant) {
            for reference in &used.reads {
                let read = |target, all_hosts| Read {
                    reader,
                    role: used.role,
                    target,
                    all_hosts,
                    output: reads_output(&path_of(reference)),
                    span: &reference.span,
                };
                match path_of(reference)[..] {
                    ["steps", id, ref rest @ ..] => {
                        let all_hosts = rest.first() == Some(&"hosts");
                        reads.extend(plan.ids.get(id).map(|&target| read(target, all_hosts)));
                    }
                    // `steps[name]` may be any step that is written above it and can be read.
                    ["steps"] => reads.extend(
                        (plan.ids.values().map(|&target| read(target, false))).filter(|read| {
                            read.need(plan).is_ok_and(|need| need.is_none() || read.target < reader)
                        }),
                    ),
                    _ => {}
                }
            }
        }
    }
    reads
}

fn reads_output(path: &[&str]) -> bool {
    const HOW_IT_ENDED: [&str; 8] =
        ["status", "ok", "failed", "skipped", "changed", "exit_code", "attempts", "duration_s"];
    !path.get(2).is_some_and(|field| HOW_IT_ENDED.contains(field))
}

fn cycle_error(plan: &Plan, cycle: &[usize], needs: &[Need]) -> Diagnostic {
    let title = |step: usize| plan.steps[step].step.title.as_str();
    let mut help =
        format!("each waits for the next: {}", cycle_path(cycle.iter().map(|&s| title(s))));
    let mut problem = Diagnostic::error("plan::cycle", "steps wait for each other in a cycle");
    let mut by_position = false;
    for (&step, &next) in cycle.iter().zip(cycle.iter().cycle().skip(1)).take(SHOWN) {
        let mut reasons = needs.iter().filter(|need| (need.step, need.needed) == (step, next));
        problem = match reasons.find_map(|need| need.reason.as_ref()) {
            Some(span) => problem.at(span, format!("waits for `{}`", title(next))),
            None => {
                by_position = true;
                let span = crate::reader::first_line(&plan.steps[step].step.span);
                problem.at(&span, "waits for the step above")
            }
        };
    }
    if by_position {
        help += ". A step without `needs` waits for the one above it: reorder them, or write `needs: []`";
    }
    problem.help(help)
}

/// For each step, whether every other step of its list runs either before it or after it.
fn alone(plan: &Plan, edges: &[Vec<usize>]) -> Vec<bool> {
    let mut alone = vec![true; edges.len()];
    let Ok(last_first) = toposort(&to_graph(edges), None) else { return alone };
    let mut rank = vec![0; edges.len()];
    for (position, node) in last_first.iter().rev().enumerate() {
        rank[node.index()] = position;
    }
    let mut first_dependent = vec![usize::MAX; edges.len()];
    for (step, needs) in edges.iter().enumerate() {
        for &needed in needs {
            first_dependent[needed] = first_dependent[needed].min(rank[step]);
        }
    }
    for list in lists(plan) {
        let mut list = list.to_vec();
        list.sort_by_key(|&step| rank[step]);
        // All earlier steps lead to this step if each has a dependent that is no later than this step.
        let mut latest = 0;
        for &step in &list {
            alone[step] &= latest <= rank[step];
            latest = latest.max(first_dependent[step]);
        }
        // All later steps follow from this step if each has a need that is no earlier than this step.
        let mut earliest = Some(usize::MAX);
        for &step in list.iter().rev() {
            alone[step] &= earliest >= Some(rank[step]);
            earliest = earliest.min(edges[step].iter().map(|&needed| rank[needed]).max());
        }
    }
    alone
}
