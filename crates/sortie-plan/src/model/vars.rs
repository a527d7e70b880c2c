//! The `vars` of a plan and of its steps, and which of them a template sees.

use std::borrow::Cow;

use sortie_syntax::yaml::Node;
use sortie_syntax::{Data, Reference};

use crate::Plan;
use crate::uses::{Dependence, path_of};

#[derive(Debug)]
pub struct Var {
    pub(crate) name: String,
    /// `vars.NAME`, with a `'` for each var of that name which it hides.
    pub label: String,
    /// The step that declares it. For the plan's own vars this is the plan.
    pub(crate) owner: usize,
    /// What its own templates see.
    pub(crate) view: VarView,
    pub data: Data,
    pub(crate) node: Node,
    /// What `data` reads, as [`Plan::with_var_keys`] gives it.
    pub reads: Vec<Reference>,
    pub(crate) dependence: Dependence,
    pub(crate) reads_params: bool,
    /// The inventory variables that it reads, directly or through other vars.
    pub(crate) variables: Vec<String>,
}

/// The vars that are visible at some place in a file. By default those are the plan's own.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct VarView {
    /// The nearest step that has `vars`.
    pub step: usize,
    /// A step's var can't see itself, so that it may build on the var that it hides.
    pub hidden: Option<usize>,
}

/// The key in [`Plan::vars`] of the var that the step `owner` calls `name`.
pub(crate) fn var_key(name: &str, owner: usize) -> String {
    if owner == 0 { name.to_owned() } else { format!("{name}@{owner}") }
}

impl Plan {
    /// The var that a reference from [`Program::with_var_keys`](crate::Program::with_var_keys) names.
    pub fn var(&self, key: &str) -> Option<&Var> {
        self.vars.get(key)
    }

    /// The index, the key and the var that `name` stands for.
    pub(crate) fn find_var(&self, view: VarView, name: &str) -> Option<(usize, &String, &Var)> {
        let owners = self.lineage(view.step).take_while(|&step| step != 0);
        let mut found = owners.filter_map(|step| self.vars.get_full(&var_key(name, step)));
        found.find(|&(index, ..)| view.hidden != Some(index)).or_else(|| self.vars.get_full(name))
    }

    pub(crate) fn visible_vars(&self, view: VarView) -> impl Iterator<Item = (&String, &Var)> {
        self.vars.iter().filter(move |&(key, var)| {
            self.find_var(view, &var.name).is_some_and(|(_, found, _)| found == key)
        })
    }

    /// Replaces each var's name with its key, which means the same anywhere in the file. A read of the whole of `vars`
    /// then stands for the plan's own vars, and a read is added for each visible var of a step.
    pub(crate) fn with_var_keys<'a>(
        &self,
        view: VarView,
        reads: &'a [Reference],
    ) -> Cow<'a, [Reference]> {
        if view.step == 0 {
            return Cow::Borrowed(reads);
        }
        let (mut keyed, mut added) = (reads.to_vec(), Vec::new());
        for read in &mut keyed {
            match path_of(read)[..] {
                ["vars", name, ..] => {
                    if let Some((_, key, _)) = self.find_var(view, name) {
                        read.path[1].clone_from(key);
                    }
                }
                ["vars"] => added.extend(self.visible_vars(view).map(|(key, _)| Reference {
                    path: vec!["vars".to_owned(), key.clone()],
                    guarded: true,
                    ..read.clone()
                })),
                _ => {}
            }
        }
        Cow::Owned([keyed, added].concat())
    }
}
