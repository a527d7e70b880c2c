//! Filters that the analysis inserts into templates. Users can't name them.
//!
//! A script's values never pass through the template's output. Each value is stored separately, and the output gets its
//! number between two [`HOLE`]s.

use minijinja::{Environment, Error, ErrorKind, State, Value};

use super::derived_secrets;
use super::includes::ISOLATED;
use crate::shell::{self, FillError, HOLE, Insert};
use crate::value::{self, Forcing};

pub(super) const PREFIX: &str = "__";
/// Fails on an undefined value.
pub(super) const DEFINED: &str = "__defined";
/// Fails on a failed value.
pub(super) const CHECKED: &str = "__checked";
/// Changes nothing, but lets [`gaps`](super::gaps) mark a value that was computed.
pub(super) const PART: &str = "__part";
/// Turns an undefined value into none, so that looking up its attributes does not fail.
pub(super) const OR_EMPTY: &str = "__or_empty";
/// Checks the result of a whole expression.
pub(super) const RESULT: &str = "__result";
/// Stores a script's value, and prints its number instead.
pub(super) const VALUE: &str = "__value";
/// Prints a value as a script's code.
pub(super) const CODE: &str = "__code";
/// Turns captured script into plain text.
pub(super) const CAPTURED: &str = "__captured";
/// Turns a file's name into the one under which it is loaded without context.
pub(super) const ISOLATE: &str = "__isolate";

/// How many bytes of output minijinja counts as one instruction.
const BYTES_PER_FUEL: usize = 64;

/// The values of the script being rendered, each with its site.
#[derive(Default)]
pub(super) struct StoredValues(Vec<(usize, Insert)>);

pub(super) enum OutputPiece<'a> {
    Code(&'a str),
    Value { site: usize, insert: &'a Insert },
}

/// Splits a script's output into its code and its values.
pub(super) fn pieces<'a>(
    output: &'a str,
    state: &'a State,
) -> impl Iterator<Item = OutputPiece<'a>> {
    let values = state.get_extension::<StoredValues>().map_or(&[][..], |stored| &stored.0);
    output.split(HOLE).enumerate().filter_map(move |(position, part)| {
        if position % 2 == 0 {
            return Some(OutputPiece::Code(part));
        }
        let (site, insert) = values.get(part.parse::<usize>().ok()?)?;
        Some(OutputPiece::Value { site: *site, insert })
    })
}

pub(super) fn register(environment: &mut Environment) {
    environment.add_filter(DEFINED, |input: Value| value::require(&input).map(|()| input));
    environment.add_filter(
        OR_EMPTY,
        |input: Value| if input.is_undefined() { Value::from(()) } else { input },
    );
    environment.add_filter(CHECKED, |input: Value| value::check(&input).map(|()| input));
    environment.add_filter(PART, |input: Value| input);
    environment.add_filter(ISOLATE, |name: &str| format!("{ISOLATED}{name}"));
    environment.add_filter(RESULT, result);
    environment.add_filter(VALUE, store_value);
    environment.add_filter(CODE, code);
    environment.add_filter(CAPTURED, captured);
    // When `| quote` is the last filter of a script's value, `store_value` does the quoting.
    environment.add_filter(format!("{PREFIX}quote"), |input: Value| input);
}

/// Whether this is the result of `x if false`, which prints as nothing. Other undefined values fail.
pub(super) fn is_omitted(state: &State, input: &Value) -> Result<bool, Error> {
    Ok(input.is_undefined() && minijinja::filters::string(state, input).map(|_| true)?)
}

/// Charges the render's fuel for text that is about to be created.
pub(super) fn charge(state: &State, bytes: usize) -> Result<(), Error> {
    state.consume_fuel((bytes / BYTES_PER_FUEL) as u64)
}

fn result(state: &State, input: &Value) -> Result<Value, Error> {
    if is_omitted(state, input)? {
        Ok(Value::from(""))
    } else {
        derived_secrets::track_output(state, input);
        value::force(input, Forcing::PlainData).and_then(value::exact)
    }
}

fn insert(state: &State, input: &Value) -> Result<Insert, Error> {
    if is_omitted(state, input)? {
        return Ok(Insert { text: String::new(), words: Some(Vec::new()) });
    }
    let input = value::force(input, Forcing::All)?;
    derived_secrets::track_output(state, &input);
    let words = if value::is_list(&input) {
        Some(input.try_iter()?.map(|item| value::display(&item)).collect())
    } else {
        None
    };
    let text = value::display(&input);
    value::require_exact(&text)?;
    charge(state, text.len())?;
    Ok(Insert { text, words })
}

fn store_value(
    state: &mut State,
    input: &Value,
    site: usize,
    requoted: bool,
) -> Result<String, Error> {
    let mut insert = insert(state, input)?;
    if requoted {
        // Outside quotes a value is quoted anyway, so `| quote` adds a level only inside them.
        let words = insert.words.get_or_insert_with(|| vec![insert.text.clone()]);
        insert.text = words.iter().map(|word| shell::quote(word)).collect::<Vec<_>>().join(" ");
    }
    let values = &mut state.get_or_insert_extension_with(StoredValues::default).0;
    values.push((site, insert));
    Ok(format!("{HOLE}{}{HOLE}", values.len() - 1))
}

fn code(state: &State, input: &Value) -> Result<String, Error> {
    let Insert { text, words } = insert(state, input)?;
    let code = words.map_or(text, |words| words.join(" "));
    if code.contains(HOLE) {
        return Err(Error::new(ErrorKind::InvalidOperation, FillError::Nul.to_string()));
    }
    Ok(code)
}

fn captured(state: &State, output: &str) -> Result<String, Error> {
    let mut text = String::new();
    for piece in pieces(output, state) {
        let part = match piece {
            OutputPiece::Code(code) => code,
            OutputPiece::Value { insert, .. } => &insert.text,
        };
        charge(state, part.len())?;
        text += part;
    }
    Ok(text)
}
