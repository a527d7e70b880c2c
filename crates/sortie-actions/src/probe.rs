//! What an action asks a host, and the host's answer.

use std::borrow::Cow;

use sortie_remote::path_word;

use crate::shell::COMMON;

/// A script that changes nothing, and so may be sent at any time and more than once.
#[derive(Clone, PartialEq, Eq)]
pub struct Probe {
    /// The pieces of the script. All but the last only set variables and define functions, so the probes of a
    /// [`Batch`](crate::Batch) can share them.
    pub(crate) parts: Vec<Cow<'static, str>>,
    pub author: Author,
    /// The path that it will describe, as a shell word. A batch describes all such paths with one program.
    pub(crate) path: Option<String>,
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
    pub(crate) fn new(code: impl Into<String>) -> Self {
        Self::after([], code)
    }

    /// `code` may also use what `setup` defines. The pieces of `setup` print nothing, and the commonest come first.
    pub(crate) fn after<const N: usize>(
        setup: [Cow<'static, str>; N],
        code: impl Into<String>,
    ) -> Self {
        let parts = [COMMON.into()].into_iter().chain(setup).chain([code.into().into()]);
        Self { parts: parts.collect(), author: Author::Sortie, path: None }
    }

    /// The probe must be one of `probe_path`, and must locate `path` and no other.
    pub(crate) fn about(self, path: &str) -> Self {
        Self { path: Some(path_word(path)), ..self }
    }

    pub fn script(&self) -> String {
        self.parts.concat()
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
