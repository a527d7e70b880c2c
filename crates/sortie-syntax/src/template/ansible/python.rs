//! Values as Python writes them, and strings as it reads them.

use std::fmt::Write as _;

use minijinja::value::{Kwargs, ValueKind};
use minijinja::{Error, State, Value};

use super::is_omit;
use crate::template::filters::{expected, invalid};
use crate::value;

/// What `{{ }}` prints. Ansible prints none as nothing, and a tuple as a list.
pub(in crate::template) fn output(printed: &Value) -> Result<String, Error> {
    let text = match printed.as_str() {
        Some(text) => text.to_owned(),
        // Only the harmless result of `x if false` gets this far undefined.
        None if printed.is_none() || printed.is_undefined() || is_omit(printed) => String::new(),
        None => Writer { tuples: false, sorts: false }.text(printed, 0)?,
    };
    value::require_exact(&text).map(|()| text)
}

/// Python's `str`.
pub(in crate::template) fn str(input: &Value) -> Result<String, Error> {
    match input.as_str() {
        Some(text) => Ok(text.to_owned()),
        None => Writer { tuples: true, sorts: false }.text(input, 0),
    }
}

/// Python's `pprint`, for a value that fits on one line.
pub(super) fn pretty(input: &Value) -> Result<String, Error> {
    let text = Writer { tuples: true, sorts: true }.text(input, 0)?;
    if text.chars().count() > 80 {
        return Err(invalid("`pprint` can't wrap lines as Python does; use `to_nice_json`"));
    }
    Ok(text)
}

/// The items of a list, without `omit`.
pub(super) fn items(list: &Value) -> Result<Vec<Value>, Error> {
    Ok(list.try_iter()?.filter(|item| !is_omit(item)).collect())
}

/// The entries of a map, without `omit`.
pub(super) fn entries(map: &Value, sorts: bool) -> Vec<(Value, Value)> {
    let mut entries: Vec<_> = value::entries(map).filter(|(_, item)| !is_omit(item)).collect();
    // PyYAML leaves the order alone if Python can't compare the keys.
    if sorts
        && entries
            .windows(2)
            .all(|pair| pair[0].0.as_str().is_some() == pair[1].0.as_str().is_some())
    {
        entries.sort_by(|(left, _), (right, _)| left.cmp(right));
    }
    entries
}

struct Writer {
    tuples: bool,
    sorts: bool,
}

impl Writer {
    fn text(&self, input: &Value, depth: usize) -> Result<String, Error> {
        value::require(input).and(value::check_depth(depth))?;
        let inner = |item: &Value| self.text(item, depth + 1);
        Ok(match input.kind() {
            ValueKind::Number => number(input),
            ValueKind::String => quoted(input.as_str().unwrap_or_default())?,
            ValueKind::Seq | ValueKind::Iterable => {
                let items = items(input)?.iter().map(inner).collect::<Result<Vec<_>, _>>()?;
                let is_group = input.downcast_object_ref::<super::mutable::Group>().is_some();
                match (is_group || self.tuples && input.is_tuple(), &items[..]) {
                    (true, [only]) => format!("({only},)"),
                    (true, _) => format!("({})", items.join(", ")),
                    (false, _) => format!("[{}]", items.join(", ")),
                }
            }
            ValueKind::Map => {
                let entry =
                    |(key, item): &(Value, Value)| Ok(format!("{}: {}", inner(key)?, inner(item)?));
                let entries: Result<Vec<_>, Error> =
                    entries(input, self.sorts).iter().map(entry).collect();
                format!("{{{}}}", entries?.join(", "))
            }
            ValueKind::Bool | ValueKind::None => input.to_string(),
            _ => return Err(expected("a value that can be printed", input)),
        })
    }
}

pub(super) fn number(input: &Value) -> String {
    let Some(float) = f64::try_from(input.clone()).ok().filter(|_| !input.is_integer()) else {
        return input.to_string();
    };
    // Rust chooses an exponent for the same numbers, but gives it no sign and no padding.
    let text = format!("{float:?}").to_lowercase();
    match text.split_once('e').and_then(|(digits, it)| Some((digits, it.parse::<i32>().ok()?))) {
        Some((digits, exponent)) => format!("{digits}e{exponent:+03}"),
        None => text,
    }
}

