//! Paths on a host. They are only text: nothing here looks at a file system.

use minijinja::{Error, Value};

use super::items_of;
use crate::template::environment::Library;
use crate::value;

pub(super) fn register(library: &mut Library) {
    library.filter("basename", |input: &Value| {
        value::print(input).map(|path| split(&path).1.to_owned())
    });
    library.filter("dirname", dirname);
    library.filter("splitext", split_extension);
    library.filter("path_join", join);
}

/// Splits after the last slash.
fn split(path: &str) -> (&str, &str) {
    path.split_at(path.rfind('/').map_or(0, |slash| slash + 1))
}

fn dirname(input: &Value) -> Result<String, Error> {
    let path = value::print(input)?;
    let (folder, _) = split(&path);
    let trimmed = folder.trim_end_matches('/');
    Ok(if trimmed.is_empty() { folder } else { trimmed }.to_owned())
}

fn split_extension(input: &Value) -> Result<Value, Error> {
    let path = value::print(input)?;
    let name = split(&path).1.trim_start_matches('.');
    let length = name.rfind('.').map_or(0, |dot| name.len() - dot);
    let (stem, extension) = path.split_at(path.len() - length);
    Ok(Value::from_iter([stem, extension]))
}

fn join(input: &Value) -> Result<String, Error> {
    let mut path = String::new();
    for part in items_of(input)? {
        let part = value::print(&part)?;
        if part.starts_with('/') {
            path.clear();
        } else if !path.is_empty() && !path.ends_with('/') {
            path.push('/');
        }
        path += &part;
    }
    Ok(path)
}
