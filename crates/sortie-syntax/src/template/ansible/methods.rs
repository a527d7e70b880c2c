//! The methods of Python's text, lists and maps that minijinja lacks or does differently.

use minijinja::value::{Tuple, ValueKind, from_args};
use minijinja::{Error, State, Value};
use minijinja_contrib::pycompat;

use crate::template::filters::{Given, bind, invalid};
use crate::template::hooks::charge;
use crate::value;

const CHANGING: [&str; 10] = [
    "append",
    "clear",
    "extend",
    "insert",
    "pop",
    "remove",
    "reverse",
    "setdefault",
    "sort",
    "update",
];

pub(in crate::template) fn call_method(
    state: &mut State,
    receiver: &Value,
    name: &str,
    arguments: &[Value],
) -> Result<Value, Error> {
    let is_container = value::is_list(receiver) || receiver.kind() == ValueKind::Map;
    match (name, arguments) {
        _ if let Some(text) = receiver.as_str() => of_text(state, text, name, arguments),
        ("copy", []) if value::is_list(receiver) => Ok(receiver.try_iter()?.collect()),
        ("copy", []) if is_container => Ok(Value::from_pairs(value::entries(receiver))),
        ("index", [item]) if value::is_list(receiver) => {
            let index = receiver.try_iter()?.position(|own| own == *item);
            index.map(Value::from).ok_or_else(|| invalid("`index` finds no such item"))
        }
        // minijinja would turn a fallback that is undefined into none.
        ("get", [key, fallback]) if receiver.kind() == ValueKind::Map => {
            Ok(Some(receiver.get_item(key)?)
                .filter(|it| !it.is_undefined())
                .unwrap_or(fallback.clone()))
        }
        _ if is_container
            && CHANGING.contains(&name)
            && receiver.get_attr(name)?.is_undefined() =>
        {
            Err(invalid(format!(
                "`{name}` can't change this value; give it a name first, with `{{% set %}}`"
            )))
        }
        _ => pycompat::unknown_method_callback(state, receiver, name, arguments),
    }
}

pub(super) fn of_text(
    state: &mut State,
    text: &str,
    name: &str,
    arguments: &[Value],
) -> Result<Value, Error> {
    let builtin = |state: &mut State, name, arguments: &[Value]| {
        pycompat::unknown_method_callback(state, &text.into(), name, arguments)
    };
    Ok(match name {
        "split" | "rsplit" => {
            let [separator, most] = bind(arguments, ["sep", "maxsplit"])?;
            match (separator.text()?, most.integer()?.and_then(|it| usize::try_from(it).ok())) {
                (Some(""), _) => return Err(invalid("the separator is empty")),
                (Some(separator), Some(most)) if name == "rsplit" => {
                    Vec::from_iter(text.rsplitn(most + 1, separator)).into_iter().rev().collect()
                }
                (None, Some(_)) if name == "rsplit" => {
                    return Err(invalid("`rsplit` needs a separator"));
                }
                (separator, most) => builtin(state, "split", &[separator.into(), most.into()])?,
            }
        }
        "partition" | "rpartition" => {
            let (separator,): (&str,) = from_args(arguments)?;
            let (found, whole) = match name {
                "partition" => (text.split_once(separator), [text, "", ""]),
                _ => (text.rsplit_once(separator), ["", "", text]),
            };
            Tuple::from(found.map_or(whole, |(a, b)| [a, separator, b]).map(Value::from)).into()
        }
        "removeprefix" => {
            text.strip_prefix(from_args::<(&str,)>(arguments)?.0).unwrap_or(text).into()
        }
        "removesuffix" => {
            text.strip_suffix(from_args::<(&str,)>(arguments)?.0).unwrap_or(text).into()
        }
        "index" | "rindex" => {
            Some(builtin(state, if name == "index" { "find" } else { "rfind" }, arguments)?)
                .filter(|index| *index != Value::from(-1))
                .ok_or_else(|| invalid(format!("`{name}` finds no such text")))?
        }
        "ljust" | "rjust" | "center" | "zfill" => {
            let (width, filler): (i64, Option<char>) = from_args(arguments)?;
            let width = usize::try_from(width).unwrap_or(0);
            charge(state, width)?;
            pad(text, name, width, filler.unwrap_or(' ')).into()
        }
        // A word starts after anything that is not a letter.
        "title" => {
            let words = text.split_inclusive(|c: char| !c.is_lowercase() && !c.is_uppercase());
            let capitalised = words.flat_map(|word| {
                let (first, rest) = word.split_at(word.ceil_char_boundary(1));
                [first.to_uppercase(), rest.to_lowercase()]
            });
            capitalised.collect::<String>().into()
        }
        // `now()` gives text, where Ansible's gives a time.
        "strftime" => {
            let (pattern,): (&str,) = from_args(arguments)?;
            state.apply_filter(
                "strftime",
                &[pattern.into(), text.into(), text.ends_with("+00:00").into()],
            )?
        }
        "join" | "format" => {
            arguments.iter().try_for_each(|it| super::python::str(it).map(drop))?;
            builtin(state, name, arguments)?
        }
        _ => builtin(state, name, arguments)?,
    })
}

fn pad(text: &str, how: &str, width: usize, filler: char) -> String {
    let room = width.saturating_sub(text.chars().count());
    let before = match how {
        "ljust" => 0,
        "center" => room / 2 + (room & width & 1),
        "rjust" => room,
        _ => {
            let (sign, digits) = text.split_at(usize::from(text.starts_with(['-', '+'])));
            return [sign, &"0".repeat(room), digits].concat();
        }
    };
    let fill = |count| filler.to_string().repeat(count);
    fill(before) + text + &fill(room - before)
}
