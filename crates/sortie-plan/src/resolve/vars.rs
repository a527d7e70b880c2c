//! Which `vars` read which.

use std::collections::HashMap;

use indexmap::IndexMap;
use sortie_syntax::{Data, Diagnostic, Diagnostics, Reference};

use super::{cycle_path, cycles};
use crate::Plan;
use crate::written::path_of;

pub(super) struct VarGraph {
    vars: IndexMap<String, Data>,
}

impl VarGraph {
    /// Reports the vars that read themselves.
    pub fn new(plan: &Plan, problems: &mut Diagnostics) -> VarGraph {
        let vars: IndexMap<_, _> =
            plan.vars.iter().map(|(name, var)| (name.clone(), var.data.clone())).collect();
        let named = |reference| match path_of(reference)[..] {
            ["vars", name, ..] => vars.get_index_of(name),
            _ => None,
        };
        let edges: Vec<Vec<usize>> = vars
            .values()
            .map(|data| data.references().iter().filter_map(named).collect())
            .collect();
        for cycle in cycles(&edges) {
            let names = cycle.iter().filter_map(|&var| Some(vars.get_index(var)?.0.as_str()));
            let mut problem = Diagnostic::error("plan::var_cycle", "a var depends on itself")
                .help(format!("the cycle is {}", cycle_path(names)));
            for (&var, &next) in cycle.iter().zip(cycle.iter().cycle().skip(1)) {
                let mut reads = vars[var].references().iter();
                if let Some(read) = reads.find(|&reference| named(reference) == Some(next)) {
                    problem = problem.at(&read.span, "");
                }
            }
            problems.push(problem);
        }
        VarGraph { vars }
    }

    /// The references, and then all that they read through `vars`. One is guarded if every way to it is.
    pub fn follow(&self, direct: &[Reference]) -> Vec<Reference> {
        let mut reads = direct.to_vec();
        // For each var reached, whether only guarded ways lead to it so far.
        let mut reached: HashMap<usize, bool> = HashMap::new();
        let mut next = 0;
        while let Some(reference) = reads.get(next).cloned() {
            next += 1;
            match path_of(&reference)[..] {
                ["vars"] => reads.extend(self.vars.keys().map(|name| Reference {
                    path: vec!["vars".to_owned(), name.clone()],
                    guarded: true,
                    ..reference.clone()
                })),
                ["vars", name, ..] => {
                    let Some((index, _, data)) = self.vars.get_full(name) else { continue };
                    if reached.get(&index).is_some_and(|&guarded| !guarded || reference.guarded) {
                        continue;
                    }
                    reached.insert(index, reference.guarded);
                    reads.extend(data.references().iter().map(|inner| Reference {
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
