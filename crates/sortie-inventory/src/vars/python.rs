//! Python literals, which is how Ansible types the values of an INI file.

use std::sync::{Arc, LazyLock};

use indexmap::IndexMap;
use regex::Regex;
use sortie_syntax::Span;
use sortie_syntax::yaml::{MAX_DEPTH, Style};

use sortie_syntax::yaml::v1_1::{float, integer};

use super::typed::{Key, Templates, Typed};

static NUMBER: LazyLock<Regex> = LazyLock::new(|| {
    let digits = "[0-9](?:_?[0-9])*";
    let exponent = format!("[eE][-+]?{digits}");
    let pattern = format!(
        r"(?x)^(?: 0[xX](?:_?[0-9a-fA-F])+ | 0[oO](?:_?[0-7])+ | 0[bB](?:_?[01])+
          | (?: {digits}\.(?:{digits})? | \.{digits} ) (?:{exponent})? | {digits}{exponent}
          | [1-9](?:_?[0-9])* | 0(?:_?0)* )"
    );
    Regex::new(&pattern).expect("a valid regex")
});

/// Returns `None` if the text is not a Python literal, in which case it stays text.
pub(super) fn literal(
    text: &str,
    span: &Span,
    templates: Templates,
    may_have_comment: bool,
) -> Option<Typed> {
    let mut reader = LiteralReader { rest: text, span, templates, depth: 0 };
    let value = reader.tuple_or_value()?;
    let rest = reader.rest.trim_start();
    // In `12#34`, the `#` is probably part of the value and not a comment.
    let is_apart =
        rest.len() < reader.rest.len() || text[..text.len() - rest.len()].ends_with(['"', '\'']);
    (rest.is_empty() || may_have_comment && is_apart && rest.starts_with('#')).then_some(value)
}

struct LiteralReader<'a> {
    rest: &'a str,
    span: &'a Span,
    templates: Templates,
    depth: usize,
}

