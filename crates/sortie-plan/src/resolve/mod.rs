//! Checks what a file's templates read, and puts its steps in order.

mod ambiguity;
mod barriers;
mod lints;
mod names;
mod numbers;
mod order;
mod vars;

use std::borrow::Cow;

use sortie_syntax::yaml::MAX_DEPTH;
use sortie_syntax::{Data, Diagnostic, Diagnostics, Span};

use self::vars::VarGraph;
use crate::Plan;
use crate::keys::step::{COMMAND, GUARDS, INCLUDE};
use crate::model::written::{Include, Written};
use crate::step_ids::digest;
use crate::uses::{Dependence, Role, path_of, root_of, variable_of};

/// Aliases and included plans can multiply a small file into more steps than fit in memory.
pub(crate) const MAX_STEPS: usize = 250_000;

pub(crate) fn too_many_steps(span: &Span) -> Diagnostic {
    let message = format!("the plan has more than {MAX_STEPS} steps, with those that it includes");
    Diagnostic::error("plan::too_large", message).at(span, "")
}

pub(crate) fn too_deep(span: &Span) -> Diagnostic {
    let message = format!("groups and included plans nest more than {} deep", MAX_DEPTH);
    Diagnostic::error("plan::too_deep", message).at(span, "")
}

pub(crate) fn resolve(plan: &mut Plan, problems: &mut Diagnostics, ambiguities: &mut Diagnostics) {
    qualify_names(plan);
    let vars = VarGraph::new(plan, problems);
    names::check(plan, &vars, problems);
    ambiguity::find(plan, &vars, ambiguities);
    numbers::record_usage(plan, &vars, problems);
    follow_vars(plan, &vars);
    order::arrange(plan, problems);
    measure(plan, problems);
    for index in 0..plan.steps.len() {
        plan.steps[index].step.fingerprint = fingerprint(plan, &plan.steps[index]);
    }
    lints::check(plan, &vars, problems);
}

/// Spells out the bare names of Ansible's dialect, and gives each var that is read its key.
fn qualify_names(plan: &mut Plan) {
    for index in 0..plan.steps.len() {
        let view = plan.steps[index].step.vars;
        let mut uses = std::mem::take(&mut plan.steps[index].uses);
        for used in &mut uses {
            if used.template.has_bare_names() {
                used.reads = used.reads.iter().map(|bare| plan.qualified(index, bare)).collect();
            }
            if let Cow::Owned(keyed) = plan.with_var_keys(view, &used.reads) {
                used.reads = keyed;
            }
        }
        let mut include = plan.steps[index].include.take();
        if let Some(Include { with, reads, .. }) = &mut include {
            let keyed = |data: &Data| plan.with_var_keys(view, data.references()).into_owned();
            *reads = with.iter().map(|(name, data)| (name.clone(), keyed(data))).collect();
        }
        (plan.steps[index].uses, plan.steps[index].include) = (uses, include);
    }
    for index in 0..plan.vars.len() {
        let var = &plan.vars[index];
        plan.vars[index].reads = plan.with_var_keys(var.view, var.data.references()).into_owned();
    }
}

/// Adds what each template reads through `vars`, and notes what follows from it.
fn follow_vars(plan: &mut Plan, vars: &VarGraph) {
    for var in plan.vars.values_mut() {
        let reads = vars.follow(&var.reads);
        var.dependence = Dependence::of(&reads);
        var.reads_params = reads.iter().any(|reference| root_of(reference) == "params");
        var.variables = reads.iter().filter_map(variable_of).map(str::to_owned).collect();
    }
    for Written { step, uses, include, .. } in &mut plan.steps {
        for used in uses.iter_mut() {
            used.reads = vars.follow(&used.reads);
        }
        let conditions = uses.iter().filter(|used| used.role == Role::Condition);
        let mut names = conditions.flat_map(|used| &used.reads).map(root_of);
        step.condition_per_item =
            step.foreach.as_ref().is_some_and(|foreach| names.any(|name| name == foreach.name()));
        if let Some(include) = include {
            let constant = (include.reads.iter())
                .filter(|(_, reads)| Dependence::of(&vars.follow(reads)) == Dependence::Params);
            include.constant = constant.map(|(name, _)| name.clone()).collect();
        }
    }
}

