//! Hides secrets in text before it reaches the journal or a reporter.

use std::borrow::Cow;
use std::collections::HashSet;
use std::fmt;
use std::ops::Range;
use std::sync::{Arc, Weak};

use aho_corasick::{AhoCorasick, AhoCorasickKind};
use base64::Engine as _;
use base64::engine::general_purpose::STANDARD as BASE64;
use parking_lot::RwLock;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value as Json;

use crate::template::{Globals, KnownSecrets, SHORTEST_PART};
use crate::value::{display, from_json};

pub const MASK: &str = "***";
/// Secrets of these lengths are also looked for inside longer base64 text. Shorter secrets would match by chance.
const PASSWORD_LENGTHS: Range<usize> = 8..512;
/// Up to this many secrets are searched for without an index, because each `sensitive` task adds a few.
const UNINDEXED: usize = 32;
/// This many indexes of similar size are merged, so that there are few indexes and each secret is indexed rarely.
const MERGED: usize = 8;

/// Replaces known secrets with [`MASK`]. Clones share one set of secrets.
#[derive(Clone, Default)]
pub struct Masker {
    secrets: Arc<RwLock<SecretSet>>,
}

#[derive(Default)]
struct SecretSet {
    all: HashSet<Arc<str>>,
    /// Each index with its secrets, oldest first.
    indexes: Vec<(AhoCorasick, Vec<Arc<str>>)>,
    unindexed: Vec<Arc<str>>,
}

/// The secrets of this process's runs. The debug log is one for the whole process, so it can't be handed a run's masker.
static SECRETS_OF_RUNS: RwLock<Vec<Weak<RwLock<SecretSet>>>> = RwLock::new(Vec::new());

/// Masks the secrets of every [`Masker::for_run`] that still exists.
pub fn mask_for_log(mut line: String) -> String {
    for secrets in SECRETS_OF_RUNS.read().iter().filter_map(Weak::upgrade) {
        Masker { secrets }.mask_text(&mut line);
    }
    line
}

impl fmt::Debug for Masker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Masker").finish_non_exhaustive()
    }
}

impl KnownSecrets for Masker {
    fn is_empty(&self) -> bool {
        Masker::is_empty(self)
    }

    fn find(&self, text: &str) -> Vec<Range<usize>> {
        self.secrets.read().find(text)
    }

    fn add(&self, added: &[&str]) {
        let mut secrets = self.secrets.write();
        added.iter().for_each(|secret| secrets.add(secret));
        secrets.index();
    }
}

impl Masker {
    /// Masks all that `vault` has decrypted, and all that it will.
    pub fn add_vault(&self, vault: &crate::vault::Vault) {
        let masker = self.clone();
        vault.listen(Box::new(move |texts| KnownSecrets::add(&masker, texts)));
    }

    /// Returns an empty masker whose secrets are also masked in the debug log.
    pub fn for_run() -> Self {
        let masker = Self::default();
        let mut runs = SECRETS_OF_RUNS.write();
        runs.retain(|secrets| secrets.strong_count() > 0);
        runs.push(Arc::downgrade(&masker.secrets));
        masker
    }

    /// Globals through which templates add what they derive from secrets to this masker. `time` is the clock for
    /// inventory variables.
    pub fn globals(&self, time: Option<jiff::Timestamp>) -> Arc<Globals> {
        Arc::new(Globals { secrets: Arc::new(self.clone()), time })
    }

    /// Masks `secret` from now on: as a whole, line by line, and in its quoted and encoded forms.
    pub fn add(&self, secret: &str) {
        KnownSecrets::add(self, &[secret]);
    }

    /// Masks the texts and numbers inside a value that was parsed from a secret.
    pub fn add_parts(&self, value: &Json) {
        let mut secrets = self.secrets.write();
        secrets.add_parts(value);
        secrets.index();
    }

    pub fn is_empty(&self) -> bool {
        self.secrets.read().all.is_empty()
    }

