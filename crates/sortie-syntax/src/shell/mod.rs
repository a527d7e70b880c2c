//! Puts values into shell scripts so that they stay text, and makes pipelines report their failures.
//!
//! A script is represented as its code with a `HOLE` wherever a value goes. `scan` finds out how the shell would read
//! each hole, and `fill` quotes each value accordingly.

mod fill;
mod here_document;
mod layout;
mod pipefail;
mod scan;

pub(crate) use fill::{Insert, fill};
pub(crate) use layout::{FillError, Quoting};
pub use pipefail::{PipefailError, Purpose, with_pipefail};
pub(crate) use scan::scan;

/// Stands for a value in a script's code. No script can hold this character itself.
pub(crate) const HOLE: char = '\0';

const KEYWORDS: &[&str] = &[
    "case", "coproc", "do", "done", "elif", "else", "esac", "fi", "for", "function", "if", "in",
    "select", "then", "time", "until", "while",
];

/// Quotes each of `words` as one shell word, with spaces between them.
pub fn quote_all(words: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    words.into_iter().map(|word| quote(word.as_ref())).collect::<Vec<_>>().join(" ")
}

/// Quotes `text` as one shell word, for use outside quotes. A plain word stays as it is.
pub fn quote(text: &str) -> String {
    if is_plain(text) && !is_syntax_in_command_position(text) {
        text.to_owned()
    } else {
        single_quoted(text)
    }
}

/// Every form that `text` can take in a rendered script, so that a secret can be masked there.
pub fn spellings(text: &str) -> Vec<String> {
    let mut all = vec![text.to_owned()];
    for inner in [text.to_owned(), escape_single(text)] {
        all.extend([escape_single(&inner), escape_double(&inner), escape_here_document(&inner)]);
    }
    all.sort();
    all.dedup();
    all
}

/// Whether no character of `text` needs quoting.
fn is_plain(text: &str) -> bool {
    !text.is_empty()
        && !text.starts_with('=')
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-./:@%+,=".contains(&byte))
}

fn is_syntax_in_command_position(word: &str) -> bool {
    KEYWORDS.contains(&word) || is_assignment(word)
}

fn is_assignment(word: &str) -> bool {
    word.split_once('=').is_some_and(|(name, _)| is_name(name.strip_suffix('+').unwrap_or(name)))
}

fn is_name(text: &str) -> bool {
    text.starts_with(|first: char| !first.is_ascii_digit()) && text.bytes().all(is_name_byte)
}

fn is_name_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_'
}

fn single_quoted(text: &str) -> String {
    format!("'{}'", escape_single(text))
}

fn escape_single(text: &str) -> String {
    text.replace('\'', r"'\''")
}

fn escape_double(text: &str) -> String {
    escape(text, &['\\', '$', '`', '"'])
}

fn escape_here_document(text: &str) -> String {
    escape(text, &['\\', '$', '`'])
}

fn escape(text: &str, special: &[char]) -> String {
    let mut escaped = String::with_capacity(text.len());
    for character in text.chars() {
        if special.contains(&character) {
            escaped.push('\\');
        }
        escaped.push(character);
    }
    escaped
}
