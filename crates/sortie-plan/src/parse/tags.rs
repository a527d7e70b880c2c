//! Checks YAML tags. Unknown tags are refused, since YAML silently takes a leading `!` out of a value.

use std::collections::HashSet;

use sortie_syntax::yaml::{Kind, Node};
use sortie_syntax::{Diagnostic, Diagnostics};

use crate::keys::header::EXTENSION_PREFIX;

/// `!unsafe` is Ansible's name for `!raw`.
const RAW: [&str; 2] = ["!raw", "!unsafe"];
const TEXT: &str = "!!str";

pub(super) fn is_raw(node: &Node) -> bool {
    node.tag.as_deref().is_some_and(|tag| RAW.contains(&tag))
}

/// Passes each `!raw` on a list or a map down to the text inside it, since the plan is read key by key.
pub(super) fn apply(root: &Node) -> Result<Node, Diagnostics> {
    let mut walk = Walk::default();
    walk.check(root);
    // An inventory has tags of its own, and what an anchor holds is checked where it is used.
    let is_foreign = |key: &Node, value: &Node| {
        let name = key.as_str().unwrap_or_default();
        name.starts_with(EXTENSION_PREFIX) || name == "inventory" && value.as_map().is_some()
    };
    let entries = root.as_map().unwrap_or_default().iter().map(|(key, value)| {
        let tagged = if is_foreign(key, value) { None } else { walk.visit(value, is_raw(root)) };
        (key.clone(), tagged.unwrap_or_else(|| value.clone()))
    });
    let kind = Kind::Map(entries.collect());
    if walk.problems.is_empty() { Ok(Node { kind, ..root.clone() }) } else { Err(walk.problems) }
}

#[derive(Default)]
struct Walk {
    problems: Diagnostics,
    /// The offsets of the reported nodes, since aliases lead to one node many times.
    reported: HashSet<usize>,
}

impl Walk {
    fn check(&mut self, node: &Node) {
        let Some(tag) = node.tag.as_deref() else { return };
        let is_known = is_raw(node) || tag == TEXT && node.as_scalar().is_some();
        if !is_known && self.reported.insert(node.span.range.start) {
            let message = format!("YAML reads `{tag}` as a tag, and a plan has no such tag");
            self.problems.push(
                Diagnostic::error("yaml::unknown_tag", message)
                    .at(&node.span, "")
                    .help("put quotes round a value that begins with `!`"),
            );
        }
    }

    /// Returns `None` if nothing changes, so that nodes which aliases share stay shared.
    fn visit(&mut self, node: &Node, inside_raw: bool) -> Option<Node> {
        self.check(node);
        let raw = inside_raw || is_raw(node);
        let kind = match &node.kind {
            Kind::Scalar(scalar) => {
                return (inside_raw && scalar.text.contains('{'))
                    .then(|| Node { tag: Some(RAW[0].into()), ..node.clone() });
            }
            Kind::List(items) => Kind::List(changed(items, |item| self.visit(item, raw))?.into()),
            Kind::Map(entries) => {
                let visit = |(key, value): &(Node, Node)| match (
                    self.visit(key, raw),
                    self.visit(value, raw),
                ) {
                    (None, None) => None,
                    (new_key, new_value) => Some((
                        new_key.unwrap_or_else(|| key.clone()),
                        new_value.unwrap_or_else(|| value.clone()),
                    )),
                };
                Kind::Map(changed(entries, visit)?.into())
            }
        };
        Some(Node { kind, ..node.clone() })
    }
}

/// Copies `items` with the replacements that `change` returns. Returns `None` if there are no replacements.
fn changed<T: Clone>(items: &[T], mut change: impl FnMut(&T) -> Option<T>) -> Option<Vec<T>> {
    let mut copy = None;
    for (index, item) in items.iter().enumerate() {
        if let Some(replacement) = change(item) {
            copy.get_or_insert_with(|| items.to_vec())[index] = replacement;
        }
    }
    copy
}
