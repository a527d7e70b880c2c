//! Maps a range of a scalar's text back to the source.
//!
//! Indentation and folding only add, drop or change blanks. So the nth visible character of the
//! text is the nth visible character or escape of the source, whatever the style.

use std::ops::Range;

use super::{Scalar, Style};
use crate::Span;

fn is_blank(character: char) -> bool {
    matches!(character, ' ' | '\t' | '\n' | '\r')
}

fn count_visible(text: &str) -> usize {
    text.chars().filter(|&character| !is_blank(character)).count()
}

pub(super) fn locate(scalar: &Scalar, span: &Span, range: Range<usize>) -> Span {
    let text = &*scalar.text;
    let start = text.floor_char_boundary(range.start);
    let end = text.ceil_char_boundary(range.end).max(start);
    let inner = match scalar.style {
        Style::Single | Style::Double => span.slice(1..span.range.len().saturating_sub(1)),
        _ => span.clone(),
    };
    let written = inner.text();
    if written == text {
        return inner.slice(start..end);
    }
    let (before, inside) = (count_visible(&text[..start]), count_visible(&text[start..end]));
    let mut units = VisibleUnits { written, at: 0, style: scalar.style };
    let previous_end = before.checked_sub(1).and_then(|n| units.nth(n)).map_or(0, |unit| unit.end);
    let Some(first) = units.next() else { return inner.slice(previous_end..previous_end) };
    if inside == 0 {
        let at = if text[start..].starts_with(is_blank) { previous_end } else { first.start };
        return inner.slice(at..at);
    }
    let last_end = units.take(inside - 1).last().map_or(first.end, |unit| unit.end);

    // Blanks at the edges belong to the range only if the source has exactly the same blanks.
    let wanted = &text[start..end];
    let leading = &wanted[..wanted.len() - wanted.trim_start_matches(is_blank).len()];
    let trailing = &wanted[wanted.trim_end_matches(is_blank).len()..];
    let from = written[..first.start].strip_suffix(leading).map_or(first.start, str::len);
    let to = last_end + if written[last_end..].starts_with(trailing) { trailing.len() } else { 0 };
    inner.slice(from..to)
}

/// The ranges of a scalar's source that each stand for one visible character.
struct VisibleUnits<'a> {
    written: &'a str,
    at: usize,
    style: Style,
}

impl Iterator for VisibleUnits<'_> {
    type Item = Range<usize>;

    fn next(&mut self) -> Option<Range<usize>> {
        loop {
            let start = self.at;
            let rest = self.written.get(start..)?;
            let character = rest.chars().next()?;
            let (length, blank) = match (self.style, character) {
                (Style::Single, '\'') => (2, false),
                (Style::Double, '\\') => escape(rest),
                _ => (character.len_utf8(), is_blank(character)),
            };
            self.at = self.written.ceil_char_boundary(start + length);
            if !blank {
                return Some(start..self.at);
            }
        }
    }
}

/// The length of the escape that starts `text`, and whether it stands for a blank or for nothing.
fn escape(text: &str) -> (usize, bool) {
    let length = match text.as_bytes().get(1) {
        Some(b'x') => 4,
        Some(b'u') => 6,
        Some(b'U') => 10,
        letter => {
            return (2, matches!(letter, Some(b'n' | b'r' | b't' | b' ' | b'\t' | b'\n' | b'\r')));
        }
    };
    match text.get(2..length).and_then(|digits| u32::from_str_radix(digits, 16).ok()) {
        // This is the first half of a surrogate pair, which JSON writes as two escapes.
        Some(0xD800..=0xDBFF) => (2 * length, false),
        code => (length, code.and_then(char::from_u32).is_some_and(is_blank)),
    }
}
