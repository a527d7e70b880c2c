//! The filters and tests that Jinja and Ansible define differently from sortie's own dialect.

use std::cmp::Ordering;
use std::sync::LazyLock;

use minijinja::value::{Kwargs, Rest, ValueKind, ValueOrKwargs, from_args};
use minijinja::{Error, State, Value};
use regex::Regex;

use super::mutable::Group;
use super::{methods, python};
use crate::template::environment::Library;
use crate::template::filters::{
    Bound, Given, attribute_of, bind_exactly, compare_versions, expected, invalid, order_holds,
    text_of,
};
use crate::template::hooks::{charge, is_omitted};
use crate::value;

/// These filters read any input as text.
const READ_TEXT: &str =
    "b64decode b64encode capitalize checksum format hash lower md5 sha1 title to_uuid trim upper";
/// These filters have their own use for an undefined value. Any other gives it back.
const TAKE_UNDEFINED: [&str; 4] = ["d", "default", "mandatory", "ternary"];
/// minijinja takes these arguments only by name.
const NAMED: [(&str, &[&str]); 5] = [
    ("dictsort", &["case_sensitive", "by", "reverse"]),
    ("max", &["case_sensitive", "attribute"]),
    ("min", &["case_sensitive", "attribute"]),
    ("sort", &["reverse", "case_sensitive", "attribute"]),
    ("unique", &["case_sensitive", "attribute"]),
];

pub(super) fn register(library: &mut Library) {
    register_text(library);
    register_conversions(library);
    register_tests(library);
    for (&name, filter) in &mut library.filters {
        *filter = adapted(name, filter.clone());
    }
}

/// Gives a filter the conventions that all of Ansible's filters share.
fn adapted(name: &'static str, filter: Value) -> Value {
    let reads_text = READ_TEXT.split_whitespace().any(|it| it == name);
    let named = NAMED.iter().find(|(it, _)| *it == name).map(|(_, named)| *named);
    Value::from_function(move |state: &mut State, inputs: Rest<ValueOrKwargs>| {
        let mut inputs = inputs.into_values();
        for input in inputs.iter_mut().filter(|input| input.is_undefined()) {
            match is_omitted(state, input) {
                Ok(_) => *input = Value::from(""),
                Err(_) if TAKE_UNDEFINED.contains(&name) => {}
                Err(_) => return Ok(input.clone()),
            }
        }
        if let Some(input) = inputs.first_mut().filter(|_| reads_text) {
            *input = python::str(input)?.into();
        }
        if let (Some(names), [input, rest @ ..]) = (named, &inputs[..]) {
            let (positional, options): (&[Value], Kwargs) = from_args(rest)?;
            let given = options.args().map(|name| (name, options.peek(name).unwrap_or_default()));
            let all = names.iter().copied().zip(positional.iter().cloned()).chain(given);
            inputs = vec![input.clone(), all.collect::<Kwargs>().into()];
        }
        // A lazy list would not follow a list that changes, nor know its length.
        filter.call(state, &inputs).and_then(|result| match result.kind() {
            ValueKind::Iterable => result.try_iter()?.checked().collect(),
            _ => Ok(result),
        })
    })
}

