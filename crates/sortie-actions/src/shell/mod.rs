//! Pieces of the scripts that actions send.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use sortie_syntax::shell::quote;

pub(crate) const COMMON: &str = include_str!("common.sh");
/// Makes `$scratch`, a private folder that lasts as long as the script. A probe may write there.
pub(crate) const SCRATCH: &str = include_str!("scratch.sh");
/// How much of a command line a list of paths may take.
const LONGEST_ARGUMENTS: usize = 60 << 10;

/// Quotes any path as one shell word, also a path that is not UTF-8.
pub(crate) fn quote_path(path: &Path) -> String {
    let mut word = String::new();
    for chunk in path.as_os_str().as_bytes().utf8_chunks() {
        word += &quote(chunk.valid());
        for byte in chunk.invalid() {
            word += &format!("\"$(printf '\\{byte:o}')\"");
        }
    }
    word
}

/// Returns a word that `printf %b` turns back into `bytes`.
pub(crate) fn quote_bytes(bytes: &[u8]) -> String {
    let escape = |&byte: &u8| match byte {
        b'\t' | b'\n' | b' '..=b'~' if !b"\\'".contains(&byte) => char::from(byte).to_string(),
        _ => format!("\\0{byte:03o}"),
    };
    format!("'{}'", bytes.iter().map(escape).collect::<String>())
}

/// Returns lines that set shell variables. Unlike a program's arguments, these can't be seen by other users.
pub(crate) fn assign<const N: usize>(variables: [(&str, &str); N]) -> String {
    variables.map(|(name, value)| format!("{name}={}\n", quote(value))).concat()
}

/// Returns lines that run `command` on all of `paths`. With no paths there are no lines.
pub(crate) fn for_all(command: &str, paths: impl IntoIterator<Item = impl AsRef<Path>>) -> String {
    let (mut lines, mut arguments) = (String::new(), String::new());
    let mut paths = paths.into_iter().peekable();
    while let Some(path) = paths.next() {
        arguments += " ";
        arguments += &quote_path(path.as_ref());
        if arguments.len() > LONGEST_ARGUMENTS || paths.peek().is_none() {
            lines += &format!("{command}{}\n", std::mem::take(&mut arguments));
        }
    }
    lines
}
