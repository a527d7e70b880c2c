//! What the scripts print: `NAME=VALUE` lines, in which a name may repeat.

use std::collections::HashMap;

pub(super) struct Lines<'a>(HashMap<&'a str, Vec<&'a str>>);

impl<'a> Lines<'a> {
    pub fn new(output: &'a str) -> Self {
        let mut lines: HashMap<_, Vec<_>> = HashMap::new();
        for (name, text) in output
            .lines()
            .filter_map(|line| line.split_once('='))
            .filter(|(_, text)| !text.is_empty())
        {
            lines.entry(name).or_default().push(text);
        }
        Self(lines)
    }

    pub fn all(&self, name: &str) -> &[&'a str] {
        self.0.get(name).map_or(&[], Vec::as_slice)
    }

    pub fn get(&self, name: &str) -> Option<&'a str> {
        self.all(name).first().copied()
    }

    pub fn text(&self, name: &str) -> &'a str {
        self.get(name).unwrap_or_default()
    }

    pub fn number(&self, name: &str) -> Option<u64> {
        self.get(name)?.parse().ok()
    }

    /// The words of each line with this name.
    pub fn rows(&self, name: &str) -> impl Iterator<Item = Vec<&'a str>> {
        self.all(name).iter().map(|line| line.split_whitespace().collect())
    }

    /// The values of `key` in lines such as `NAME=key: value` or `NAME=key="value"`.
    pub fn settings(&self, name: &str, key: &str) -> impl Iterator<Item = &'a str> {
        let pairs = self.all(name).iter().filter_map(|line| line.split_once([':', '=']));
        pairs
            .filter(move |(own, _)| own.trim() == key)
            .map(|(_, text)| text.trim().trim_matches('"'))
    }
}