fn quoted(text: &str) -> Result<String, Error> {
    value::require_exact(text)?;
    let quote = if text.contains('\'') && !text.contains('"') { '"' } else { '\'' };
    // After a space, Rust escapes only what can't be printed.
    let is_printable =
        |c: char| c.is_ascii_graphic() || format!(" {c}").escape_debug().count() == 2;
    let mut written = String::from(quote);
    for character in text.chars() {
        match u32::from(character) {
            _ if character == quote || character == '\\' => written.extend(['\\', character]),
            9 | 10 | 13 => written.extend(character.escape_default()),
            _ if is_printable(character) => written.push(character),
            code @ ..0x100 => write!(written, "\\x{code:02x}")?,
            code @ ..0x10000 => write!(written, "\\u{code:04x}")?,
            code => write!(written, "\\U{code:08x}")?,
        }
    }
    written.push(quote);
    Ok(written)
}

/// Rewrites a quoted string, so that minijinja reads it as Jinja does. If it `is_raw`, it has no escapes.
pub(in crate::template) fn respell_string(written: &str, is_raw: bool) -> String {
    let inside = &written[1..written.len() - 1];
    serde_json::Value::from(if is_raw { inside.to_owned() } else { unescape(inside) }).to_string()
}

fn unescape(mut rest: &str) -> String {
    let mut text = String::new();
    while let Some((before, after)) = rest.split_once('\\') {
        let coded = |digits: std::ops::Range<usize>, radix| {
            let code = u32::from_str_radix(after.get(digits.clone())?, radix).ok()?;
            Some((Some(char::from_u32(code)?), digits.end))
        };
        let escape = after.chars().next().and_then(|letter| match letter {
            '\n' => Some((None, 1)),
            'x' => coded(1..3, 16),
            'u' => coded(1..5, 16),
            'U' => coded(1..9, 16),
            '0'..='7' => (1..=3).rev().find_map(|length| coded(0..length, 8)),
            _ => Some((
                Some("\\'\"\x07\x08\x0c\n\r\t\x0b".chars().nth("\\'\"abfnrtv".find(letter)?)?),
                1,
            )),
        });
        let (character, length) = escape.unwrap_or((Some('\\'), 0));
        text.extend(before.chars().chain(character));
        rest = &after[length..];
    }
    text + rest
}

/// Cuts off the fraction of each number that a `%d` prints. The first of `inputs` is the pattern.
pub(super) fn fit_to_format(mut inputs: Vec<Value>) -> Vec<Value> {
    let Some((pattern, arguments)) = inputs.split_first_mut() else { return inputs };
    let pattern = pattern.as_str().unwrap_or_default().replace("%%", "");
    let kinds =
        pattern.split('%').skip(1).map(|field| field.chars().find(char::is_ascii_alphabetic));
    for (_, argument) in kinds
        .zip(arguments)
        .filter(|(kind, it)| matches!(kind, Some('d' | 'i')) && it.is_number() && !it.is_integer())
    {
        *argument = f64::try_from(argument.clone())
            .map_or(argument.clone(), |float| Value::from(float as i128));
    }
    inputs
}

/// Python's `%`.
pub(super) fn modulo(state: &mut State, left: &Value, right: &Value) -> Result<Value, Error> {
    if let Some(pattern) = left.as_str() {
        let mut arguments = vec![left.clone()];
        match right.kind() {
            ValueKind::Seq if right.is_tuple() => arguments.extend(right.try_iter()?),
            ValueKind::Map if pattern.contains("%(") => {
                let named = value::entries(right).map(|(name, item)| (name.to_string(), item));
                arguments.push(named.collect::<Kwargs>().into());
            }
            _ => arguments.push(right.clone()),
        }
        return state.apply_filter("format", &arguments);
    }
    let operands = Value::from_pairs([("left", left.clone()), ("right", right.clone())]);
    static REMAINDER: std::sync::LazyLock<Result<minijinja::Expression, Error>> =
        std::sync::LazyLock::new(|| {
            crate::template::environment::shared(crate::Dialect::Sortie)
                .compile_expression("left % right")
        });
    let remainder = REMAINDER.as_ref().ok().and_then(|expression| expression.eval(operands).ok());
    remainder.ok_or_else(|| invalid("`%` takes two numbers, of which the second is not zero"))
}
