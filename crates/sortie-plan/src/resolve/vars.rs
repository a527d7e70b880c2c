//! The graph of `vars` that read each other.

use std::collections::HashMap;

use indexmap::IndexMap;
use sortie_syntax::{Diagnostic, Diagnostics, Reference, Treatment};

use super::{SHOWN, cycle_path, cycles, to_graph};
use crate::Plan;
use crate::context::bounds::DEEPEST;
use crate::model::vars::VarView;
use crate::uses::path_of;

pub(super) struct VarGraph {
    /// What each var reads, by its key.
    vars: IndexMap<String, Vec<Reference>>,
    /// The names of the plan's own vars.
    own: Vec<String>,
}

impl VarGraph {
    /// Reports the vars that read themselves, or that start too long a chain of vars.
    pub fn new(plan: &Plan, problems: &mut Diagnostics) -> VarGraph {
        let vars: IndexMap<_, _> =
            plan.vars.iter().map(|(name, var)| (name.clone(), var.reads.clone())).collect();
        let own = plan.visible_vars(VarView::default()).map(|(key, _)| key.clone()).collect();
        let named = |reference| match path_of(reference)[..] {
            ["vars", name, ..] => vars.get_index_of(name),
            _ => None,
        };
        let edges: Vec<Vec<usize>> =
            vars.values().map(|reads| reads.iter().filter_map(named).collect()).collect();
        let cycles = cycles(&edges);
        for cycle in &cycles {
            let names = cycle.iter().map(|&var| plan.vars[var].name.as_str());
            let mut problem = Diagnostic::error("plan::var_cycle", "a var depends on itself")
                .help(format!("the cycle is {}", cycle_path(names)));
            for (&var, &next) in cycle.iter().zip(cycle.iter().cycle().skip(1)).take(SHOWN) {
                let mut reads = vars[var].iter();
                if let Some(read) = reads.find(|&reference| named(reference) == Some(next)) {
                    problem = problem.at(&read.span, "");
                }
            }
            problems.push(problem);
        }
        let Some(deep) = first_too_deep(&edges) else { return VarGraph { vars, own } };
        if cycles.is_empty() {
            let message = format!("vars read each other more than {DEEPEST} deep");
            problems.push(
                Diagnostic::error("plan::too_deep", message).at(plan.vars[deep].data.span(), ""),
            );
        }
        // Following each var of such a chain to its end would take quadratic time.
        VarGraph { vars: IndexMap::new(), own: Vec::new() }
    }

    /// The reads that are treated in one of these ways, and what they read through `vars`.
    pub fn treated(&self, plan: &Plan, ways: &[Treatment]) -> Vec<Reference> {
        let reads = direct_reads(plan).filter(|reference| ways.contains(&reference.treatment));
        self.follow(&reads.cloned().collect::<Vec<_>>())
    }

    /// Returns the references, and then all that they read through `vars`. A read is guarded if every path to it is
    /// guarded.
    pub fn follow(&self, direct: &[Reference]) -> Vec<Reference> {
        let mut reads = direct.to_vec();
        // For each var that has been reached, whether every path to it so far is guarded.
        let mut reached: HashMap<usize, bool> = HashMap::new();
        let mut all_reached = false;
        let mut next = 0;
        while let Some(reference) = reads.get(next).cloned() {
            next += 1;
            match path_of(&reference)[..] {
                ["vars"] if !std::mem::replace(&mut all_reached, true) => {
                    reads.extend(self.own.iter().map(|name| Reference {
                        path: vec!["vars".to_owned(), name.clone()],
                        guarded: true,
                        ..reference.clone()
                    }));
                }
                ["vars", name, ..] => {
                    let Some((index, _, inner)) = self.vars.get_full(name) else { continue };
                    if reached.get(&index).is_some_and(|&guarded| !guarded || reference.guarded) {
                        continue;
                    }
                    reached.insert(index, reference.guarded);
                    reads.extend(inner.iter().map(|inner| Reference {
                        guarded: inner.guarded || reference.guarded,
                        ..inner.clone()
                    }));
                }
                _ => {}
            }
        }
        reads
    }
}

/// The direct reads of every template. This is valid until the reads are followed through `vars`.
pub(super) fn direct_reads(plan: &Plan) -> impl Iterator<Item = &Reference> {
    let in_steps = plan.steps.iter().flat_map(|written| &written.uses).flat_map(|used| &used.reads);
    in_steps.chain(plan.vars.values().flat_map(|var| &var.reads))
}

/// Finds a var that starts a chain of more than [`DEEPEST`] vars. A cycle counts as its length.
fn first_too_deep(edges: &[Vec<usize>]) -> Option<usize> {
    let mut depths = vec![0; edges.len()];
    // Each strongly connected component comes after the components that it reads.
    for component in petgraph::algo::kosaraju_scc(&to_graph(edges)) {
        let read = component.iter().flat_map(|var| &edges[var.index()]);
        let depth = component.len() + read.map(|&var| depths[var]).max().unwrap_or(0);
        if depth > DEEPEST {
            return component.first().map(|var| var.index());
        }
        component.iter().for_each(|var| depths[var.index()] = depth);
    }
    None
}
