//! Restricts `<`, `>` and sorting to values of one kind. minijinja orders any two values by their kind first, so `"5" >
//! 90` would be true.

use std::collections::HashMap;

use minijinja::value::ValueKind;
use minijinja::{Error, ErrorKind, State, Value};

use super::environment::Library;
use crate::value;

/// The hook on each side of a comparison.
pub(super) const OPERAND: &str = "__operand";

/// The latest operand of each comparison, by the comparison's offset.
#[derive(Default)]
struct Operands(HashMap<usize, Value>);

/// `follows` means that the operator before this operand is `<`, `<=`, `>` or `>=`.
pub(super) fn operand(
    state: &mut State,
    input: Value,
    comparison: usize,
    follows: bool,
) -> Result<Value, Error> {
    value::require(&input)?;
    let operands = &mut state.get_or_insert_extension_with(Operands::default).0;
    if let Some(previous) = operands.insert(comparison, input.clone()).filter(|_| follows) {
        check(&previous, &input)?;
    }
    Ok(input)
}

/// Registers tests with the same restriction, as in `select('>', 5)`.
pub(super) fn register(library: &mut Library) {
    type Holds = fn(&Value, &Value) -> bool;
    let tests: [(&[&str], Holds); 4] = [
        (&["<", "lt", "lessthan"], Value::lt),
        (&["<=", "le"], Value::le),
        (&[">", "gt", "greaterthan"], Value::gt),
        (&[">=", "ge"], Value::ge),
    ];
    for (names, holds) in tests {
        for name in names {
            library.test(name, move |left: &Value, right: &Value| {
                check(left, right).map(|()| holds(left, right))
            });
        }
    }
}

/// Fails unless the two values can be ordered.
pub(super) fn check(left: &Value, right: &Value) -> Result<(), Error> {
    value::require(left).and(value::require(right))?;
    let kind = |side: &Value| match side.kind() {
        ValueKind::Bool => ValueKind::Number,
        ValueKind::Iterable => ValueKind::Seq,
        other => other,
    };
    if kind(left) == kind(right) {
        return Ok(());
    }
    let hint = match (kind(left), kind(right)) {
        (ValueKind::String, ValueKind::Number) | (ValueKind::Number, ValueKind::String) => {
            "; convert the text with `| float`, or compare versions with `is version(…)`"
        }
        _ => "",
    };
    let (left, right) = (value::kind_name(left), value::kind_name(right));
    let message = format!("{left} is neither less nor more than {right}{hint}");
    Err(Error::new(ErrorKind::InvalidOperation, message))
}
