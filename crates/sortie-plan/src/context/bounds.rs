//! Keeps vars and params that read each other from exhausting the stack or the memory.

use std::cell::Cell;

use indexmap::IndexMap;
use sortie_syntax::minijinja::value::ValueKind;
use sortie_syntax::{Data, Diagnostic, Value};

/// The longest allowed chain of vars and params that read each other.
pub(crate) const DEEPEST: usize = 32;

const LARGEST_MIB: usize = 64;
/// The size that each item of a list or a map counts for, besides its text.
const BYTES_PER_ITEM: usize = 32;

/// Evaluates a var, or a param's value in `with`. A var that is named by an expression can read itself, which no
/// earlier check sees.
pub(crate) fn evaluate(data: &Data, context: &Value) -> Result<Value, Diagnostic> {
    thread_local!(static DEPTH: Cell<usize> = const { Cell::new(0) });
    let depth = DEPTH.get();
    if depth >= DEEPEST {
        let message =
            format!("vars and params read each other more than {DEEPEST} deep, or in a cycle");
        return Err(Diagnostic::error("plan::var_cycle", message));
    }
    DEPTH.set(depth + 1);
    let value = data.evaluate(context);
    DEPTH.set(depth);
    let value = value?;
    if data.as_literal().is_none() && room_after(&value, LARGEST_MIB << 20).is_none() {
        let message = format!("this value is larger than the limit of {LARGEST_MIB} MiB");
        return Err(Diagnostic::error("plan::too_large", message).at(data.span(), ""));
    }
    Ok(value)
}

/// Returns `None` if the value does not fit. The contents of a lazy map, such as a host, are not counted.
fn room_after(value: &Value, room: usize) -> Option<usize> {
    let room = room.checked_sub(BYTES_PER_ITEM + value.as_str().map_or(0, str::len))?;
    if let Some(map) = value.downcast_object_ref::<IndexMap<Value, Value>>() {
        return map
            .iter()
            .try_fold(room, |room, (key, item)| room_after(item, room_after(key, room)?));
    }
    match value.kind() {
        ValueKind::Seq => {
            value.try_iter().ok()?.try_fold(room, |room, item| room_after(&item, room))
        }
        _ => Some(room),
    }
}
