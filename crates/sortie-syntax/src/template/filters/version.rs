//! The `version` test.

use std::cmp::Ordering;

use minijinja::value::Kwargs;
use minijinja::{Error, Value};

use super::{argument, invalid};
use crate::template::environment::Library;
use crate::value;

/// Words that mark a version as coming before the release of the same number.
const PRERELEASES: &[&str] = &["alpha", "beta", "dev", "pre", "rc"];

/// A part of a version. The variants are in ascending order.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum VersionPart<'a> {
    Prerelease(&'a str),
    /// The number of digits, then the digits without leading zeros, so that numbers of any size compare correctly.
    Number(usize, &'a str),
    Word(&'a str),
}

const ZERO: VersionPart = VersionPart::Number(0, "");

pub(super) fn register(library: &mut Library) {
    library.test("version", version);
    library.test("version_compare", version);
}

fn version(
    input: &Value,
    other: &Value,
    operator: Option<&str>,
    options: Kwargs,
) -> Result<bool, Error> {
    let operator = argument(operator, &options, "operator")?;
    options.assert_all_used()?;
    order_holds(compare_versions(&value::print(input)?, &value::print(other)?)?, operator)
}

pub(in crate::template) fn compare_versions(left: &str, right: &str) -> Result<Ordering, Error> {
    Ok(compare(&parts(left)?, &parts(right)?))
}

pub(in crate::template) fn order_holds(
    order: Ordering,
    operator: Option<&str>,
) -> Result<bool, Error> {
    match operator.unwrap_or("==") {
        "==" | "=" | "eq" => Ok(order.is_eq()),
        "!=" | "<>" | "ne" => Ok(order.is_ne()),
        "<" | "lt" => Ok(order.is_lt()),
        "<=" | "le" => Ok(order.is_le()),
        ">" | "gt" => Ok(order.is_gt()),
        ">=" | "ge" => Ok(order.is_ge()),
        _ => Err(invalid("`version` compares with ==, !=, <, <=, > or >=")),
    }
}

fn compare(left: &[VersionPart], right: &[VersionPart]) -> Ordering {
    let at = |index| left.get(index).unwrap_or(&ZERO).cmp(right.get(index).unwrap_or(&ZERO));
    (0..left.len().max(right.len())).map(at).find(|order| order.is_ne()).unwrap_or(Ordering::Equal)
}

fn parts(version: &str) -> Result<Vec<VersionPart<'_>>, Error> {
    let mut rest = version.trim().trim_start_matches('v');
    if !rest.starts_with(|first: char| first.is_ascii_digit()) {
        return Err(invalid("a version starts with a number"));
    }
    let mut parts = Vec::new();
    while let Some(first) = rest.chars().next() {
        let same_kind = |next: char| {
            next.is_ascii_alphanumeric() && next.is_ascii_digit() == first.is_ascii_digit()
        };
        let (part, after) = rest.split_at(rest.find(|next| !same_kind(next)).unwrap_or(rest.len()));
        let digits = part.trim_start_matches('0');
        parts.push(match part {
            _ if first.is_ascii_digit() => VersionPart::Number(digits.len(), digits),
            _ if PRERELEASES.contains(&part) => VersionPart::Prerelease(part),
            _ => VersionPart::Word(part),
        });
        rest = after.trim_start_matches(|next: char| !next.is_ascii_alphanumeric());
    }
    Ok(parts)
}
