//! Generated ids and fingerprints: what identifies a step from one run to the next.

use std::collections::HashMap;

use sha2::{Digest, Sha256};
use sortie_syntax::yaml::{Kind, Node};

/// A hash of named YAML values that ignores layout, quoting, comments and the order of keys.
pub(crate) fn digest<'a>(parts: impl IntoIterator<Item = (&'a str, &'a Node)>) -> String {
    let mut hasher = Sha256::new();
    feed_map(&mut hasher, parts.into_iter().collect());
    hex::encode(&hasher.finalize()[..16])
}

fn feed_text(hasher: &mut Sha256, text: &str) {
    hasher.update(format!("{}:", text.len()));
    hasher.update(text);
}

fn feed_map(hasher: &mut Sha256, mut entries: Vec<(&str, &Node)>) {
    entries.sort_by_key(|&(name, _)| name);
    hasher.update("{");
    for (name, value) in entries {
        feed_text(hasher, name);
        feed(hasher, value);
    }
    hasher.update("}");
}

fn feed(hasher: &mut Sha256, node: &Node) {
    feed_text(hasher, node.tag.as_deref().unwrap_or_default());
    match &node.kind {
        Kind::Scalar(scalar) => feed_text(hasher, &scalar.text),
        Kind::List(items) => {
            hasher.update("[");
            items.iter().for_each(|item| feed(hasher, item));
            hasher.update("]");
        }
        Kind::Map(entries) => {
            let named =
                entries.iter().map(|(key, value)| (key.as_str().unwrap_or_default(), value));
            feed_map(hasher, named.collect());
        }
    }
}

/// Generates ids for the steps of one file that have no written id.
#[derive(Default)]
pub(crate) struct Generator {
    unnamed_groups: usize,
    twins: HashMap<String, usize>,
}

impl Generator {
    pub fn id(&mut self, action: &str, step: &Node) -> String {
        let from: &[&str] = match step.get("name") {
            Some(_) => &["name"],
            None if action == "steps" => {
                self.unnamed_groups += 1;
                return format!("group-{}", self.unnamed_groups);
            }
            None => &[action, "with"],
        };
        let hash = digest(from.iter().filter_map(|&key| Some((key, step.get(key)?))));
        let id = format!("{action}-{}", &hash[..6]);
        let count = self.twins.entry(id.clone()).or_default();
        *count += 1;
        if *count == 1 { id } else { format!("{id}-{count}") }
    }
}