fn register_text(library: &mut Library) {
    library.filter("string", python::str);
    library.filter("pprint", python::pretty);
    library.filter_with("join", ["d", "attribute"], join);
    library.filter_with("indent", ["width", "first", "blank"], indent);
    library.filter_with("truncate", ["length", "killwords", "end", "leeway"], truncate);
    library.filter_with("replace", ["old", "new", "count"], |state, input, [old, new, count]| {
        let text = |it: Option<Value>| python::str(&it.unwrap_or(().into())).map(Value::from);
        methods::of_text(
            state,
            &python::str(input)?,
            "replace",
            &[text(old)?, text(new)?, count.into()],
        )
    });
    library.filter_with("center", ["width"], |state, input, [width]| {
        methods::of_text(state, &python::str(input)?, "center", &[width.unwrap_or(80.into())])
    });
    library.filter("split", |state: &mut State, text: &str, rest: Rest<ValueOrKwargs>| {
        methods::of_text(state, text, "split", &rest.into_values())
    });
    for name in ["e", "escape"] {
        library.filter(name, |input: &Value| {
            let entities =
                [("&", "&amp;"), ("<", "&lt;"), (">", "&gt;"), ("'", "&#39;"), ("\"", "&#34;")];
            let escape = |text| {
                entities.iter().fold(text, |text: String, (from, to)| text.replace(from, to))
            };
            if input.is_safe() {
                Ok(input.clone())
            } else {
                python::str(input).map(escape).map(Value::from_safe_string)
            }
        });
    }
    library.filter("quote", |input: &Value| {
        let text = if input.is_none() { String::new() } else { python::str(input)? };
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "_@%+=:,./-".contains(c);
        let is_word = !text.is_empty() && text.chars().all(is_plain);
        Ok::<_, Error>(if is_word { text } else { format!("'{}'", text.replace('\'', r#"'"'"'"#)) })
    });
    library.filter_with("regex_escape", ["re_type"], |_, input, [kind]| {
        let special = match kind.text()?.unwrap_or("python") {
            "python" => "()[]{}?*+-|^$\\.&~# \t\n\r\x0b\x0c",
            "posix_basic" => "].[^$*\\",
            _ => return Err(invalid("`re_type` is python or posix_basic")),
        };
        let escaped = |c: char| special.contains(c).then_some('\\').into_iter().chain([c]);
        Ok(python::str(input)?.chars().flat_map(escaped).collect::<String>())
    });
    library.filter("urlencode", urlencode);
    let format = library.filters["format"].clone();
    library.filter("format", move |state: &mut State, inputs: Rest<ValueOrKwargs>| {
        format.call(state, &python::fit_to_format(inputs.into_values()))
    });
    // Ansible's times are local unless it is asked for UTC.
    let strftime = library.filters["strftime"].clone();
    library.filter_with(
        "strftime",
        ["second", "utc", "timezone"],
        move |state, input, [time, utc, zone]| {
            let options = Kwargs::from_iter([
                ("utc", utc.is_true_or(false).into()),
                ("timezone", zone.into()),
            ]);
            strftime.call(state, &[input.clone(), time.into(), options.into()])
        },
    );
}

fn join(
    state: &mut State,
    input: &Value,
    [separator, attribute]: Bound<2>,
) -> Result<String, Error> {
    let separator = separator.map(|it| python::str(&it)).transpose()?.unwrap_or_default();
    let mut texts = Vec::new();
    for item in input.try_iter()? {
        let item = attribute
            .as_ref()
            .map_or(Ok(item.clone()), |it| attribute_of(&item, &it.to_string()))?;
        texts.push(if is_omitted(state, &item)? { String::new() } else { python::str(&item)? });
    }
    charge(state, separator.len().saturating_mul(texts.len()))?;
    Ok(texts.join(&separator))
}

fn indent(
    state: &mut State,
    input: &Value,
    [width, first, blank]: Bound<3>,
) -> Result<String, Error> {
    let text = format!("{}\n", text_of(input)?);
    let margin = match width.as_ref().and_then(Value::as_str) {
        Some(margin) => margin.to_owned(),
        None => {
            let width = usize::try_from(width.integer()?.unwrap_or(4)).unwrap_or(0);
            charge(state, width).map(|()| " ".repeat(width))?
        }
    };
    charge(state, margin.len().saturating_mul(text.lines().count()))?;
    let line = |(index, line): (usize, &str)| {
        let indents = if index == 0 {
            first.is_true_or(false)
        } else {
            blank.is_true_or(false) || !line.is_empty()
        };
        [if indents { &margin } else { "" }, line].concat()
    };
    Ok(text.lines().enumerate().map(line).collect::<Vec<_>>().join("\n"))
}

fn truncate(
    _: &mut State,
    input: &Value,
    [length, cuts_words, end, leeway]: Bound<4>,
) -> Result<String, Error> {
    let (text, end) = (text_of(input)?, end.text()?.unwrap_or("..."));
    let (length, leeway) = (length.integer()?.unwrap_or(255), leeway.integer()?.unwrap_or(5));
    let room = usize::try_from(length.saturating_sub(end.chars().count() as i64));
    let room = room.map_err(|_| invalid("`length` leaves no room for `end`"))?;
    if text.chars().count() as i64 <= length.saturating_add(leeway) {
        return Ok(text.to_owned());
    }
    let kept: String = text.chars().take(room).collect();
    let whole_words = kept.rsplit_once(' ').filter(|_| !cuts_words.is_true_or(false));
    Ok([whole_words.map_or(&*kept, |(words, _)| words), end].concat())
}

fn urlencode(input: &Value) -> Result<String, Error> {
    use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
    const IN_QUERY: &AsciiSet =
        &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
    let encode =
        |it: &Value| python::str(it).map(|it| utf8_percent_encode(&it, IN_QUERY).to_string());
    if input.kind() != ValueKind::Map && !value::is_list(input) {
        return Ok(encode(input)?.replace("%2F", "/"));
    }
    let pair = |(key, item): &(Value, Value)| Ok(format!("{}={}", encode(key)?, encode(item)?));
    let pairs: Result<Vec<_>, Error> = super::mutable::pairs(input)?.iter().map(pair).collect();
    Ok(pairs?.join("&").replace("%20", "+"))
}

fn no_options() -> Kwargs {
    std::iter::empty::<(&str, Value)>().collect()
}

fn register_conversions(library: &mut Library) {
    library.filter("pow", |base: f64, exponent: f64| base.powf(exponent));
    library.filter("bool", |input: &Value| match input.as_str() {
        Some(text) => text == "1" || value::parse_bool(text) == Some(true),
        None => *input == Value::from(1),
    });
    // Python trims the text, and gives the default for whatever it can't read.
    let trimmed = |input: &Value| {
        input.as_str().map_or(input.clone(), |it| it.trim().replace('_', "").into())
    };
    library.filter("int", move |state: &State, input: &Value, rest: Rest<ValueOrKwargs>| {
        let [fallback, base] = bind_exactly(&rest.into_values(), ["default", "base"])?;
        let base = base.integer()?.map(|base| base as u32);
        let fallback = Some(fallback.unwrap_or(0.into()));
        minijinja::filters::int(state, &trimmed(input), fallback, base, no_options())
    });
    library.filter("float", move |state: &State, input: &Value, rest: Rest<ValueOrKwargs>| {
        let [fallback] = bind_exactly(&rest.into_values(), ["default"])?;
        let fallback = Some(fallback.unwrap_or(0.0.into()));
        minijinja::filters::float(state, &trimmed(input), fallback, no_options())
    });
    library.filter_with("round", ["precision", "method"], |_, input, [precision, method]| {
        // Rounding up or down always gives a float.
        let method = method.text()?.filter(|method| *method != "common");
        let input =
            if method.is_some() { f64::try_from(input.clone())?.into() } else { input.clone() };
        let precision = precision.integer()?.map(|it| it as i32);
        minijinja::filters::round(input, precision, method, no_options())
    });
    library.filter("ternary", |input: &Value, choices: Rest<ValueOrKwargs>| {
        let [if_true, if_false, if_none] =
            bind_exactly(&choices.into_values(), ["true_val", "false_val", "none_val"])?;
        match if_none.filter(|it| input.is_none() && !it.is_none()) {
            _ if input.is_undefined() => Ok(input.clone()),
            Some(chosen) => Ok(chosen),
            None => if input.is_true() { if_true } else { if_false }.required(),
        }
    });
    let groupby = library.filters["groupby"].clone();
    library.filter("groupby", move |state: &mut State, inputs: Rest<ValueOrKwargs>| {
        let pair = |group: Value| {
            Ok(Value::from_object(Group([
                group.get_attr("grouper")?,
                group.get_attr("list")?.try_iter()?.collect(),
            ])))
        };
        groupby
            .call(state, &inputs.into_values())?
            .try_iter()?
            .map(pair)
            .collect::<Result<Value, Error>>()
    });
    for name in ["d", "default"] {
        library.filter(name, |input: &Value, rest: Rest<ValueOrKwargs>| {
            let [fallback, when_false] =
                bind_exactly(&rest.into_values(), ["default_value", "boolean"])?;
            let is_missing =
                input.is_undefined() || when_false.is_true_or(false) && !input.is_true();
            value::check(input)
                .map(|()| if is_missing { fallback.unwrap_or("".into()) } else { input.clone() })
        });
    }
    // No `default` further out may hide this error.
    library.filter_with("mandatory", ["msg"], |_, input, [message]| match input.is_undefined() {
        true => Err(invalid(message.text()?.unwrap_or("this mandatory value is not set"))),
        false => Ok(input.clone()),
    });
    let join = library.filters["path_join"].clone();
    library.filter("path_join", move |state: &mut State, input: Value| {
        if input.as_str().is_some() { Ok(input) } else { join.call(state, &[input]) }
    });
}

fn register_tests(library: &mut Library) {
    let is_sequence = |input: &Value| {
        value::is_list(input) || matches!(input.kind(), ValueKind::String | ValueKind::Map)
    };
    library.test("sequence", is_sequence);
    library.test("iterable", is_sequence);
    library.test("number", |input: &Value| {
        matches!(input.kind(), ValueKind::Number | ValueKind::Bool)
    });
    for name in ["version", "version_compare"] {
        library.test_with(name, ["version", "operator", "strict", "version_type"], version);
    }
}

fn version(input: &Value, [other, operator, strict, scheme]: Bound<4>) -> Result<bool, Error> {
    let (left, right) = (python::str(input)?, python::str(&other.required()?)?);
    let order = match (scheme.text()?, strict.is_true_or(false)) {
        (None | Some("loose"), false) => compare_loosely(&left, &right)?,
        (Some("semver" | "semantic"), false) => {
            let parse = |text| {
                semver::Version::parse(text)
                    .map_err(|_| invalid(format!("`{text}` is not a semantic version")))
            };
            parse(&left)?.cmp_precedence(&parse(&right)?)
        }
        // The other schemes agree on plain numbers.
        _ if [&left, &right]
            .iter()
            .all(|it| it.chars().all(|c| c == '.' || c.is_ascii_digit())) =>
        {
            compare_versions(&left, &right)?
        }
        _ => {
            return Err(invalid(
                "only `loose` and `semver` can compare versions that have letters",
            ));
        }
    };
    order_holds(order, operator.text()?)
}

/// Compares numbers with numbers and words with words. `1.0` comes before `1.0.0`.
fn compare_loosely(left: &str, right: &str) -> Result<Ordering, Error> {
    static PART: LazyLock<Regex> =
        LazyLock::new(|| Regex::new("[0-9]+|[a-z]+|[^0-9a-z.]+").expect("a valid regex"));
    let parts = |text: &str| -> Vec<Value> {
        let typed = |part: &str| part.parse::<u128>().map_or_else(|_| part.into(), Value::from);
        PART.find_iter(text).map(|part| typed(part.as_str())).collect()
    };
    let (left, right) = (parts(left), parts(right));
    match left.iter().zip(&right).find(|(a, b)| a != b) {
        _ if left.is_empty() || right.is_empty() => Err(invalid("a version is empty")),
        Some((a, b)) if a.kind() != b.kind() => {
            Err(expected("versions that have their numbers in the same places", a))
        }
        Some((a, b)) => Ok(a.cmp(b)),
        None => Ok(left.len().cmp(&right.len())),
    }
}
