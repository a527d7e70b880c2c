//! Makes an evaluation fail once it has read a value that is not known yet.
//!
//! A failed value is not enough: `in`, `length` and the listing of a map look at it without failing.

use std::cell::RefCell;

use minijinja::Value;

use crate::{Diagnostic, DiagnosticKind, value};

thread_local!(static FIRST: RefCell<Option<Diagnostic>> = const { RefCell::new(None) });

/// A lazy map passes what it hands out through this.
pub fn noted(found: Value) -> Value {
    use DiagnosticKind::{DecidedAtRunTime, NeedsFacts, Vault};
    let is_unknown =
        |it: &Diagnostic| matches!(it.kind, DecidedAtRunTime | NeedsFacts { .. } | Vault);
    FIRST.with_borrow_mut(|first| {
        *first = first.take().or_else(|| value::failure(&found).filter(is_unknown))
    });
    found
}

/// Fails with the first such value that `evaluate` has read, whose lack may also be the cause of its own error.
pub(crate) fn watching<T>(
    evaluate: impl FnOnce() -> Result<T, Diagnostic>,
) -> Result<T, Diagnostic> {
    let outer = FIRST.take();
    let result = evaluate();
    match (FIRST.replace(outer), result) {
        // This one knows where the value was read.
        (Some(unknown), Err(own)) if own.kind == unknown.kind => Err(own),
        (Some(unknown), _) => Err(unknown),
        (None, result) => result,
    }
}
