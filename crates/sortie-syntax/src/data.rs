//! YAML that is only data, such as a command's output. It is parsed by [`crate::yaml`], as a plan is, and its scalars
//! are typed by YAML's core schema.

use indexmap::IndexMap;
use minijinja::Value;

use crate::yaml::v1_1::{self, Plain};
use crate::yaml::{self, Kind, Node, Style};
use crate::{Diagnostic, DiagnosticKind, Diagnostics, Source, value};

/// How much aliases may add to a document. Each of thousands of hosts may send such a document.
const MAX_ADDED_NODES: u64 = 1_000_000;
const MAX_ADDED_BYTES: u64 = 16 << 20;

#[derive(Debug, thiserror::Error)]
pub enum DataError {
    #[error("{0}")]
    Write(#[from] serde_yaml::Error),
    #[error("{cause} at line {line}")]
    Read { cause: String, line: usize },
    #[error("its aliases expand to more than a million values or 16 MiB")]
    TooLarge,
}

impl From<Diagnostic> for DataError {
    fn from(error: Diagnostic) -> Self {
        Self::Read {
            cause: error.message.trim_start_matches("invalid YAML: ").to_owned(),
            line: error.labels.first().map_or(1, |label| label.line),
        }
    }
}

/// Parses one YAML document. Merge keys are applied and tags are dropped.
pub fn from_yaml(text: &str) -> Result<Value, DataError> {
    read(text, plain, Diagnostic::is_error)
}

/// Like [`from_yaml`], but as Ansible does it: by YAML 1.1, and the last of two equal keys wins.
pub(crate) fn from_yaml_1_1(text: &str) -> Result<Value, DataError> {
    read(text, plain_1_1, |it| it.is_error() && it.kind != DiagnosticKind::DuplicateKey)
}

/// The typed value of an unquoted scalar in YAML 1.1, or `None` if the scalar is text.
pub fn plain_1_1(text: &str) -> Option<Value> {
    match v1_1::resolve(text)? {
        Plain::Null => Some(Value::from(())),
        Plain::Bool(flag) => Some(Value::from(flag)),
        Plain::Number(Some(number)) => Some(value::from_json(&number.into())),
        Plain::Number(None) => float(text),
    }
}

type Typing = fn(&str) -> Option<Value>;

fn read(text: &str, plain: Typing, is_fatal: fn(&Diagnostic) -> bool) -> Result<Value, DataError> {
    let source = Source::new("data", text.trim_start_matches('\u{feff}'));
    if text.contains('&') && text.contains('*') {
        let (size, written) = (yaml::measure(&source)?, text.len() as u64);
        if size.nodes > written + MAX_ADDED_NODES || size.bytes > written + MAX_ADDED_BYTES {
            return Err(DataError::TooLarge);
        }
    }
    let mut problems = Diagnostics::new();
    let root = yaml::parse(&source, &mut problems);
    match problems.into_iter().find(is_fatal) {
        Some(error) => Err(error.into()),
        None => Ok(root.as_ref().map_or(Value::from(()), |root| convert(root, plain))),
    }
}

/// Writes a value as a YAML document in block style, ending in a line break.
pub fn to_yaml(value: &Value) -> Result<String, DataError> {
    Ok(serde_yaml::to_string(&value::to_json(value))?)
}

fn convert(node: &Node, plain: Typing) -> Value {
    let convert = |node| convert(node, plain);
    let scalar = match &node.kind {
        Kind::Scalar(scalar) => scalar,
        Kind::List(items) => return items.iter().map(convert).collect(),
        Kind::Map(entries) => {
            let mut map = IndexMap::with_capacity(entries.len());
            for (key, item) in entries.iter() {
                // `1`, `1.0` and `true` are equal as values, so a later key that equals an earlier one stays text.
                let typed = Some(convert(key)).filter(|typed| !map.contains_key(typed));
                let text = || Value::from(key.as_str().unwrap_or_default());
                map.insert(typed.unwrap_or_else(text), convert(item));
            }
            return Value::from_pairs(map);
        }
    };
    let text: &str = &scalar.text;
    let typed = match node.tag.as_deref() {
        Some("!!float") => float(text),
        Some("!!null" | "!!bool" | "!!int") => plain(text),
        Some(tag) if tag.starts_with("!!") => None,
        _ if scalar.style == Style::Plain => plain(text),
        _ => None,
    };
    typed.unwrap_or_else(|| Value::from(text))
}

/// The typed value of an unquoted scalar, or `None` if the scalar is text.
fn plain(text: &str) -> Option<Value> {
    let digits = text.strip_prefix(['-', '+']).unwrap_or(text);
    let is_decimal = digits.bytes().all(|byte| byte.is_ascii_digit());
    match text {
        "" | "~" | "null" | "Null" | "NULL" => Some(Value::from(())),
        "true" | "True" | "TRUE" => Some(Value::from(true)),
        "false" | "False" | "FALSE" => Some(Value::from(false)),
        // A file mode such as `0644` would lose its leading zero.
        _ if is_decimal && digits.len() > 1 && digits.starts_with('0') => None,
        // A number that is too long for an integer stays text, since a float would round it.
        _ if is_decimal => integer(text, digits),
        _ => integer(text, digits).or_else(|| float(text)),
    }
}

/// `digits` is `text` without its sign.
fn integer(text: &str, digits: &str) -> Option<Value> {
    let prefixed = [("0x", 16), ("0o", 8), ("0b", 2)]
        .into_iter()
        .find_map(|(prefix, radix)| Some((digits.strip_prefix(prefix)?, radix)));
    let (digits, radix) = prefixed.unwrap_or((digits, 10));
    let size = u64::from_str_radix(digits, radix).ok().filter(|_| !digits.starts_with('+'))?;
    if text.starts_with('-') {
        0_i64.checked_sub_unsigned(size).map(Value::from)
    } else {
        Some(Value::from(size))
    }
}

fn float(text: &str) -> Option<Value> {
    let number = match text.strip_prefix(['-', '+']).unwrap_or(text) {
        ".inf" | ".Inf" | ".INF" if text.starts_with('-') => f64::NEG_INFINITY,
        ".inf" | ".Inf" | ".INF" => f64::INFINITY,
        ".nan" | ".NaN" | ".NAN" if text.starts_with('.') => f64::NAN,
        _ => text.parse().ok().filter(|number: &f64| number.is_finite())?,
    };
    Some(Value::from(number))
}
