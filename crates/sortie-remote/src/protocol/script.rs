//! The shell library that every lane is sent, and helpers that write calls to it.

use std::sync::LazyLock;

use sha2::{Digest, Sha256};

const SOURCES: [&str; 7] = [
    include_str!("sh/lane.sh"),
    include_str!("sh/launch.sh"),
    include_str!("sh/output.sh"),
    include_str!("sh/process.sh"),
    include_str!("sh/spool.sh"),
    include_str!("sh/lock.sh"),
    include_str!("sh/fence.sh"),
];

/// The sources without indentation, blank lines and comments.
pub(crate) static LIBRARY: LazyLock<String> = LazyLock::new(|| {
    SOURCES
        .iter()
        .flat_map(|source| source.lines())
        .map(str::trim_start)
        .filter(|line| !line.is_empty() && !line.starts_with('#'))
        .flat_map(|line| [line, "\n"])
        .collect()
});

/// Quotes `text` as one word.
pub(crate) fn quote(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}

/// A path on a host as one shell word. `~/` is the user's home, and a relative path is neither
/// taken for an option nor looked up in `CDPATH`.
pub fn path_word(path: &str) -> String {
    match path.strip_prefix('~') {
        Some("") => "\"$HOME\"".to_owned(),
        Some(rest) if rest.starts_with('/') => format!("\"$HOME\"{}", quote(rest)),
        _ if path.starts_with('/') => quote(path),
        _ => quote(&format!("./{path}")),
    }
}

/// Quotes `words`, with a space before each.
pub(crate) fn quote_all<S: AsRef<str>>(words: impl IntoIterator<Item = S>) -> String {
    words.into_iter().flat_map(|word| [" ".to_owned(), quote(word.as_ref())]).collect()
}

/// Appends a word that `printf %b` turns back into `bytes`.
pub(crate) fn push_escaped(out: &mut Vec<u8>, bytes: &[u8]) {
    out.push(b'\'');
    for &byte in bytes {
        match byte {
            0 => out.extend_from_slice(br"\0000"),
            b'\\' => out.extend_from_slice(br"\\"),
            b'\'' => out.extend_from_slice(br"'\''"),
            _ => out.push(byte),
        }
    }
    out.push(b'\'');
}

/// A call of a library function. The braces keep a call that arrives incomplete from running.
pub(crate) fn call(function: &str, arguments: &[&str]) -> String {
    format!("{{ _check_fence; {function}{}; }}\n", quote_all(arguments))
}

/// A short hash of `parts` that is safe in a path.
pub(crate) fn digest(parts: &[&str]) -> String {
    let mut hasher = Sha256::new();
    for part in parts {
        hasher.update(part.len().to_string());
        hasher.update(":");
        hasher.update(part);
    }
    hex::encode(&hasher.finalize()[..10])
}

/// A random name that nobody on the host can predict.
pub(crate) fn nonce() -> String {
    format!("{:016x}", random())
}

pub(crate) fn random() -> u64 {
    getrandom::u64().expect("the operating system has random numbers")
}
