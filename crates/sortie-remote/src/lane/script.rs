//! The shell code that every lane is sent, and the means to write calls to it.

use std::sync::LazyLock;

use sha2::{Digest, Sha256};

const SOURCES: [&str; 6] = [
    include_str!("sh/lane.sh"),
    include_str!("sh/launch.sh"),
    include_str!("sh/output.sh"),
    include_str!("sh/process.sh"),
    include_str!("sh/spool.sh"),
    include_str!("sh/lock.sh"),
];

/// The sources, less what only people need.
pub(super) static LIBRARY: LazyLock<String> = LazyLock::new(|| {
    SOURCES
        .iter()
        .flat_map(|source| source.lines())
        .map(str::trim_start)
        .filter(|line| !line.is_empty() && !line.starts_with('#'))
        .flat_map(|line| [line, "\n"])
        .collect()
});

/// Quotes `text` as one word.
pub(super) fn quote(text: &str) -> String {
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
pub(super) fn quote_all<S: AsRef<str>>(words: impl IntoIterator<Item = S>) -> String {
    words.into_iter().flat_map(|word| [" ".to_owned(), quote(word.as_ref())]).collect()
}

/// Appends a word that `printf %b` turns back into `bytes`.
pub(super) fn push_escaped(out: &mut Vec<u8>, bytes: &[u8]) {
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

/// A call of a library function, in braces so that a part of it does nothing.
pub(crate) fn call(function: &str, arguments: &[&str]) -> String {
    format!("{{ {function}{}; }}\n", quote_all(arguments))
}

/// A short name for `parts` that is safe in a path.
pub(crate) fn digest(parts: &[&str]) -> String {
    let mut hasher = Sha256::new();
    for part in parts {
        hasher.update(part.len().to_string());
        hasher.update(":");
        hasher.update(part);
    }
    hex::encode(&hasher.finalize()[..10])
}

/// A name that nobody on the host can foresee.
pub(super) fn nonce() -> String {
    use std::hash::{BuildHasher, RandomState};

    // The standard hasher's keys come from the operating system, and its output hides them.
    format!("{:016x}", RandomState::new().hash_one(0))
}