    pub fn mask<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let found = self.secrets.read().find(text);
        if found.is_empty() {
            return Cow::Borrowed(text);
        }
        let mut masked = String::with_capacity(text.len());
        let mut done = 0;
        for range in found {
            if range.start >= done {
                masked.push_str(&text[done..range.start]);
                masked.push_str(MASK);
            }
            done = done.max(range.end);
        }
        masked.push_str(&text[done..]);
        Cow::Owned(masked)
    }

    /// Returns whether there was anything to mask.
    pub fn mask_text<T: AsRef<str> + From<String>>(&self, text: &mut T) -> bool {
        let Cow::Owned(masked) = self.mask(text.as_ref()) else { return false };
        *text = masked.into();
        true
    }

    /// Returns whether there was anything to mask.
    pub fn mask_json(&self, value: &mut Json) -> bool {
        match value {
            Json::String(text) => self.mask_text(text),
            Json::Array(items) => {
                if items.iter_mut().fold(false, |any, item| self.mask_json(item) | any) {
                    return true;
                }
                // If a filter has split a secret into pieces too short to mask, the whole list is a known secret.
                let is_piece =
                    |item: &Json| item.as_str().is_some_and(|it| it.len() < SHORTEST_PART);
                let is_secret = items.iter().any(is_piece)
                    && self.secrets.read().all.contains(&*display(&from_json(value)));
                if is_secret {
                    *value = MASK.into();
                }
                is_secret
            }
            Json::Object(fields) => self.mask_fields(fields),
            Json::Number(number) => {
                let mut text = number.to_string();
                let masked = self.mask_text(&mut text);
                if masked {
                    *value = Json::String(text);
                }
                masked
            }
            Json::Null | Json::Bool(_) => false,
        }
    }

    /// Returns whether there was anything to mask.
    pub fn mask_fields(&self, fields: &mut serde_json::Map<String, Json>) -> bool {
        let mut any = false;
        for (mut key, mut value) in std::mem::take(fields) {
            any |= self.mask_text(&mut key) | self.mask_json(&mut value);
            fields.insert(key, value);
        }
        any
    }
}

impl SecretSet {
    fn add(&mut self, secret: &str) {
        let whole = secret.trim();
        if whole.is_empty() {
            return;
        }
        let lines = whole.lines().map(str::trim);
        let lines = lines.filter(|line| (SHORTEST_PART..whole.len()).contains(&line.len()));
        for text in std::iter::once(whole).chain(lines) {
            spellings(text).for_each(|spelling| self.insert(spelling));
        }
        if secret.len() >= SHORTEST_PART {
            self.insert(BASE64.encode(secret));
        }
        if PASSWORD_LENGTHS.contains(&whole.len()) {
            embedded_in_base64(whole).for_each(|spelling| self.insert(spelling));
        }
    }

    fn add_parts(&mut self, value: &Json) {
        match value {
            Json::String(text) if text.len() >= SHORTEST_PART => self.add(text),
            Json::Number(number) => self.add_parts(&Json::String(number.to_string())),
            Json::Array(items) => items.iter().for_each(|item| self.add_parts(item)),
            Json::Object(fields) => fields.values().for_each(|field| self.add_parts(field)),
            _ => {}
        }
    }

    fn insert(&mut self, secret: String) {
        let secret = Arc::<str>::from(secret);
        if self.all.insert(secret.clone()) {
            self.unindexed.push(secret);
        }
    }

    fn index(&mut self) {
        if self.unindexed.len() <= UNINDEXED {
            return;
        }
        loop {
            let size = self.unindexed.len().ilog(MERGED);
            let larger = self.indexes.iter().rposition(|(_, own)| own.len().ilog(MERGED) > size);
            let alike = larger.map_or(0, |at| at + 1);
            if self.indexes.len() - alike + 1 < MERGED {
                break;
            }
            self.unindexed.extend(self.indexes.drain(alike..).flat_map(|(_, secrets)| secrets));
        }
        let patterns = self.unindexed.iter().map(|secret| secret.as_bytes());
        // A DFA would take far longer to build than it saves.
        let built =
            AhoCorasick::builder().kind(Some(AhoCorasickKind::ContiguousNFA)).build(patterns);
        if let Ok(index) = built {
            self.indexes.push((index, std::mem::take(&mut self.unindexed)));
        }
    }

