//! `vars`, on the plan or on a step.

use std::collections::HashSet;

use sortie_syntax::yaml::Node;
use sortie_syntax::{Data, Reference, Value};

use super::Parser;
use crate::model::vars::{Var, VarView, var_key};
use crate::reader::{Entry, entries};
use crate::uses::{Dependence, path_of, root_of};

impl Parser<'_, '_> {
    /// Declares the vars of the step that is added next, and returns what its templates see. `outer` is what the
    /// templates of its group see.
    pub(super) fn vars(&mut self, written: Option<&Node>, outer: VarView) -> VarView {
        let (owner, mut view) = (self.plan.steps.len(), outer);
        for Entry { name, span, value } in entries(written) {
            self.reader.identifier(name, span, "a var's name");
            // A name whose value has an error is still declared, so that reading it is not reported too.
            let nothing = || Data::literal(Value::from(()), value.span.clone());
            let data = self.reader.ok(Data::parse(value)).unwrap_or_else(nothing);
            let is_own = owner == 0;
            let hides = (!is_own).then(|| self.plan.find_var(outer, name)).flatten();
            let var = Var {
                name: name.to_owned(),
                label: hides.map_or(format!("vars.{name}"), |(.., it)| format!("{}'", it.label)),
                owner,
                view: VarView { step: owner, hidden: (!is_own).then_some(self.plan.vars.len()) },
                data,
                node: value.clone(),
                reads: Vec::new(),
                dependence: Dependence::Task,
                reads_params: true,
                variables: Vec::new(),
            };
            self.plan.vars.insert(var_key(name, owner), var);
            view.step = owner;
        }
        view
    }

    /// Whether `reads` of a step that is not yet added may lead to the top-level name `root`. `own` are that step's
    /// `vars`, and `outer` is what its group sees.
    pub(super) fn may_read(
        &self,
        reads: &[Reference],
        root: &str,
        (own, outer): (Option<&Node>, VarView),
    ) -> bool {
        let (mut pending, mut seen) = (reads.to_vec(), HashSet::new());
        while let Some(read) = pending.pop() {
            match path_of(&read)[..] {
                _ if root_of(&read) == root => return true,
                ["vars"] => return true,
                ["vars", name, ..] if seen.insert(name.to_owned()) => {
                    let own = own.and_then(|vars| Data::parse(vars.get(name)?).ok());
                    let outer = self.plan.find_var(outer, name).map(|(.., var)| &var.data);
                    pending.extend(own.iter().chain(outer).flat_map(Data::references).cloned());
                }
                _ => {}
            }
        }
        false
    }
}
