//! What an action asks a host, and the host's answer.

use std::borrow::Cow;

use crate::shell::COMMON;

/// A script that changes nothing, and so may be sent at any time and more than once.
pub struct Probe {
    pub script: String,
    pub author: Author,
}

/// Who wrote a script. The plan's own runs as a `run` step does, and prints plain output instead of records.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Author {
    #[default]
    Sortie,
    Plan,
}

impl Probe {
    /// `code` may call the functions of common.sh.
    pub(crate) fn new(code: impl AsRef<str>) -> Self {
        Self { script: [COMMON, code.as_ref()].concat(), author: Author::Sortie }
    }
}

/// What a probe printed: records of the form `KEY VALUE\0`, and then perhaps `content\0` and a file's bytes.
#[derive(Debug, PartialEq, Eq)]
pub struct Answer {
    records: Vec<u8>,
    pub(crate) content: Option<Vec<u8>>,
}

impl Answer {
    pub fn new(mut records: Vec<u8>) -> Self {
        const MARK: &[u8] = b"content\0";
        let mut end = 0;
        let has_content = records.split_inclusive(|&byte| byte == 0).any(|record| {
            end += record.len();
            record == MARK
        });
        let content = has_content.then(|| records.split_off(end));
        Self { records, content }
    }

    /// The answer of a probe that the plan's author wrote, which is all content.
    pub fn of_output(output: Vec<u8>) -> Self {
        Self { records: Vec::new(), content: Some(output) }
    }

    /// Adds the records of a follow-up probe.
    pub fn extend(&mut self, follow_up: Self) {
        self.records.extend(follow_up.records);
    }

    pub(crate) fn all<'a>(&'a self, key: &'a str) -> impl Iterator<Item = &'a [u8]> {
        let records = self.records.split(|&byte| byte == 0);
        records.filter_map(move |record| record.strip_prefix(key.as_bytes())?.strip_prefix(b" "))
    }

    pub(crate) fn texts<'a>(&'a self, key: &'a str) -> impl Iterator<Item = Cow<'a, str>> {
        self.all(key).map(String::from_utf8_lossy)
    }

    /// Empty if there is no such record.
    pub fn text<'a>(&'a self, key: &'a str) -> Cow<'a, str> {
        self.texts(key).next().unwrap_or_default()
    }

    pub fn has(&self, key: &str) -> bool {
        self.all(key).next().is_some()
    }

    pub(crate) fn number(&self, key: &str) -> Option<u32> {
        self.text(key).parse().ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn content_is_never_taken_for_records() {
        let answer = Answer::new(b"path /a content\0content\0uid 0\0content\0".to_vec());
        assert_eq!(answer.text("path"), "/a content");
        assert!(!answer.has("uid"));
        assert_eq!(answer.content.as_deref(), Some(&b"uid 0\0content\0"[..]));
    }
}
