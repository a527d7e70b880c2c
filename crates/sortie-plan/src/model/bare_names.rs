//! What the bare names of a template in Ansible's dialect stand for.

use sortie_inventory::is_provided;
use sortie_syntax::{Reference, Treatment};

use crate::Plan;

impl Plan {
    /// The names of the items that a step's action sees, innermost first.
    pub(crate) fn item_names(&self, step: usize) -> impl Iterator<Item = &str> {
        self.lineage(step).filter_map(|step| Some(self.steps[step].step.foreach.as_ref()?.name()))
    }

    /// `bare` as a template in sortie's own dialect would write it. A var keeps its name.
    pub(crate) fn qualified(&self, step: usize, bare: &Reference) -> Reference {
        let (name, view) = (bare.path[0].as_str(), self.steps[step].step.vars);
        let owner: &[&str] = match name {
            _ if self.item_names(step).any(|item| item == name) => &[],
            _ if self.params.contains_key(name) => &["params"],
            _ if self.find_var(view, name).is_some() => &["vars"],
            _ => &["host", "vars"],
        };
        // In Ansible, an undefined value fails only once it is used, and it may pass through filters until then.
        let may_be_unset =
            owner.len() == 2 && (is_provided(name) || bare.treatment != Treatment::Printed);
        Reference {
            path: owner
                .iter()
                .map(|&part| part.to_owned())
                .chain(bare.path.iter().cloned())
                .collect(),
            guarded: bare.guarded || may_be_unset,
            ..bare.clone()
        }
    }
}
