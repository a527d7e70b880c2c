//! The filters and tests that sortie adds or replaces, under the names that Ansible uses.

mod addresses;
mod attributes;
mod basics;
mod collections;
mod combinations;
mod comment;
mod encodings;
mod passwords;
mod paths;
pub(super) mod patterns;
mod query;
mod random;
mod results;
mod subnets;
mod table;
mod time;
mod urls;
mod version;

pub(super) use attributes::attribute_of;
use minijinja::value::{ArgType, Kwargs, from_args};
use minijinja::{Error, ErrorKind, Value};
pub(super) use paths::expand_home;
pub(super) use time::now;
pub(super) use version::{compare_versions, order_holds};

use super::environment::Library;
use crate::value;

pub(super) fn register(library: &mut Library) {
    addresses::register(library);
    attributes::register(library);
    basics::register(library);
    collections::register(library);
    combinations::register(library);
    comment::register(library);
    encodings::register(library);
    passwords::register(library);
    paths::register(library);
    patterns::register(library);
    query::register(library);
    random::register(library);
    results::register(library);
    subnets::register(library);
    table::register(library);
    time::register(library);
    urls::register(library);
    version::register(library);
}

pub(super) fn invalid(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::InvalidOperation, message.into())
}

pub(super) fn expected(what: &str, found: &Value) -> Error {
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

pub(super) fn items_of(list: &Value) -> Result<Vec<Value>, Error> {
    if !value::is_list(list) {
        return Err(expected("a list", list));
    }
    list.try_iter()?.map(|item| value::require(&item).map(|()| item)).collect()
}

/// The arguments of a call, after its input. One that is left out or is none is `None`.
pub(super) type Bound<const N: usize> = [Option<Value>; N];

/// Matches arguments to `names` as Python does, by position or by name.
pub(super) fn bind<const N: usize>(
    arguments: &[Value],
    names: [&str; N],
) -> Result<Bound<N>, Error> {
    let is_given = |given: &Value| !given.is_none() && !given.is_undefined();
    Ok(bind_exactly(arguments, names)?.map(|given| given.filter(is_given)))
}

/// Like [`bind`], but keeps an argument that is none or undefined.
pub(super) fn bind_exactly<const N: usize>(
    arguments: &[Value],
    names: [&str; N],
) -> Result<[Option<Value>; N], Error> {
    let (positional, named): (&[Value], Kwargs) = from_args(arguments)?;
    if positional.len() > N {
        return Err(ErrorKind::TooManyArguments.into());
    }
    let mut positional = positional.iter().cloned();
    let bound = names.map(|name| positional.next().or_else(|| named.get::<Value>(name).ok()));
    named.assert_all_used().map(|()| bound)
}

/// Reads the arguments that [`bind`] gives.
pub(super) trait Given {
    fn required(self) -> Result<Value, Error>;
    fn text(&self) -> Result<Option<&str>, Error>;
    fn integer(&self) -> Result<Option<i64>, Error>;
    fn is_true_or(&self, default: bool) -> bool;
}

impl Given for Option<Value> {
    fn required(self) -> Result<Value, Error> {
        self.ok_or_else(|| ErrorKind::MissingArgument.into())
    }

    fn text(&self) -> Result<Option<&str>, Error> {
        self.as_ref().map(text_of).transpose()
    }

    fn integer(&self) -> Result<Option<i64>, Error> {
        let integer = |it: &Value| it.as_i64().ok_or_else(|| expected("a whole number", it));
        self.as_ref().map(integer).transpose()
    }

    fn is_true_or(&self, default: bool) -> bool {
        self.as_ref().map_or(default, Value::is_true)
    }
}

pub(super) fn text_of(input: &Value) -> Result<&str, Error> {
    input.as_str().ok_or_else(|| expected("text", input))
}
