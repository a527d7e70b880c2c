//! JSON as Python writes it.

use std::fmt::Write as _;

use minijinja::value::ValueKind;
use minijinja::{Error, State, Value};

use super::python;
use crate::template::environment::Library;
use crate::template::filters::{Bound, Given, expected, invalid, items_of};
use crate::value;

const MAX_INDENT: i64 = 16;
const ARGUMENTS: [&str; 4] = ["indent", "sort_keys", "ensure_ascii", "separators"];

pub(super) fn register(library: &mut Library) {
    library.filter_with("to_json", ARGUMENTS, to_json);
    library.filter_with("to_nice_json", ARGUMENTS, |state, input, [indent, sorts, ascii, _]| {
        to_json(state, input, [indent.or(Some(4.into())), sorts.or(Some(true.into())), ascii, None])
    });
    // Jinja's own filter is meant for HTML.
    library.filter_with("tojson", ["indent"], |state, input, [indent]| {
        let json = to_json(state, input, [indent, Some(true.into()), None, None])?;
        Ok("<>&'"
            .chars()
            .fold(json, |json, c| json.replace(c, &format!("\\u{:04x}", u32::from(c)))))
    });
}

struct Writer {
    indent: Option<String>,
    sorts: bool,
    is_ascii: bool,
    after_item: String,
    after_key: String,
}

fn to_json(
    _: &mut State,
    input: &Value,
    [indent, sorts, ascii, separators]: Bound<4>,
) -> Result<String, Error> {
    let indent = indent.integer()?;
    if indent > Some(MAX_INDENT) {
        return Err(invalid(format!("`indent` can be at most {MAX_INDENT}")));
    }
    let (after_item, after_key) = match separators.as_ref().map(items_of).transpose()?.as_deref() {
        None => (if indent.is_some() { "," } else { ", " }.to_owned(), ": ".to_owned()),
        Some([item, key]) => (item.to_string(), key.to_string()),
        Some(_) => return Err(invalid("`separators` takes two texts")),
    };
    let indent = indent.map(|width| " ".repeat(width.max(0) as usize));
    let (sorts, is_ascii) = (sorts.is_true_or(false), ascii.is_true_or(true));
    Writer { indent, sorts, is_ascii, after_item, after_key }.text(input, 0)
}

impl Writer {
    fn text(&self, input: &Value, depth: usize) -> Result<String, Error> {
        value::require(input).and(value::check_depth(depth))?;
        let inner = |item: &Value| self.text(item, depth + 1);
        match input.kind() {
            ValueKind::None | ValueKind::Bool => Ok(value::display(input)),
            ValueKind::Number => {
                Ok(python::number(input).replace("inf", "Infinity").replace("nan", "NaN"))
            }
            ValueKind::String => self.string(input.as_str().unwrap_or_default()),
            ValueKind::Seq | ValueKind::Iterable => {
                self.container(['[', ']'], python::items(input)?.iter().map(inner), depth)
            }
            ValueKind::Map => {
                let entry = |(key, item): &(Value, Value)| {
                    let key =
                        key.as_str().map_or_else(|| inner(key), |text| Ok(text.to_owned()))?;
                    Ok(self.string(&key)? + &self.after_key + &inner(item)?)
                };
                self.container(
                    ['{', '}'],
                    python::entries(input, self.sorts).iter().map(entry),
                    depth,
                )
            }
            _ => Err(expected("a value that JSON has", input)),
        }
    }

    fn container(
        &self,
        [open, close]: [char; 2],
        parts: impl Iterator<Item = Result<String, Error>>,
        depth: usize,
    ) -> Result<String, Error> {
        let parts = parts.collect::<Result<Vec<_>, _>>()?;
        let indent = self.indent.as_ref().filter(|_| !parts.is_empty());
        let line =
            |depth| indent.map(|indent| format!("\n{}", indent.repeat(depth))).unwrap_or_default();
        let parts = parts.join(&(self.after_item.clone() + &line(depth + 1)));
        Ok(format!("{open}{}{parts}{}{close}", line(depth + 1), line(depth)))
    }

    fn string(&self, text: &str) -> Result<String, Error> {
        value::require_exact(text)?;
        let mut written = String::new();
        for character in serde_json::Value::from(text).to_string().chars() {
            if self.is_ascii && character > '~' {
                for unit in character.encode_utf16(&mut [0; 2]) {
                    write!(written, "\\u{unit:04x}")?;
                }
            } else {
                written.push(character);
            }
        }
        Ok(written)
    }
}
