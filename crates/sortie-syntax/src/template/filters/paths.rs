//! Paths. They are only text, except that `realpath` and `expanduser` look at the controller, as in Ansible.

use std::path::{Component, Path, PathBuf};

use minijinja::{Error, Value};

use super::{invalid, items_of};
use crate::template::environment::Library;
use crate::value;

pub(super) fn register(library: &mut Library) {
    library.filter("basename", |input: &Value| {
        value::print(input).map(|path| split(&path).1.to_owned())
    });
    library.filter("dirname", dirname);
    library.filter("splitext", split_extension);
    library.filter("path_join", join);
    library.filter("normpath", normalise);
    library.filter("realpath", real_path);
    library.filter("expanduser", |path: &str| expand_home(path).to_string_lossy().into_owned());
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

fn normalise(path: &str) -> String {
    let mut clean = PathBuf::new();
    for part in Path::new(path).components() {
        match (part, clean.components().next_back()) {
            (Component::CurDir, _) | (Component::ParentDir, Some(Component::RootDir)) => {}
            (Component::ParentDir, Some(Component::Normal(_))) => _ = clean.pop(),
            _ => clean.push(part),
        }
    }
    clean.to_str().filter(|text| !text.is_empty()).unwrap_or(".").to_owned()
}

/// Follows the links in the part of the path that exists.
fn real_path(path: &str) -> Result<String, Error> {
    let whole = std::path::absolute(Path::new(".").join(path));
    let whole = whole.map_err(|error| invalid(error.to_string()))?;
    let resolve =
        |start: &Path| Some(start.canonicalize().ok()?.join(whole.strip_prefix(start).ok()?));
    Ok(normalise(&whole.ancestors().find_map(resolve).unwrap_or_default().to_string_lossy()))
}

pub(in crate::template) fn expand_home(path: &str) -> PathBuf {
    match (path.strip_prefix('~'), std::env::home_dir()) {
        (Some(""), Some(home)) => home,
        (Some(rest), Some(home)) if rest.starts_with('/') => home.join(&rest[1..]),
        _ => path.into(),
    }
}
