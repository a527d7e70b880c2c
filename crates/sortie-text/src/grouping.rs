//! Groups hosts that have the same thing to show.

use std::hash::Hash;
use std::sync::Arc;

use indexmap::IndexMap;

use crate::format::{fit, one_line};

/// Hosts grouped by a key, in the order first seen. Each group keeps its first host's example.
pub struct Grouped<K, V = ()>(IndexMap<K, (HostList, V)>);

impl<K, V> Default for Grouped<K, V> {
    fn default() -> Self {
        Grouped(IndexMap::new())
    }
}

impl<K: Hash + Eq, V> Grouped<K, V> {
    /// Returns the example that the group keeps.
    pub fn add(&mut self, key: K, host: &Arc<str>, example: V) -> &mut V {
        let (hosts, kept) = self.0.entry(key).or_insert_with(|| (HostList::default(), example));
        if hosts.0.last() != Some(host) {
            hosts.0.push(host.clone());
        }
        kept
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn into_groups(self) -> impl Iterator<Item = (K, HostList, V)> {
        self.0.into_iter().map(|(key, (hosts, example))| (key, hosts, example))
    }
}

#[derive(Default)]
pub struct HostList(pub Vec<Arc<str>>);

impl HostList {
    /// `web01`, or `web[001-198,200] (199)`.
    pub fn all(&self) -> String {
        self.within(usize::MAX)
    }

    /// Like [`Self::all`], with the names cut to fit.
    pub fn within(&self, columns: usize) -> String {
        let mut names: Vec<&str> = self.0.iter().map(|name| &**name).collect();
        names.sort_unstable();
        names.dedup();
        let total = names.len();
        let folded = fit(&one_line(&sortie_inventory::fold(names)), columns);
        if total > 1 { format!("{folded} ({total})") } else { folded }
    }
}

/// Replaces a host's names in a text with NUL, so that the text compares equal to another host's.
pub fn without_names(text: &str, names: &[&str]) -> String {
    let mut text = text.to_owned();
    for name in names.iter().filter(|name| !name.is_empty()) {
        let mut kept = String::with_capacity(text.len());
        let mut from = 0;
        for (start, _) in text.match_indices(name) {
            let end = start + name.len();
            let inside_word = text[..start].ends_with(char::is_alphanumeric)
                || text[end..].starts_with(char::is_alphanumeric);
            if !inside_word {
                kept.push_str(&text[from..start]);
                kept.push('\0');
                from = end;
            }
        }
        text = kept + &text[from..];
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_whole_names_are_taken_out() {
        let text = "web1: web10 at 10.0.0.1:22 and 10.0.0.12";
        assert_eq!(without_names(text, &["web1", "10.0.0.1"]), "\0: web10 at \0:22 and 10.0.0.12");
    }
}
