//! Filters that pair the items of several lists.

use minijinja::value::{Kwargs, Rest, Tuple, ValueKind, ValueOrKwargs, from_args};
use minijinja::{Error, State, Value};

use super::{Bound, Given, expected, invalid, items_of};
use crate::template::environment::Library;
use crate::value;

pub(super) fn register(library: &mut Library) {
    library.filter("product", product);
    library.filter("zip_longest", zip_longest);
    library.filter_with("subelements", ["subelements", "skip_missing"], subelements);
}

/// The items of each list, the keys of each map and the characters of each text.
fn columns(inputs: &[Value]) -> Result<Vec<Vec<Value>>, Error> {
    inputs.iter().map(|input| input.try_iter()?.checked().collect()).collect()
}

fn product(state: &State, arguments: Rest<ValueOrKwargs>) -> Result<Value, Error> {
    let arguments = arguments.into_values();
    let (inputs, options): (&[Value], Kwargs) = from_args(&arguments)?;
    let repeat = options.get::<Option<u8>>("repeat")?.unwrap_or(1);
    options.assert_all_used()?;
    let (columns, mut rows) = (columns(inputs)?, vec![Vec::new()]);
    for (width, column) in (1..).zip((0..repeat).flat_map(|_| &columns)) {
        state.consume_fuel((rows.len() * column.len()) as u64 * width)?;
        let extended = |row: &Vec<Value>| {
            column.iter().map(|item| [row, std::slice::from_ref(item)].concat()).collect::<Vec<_>>()
        };
        rows = rows.iter().flat_map(extended).collect();
    }
    Ok(rows.into_iter().map(Tuple::from).collect())
}

fn zip_longest(arguments: Rest<ValueOrKwargs>) -> Result<Value, Error> {
    let arguments = arguments.into_values();
    let (inputs, options): (&[Value], Kwargs) = from_args(&arguments)?;
    let filler = options.get::<Option<Value>>("fillvalue")?.unwrap_or(Value::from(()));
    options.assert_all_used()?;
    let columns = columns(inputs)?;
    let row = |index| {
        let items = columns.iter().map(|column: &Vec<Value>| column.get(index).unwrap_or(&filler));
        Tuple::new(items.cloned().collect())
    };
    Ok((0..columns.iter().map(Vec::len).max().unwrap_or(0)).map(row).collect())
}

/// Pairs each item with each member of a list inside it.
fn subelements(_: &mut State, input: &Value, [path, skips]: Bound<2>) -> Result<Value, Error> {
    let path = path.required()?;
    let keys = match path.as_str() {
        Some(dotted) => dotted.split('.').map(Value::from).collect(),
        None => items_of(&path)?,
    };
    let items = match input.kind() {
        ValueKind::Map => value::entries(input).map(|(_, item)| item).collect(),
        _ => items_of(input)?,
    };
    let mut pairs = Vec::new();
    for item in items {
        let inner = keys.iter().try_fold(item.clone(), |parent, key| match parent.kind() {
            ValueKind::Undefined => Ok(parent),
            ValueKind::Map => parent.get_item(key),
            _ => Err(expected("a map", &parent)),
        })?;
        let members = match inner.is_undefined() {
            true if skips.is_true_or(false) => continue,
            true => return Err(invalid(format!("an item has no `{path}`"))),
            false => items_of(&inner)?,
        };
        pairs.extend(members.into_iter().map(|member| Tuple::from([item.clone(), member])));
    }
    Ok(pairs.into_iter().collect())
}
