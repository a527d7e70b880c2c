//! Regular expressions.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock, Mutex, PoisonError};

use minijinja::value::{Kwargs, Rest, ValueOrKwargs, from_args};
use minijinja::{Error, State, Value};
use regex::{Captures, Regex};

use super::invalid;
use crate::template::environment::Library;
use crate::template::hooks::charge;
use crate::value;

/// A cache of patterns. The same few are used for every host, and compiling costs far more than matching.
static COMPILED: LazyLock<Mutex<HashMap<String, Arc<Regex>>>> = LazyLock::new(Mutex::default);
const MAX_COMPILED: usize = 256;

pub(super) fn register(library: &mut Library) {
    library.filter("regex_replace", replace);
    library.filter("regex_search", search);
    library.filter("regex_findall", find_all);
    library.filter("regex_escape", |input: &Value| {
        value::print(input).map(|text| regex::escape(&text))
    });
    library.test("match", |input: &Value, pattern: &str, options: Kwargs| {
        Ok::<_, Error>(first_match(input, pattern, &options)? == Some(0))
    });
    for name in ["search", "regex"] {
        library.test(name, |input: &Value, pattern: &str, options: Kwargs| {
            Ok::<_, Error>(first_match(input, pattern, &options)?.is_some())
        });
    }
}

/// Call this after reading all other options, because it reports any option that is still unused.
fn compile(pattern: &str, options: &Kwargs) -> Result<Arc<Regex>, Error> {
    let mut flagged = String::new();
    for (option, flag) in [("ignorecase", "(?i)"), ("multiline", "(?m)")] {
        if options.get::<Option<bool>>(option)? == Some(true) {
            flagged += flag;
        }
    }
    options.assert_all_used()?;
    flagged += pattern;
    let mut compiled = COMPILED.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(regex) = compiled.get(&flagged) {
        return Ok(regex.clone());
    }
    let regex = Arc::new(Regex::new(&flagged).map_err(|error| {
        let report = error.to_string();
        let reason = report.lines().last().unwrap_or_default().trim_start_matches("error: ");
        invalid(format!("bad regular expression: {reason}"))
    })?);
    if compiled.len() == MAX_COMPILED {
        compiled.clear();
    }
    compiled.insert(flagged, regex.clone());
    Ok(regex)
}

fn first_match(input: &Value, pattern: &str, options: &Kwargs) -> Result<Option<usize>, Error> {
    Ok(compile(pattern, options)?.find(&value::print(input)?).map(|found| found.start()))
}

fn replace(
    state: &State,
    input: &Value,
    pattern: &str,
    with: Option<Value>,
    options: Kwargs,
) -> Result<String, Error> {
    let count =
        options.get::<Option<usize>>("count")?.filter(|&count| count > 0).unwrap_or(usize::MAX);
    let regex = compile(pattern, &options)?;
    let with = with.as_ref().map(value::print).transpose()?.unwrap_or_default();
    let text = value::print(input)?;
    let (mut replaced, mut done) = (String::new(), 0);
    for captures in regex.captures_iter(&text).take(count) {
        let found = captures.get_match();
        let expanded = expand(&with, &regex, &captures)?;
        charge(state, expanded.len())?;
        replaced.extend([&text[done..found.start()], &expanded]);
        done = found.end();
    }
    Ok(replaced + &text[done..])
}

/// Fills in `\1` and `\g<name>`. A `$` is only a dollar sign.
fn expand(template: &str, regex: &Regex, captures: &Captures) -> Result<String, Error> {
    let mut expanded = String::new();
    let mut characters = template.chars().peekable();
    while let Some(character) = characters.next() {
        let name = match character {
            // In a Jinja string, '\1' with one backslash is this control character.
            '\u{1}'..='\u{7}' => u32::from(character).to_string(),
            '\\' if characters.peek().is_some_and(char::is_ascii_digit) => {
                std::iter::from_fn(|| characters.next_if(char::is_ascii_digit)).take(2).collect()
            }
            '\\' if characters.clone().take(2).eq(['g', '<']) => {
                characters.by_ref().skip(2).take_while(|&next| next != '>').collect()
            }
            '\\' => {
                expanded.push(match characters.next_if(|next| matches!(next, 'n' | 't' | '\\')) {
                    Some('n') => '\n',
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
        let by_name = || regex.capture_names().position(|group| group == Some(&name));
        let index = name.parse().ok().or_else(by_name).filter(|&index| index < captures.len());
        let index = index
            .ok_or_else(|| invalid(format!("the regular expression has no group `{name}`")))?;
        expanded += captures.get(index).map_or("", |group| group.as_str());
    }
    Ok(expanded)
}

fn search(input: &Value, pattern: &str, rest: Rest<ValueOrKwargs>) -> Result<Value, Error> {
    let rest: Vec<Value> = rest.0.into_iter().map(Value::from).collect();
    let (groups, options): (&[Value], Kwargs) = from_args(&rest)?;
    let regex = compile(pattern, &options)?;
    let text = value::print(input)?;
    match regex.captures(&text) {
        None => Ok(Value::from(())),
        Some(captures) if groups.is_empty() => Ok(Value::from(captures.get_match().as_str())),
        Some(captures) => {
            groups.iter().map(|group| expand(&value::print(group)?, &regex, &captures)).collect()
        }
    }
}

fn find_all(input: &Value, pattern: &str, options: Kwargs) -> Result<Value, Error> {
    let regex = compile(pattern, &options)?;
    let text = value::print(input)?;
    let found = regex.captures_iter(&text).map(|captures| {
        let group = |index| captures.get(index).map_or("", |group| group.as_str());
        match captures.len() {
            groups @ (1 | 2) => Value::from(group(groups - 1)),
            groups => (1..groups).map(group).collect(),
        }
    });
    Ok(found.collect())
}