fn measure(plan: &mut Plan, problems: &mut Diagnostics) {
    for (index, written) in plan.steps.iter().enumerate() {
        let included = written.included();
        let (size, depth) = included.map_or((0, 0), |plan| (plan.size, plan.depth));
        plan.size = plan.size.saturating_add(size).saturating_add(1);
        let groups = plan.lineage(index).count() - 1;
        plan.depth = plan.depth.max(groups + depth);
        if plan.size <= MAX_STEPS && plan.depth <= MAX_DEPTH {
            continue;
        }
        // An included plan that is too large by itself has already been reported.
        if size <= MAX_STEPS && plan.size > MAX_STEPS {
            problems.push(too_many_steps(&written.step.span));
        } else if depth <= MAX_DEPTH && plan.depth > MAX_DEPTH {
            problems.push(too_deep(&written.step.span));
        }
        return;
    }
}

/// The keys of a step that decide what it does.
pub(crate) fn effective_keys(
    written: &Written,
) -> impl Iterator<Item = (&str, &sortie_syntax::yaml::Node)> {
    let tables = [COMMAND, GUARDS, INCLUDE].into_iter().flatten();
    let keys = (tables.map(|key| key.name))
        .chain([written.step.action_name()])
        .chain(["if", "foreach", "as", "sudo", "env", "cwd", "shell", "delegate"])
        .filter(|&key| key != "steps" && (key != "inventory" || written.parent.is_some()));
    keys.filter_map(|key| Some((key, written.node.get(key)?)))
}

fn fingerprint(plan: &Plan, written: &Written) -> String {
    let own = effective_keys(written).map(|(key, node)| (key.to_owned(), node));
    let reads =
        written.uses.iter().filter(|used| used.role.decides_effect()).flat_map(|u| &u.reads);
    let vars = reads.filter_map(|reference| match path_of(reference)[..] {
        ["vars", key, ..] => plan.var(key).map(|var| (var.label.clone(), &var.node)),
        _ => None,
    });
    let parts: std::collections::BTreeMap<_, _> = own.chain(vars).collect();
    digest(parts.iter().map(|(name, &node)| (name.as_str(), node)))
}

/// How much of a cycle is shown, and how many cycles. A generated plan may have thousands.
const SHOWN: usize = 8;

/// Formats a cycle as "`a` → `b` → `a`".
fn cycle_path<'a>(names: impl Iterator<Item = &'a str> + Clone) -> String {
    let quoted = names.map(|name| format!("`{name}`"));
    let more = quoted.clone().skip(SHOWN).count();
    let gap = (more > 0).then(|| format!("{more} more"));
    quoted.clone().take(SHOWN).chain(gap).chain(quoted.take(1)).collect::<Vec<_>>().join(" → ")
}

/// Finds a shortest cycle in each of the first strongly connected components of a graph. Each cycle begins at its
/// component's lowest node. `edges` holds the successors of each node.
fn cycles(edges: &[Vec<usize>]) -> Vec<Vec<usize>> {
    let graph = to_graph(edges);
    let components = petgraph::algo::kosaraju_scc(&graph).into_iter();
    let cycle_in = |component: Vec<petgraph::graph::NodeIndex>| {
        let start = *component.iter().min()?;
        if component.len() == 1 {
            return graph.contains_edge(start, start).then(|| vec![start.index()]);
        }
        let closes = |node| node != start && graph.contains_edge(node, start);
        let (_, path) = petgraph::algo::astar(&graph, start, closes, |_| 1, |_| 0)?;
        Some(path.into_iter().map(|node| node.index()).collect())
    };
    components.filter_map(cycle_in).take(SHOWN).collect()
}

fn to_graph(edges: &[Vec<usize>]) -> petgraph::graph::DiGraph<(), ()> {
    let mut graph = petgraph::graph::DiGraph::new();
    let nodes: Vec<_> = edges.iter().map(|_| graph.add_node(())).collect();
    for (from, successors) in edges.iter().enumerate() {
        graph.extend_with_edges(successors.iter().map(|&to| (nodes[from], nodes[to])));
    }
    graph
}
