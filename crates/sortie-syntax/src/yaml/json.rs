//! JSON is valid YAML, except for a few characters that YAML accepts only as escapes.

use std::borrow::Cow;

fn needs_escape(character: char) -> bool {
    matches!(
        character,
        '\x7F'..='\u{9F}' | '\u{2028}' | '\u{2029}' | '\u{FEFF}' | '\u{FFFE}' | '\u{FFFF}'
    )
}

/// Escapes those characters, so that [`parse`](super::parse) reads every string of the JSON unchanged.
pub fn from_json(json: &str) -> Cow<'_, str> {
    if !json.contains(needs_escape) {
        return Cow::Borrowed(json);
    }
    let mut escaped = String::with_capacity(json.len());
    for character in json.chars() {
        match needs_escape(character) {
            true => escaped += &format!("\\u{:04x}", u32::from(character)),
            false => escaped.push(character),
        }
    }
    Cow::Owned(escaped)
}
