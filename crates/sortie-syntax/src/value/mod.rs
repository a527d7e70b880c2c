//! Makes, prints and converts [`Value`]s, the one value type of plans, inventories and templates.

mod unknown;

use std::error::Error as _;

use indexmap::IndexMap;
use minijinja::value::ValueKind;
use minijinja::{Error, ErrorKind, Value};
use serde_json::Value as Json;

pub use self::unknown::noted;
pub(crate) use self::unknown::watching;
use crate::Diagnostic;
use crate::yaml::{Node, Style};

/// Replaces the bytes of a command's output that are not UTF-8. Text that contains it can be searched and compared, but
/// no template may output it. Unicode reserves this character for such internal use.
pub const NOT_UTF8: char = '\u{fdd0}';
/// Lazy objects can refer to each other in a cycle.
const MAX_DEPTH: usize = 128;

/// Types a scalar as plans do. Unquoted `true`, `false` and `null` are typed, and so is a number that would print as it
/// was written. Any other scalar is text, and a list or a map is none.
pub fn from_scalar(node: &Node) -> Value {
    let Some(scalar) = node.as_scalar() else { return Value::from(()) };
    let text: &str = &scalar.text;
    if !matches!(scalar.style, Style::Plain) || node.tag.is_some() {
        return Value::from(text);
    }
    match text {
        "" | "~" | "null" | "Null" | "NULL" => Value::from(()),
        "true" | "True" | "TRUE" => Value::from(true),
        "false" | "False" | "FALSE" => Value::from(false),
        _ => number(text)
            .filter(|number| number.to_string() == text)
            .unwrap_or_else(|| Value::from(text)),
    }
}

fn number(text: &str) -> Option<Value> {
    let integer = text.parse::<i64>().ok().map(Value::from);
    integer.or_else(|| text.parse::<f64>().ok().filter(|float| float.is_finite()).map(Value::from))
}

/// Reads `true`, `yes`, `on`, `false`, `no` and `off`, in any letter case.
pub fn parse_bool(text: &str) -> Option<bool> {
    let is_one_of = |words: [&str; 3]| words.iter().any(|word| word.eq_ignore_ascii_case(text));
    is_one_of(["true", "yes", "on"])
        .then_some(true)
        .or_else(|| is_one_of(["false", "no", "off"]).then_some(false))
}

/// The value as a template prints it: text as it is, and anything else as JSON.
pub fn display(value: &Value) -> String {
    match value.kind() {
        ValueKind::Bool => value.is_true().to_string(),
        ValueKind::None | ValueKind::Invalid => "null".to_owned(),
        ValueKind::Seq | ValueKind::Iterable | ValueKind::Map => spaced_json(&to_json(value)),
        _ => value.to_string(),
    }
}

/// JSON on one line, with a space after each comma and colon.
pub(crate) fn spaced_json(json: &Json) -> String {
    match json {
        Json::Array(items) => {
            format!("[{}]", items.iter().map(spaced_json).collect::<Vec<_>>().join(", "))
        }
        Json::Object(entries) => {
            let entry = |(key, item): (&String, &Json)| {
                format!("{}: {}", Json::from(key.as_str()), spaced_json(item))
            };
            format!("{{{}}}", entries.iter().map(entry).collect::<Vec<_>>().join(", "))
        }
        scalar => scalar.to_string(),
    }
}

/// The value as JSON. Undefined and [`failed`] parts become null; use [`resolve`] to report them instead.
pub fn to_json(value: &Value) -> Json {
    json_at(value, 0).unwrap_or_default()
}

fn json_at(value: &Value, depth: usize) -> Option<Json> {
    if depth > MAX_DEPTH {
        return None;
    }
    Some(match value.kind() {
        ValueKind::Undefined | ValueKind::None | ValueKind::Invalid => Json::Null,
        ValueKind::Bool => Json::Bool(value.is_true()),
        ValueKind::Number => {
            serde_json::to_value(value).unwrap_or_else(|_| Json::String(value.to_string()))
        }
        ValueKind::Seq | ValueKind::Iterable => Json::Array(
            value.try_iter().ok()?.map(|item| json_at(&item, depth + 1)).collect::<Option<_>>()?,
        ),
        ValueKind::Map => Json::Object(
            entries(value)
                .map(|(key, item)| Some((display(&key), json_at(&item, depth + 1)?)))
                .collect::<Option<_>>()?,
        ),
        _ => Json::String(value.to_string()),
    })
}

pub fn from_json(json: &Json) -> Value {
    match json {
        Json::Null => Value::from(()),
        Json::Bool(flag) => Value::from(*flag),
        Json::Number(number) => match (number.as_i64(), number.as_u64()) {
            (Some(integer), _) => Value::from(integer),
            (_, Some(integer)) => Value::from(integer),
            _ => Value::from(number.as_f64()),
        },
        Json::String(text) => Value::from(text),
        Json::Array(items) => items.iter().map(from_json).collect(),
        Json::Object(entries) => {
            Value::from_pairs(entries.iter().map(|(key, item)| (key, from_json(item))))
        }
    }
}

/// A value that fails any render that reads it, with this diagnostic. Neither `default` nor
/// `is defined` hides it.
pub fn failed(diagnostic: Diagnostic) -> Value {
    Value::from(error(diagnostic))
}

/// The error for a function to return instead of a [`failed`] value, which could be indexed and then look undefined.
pub fn error(diagnostic: Diagnostic) -> Error {
    Error::new(ErrorKind::InvalidOperation, diagnostic.message.clone()).with_source(diagnostic)
}

