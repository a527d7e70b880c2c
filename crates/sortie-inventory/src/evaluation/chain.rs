//! Follows variables that read one another, to find cycles and to evaluate each variable only once.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::Arc;

use sortie_syntax::{Diagnostic, Value};

use crate::vars::{LazyTemplate, Var};
use crate::{HostId, Inventory};

const MAX_LENGTH: usize = 32;

type Evaluated = Result<Value, Diagnostic>;

#[derive(Default)]
struct Chain {
    /// The variables being evaluated, outermost first.
    open: Vec<(HostId, Arc<str>)>,
    /// Results are cached until the outermost variable is done. A template may read a name twice, as it does to
    /// describe a failure, and that would double the work at every level.
    done: HashMap<(HostId, *const LazyTemplate), Evaluated>,
}

thread_local! {
    static CHAIN: RefCell<Chain> = RefCell::default();
}

/// Runs `evaluate` for a template in `var`, unless the result is cached. It is an error if `var` is already being
/// evaluated.
pub(super) fn follow(
    inventory: &Inventory,
    host: HostId,
    var: &Var,
    template: &LazyTemplate,
    evaluate: impl FnOnce() -> Evaluated,
) -> Evaluated {
    let key = (host, std::ptr::from_ref(template));
    if let Some(result) = CHAIN.with_borrow(|chain| chain.done.get(&key).cloned()) {
        return result;
    }
    let _guard = CHAIN.with_borrow_mut(|chain| chain.enter(inventory, host, var))?;
    let result = evaluate();
    CHAIN.with_borrow_mut(|chain| chain.done.insert(key, result.clone()));
    result
}

impl Chain {
    fn enter(
        &mut self,
        inventory: &Inventory,
        host: HostId,
        var: &Var,
    ) -> Result<ChainGuard, Diagnostic> {
        let link = (host, var.name.clone());
        let message = if let Some(start) = self.open.iter().position(|other| *other == link) {
            let names: Vec<&str> =
                self.open[start..].iter().chain([&link]).map(|(_, name)| &**name).collect();
            format!(
                "`{}` on {} depends on itself: {}",
                var.name,
                inventory.name(host),
                names.join(" -> ")
            )
        } else if self.open.len() >= MAX_LENGTH {
            format!("variables read one another more than {MAX_LENGTH} deep")
        } else {
            self.open.push(link);
            return Ok(ChainGuard);
        };
        Err(Diagnostic::error("inventory::variable_cycle", message).at(var.span(), "in this value"))
    }
}

/// Ends the evaluation of a variable when dropped.
struct ChainGuard;

impl Drop for ChainGuard {
    fn drop(&mut self) {
        CHAIN.with_borrow_mut(|chain| {
            chain.open.pop();
            if chain.open.is_empty() {
                chain.done = HashMap::new();
            }
        });
    }
}
