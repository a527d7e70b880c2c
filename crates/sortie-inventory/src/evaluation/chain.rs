//! Follows variables that read one another, to find cycles and to evaluate each variable only once.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::Arc;

use sortie_syntax::{Diagnostic, Value};

use super::reader::{Reader, Surroundings};
use crate::HostId;
use crate::vars::{LazyTemplate, Var};

const MAX_LENGTH: usize = 32;

type Evaluated = Result<Value, Diagnostic>;

/// One variable has different values for different readers.
type ReaderId = (HostId, *const Surroundings, bool);

#[derive(Default)]
struct Chain {
    /// The variables being evaluated, outermost first.
    open: Vec<(ReaderId, Arc<str>)>,
    /// Results are cached until the outermost variable is done. A template may read a name twice, as it does to
    /// describe a failure, and that would double the work at every level.
    /// Each comes with its surroundings, so that no others take their address.
    done: HashMap<(ReaderId, *const LazyTemplate), (Evaluated, Arc<Surroundings>)>,
}

thread_local! {
    static CHAIN: RefCell<Chain> = RefCell::default();
}

/// Runs `evaluate` for a template in `var`, unless the result is cached. It is an error if `var` is already being
/// evaluated.
pub(super) fn follow(
    reader: &Reader,
    var: &Var,
    template: &LazyTemplate,
    evaluate: impl FnOnce() -> Evaluated,
) -> Evaluated {
    let id = (reader.host, Arc::as_ptr(&reader.around), reader.is_own);
    let key = (id, std::ptr::from_ref(template));
    if let Some((result, _)) = CHAIN.with_borrow(|chain| chain.done.get(&key).cloned()) {
        return result;
    }
    let _guard = CHAIN.with_borrow_mut(|chain| chain.enter(reader, id, var))?;
    let result = evaluate();
    CHAIN.with_borrow_mut(|chain| chain.done.insert(key, (result.clone(), reader.around.clone())));
    result
}

impl Chain {
    fn enter(
        &mut self,
        reader: &Reader,
        id: ReaderId,
        var: &Var,
    ) -> Result<ChainGuard, Diagnostic> {
        let link = (id, var.name.clone());
        let message = if let Some(start) = self.open.iter().position(|other| *other == link) {
            let names: Vec<&str> =
                self.open[start..].iter().chain([&link]).map(|(_, name)| &**name).collect();
            format!(
                "`{}` on {} depends on itself: {}",
                var.name,
                reader.inventory.name(reader.host),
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
