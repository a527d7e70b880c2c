//! Formats a task's items for the names of locks and spools.

/// Every release must format them the same way.
pub(crate) fn items_label(items: &[u32]) -> String {
    format!("[{}]", items.iter().map(u32::to_string).collect::<Vec<_>>().join(", "))
}
