//! The filters and tests that sortie adds or replaces, under the names that Ansible uses.

mod attributes;
mod basics;
mod collections;
mod encodings;
mod paths;
mod patterns;
mod table;
mod time;
mod version;

use minijinja::value::{ArgType, Kwargs};
use minijinja::{Error, ErrorKind, Value};
pub(super) use time::now;

use super::environment::Library;
use crate::value;

pub(super) fn register(library: &mut Library) {
    attributes::register(library);
    basics::register(library);
    collections::register(library);
    encodings::register(library);
    paths::register(library);
    patterns::register(library);
    table::register(library);
    time::register(library);
    version::register(library);
}

fn invalid(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::InvalidOperation, message.into())
}

fn expected(what: &str, found: &Value) -> Error {
    value::require(found)
        .err()
        .unwrap_or_else(|| invalid(format!("expected {what}, found {}", value::kind_name(found))))
}

/// An argument that may be given by position or by name.
fn argument<'a, T>(
    positional: Option<T>,
    options: &'a Kwargs,
    name: &'a str,
) -> Result<Option<T>, Error>
where
    T: ArgType<'a, Output = T>,
{
    Ok(positional.or(options.get::<Option<T>>(name)?))
}

fn items_of(list: &Value) -> Result<Vec<Value>, Error> {
    if !value::is_list(list) {
        return Err(expected("a list", list));
    }
    list.try_iter()?.map(|item| value::require(&item).map(|()| item)).collect()
}
