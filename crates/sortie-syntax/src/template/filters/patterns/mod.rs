//! Regular expressions.

mod compile;
pub(in crate::template) mod standalone;

use fancy_regex::Captures;
use minijinja::value::{Kwargs, Rest, ValueOrKwargs, from_args};
use minijinja::{Error, State, Value};

use self::compile::Pattern;
use super::{Bound, Given, invalid, text_of};
use crate::template::Dialect;
use crate::template::environment::Library;
use crate::template::hooks::charge;
use crate::value;

const REPLACE: [&str; 6] =
    ["pattern", "replacement", "ignorecase", "multiline", "count", "mandatory_count"];

pub(super) fn register(library: &mut Library) {
    let dialect = library.dialect;
    library.filter_with("regex_replace", REPLACE, move |state, input, arguments| {
        replace(dialect, state, input, arguments)
    });
    library.filter(
        "regex_search",
        move |input: &Value, pattern: &str, rest: Rest<ValueOrKwargs>| {
            search(dialect, input, pattern, &rest.into_values())
        },
    );
    let arguments = ["regex", "multiline", "ignorecase"];
    library.filter_with("regex_findall", arguments, move |_, input, [pattern, lines, folds]| {
        let text = dialect.text(input)?;
        let pattern = Pattern::new(dialect, text_of(&pattern.required()?)?, [folds, lines], &text)?;
        pattern
            .matches(&text)
            .map(|captures| Ok(groups(dialect, &captures?)))
            .collect::<Result<Value, Error>>()
    });
    library.filter("regex_escape", |input: &Value| {
        value::print(input).map(|text| regex::escape(&text))
    });
    for name in ["match", "search", "regex"] {
        let arguments = ["pattern", "ignorecase", "multiline"];
        library.test_with(name, arguments, move |input, [pattern, folds, lines]| {
            let text = dialect.text(input)?;
            let pattern =
                Pattern::new(dialect, text_of(&pattern.required()?)?, [folds, lines], &text)?;
            let first = pattern.matches(&text).next().transpose()?;
            Ok(first.is_some_and(|found| name != "match" || range(&found).start == 0))
        });
    }
}

fn range(captures: &Captures<str>) -> std::ops::Range<usize> {
    captures.get(0).map(|whole| whole.range()).unwrap_or_default()
}

fn replace(
    dialect: Dialect,
    state: &State,
    input: &Value,
    arguments: Bound<6>,
) -> Result<String, Error> {
    let [pattern, with, folds, lines, count, mandatory] = arguments;
    let positive = |number: &Option<Value>| {
        number.integer().map(|number| number.filter(|&it| it > 0).map(|it| it as usize))
    };
    let text = dialect.text(input)?;
    let pattern = Pattern::new(dialect, text_of(&pattern.required()?)?, [folds, lines], &text)?;
    let with = with.map(|with| dialect.text(&with)).transpose()?.unwrap_or_default();
    let (mut replaced, mut done, mut found) = (String::new(), 0, 0);
    for captures in pattern.matches(&text).take(positive(&count)?.unwrap_or(usize::MAX)) {
        let captures = captures?;
        let expanded = expand(dialect, &with, &pattern, &captures)?;
        charge(state, expanded.len())?;
        replaced.extend([text.get(done..range(&captures).start).unwrap_or_default(), &expanded]);
        (done, found) = (range(&captures).end, found + 1);
    }
    match positive(&mandatory)?.filter(|&wanted| wanted != found) {
        Some(wanted) => Err(invalid(format!("the pattern matches {found} times, not {wanted}"))),
        None => Ok(replaced + &text[done..]),
    }
}

/// Fills in `\1` and `\g<name>`. A `$` is only a dollar sign.
fn expand(
    dialect: Dialect,
    template: &str,
    pattern: &Pattern,
    captures: &Captures<str>,
) -> Result<String, Error> {
    let is_ansible = dialect == Dialect::Ansible;
    let mut expanded = String::new();
    let mut characters = template.chars().peekable();
    while let Some(character) = characters.next() {
        let name: String = match character {
            // In a Jinja string, '\1' with one backslash is this control character.
            '\u{1}'..='\u{7}' if !is_ansible => u32::from(character).to_string(),
            '\\' if is_ansible && characters.next_if_eq(&'0').is_some() => {
                return Err(invalid(
                    "`\\0` is a NUL in Python; write `\\g<0>` for the whole match",
                ));
            }
            '\\' if characters.peek().is_some_and(char::is_ascii_digit) => {
                std::iter::from_fn(|| characters.next_if(char::is_ascii_digit)).take(2).collect()
            }
            '\\' if characters.clone().take(2).eq(['g', '<']) => {
                characters.by_ref().skip(2).take_while(|&next| next != '>').collect()
            }
            '\\' => {
                let is_escape =
                    |next: &char| matches!(next, 'n' | 't' | '\\') || is_ansible && *next == 'r';
                expanded.push(match characters.next_if(is_escape) {
                    Some('n') => '\n',
                    Some('r') => '\r',
                    Some('t') => '\t',
                    _ => '\\',
                });
                continue;
            }
            _ => {
                expanded.push(character);
                continue;
            }
        };
        expanded += captures.get(pattern.group(&name)?).map_or("", |group| group.as_str());
    }
    Ok(expanded)
}

fn search(dialect: Dialect, input: &Value, pattern: &str, rest: &[Value]) -> Result<Value, Error> {
    let (groups, options): (&[Value], Kwargs) = from_args(rest)?;
    let flags = [options.get("ignorecase")?, options.get("multiline")?];
    options.assert_all_used()?;
    let text = dialect.text(input)?;
    let pattern = Pattern::new(dialect, pattern, flags, &text)?;
    let Some(captures) = pattern.matches(&text).next().transpose()? else {
        return Ok(Value::from(()));
    };
    let group = |written: &Value| match dialect {
        Dialect::Sortie => {
            expand(dialect, &value::print(written)?, &pattern, &captures).map(Value::from)
        }
        // A group that took no part in the match is none.
        Dialect::Ansible => {
            let name = text_of(written)?.trim_start_matches("\\g<").trim_matches(['\\', '>']);
            Ok(captures.get(pattern.group(name)?).map(|group| group.as_str()).into())
        }
    };
    if groups.is_empty() {
        Ok(text[range(&captures)].into())
    } else {
        groups.iter().map(group).collect()
    }
}

/// The whole match, or its only group, or all of its groups.
fn groups(dialect: Dialect, captures: &Captures<str>) -> Value {
    let group = |index| Value::from(captures.get(index).map_or("", |group| group.as_str()));
    match (captures.len(), dialect) {
        (groups @ (1 | 2), _) => group(groups - 1),
        (groups, Dialect::Sortie) => (1..groups).map(group).collect(),
        (groups, Dialect::Ansible) => {
            minijinja::value::Tuple::new((1..groups).map(group).collect()).into()
        }
    }
}