    /// Every match, including overlapping ones, sorted by start.
    fn find(&self, text: &str) -> Vec<Range<usize>> {
        let indexed = (self.indexes.iter())
            .flat_map(|(index, _)| index.find_overlapping_iter(text))
            .map(|found| found.range());
        // Setting up a search takes time in proportion to the secret's length, however short the text is.
        let fitting = self.unindexed.iter().filter(|secret| secret.len() <= text.len());
        let others = fitting.flat_map(|secret| text.match_indices(&**secret));
        let mut found: Vec<_> =
            indexed.chain(others.map(|(start, secret)| start..start + secret.len())).collect();
        found.sort_by_key(|range| range.start);
        found
    }
}

/// The characters that the `urlencode` filter escapes.
const URLENCODED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'/');

/// How a text looks inside each kind of shell quoting, in JSON, in YAML and in a URL.
fn spellings(text: &str) -> impl Iterator<Item = String> {
    let json = Json::from(text).to_string();
    let url = utf8_percent_encode(text, URLENCODED).to_string();
    // A script may contain the text's JSON form, which is then quoted for the shell too.
    let quoted = [text, &json[1..json.len() - 1]].map(crate::shell::spellings);
    quoted.into_iter().flatten().chain([url, text.replace('\'', "''")])
}

/// The base64 characters that depend only on `text`, for each of the three alignments that it can have in a longer
/// text, such as the `user:password` of a header.
fn embedded_in_base64(text: &str) -> impl Iterator<Item = String> {
    (0..3_usize).map(move |offset| {
        let encoded = BASE64.encode(" ".repeat(offset) + text);
        encoded[(offset * 8).div_ceil(6)..(offset + text.len()) * 8 / 6].to_owned()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn masker(secrets: &[&str]) -> Masker {
        let masker = Masker::default();
        secrets.iter().for_each(|secret| masker.add(secret));
        masker
    }

    #[test]
    fn overlapping_secrets_leave_nothing() {
        assert_eq!(masker(&["abcd", "cdef"]).mask("<abcdef> <abcd>"), "<***> <***>");
    }

    #[test]
    fn each_line_of_a_secret_is_masked_alone() {
        assert_eq!(
            masker(&["first line\nsecond line\n"]).mask("+second line\n-first line"),
            "+***\n-***"
        );
    }

    #[test]
    fn quoted_and_encoded_secrets_are_masked() {
        let masker = masker(&["it's \"$x\""]);
        for text in [
            r#"it'\''s "$x""#,
            r#"it's \"\$x\""#,
            r#"it's \"$x\""#,
            "aXQncyAiJHgi",
            "it%27s%20%22%24x%22",
        ] {
            assert_eq!(masker.mask(text), MASK, "{text}");
        }
    }

    #[test]
    fn a_secret_inside_longer_base64_is_masked() {
        let masker = masker(&["hunter2-x"]);
        for (user, masked) in [("a", "YTp***gK"), ("ab", "YWI6***Cg=="), ("abc", "YWJjOm***Ao=")] {
            assert_eq!(masker.mask(&BASE64.encode(format!("{user}:hunter2-x\n"))), masked);
        }
    }

    #[test]
    fn secrets_are_found_before_and_after_indexing() {
        let masker = Masker::default();
        for n in 0..200 {
            masker.add(&format!("token-{n}-end"));
            assert_eq!(
                masker.mask(&format!("token-0-end token-{n}-end token--end")),
                "*** *** token--end"
            );
        }
    }
}
