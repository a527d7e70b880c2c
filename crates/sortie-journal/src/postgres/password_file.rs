//! Reads libpq's password file, `~/.pgpass`.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use sortie_syntax::Source;

/// Each message follows the file's path.
#[derive(Debug, thiserror::Error)]
pub(super) enum PasswordFileError {
    #[error("is ignored: {0}")]
    Unreadable(String),
    #[error("is ignored, since others can read it")]
    Exposed,
    #[error("has no line for this host, port, database and user")]
    NoMatch,
}

/// The password on the first line that matches the host, port, database and user.
pub(super) fn read(path: &Path, wanted: [&[&str]; 4]) -> Result<String, PasswordFileError> {
    if path.metadata().is_ok_and(|file| file.permissions().mode() & 0o077 != 0) {
        return Err(PasswordFileError::Exposed);
    }
    let source = Source::read(path, 1 << 20)
        .map_err(|error| PasswordFileError::Unreadable(error.message.clone()))?;
    find(source.text(), wanted).ok_or(PasswordFileError::NoMatch)
}

fn find(text: &str, wanted: [&[&str]; 4]) -> Option<String> {
    text.lines().filter(|line| !line.starts_with('#')).find_map(|line| {
        let mut fields = fields(line).into_iter();
        let mut pairs = wanted.iter().zip(fields.by_ref());
        let matches = pairs.all(|(names, field)| field == "*" || names.contains(&&*field));
        fields.next().filter(|_| matches)
    })
}

/// A backslash makes the next character plain.
fn fields(line: &str) -> Vec<String> {
    let (mut fields, mut field, mut characters) = (Vec::new(), String::new(), line.chars());
    while let Some(character) = characters.next() {
        match character {
            '\\' => field.push(characters.next().unwrap_or('\\')),
            ':' => fields.push(std::mem::take(&mut field)),
            _ => field.push(character),
        }
    }
    fields.push(field);
    fields
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_first_line_that_matches_gives_the_password() {
        let text = "#db:*:*:*:comment\r\ndb:5432:ops\r\ndb:5433:*:*:other\r\n\\:\\:1:*:*:*:six\r\n*:*:ops:ann:a\\:b\\\\\r\n*:*:*:*:any";
        let find = |host, user| super::find(text, [&[host], &["5432"], &["ops"], &[user]]).unwrap();
        assert_eq!(
            [find("db", "ann"), find("::1", "ann"), find("db", "bob")],
            ["a:b\\", "six", "any"]
        );
    }
}