/// The diagnostic in a [`failed`] value.
pub fn failure(value: &Value) -> Option<Diagnostic> {
    check(value).err().map(|error| diagnostic_of(&error))
}

/// Reads every lazy part of a value, and returns it as plain data or the first failure in it.
pub fn resolve(value: &Value) -> Result<Value, Diagnostic> {
    watching(|| force(value, Forcing::All).and_then(exact).map_err(|error| diagnostic_of(&error)))
}

fn diagnostic_of(error: &Error) -> Diagnostic {
    carried(error)
        .cloned()
        .unwrap_or_else(|| Diagnostic::error("template::failed", describe(error)))
}

/// The diagnostic of the [`failed`] value that caused an error.
pub(crate) fn carried(error: &Error) -> Option<&Diagnostic> {
    std::iter::successors(error.source(), |&cause| cause.source())
        .find_map(|cause| cause.downcast_ref())
}

/// An error's text, without the position that minijinja adds.
pub(crate) fn describe(error: &Error) -> String {
    error.detail().map_or_else(|| error.kind().to_string(), str::to_owned)
}

/// Fails if the value is [`failed`].
pub(crate) fn check(value: &Value) -> Result<(), Error> {
    if value.kind() != ValueKind::Invalid {
        return Ok(());
    }
    // Iterating is minijinja's only public way to get the error inside.
    Value::from(vec![value.clone()]).try_iter()?.checked().try_for_each(|item| item.map(drop))
}

/// Fails if the value is [`failed`] or undefined.
pub(crate) fn require(value: &Value) -> Result<(), Error> {
    if value.is_undefined() {
        // This error remembers which name was undefined.
        value.get_attr("")?;
    }
    check(value)
}

pub(crate) fn entries(map: &Value) -> impl Iterator<Item = (Value, Value)> + use<> {
    map.as_object().and_then(|object| object.try_iter_pairs()).into_iter().flatten()
}

pub(crate) fn is_list(value: &Value) -> bool {
    matches!(value.kind(), ValueKind::Seq | ValueKind::Iterable)
}

/// Which parts of a value [`force`] evaluates.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Forcing {
    All,
    /// Lazy maps, such as a host, stay lazy.
    PlainData,
}

/// Copies a value, making sure that nothing in it is undefined or failed.
pub(crate) fn force(value: &Value, forcing: Forcing) -> Result<Value, Error> {
    force_at(value, forcing, 0)
}

fn force_at(value: &Value, forcing: Forcing, depth: usize) -> Result<Value, Error> {
    require(value)?;
    check_depth(depth)?;
    if is_list(value) {
        return value.try_iter()?.map(|item| force_at(&item, forcing, depth + 1)).collect();
    }
    let is_plain = value.downcast_object_ref::<IndexMap<Value, Value>>().is_some();
    if value.kind() != ValueKind::Map || !(is_plain || forcing == Forcing::All) {
        return Ok(value.clone());
    }
    // A lazy map may list a key that it has no value for, as with a skipped step's output.
    let present = entries(value).filter(|(_, item)| is_plain || !item.is_undefined());
    let forced = present.map(|(key, item)| Ok((key, force_at(&item, forcing, depth + 1)?)));
    Ok(Value::from_pairs(forced.collect::<Result<Vec<_>, Error>>()?))
}

/// Stops a walk through a value that is too deep for the stack.
pub(crate) fn check_depth(depth: usize) -> Result<(), Error> {
    if depth > MAX_DEPTH {
        let message = format!("the value is nested more than {MAX_DEPTH} deep, or contains itself");
        return Err(Error::new(ErrorKind::InvalidOperation, message));
    }
    Ok(())
}

/// Like [`display`], but fails on anything undefined or failed.
pub(crate) fn print(value: &Value) -> Result<String, Error> {
    Ok(display(&force(value, Forcing::All)?))
}

/// Like [`print`], but also fails on output that is not UTF-8. Use it for text that is copied or encoded.
pub(crate) fn print_exactly(value: &Value) -> Result<String, Error> {
    let text = print(value)?;
    require_exact(&text).map(|()| text)
}

/// Fails if plain data holds output that is not UTF-8.
pub(crate) fn exact(value: Value) -> Result<Value, Error> {
    if let Some(text) = value.as_str() {
        require_exact(text)?;
    } else if let Some(map) = value.downcast_object_ref::<IndexMap<Value, Value>>() {
        map.iter()
            .try_for_each(|(key, item)| exact(key.clone()).and(exact(item.clone())).map(drop))?;
    } else if is_list(&value) {
        value.try_iter()?.try_for_each(|item| exact(item).map(drop))?;
    }
    Ok(value)
}

pub(crate) fn require_exact(text: &str) -> Result<(), Error> {
    if text.contains(NOT_UTF8) { Err(error(not_utf8())) } else { Ok(()) }
}

/// The error for copying output that is not UTF-8.
pub fn not_utf8() -> Diagnostic {
    Diagnostic::error(
        "template::not_utf8",
        "this output is not UTF-8, so a copy of it would differ",
    )
    .help("have the command pass it through `iconv` or `base64`, or copy the file with `fetch`")
}

/// The kind of a value, as a message names it.
pub(crate) fn kind_name(value: &Value) -> &'static str {
    match value.kind() {
        ValueKind::Undefined => "nothing",
        ValueKind::None => "none",
        ValueKind::Bool => "a boolean",
        ValueKind::Number => "a number",
        ValueKind::String | ValueKind::Bytes => "text",
        ValueKind::Seq | ValueKind::Iterable => "a list",
        ValueKind::Map => "a map",
        _ => "an object",
    }
}
