//! Turns a map's keys and values into entries: duplicates reported, merges applied.

use std::sync::Arc;

use indexmap::IndexMap;

use super::{Node, Style};
use crate::{Diagnostic, DiagnosticKind, Diagnostics};

/// More reports than this would only hide the first ones.
pub(super) const MAX_REPORTS: usize = 100;

fn is_merge(key: &Node) -> bool {
    key.tag.is_none()
        && key.as_scalar().is_some_and(|key| key.style == Style::Plain && &*key.text == "<<")
}

/// `children` alternates keys and values. If two keys are equal, the later value is kept.
pub(super) fn entries(children: &[Node], diagnostics: &mut Diagnostics) -> Arc<[(Node, Node)]> {
    let mut report = |make: &dyn Fn() -> Diagnostic| {
        if diagnostics.len() < MAX_REPORTS || !diagnostics.has_errors() {
            diagnostics.push(make());
        }
    };
    let mut own: IndexMap<&str, (&Node, &Node)> = IndexMap::with_capacity(children.len() / 2);
    let mut merged: Vec<&[(Node, Node)]> = Vec::new();
    for [key, value] in children.as_chunks::<2>().0 {
        if is_merge(key) {
            for part in value.as_list().unwrap_or(std::slice::from_ref(value)) {
                match part.as_map() {
                    Some(entries) => merged.push(entries),
                    None => report(&|| bad_merge(key, part)),
                }
            }
        } else if let Some(name) = key.as_str() {
            if let Some((first, _)) = own.insert(name, (key, value)) {
                report(&|| duplicate(name, first, key));
            }
        } else {
            report(&|| {
                Diagnostic::error("yaml::complex_key", "a key must be text")
                    .at(&key.span, format!("this is {}", key.describe()))
            });
        }
    }
    // As in PyYAML, a key keeps its first place, and the first of several merged maps wins by coming last.
    let inherited = merged
        .into_iter()
        .rev()
        .flatten()
        .filter_map(|(key, value)| Some((key.as_str()?, (key, value))));
    let mut all: IndexMap<_, _> = inherited.collect();
    let all = if all.is_empty() {
        own
    } else {
        all.extend(own);
        all
    };
    all.into_values().map(|(key, value)| (key.clone(), value.clone())).collect()
}

fn duplicate(name: &str, first: &Node, second: &Node) -> Diagnostic {
    Diagnostic::error("yaml::duplicate_key", format!("the key `{name}` is given twice"))
        .of_kind(DiagnosticKind::DuplicateKey)
        .at(&second.span, "again here")
        .at(&first.span, "first here")
        .help("remove one; if they belong to separate list items, the second needs its own `-`")
}

fn bad_merge(key: &Node, part: &Node) -> Diagnostic {
    Diagnostic::error("yaml::bad_merge", "`<<` takes a map or a list of maps")
        .at(&key.span, format!("this merges {}", part.describe()))
}
