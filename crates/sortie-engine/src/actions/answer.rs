//! Asking a host how things stand, with one of our own scripts.

use std::borrow::Cow;

use sortie_remote::Request;
use sortie_syntax::shell::quote;

use crate::event::Failure;
use crate::executor::{Halt, Task, complaint};

pub(super) const COMMON: &str = include_str!("common.sh");
const LONGEST: usize = 256 << 20;

/// Records of the form `KEY VALUE\0`, and then perhaps `content\0` and a file's bytes.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Answer {
    records: Vec<u8>,
    pub content: Option<Vec<u8>>,
}

/// Runs `script` as a probe. If it fails, its last words are the failure.
pub(super) async fn ask(task: &Task, script: &str) -> Result<Answer, Halt> {
    let request = Request { max_output: LONGEST, ..task.script(format!("{COMMON}{script}")) };
    let outcome = task.probe(&request).await?;
    if outcome.exit.code() != Some(0) {
        return Err(failure(task, complaint(&outcome)).into());
    }
    if outcome.stdout.cut.is_some() || outcome.stdout.incomplete {
        let message =
            "the host's answer was cut short: it is over 256 MiB, or the host's disk is full";
        return Err(Failure::action(message).into());
    }
    Ok(Answer::new(outcome.stdout.bytes))
}

/// Points to `sudo` where the lack of it may be the cause.
pub(super) fn failure(task: &Task, message: String) -> Failure {
    let lowercase = message.to_lowercase();
    let refused = ["permission", "not permitted", "are you root", "superuser", "authentication"];
    let is_root = task.settings.sudo.as_deref() == Some("root");
    if !is_root && refused.iter().any(|words| lowercase.contains(words)) {
        return Failure::action(message).help("it may take `sudo: true`");
    }
    Failure::action(message)
}

/// Arguments as shell code.
pub(super) fn words(words: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    words.into_iter().map(|word| quote(word.as_ref())).collect::<Vec<_>>().join(" ")
}

impl Answer {
    fn new(mut records: Vec<u8>) -> Self {
        const MARK: &[u8] = b"content\0";
        let mut start = 0;
        let marked = records.split_inclusive(|&byte| byte == 0).any(|record| {
            start += record.len();
            record == MARK
        });
        let content = marked.then(|| records.split_off(start));
        Self { records, content }
    }

    pub fn all<'a>(&'a self, key: &'a str) -> impl Iterator<Item = &'a [u8]> {
        let records = self.records.split(|&byte| byte == 0);
        records.filter_map(move |record| record.strip_prefix(key.as_bytes())?.strip_prefix(b" "))
    }

    pub fn texts<'a>(&'a self, key: &'a str) -> impl Iterator<Item = Cow<'a, str>> {
        self.all(key).map(String::from_utf8_lossy)
    }

    /// Empty if there is no such record.
    pub fn text<'a>(&'a self, key: &'a str) -> Cow<'a, str> {
        self.texts(key).next().unwrap_or_default()
    }

    pub fn has(&self, key: &str) -> bool {
        self.all(key).next().is_some()
    }

    pub fn number(&self, key: &str) -> Option<u32> {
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
