//! Defaults, booleans and text.

use minijinja::value::{Kwargs, Rest, ValueKind, ValueOrKwargs, from_args};
use minijinja::{Error, ErrorKind, State, Value};

use super::attributes::attribute_of;
use super::{Given, argument, expected, invalid, items_of};
use crate::template::environment::Library;
use crate::template::hooks::{charge, is_omitted};
use crate::{shell, value};

pub(super) fn register(library: &mut Library) {
    // minijinja's versions would treat a failed value as defined.
    library.filter("default", default);
    library.filter("d", default);
    library.test("defined", |input: &Value| value::check(input).map(|()| !input.is_undefined()));
    library.test("undefined", |input: &Value| value::check(input).map(|()| input.is_undefined()));
    // minijinja's versions would print `True` and `None`.
    library.filter("string", string);
    library.filter("join", join);

    library.filter("mandatory", mandatory);
    library.filter("bool", boolean);
    library.filter("ternary", ternary);
    library.filter("quote", quote);
    library.filter("raw", |input: Value| input);
    library.filter("type_debug", type_name);
    for (name, wanted) in [("truthy", true), ("falsy", false)] {
        library.test_with(name, ["convert_bool"], move |input, [converts]| {
            let word = input.as_str().filter(|_| converts.is_true_or(false));
            let flag = word.and_then(|word| match &*word.trim().to_lowercase() {
                "y" | "t" | "1" => Some(true),
                "n" | "f" | "0" => Some(false),
                word => value::parse_bool(word),
            });
            Ok(flag.unwrap_or(input.is_true()) == wanted)
        });
    }
}

fn default(input: Value, arguments: Rest<ValueOrKwargs>) -> Result<Value, Error> {
    value::check(&input)?;
    // The arguments are unpacked by hand, because an optional argument can't tell `none` from no argument.
    let arguments: Vec<Value> = arguments.0.into_iter().map(Value::from).collect();
    let (_, when_false, options): (Option<Value>, Option<bool>, Kwargs) = from_args(&arguments)?;
    let fallback = arguments.first().filter(|first| !first.is_kwargs()).cloned();
    let when_false = argument(when_false, &options, "boolean")?.unwrap_or(false);
    options.assert_all_used()?;
    let is_missing = input.is_undefined() || (when_false && !input.is_true());
    Ok(if is_missing { fallback.unwrap_or_else(|| Value::from("")) } else { input })
}

fn string(state: &State, input: &Value) -> Result<String, Error> {
    if is_omitted(state, input)? { Ok(String::new()) } else { value::print(input) }
}

fn join(
    state: &mut State,
    input: &Value,
    separator: Option<&str>,
    attribute: Option<&str>,
    options: Kwargs,
) -> Result<Value, Error> {
    let separator = argument(separator, &options, "d")?.unwrap_or_default();
    let attribute = argument(attribute, &options, "attribute")?;
    options.assert_all_used()?;
    let mut texts = Vec::new();
    for item in input.try_iter()? {
        let item = match attribute {
            Some(path) => attribute_of(&item, path)?,
            None => item,
        };
        texts.push(string(state, &item)?);
    }
    // Fuel is charged first, because a long separator can make the result far larger than the input.
    charge(state, separator.len().saturating_mul(texts.len()))?;
    Ok(Value::from(texts.join(separator)))
}

fn mandatory(input: Value, message: Option<String>, options: Kwargs) -> Result<Value, Error> {
    let message = argument(message, &options, "msg")?;
    options.assert_all_used()?;
    match message {
        Some(message) if input.is_undefined() => {
            Err(Error::new(ErrorKind::UndefinedError, message))
        }
        _ => value::require(&input).map(|()| input),
    }
}

fn boolean(input: &Value) -> Result<bool, Error> {
    match input.kind() {
        ValueKind::Bool | ValueKind::None | ValueKind::Number => Ok(input.is_true()),
        ValueKind::String => match input.as_str().unwrap_or_default().trim() {
            "1" => Ok(true),
            "0" | "" => Ok(false),
            text => value::parse_bool(text).ok_or_else(|| {
                invalid("`bool` takes true, yes, on, 1, false, no, off, 0 or empty text")
            }),
        },
        _ => Err(expected("a boolean, a number or text", input)),
    }
}

fn ternary(
    input: &Value,
    if_true: Value,
    if_false: Value,
    if_none: Option<Value>,
) -> Result<Value, Error> {
    value::require(input)?;
    Ok(match if_none {
        Some(chosen) if input.is_none() => chosen,
        _ if input.is_true() => if_true,
        _ => if_false,
    })
}

fn quote(input: &Value) -> Result<String, Error> {
    let items = if value::is_list(input) { items_of(input)? } else { vec![input.clone()] };
    let words = items.iter().map(|item| value::print(item).map(|text| shell::quote(&text)));
    Ok(words.collect::<Result<Vec<_>, _>>()?.join(" "))
}

/// The name of the value's type in Python.
fn type_name(input: &Value) -> &'static str {
    match input.kind() {
        ValueKind::None => "NoneType",
        ValueKind::Bool => "bool",
        ValueKind::Number if input.is_integer() => "int",
        ValueKind::Number => "float",
        ValueKind::String => "str",
        ValueKind::Seq if input.is_tuple() => "tuple",
        ValueKind::Seq | ValueKind::Iterable => "list",
        ValueKind::Map => "dict",
        _ => "object",
    }
}
