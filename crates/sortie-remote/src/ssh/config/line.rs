//! One line of ssh_config: a keyword and its arguments.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use tracing::debug;

use super::keywords;
use crate::{ConnectError, Stage};

#[derive(Debug)]
pub(in crate::ssh) struct Line {
    /// The keyword in lower case, under its current name.
    pub keyword: String,
    pub arguments: Vec<String>,
    /// All the text after the keyword, for values that a shell will split.
    pub rest: String,
    spelling: String,
    origin: Origin,
}

#[derive(Debug)]
enum Origin {
    File(Arc<str>, usize),
    Inventory,
}

impl Line {
    /// `None` for a blank line or a comment.
    pub(super) fn parse(
        text: &str,
        file: &Arc<str>,
        number: usize,
    ) -> Result<Option<Self>, ConnectError> {
        let text = text.trim();
        if text.is_empty() || text.starts_with('#') {
            return Ok(None);
        }
        let (keyword, rest) = text.split_at(text.find([' ', '\t', '=']).unwrap_or(text.len()));
        let rest = rest.trim_start();
        let rest = rest.strip_prefix('=').unwrap_or(rest);
        Self::new(keyword, rest, Origin::File(Arc::clone(file), number)).map(Some)
    }

    /// A host's own option, as `ssh -o` takes it.
    pub fn option(keyword: &str, value: &str) -> Result<Self, ConnectError> {
        Self::new(keyword.trim(), value, Origin::Inventory)
    }

    fn new(keyword: &str, rest: &str, origin: Origin) -> Result<Self, ConnectError> {
        let mut line = Self {
            keyword: keywords::current_name(&keyword.to_ascii_lowercase()).to_owned(),
            arguments: Vec::new(),
            rest: rest.trim().to_owned(),
            spelling: keyword.to_owned(),
            origin,
        };
        line.arguments =
            split(&line.rest).ok_or_else(|| line.error("has a quote that is not closed"))?;
        if line.arguments.is_empty() {
            return Err(line.error("needs a value"));
        }
        Ok(line)
    }

    /// An error that says where the line is; `problem` continues a sentence that starts with the keyword.
    pub fn error(&self, problem: impl fmt::Display) -> ConnectError {
        let keyword = self.spelling.escape_debug();
        let message = match &self.origin {
            Origin::File(file, number) => format!("{file}:{number}: {keyword} {problem}"),
            Origin::Inventory => format!("the host's SSH option {keyword} {problem}"),
        };
        ConnectError::new(Stage::Config, message)
    }

    /// Logs that the line applies to `alias`. The value is left out, because a command may hold a secret.
    pub(super) fn log_applied(&self, alias: &str) {
        let keyword = &self.spelling;
        match &self.origin {
            Origin::File(file, number) => debug!(alias, "{keyword} is set at {file}:{number}"),
            Origin::Inventory => debug!(alias, "{keyword} is set for the host"),
        }
    }

    pub fn expected(&self, what: &str) -> ConnectError {
        self.error(format_args!("takes {what}, not {:?}", self.rest))
    }

    /// The only argument.
    pub fn word(&self) -> Result<&str, ConnectError> {
        match self.arguments.as_slice() {
            [word] if !word.is_empty() => Ok(word),
            _ => Err(self.expected("one value")),
        }
    }

    pub fn is(&self, word: &str) -> bool {
        self.word().is_ok_and(|found| found.eq_ignore_ascii_case(word))
    }

    pub fn flag(&self) -> Result<bool, ConnectError> {
        match self.word()?.to_ascii_lowercase().as_str() {
            "yes" | "true" => Ok(true),
            "no" | "false" => Ok(false),
            _ => Err(self.expected("yes or no")),
        }
    }

    pub fn number(&self) -> Result<u32, ConnectError> {
        self.word()?.parse().map_err(|_| self.expected("a whole number"))
    }

    /// `None` for `none` and for zero.
    pub fn duration(&self) -> Result<Option<Duration>, ConnectError> {
        if self.is("none") {
            return Ok(None);
        }
        let seconds =
            seconds(self.word()?).ok_or_else(|| self.expected("a time such as 30 or 1m30s"))?;
        Ok((seconds > 0).then(|| Duration::from_secs(seconds.into())))
    }
}

/// Reads `90`, `1m30s` or `1w2d`.
pub(super) fn seconds(text: &str) -> Option<u32> {
    text.split_inclusive(|c: char| !c.is_ascii_digit()).try_fold(0u32, |total, part| {
        let digits = part.trim_end_matches(|c: char| !c.is_ascii_digit());
        let unit = match part.strip_prefix(digits)?.to_ascii_lowercase().as_str() {
            "" | "s" => 1,
            "m" => 60,
            "h" => 3600,
            "d" => 86_400,
            "w" => 604_800,
            _ => return None,
        };
        total.checked_add(digits.parse::<u32>().ok()?.checked_mul(unit)?)
    })
}

/// Splits at blanks outside quotes, up to a comment. `None` if a quote is left open.
fn split(text: &str) -> Option<Vec<String>> {
    let mut words = Vec::new();
    let mut word: Option<String> = None;
    let mut quote = None;
    let mut chars = text.chars().peekable();
    while let Some(c) = chars.next() {
        match (c, quote) {
            ('#', None) if word.is_none() => break,
            (' ' | '\t', None) => words.extend(word.take()),
            ('\\', _) => {
                let escaped = chars.next_if(|next| {
                    matches!(next, '\'' | '"' | '\\') || (*next == ' ' && quote.is_none())
                });
                word.get_or_insert_default().push(escaped.unwrap_or('\\'));
            }
            ('\'' | '"', None) => {
                quote = Some(c);
                word.get_or_insert_default();
            }
            (_, Some(open)) if c == open => quote = None,
            _ => word.get_or_insert_default().push(c),
        }
    }
    words.extend(word);
    quote.is_none().then_some(words)
}
