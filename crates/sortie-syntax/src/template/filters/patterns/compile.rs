//! Compiles a regular expression and finds its matches. In Ansible's dialect, both follow Python.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use fancy_regex::{Captures, Regex};
use minijinja::{Error, Value};
use parking_lot::Mutex;

use super::range;
use crate::template::Dialect;
use crate::template::filters::{Given, invalid};

/// A cache of patterns. The same few are used for every host, and compiling costs far more than matching.
static COMPILED: LazyLock<Mutex<HashMap<String, Arc<Regex>>>> = LazyLock::new(Mutex::default);
const MAX_COMPILED: usize = 256;

#[derive(Clone, Debug)]
pub(super) struct Pattern {
    regex: Arc<Regex>,
    dialect: Dialect,
}

impl Pattern {
    /// The flags are `ignorecase` and `multiline`. `text` is what will be searched.
    pub fn new(
        dialect: Dialect,
        pattern: &str,
        [folds, lines]: [Option<Value>; 2],
        text: &str,
    ) -> Result<Self, Error> {
        let flag = |given: Option<Value>, flag| if given.is_true_or(false) { flag } else { "" };
        let mut flagged = [flag(folds, "(?i)"), flag(lines, "(?m)"), pattern].concat();
        if dialect == Dialect::Ansible {
            flagged = from_python(&flagged, text.ends_with('\n'));
        }
        let mut compiled = COMPILED.lock();
        if let Some(regex) = compiled.get(&flagged) {
            return Ok(Self { regex: regex.clone(), dialect });
        }
        let regex = Regex::new(&flagged);
        let regex =
            Arc::new(regex.map_err(|error| invalid(format!("bad regular expression: {error}")))?);
        if compiled.len() == MAX_COMPILED {
            compiled.clear();
        }
        compiled.insert(flagged, regex.clone());
        Ok(Self { regex, dialect })
    }

    /// The index of the group that has this number or name.
    pub fn group(&self, name: &str) -> Result<usize, Error> {
        let by_name = || self.regex.capture_names().position(|group| group == Some(name));
        let index = name.parse().ok().or_else(by_name).filter(|&it| it < self.regex.captures_len());
        index.ok_or_else(|| invalid(format!("the regular expression has no group `{name}`")))
    }

    pub fn matches<'t>(
        &self,
        text: &'t str,
    ) -> impl Iterator<Item = Result<Captures<'t, str>, Error>> {
        let (mut from, mut last_end) = (0, None);
        std::iter::from_fn(move || {
            while from <= text.len() {
                let captures = match self.regex.captures_from_pos(text, from) {
                    Ok(captures) => captures?,
                    Err(error) => {
                        return Some(Err(invalid(format!(
                            "the regular expression failed: {error}"
                        ))));
                    }
                };
                let found = range(&captures);
                let next = || text[found.end..].chars().next().map_or(1, char::len_utf8);
                from = found.end + if found.is_empty() { next() } else { 0 };
                // Only Python has an empty match where the last match ended.
                if last_end.replace(found.end) != Some(found.end)
                    || self.dialect == Dialect::Ansible
                {
                    return Some(Ok(captures));
                }
            }
            None
        })
    }
}

/// Rewrites what Python reads differently. Its `$` also matches before a last newline, which takes a slower pattern.
fn from_python(pattern: &str, has_last_newline: bool) -> String {
    let mut rewritten = String::new();
    // The offset of the first member, inside a character class.
    let mut class = None;
    let mut characters = pattern.char_indices().peekable();
    while let Some((at, character)) = characters.next() {
        match (character, class) {
            ('\\', _) => match characters.next().map(|(_, next)| next) {
                Some('Z') => rewritten += r"\z",
                Some(next @ ('<' | '>')) => rewritten.push(next),
                next => rewritten.extend([character].into_iter().chain(next)),
            },
            ('[', None) => {
                let is_negated = characters.next_if(|(_, next)| *next == '^').is_some();
                class = Some(at + 1 + usize::from(is_negated));
                rewritten += if is_negated { "[^" } else { "[" };
            }
            (']', Some(first)) if at > first => {
                class = None;
                rewritten.push(character);
            }
            ('[' | ']' | '&' | '~', Some(_)) => rewritten.extend(['\\', character]),
            ('$', None) if has_last_newline => rewritten += r"(?:$|(?=\n\z))",
            _ => rewritten.push(character),
        }
    }
    rewritten
}
