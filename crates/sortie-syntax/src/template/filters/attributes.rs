//! Filters that look into each item of a list. minijinja's versions would compare a failed value like any other value.

use minijinja::value::{Kwargs, Rest, ValueOrKwargs};
use minijinja::{Error, State, Value, filters};

use crate::template::environment::Library;
use crate::template::ordering;
use crate::value;

pub(super) fn register(library: &mut Library) {
    // The flag says whether the filter's first positional argument is the attribute.
    for (name, filter, by_position) in [
        ("selectattr", Value::from_function(filters::selectattr), true),
        ("rejectattr", Value::from_function(filters::rejectattr), true),
        ("groupby", Value::from_function(filters::groupby), true),
        ("sum", Value::from_function(filters::sum), true),
        ("sort", Value::from_function(filters::sort), false),
        ("unique", Value::from_function(filters::unique), false),
        ("min", Value::from_function(filters::min), false),
        ("max", Value::from_function(filters::max), false),
    ] {
        library.filter(name, move |state: &mut State, arguments: Rest<ValueOrKwargs>| {
            let arguments: Vec<Value> = arguments.0.into_iter().map(Value::from).collect();
            let keys = attributes(&arguments, by_position)?;
            if matches!(name, "sort" | "min" | "max") {
                refuse_text_among_numbers(&keys)?;
            }
            filter.call(state, &arguments)
        });
    }
    let map = Value::from_function(filters::map);
    library.filter("map", move |state: &mut State, arguments: Rest<ValueOrKwargs>| {
        let arguments = arguments.into_values();
        // An attribute of a failed value would otherwise look merely undefined.
        if let [list, options] = &arguments[..]
            && options.is_kwargs()
            && let Some(path) = options.get_attr("attribute")?.as_str()
            && let Some((parent, _)) = path.rsplit_once('.')
        {
            list.try_iter()?.try_for_each(|item| attribute_of(&item, parent).map(drop))?;
        }
        map.call(state, &arguments)
    });
    library.filter("dictsort", |map: &Value, options: Kwargs| {
        let by_value = options.peek::<Option<&str>>("by")? == Some("value");
        let key = |(name, item)| if by_value { item } else { name };
        refuse_text_among_numbers(&[value::entries(map).map(key).collect()])?;
        filters::dictsort(map, options)
    });
}

/// The values that the filter will look at: one list for each attribute, or else one list of the items themselves.
fn attributes(arguments: &[Value], by_position: bool) -> Result<Vec<Vec<Value>>, Error> {
    let [list, rest @ ..] = arguments else { return Ok(Vec::new()) };
    let named = rest
        .last()
        .filter(|last| last.is_kwargs())
        .and_then(|options| options.get_attr("attribute").ok());
    let positional = rest.first().filter(|_| by_position);
    let Some(paths) = named.iter().chain(positional).find_map(Value::as_str) else {
        return Ok(list.try_iter().into_iter().map(Iterator::collect).collect());
    };
    let values =
        |path: &str| list.try_iter()?.map(|item| attribute_of(&item, path.trim())).collect();
    paths.split(',').map(values).collect()
}

/// Only a mix of text and numbers is refused, so rows that lack a value can still be sorted.
fn refuse_text_among_numbers(keys: &[Vec<Value>]) -> Result<(), Error> {
    keys.iter().try_for_each(|values| {
        let text = values.iter().find(|value| value.as_str().is_some());
        let number = values.iter().find(|value| value.is_number());
        text.zip(number).map_or(Ok(()), |(text, number)| ordering::check(text, number))
    })
}

/// Follows a path such as `vars.ports.0`. It stops at an undefined value, and returns the error of a failed value.
pub(in crate::template) fn attribute_of(item: &Value, path: &str) -> Result<Value, Error> {
    let mut found = item.clone();
    for key in path.split('.') {
        value::check(&found)?;
        if found.is_undefined() {
            break;
        }
        found =
            found.get_item(&key.parse::<i64>().map_or_else(|_| Value::from(key), Value::from))?;
    }
    value::check(&found).map(|()| found)
}