impl LiteralReader<'_> {
    fn eat(&mut self, token: &str) -> bool {
        self.rest.trim_start().strip_prefix(token).map(|rest| self.rest = rest).is_some()
    }

    fn at_end_of_items(&self) -> bool {
        let rest = self.rest.trim_start();
        rest.is_empty() || rest.starts_with([')', ']', '}', '#'])
    }

    /// `1` is a number, but `1,` and `1, 2` are tuples.
    fn tuple_or_value(&mut self) -> Option<Typed> {
        let first = self.value()?;
        if self.eat(",") { self.items(vec![first]) } else { Some(first) }
    }

    fn items(&mut self, mut items: Vec<Typed>) -> Option<Typed> {
        while !self.at_end_of_items() {
            items.push(self.value()?);
            if !self.eat(",") {
                break;
            }
        }
        Some(Typed::List(items))
    }

    fn value(&mut self) -> Option<Typed> {
        self.rest = self.rest.trim_start();
        if self.eat("[") {
            self.nested("]", |reader| reader.items(Vec::new()))
        } else if self.eat("(") {
            self.nested(")", |reader| match reader.at_end_of_items() {
                true => Some(Typed::List(Vec::new())),
                false => reader.tuple_or_value(),
            })
        } else if self.eat("{") {
            self.nested("}", LiteralReader::dict_or_set)
        } else if self.eat("True") {
            Some(Typed::Bool(true))
        } else if self.eat("False") {
            Some(Typed::Bool(false))
        } else if self.eat("None") {
            Some(Typed::Null)
        } else if self.rest.starts_with(|c: char| c.is_ascii_digit() || "+-.".contains(c)) {
            self.number()
        } else {
            self.strings()
        }
    }

    fn nested(&mut self, close: &str, inside: fn(&mut Self) -> Option<Typed>) -> Option<Typed> {
        self.depth += 1;
        let value = if self.depth <= MAX_DEPTH { inside(self)? } else { return None };
        self.depth -= 1;
        self.eat(close).then_some(value)
    }

    fn dict_or_set(&mut self) -> Option<Typed> {
        let mut entries: IndexMap<Arc<str>, (bool, Typed)> = IndexMap::new();
        while !self.at_end_of_items() {
            let key = self.value()?;
            if matches!(key, Typed::List(_) | Typed::Map(_)) {
                return None;
            }
            if !self.eat(":") {
                let is_set = entries.is_empty() && (self.eat(",") || self.at_end_of_items());
                return if is_set { self.items(vec![key]) } else { None };
            }
            let name = match key.to_json(false) {
                serde_json::Value::String(text) => text,
                other => other.to_string(),
            };
            entries.insert(
                name.into(),
                (matches!(key, Typed::Number { .. } | Typed::Bool(_)), self.value()?),
            );
            if !self.eat(",") {
                break;
            }
        }
        Some(Typed::Map(
            entries
                .into_iter()
                .map(|(text, (is_plain, it))| (Key { text, is_plain }, it))
                .collect(),
        ))
    }

    fn number(&mut self) -> Option<Typed> {
        let start = self.rest;
        let negative = start.starts_with('-');
        let unsigned = start.strip_prefix(['-', '+']).unwrap_or(start).trim_start();
        let found = NUMBER.find(unsigned)?;
        self.rest = &unsigned[found.end()..];
        let digits = found.as_str().replace('_', "").to_ascii_lowercase();
        let value = match digits.split_at_checked(2) {
            Some(("0x", digits)) => integer(negative, digits, 16),
            Some(("0o", digits)) => integer(negative, digits, 8),
            Some(("0b", digits)) => integer(negative, digits, 2),
            _ if digits.contains(['.', 'e']) => float(negative, digits.parse().ok()?),
            _ => integer(negative, &digits, 10),
        };
        Some(Typed::Number { spelling: start[..start.len() - self.rest.len()].into(), value })
    }

    /// Reads one string, or several adjacent strings as one.
    fn strings(&mut self) -> Option<Typed> {
        let mut text = String::new();
        self.string(&mut text)?;
        while self.rest.trim_start().starts_with(['"', '\'']) {
            self.rest = self.rest.trim_start();
            self.string(&mut text)?;
        }
        let exact_span =
            self.span.text().find(&text).map(|at| self.span.slice(at..at + text.len()));
        Some(Typed::text(
            text.into(),
            Style::Plain,
            exact_span.as_ref().unwrap_or(self.span),
            self.templates,
        ))
    }

    fn string(&mut self, text: &mut String) -> Option<()> {
        let body = self.rest.trim_start_matches(['r', 'R', 'b', 'B', 'u', 'U']);
        let raw = match self.rest[..self.rest.len() - body.len()].to_ascii_lowercase().as_str() {
            "" | "b" | "u" => false,
            "r" | "rb" | "br" => true,
            _ => return None,
        };
        let quote =
            ["\"\"\"", "'''", "\"", "'"].into_iter().find(|quote| body.starts_with(quote))?;
        self.rest = &body[quote.len()..];
        while !self.rest.starts_with(quote) {
            match self.next_char()? {
                '\\' if raw => text.extend(['\\', self.next_char()?]),
                '\\' => self.escape(text)?,
                character => text.push(character),
            }
        }
        self.rest = &self.rest[quote.len()..];
        Some(())
    }

    fn next_char(&mut self) -> Option<char> {
        let character = self.rest.chars().next()?;
        self.rest = &self.rest[character.len_utf8()..];
        Some(character)
    }

    fn escape(&mut self, text: &mut String) -> Option<()> {
        let octal_digits = self.rest.chars().take(3).take_while(|c| c.is_digit(8)).count();
        if octal_digits > 0 {
            text.push(self.code_point(octal_digits, 8)?);
            return Some(());
        }
        let character = match self.next_char()? {
            'x' => self.code_point(2, 16)?,
            'u' => self.code_point(4, 16)?,
            'U' => self.code_point(8, 16)?,
            'a' => '\x07',
            'b' => '\x08',
            'f' => '\x0C',
            'n' => '\n',
            'r' => '\r',
            't' => '\t',
            'v' => '\x0B',
            'N' => return None,
            same @ ('\\' | '\'' | '"') => same,
            other => {
                text.push('\\');
                other
            }
        };
        text.push(character);
        Some(())
    }

    fn code_point(&mut self, length: usize, radix: u32) -> Option<char> {
        let (digits, rest) = self.rest.split_at_checked(length)?;
        self.rest = rest;
        char::from_u32(u32::from_str_radix(digits, radix).ok()?)
    }
}
