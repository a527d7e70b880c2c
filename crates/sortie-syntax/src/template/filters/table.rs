//! A list as aligned columns, for people to read.

use minijinja::value::ValueKind;
use minijinja::{Error, State, Value};

use super::attributes::attribute_of;
use super::{expected, items_of};
use crate::template::environment::Library;
use crate::template::hooks::charge;
use crate::value;

const GAP: &str = "  ";
const MISSING: &str = "-";

pub(super) fn register(library: &mut Library) {
    library.filter("table", table);
}

/// `columns` maps each heading to the path of its value in a row.
fn table(state: &State, input: &Value, columns: &Value) -> Result<String, Error> {
    let rows = items_of(input)?;
    if columns.kind() != ValueKind::Map {
        return Err(expected("a map from headings to attributes", columns));
    }
    let mut lines = vec![String::new(); rows.len() + 1];
    for heading in columns.try_iter()? {
        let path = value::print(&columns.get_item(&heading)?)?;
        let values: Vec<Value> =
            rows.iter().map(|row| lookup(row, &path)).collect::<Result<_, _>>()?;
        let numeric = values.iter().any(Value::is_number)
            && values.iter().all(|value| value.is_number() || value.is_none());
        let cells: Vec<String> =
            [&heading].into_iter().chain(&values).map(cell).collect::<Result<_, _>>()?;
        let width = cells.iter().map(|cell| cell.chars().count()).max().unwrap_or(0);
        charge(state, width.saturating_mul(cells.len()))?;
        for (line, cell) in lines.iter_mut().zip(cells) {
            // `format!` panics on very large widths, which a host's output can cause.
            let padding = " ".repeat(width - cell.chars().count());
            line.extend(if numeric { [&padding, &cell, GAP] } else { [&cell, &padding, GAP] });
        }
    }
    Ok(lines.iter().map(|line| line.trim_end()).collect::<Vec<_>>().join("\n"))
}

/// Gives none if the row lacks any part of the path.
fn lookup(row: &Value, path: &str) -> Result<Value, Error> {
    let found = attribute_of(row, path)?;
    Ok(if found.is_undefined() { Value::from(()) } else { found })
}

fn cell(value: &Value) -> Result<String, Error> {
    if value.is_none() {
        return Ok(MISSING.to_owned());
    }
    if value.is_number() && !value.is_integer() {
        return Ok(format!("{:.2}", f64::try_from(value.clone())?));
    }
    Ok(value::print(value)?.replace(char::is_control, " "))
}
