//! Finds the gaps that values leave in a path, as an empty `name` does in `/srv/{{ name }}/data`.
//!
//! The finished text shows most of them. It can't show an empty start, as in `{{ root }}/data`, or
//! what `path_join` has dropped. So the path is rendered a second time, and a value that names
//! nothing is marked where it is joined to other text. The marks are Unicode noncharacters, and
//! pass through vars and most filters.

use std::cell::Cell;
use std::sync::LazyLock;

use minijinja::{Environment, Error, Value};
use regex::Regex;

use super::{Text, environment, hooks};
use crate::value;

/// Follows a value that names no file: it is empty, only slashes, or ends in `.` or `..`.
const GAP: char = '\u{fde0}';
/// Follows the `null` that none prints as.
const NONE: char = '\u{fde1}';

static MARKING: LazyLock<Environment<'static>> = LazyLock::new(|| {
    let mut marking = environment::shared().clone();
    marking.set_formatter(|output, _, printed| Ok(output.write_str(&mark_joined(printed)?)?));
    // Each operand of `~` passes through `string`.
    marking.add_filter("string", mark_joined);
    // Each list's item, argument and operand of `+` passes through one of these.
    marking.add_filter(hooks::PART, mark_part);
    marking.add_filter(hooks::DEFINED, |input: Value| {
        value::require(&input).map(|()| mark_part(input))
    });
    marking.add_filter("path_join", |parts: &Value| {
        let parts = parts.try_iter()?.map(|part| mark_joined(&part));
        let parts = parts.collect::<Result<Value, _>>()?;
        environment::shared().empty_state().apply_filter("path_join", &[parts])
    });
    marking
});

fn names_nothing(text: &str) -> bool {
    matches!(unmarked(text).trim_end_matches('/').rsplit('/').next(), Some("" | "." | ".."))
}

fn mark_part(part: Value) -> Value {
    match part.as_str() {
        Some(text) if names_nothing(text) => format!("{text}{GAP}").into(),
        _ => part,
    }
}

fn mark_joined(input: &Value) -> Result<String, Error> {
    let text = if input.is_undefined() { String::new() } else { value::print(input)? };
    let mark = if input.is_none() { Some(NONE) } else { names_nothing(&text).then_some(GAP) };
    Ok(text.chars().chain(mark).collect())
}

fn unmarked(text: &str) -> String {
    text.replace([GAP, NONE], "")
}

/// Whether marks are all that sets two paths apart. A mark can change a comparison, and so the result.
pub fn is_same_path(marked: &str, plain: &str) -> bool {
    let names = |path: &'_ str| {
        path.split('/').filter(|name| !name.is_empty()).map(str::to_owned).collect::<Vec<_>>()
    };
    names(&unmarked(marked)) == names(plain)
}

// An inventory's variables have contexts of their own, so the switch is for the whole thread.
thread_local!(static IS_MARKING: Cell<bool> = const { Cell::new(false) });

/// Turns marks on or off for all that `work` evaluates. Whatever keeps a value needs them off.
pub fn with_marks<T>(on: bool, work: impl FnOnce() -> T) -> T {
    let outer = IS_MARKING.replace(on);
    let result = work();
    IS_MARKING.set(outer);
    result
}

/// The environment that marks values, while marks are on.
pub(super) fn marking() -> Option<&'static Environment<'static>> {
    IS_MARKING.get().then(|| &*MARKING)
}

/// What a path may have, where a value gives it.
#[derive(Clone, Copy, Debug)]
pub struct Allowed {
    /// A slash at its end.
    last_slash: bool,
    /// `../` at its start.
    leading_parent: bool,
}

impl Allowed {
    /// For a path on a host.
    pub fn on_host(deletes: bool) -> Self {
        Self { last_slash: !deletes, leading_parent: false }
    }

    /// For the `src` of a folder.
    pub fn in_source(deletes: bool) -> Self {
        Self { last_slash: !deletes, leading_parent: true }
    }
}

/// The first component that a value has left empty, `.` or `..`. `rendered` is what `path` came to,
/// and `context` gives marked values.
pub fn find(
    path: &Text,
    rendered: &str,
    context: &Value,
    allowed: Allowed,
) -> Option<&'static str> {
    visible(path.source(), rendered, allowed)
        .or_else(|| marked(path, rendered, context)?.split('/').find_map(as_marked_gap))
}

/// The same for the last component alone, which makes the path name the folder above.
pub fn find_last(path: &Text, rendered: &str, context: &Value) -> Option<&'static str> {
    as_marked_gap(marked(path, rendered, context)?.trim_end_matches('/').rsplit('/').next()?)
}

/// Whether a value that is none has put the word `null` into the path.
pub fn holds_none(path: &Text, rendered: &str, context: &Value) -> bool {
    rendered.contains("null") && marked(path, rendered, context).is_some_and(|it| it.contains(NONE))
}

fn marked(path: &Text, rendered: &str, context: &Value) -> Option<String> {
    let marked = value::display(&with_marks(true, || path.evaluate(context)).ok()?);
    is_same_path(&marked, rendered).then_some(marked)
}

fn as_marked_gap(name: &str) -> Option<&'static str> {
    as_gap(&unmarked(name)).filter(|_| name.contains(GAP))
}

fn as_gap(name: &str) -> Option<&'static str> {
    ["", ".", ".."].into_iter().find(|gap| *gap == name)
}

/// A gap that the finished text has, and the written text does not.
fn visible(written: &str, rendered: &str, allowed: Allowed) -> Option<&'static str> {
    static TAG: LazyLock<Option<Regex>> =
        LazyLock::new(|| Regex::new(r"(?s)\{\{.*?\}\}|\{%.*?%\}").ok());
    let outline = TAG.as_ref()?.replace_all(written, "x");
    let may_end_in_slash = allowed.last_slash || outline.ends_with('/');
    let mut written = components(&outline, true);
    let names = components(rendered, may_end_in_slash);

    let is_prefix = |name: &str| name == "." || (name == ".." && allowed.leading_parent);
    let leading = names.iter().take_while(|name| !rendered.starts_with('/') && is_prefix(name));
    let rest = &names[leading.count().min(names.len() - 1)..];
    rest.iter().filter_map(|name| as_gap(name)).find(|gap| {
        let position = written.iter().position(|name| name == gap);
        position.map(|position| written.swap_remove(position)).is_none()
    })
}

/// There is at least one.
fn components(path: &str, may_end_in_slash: bool) -> Vec<&str> {
    let path = path.strip_prefix('/').unwrap_or(path);
    path.strip_suffix('/').filter(|_| may_end_in_slash).unwrap_or(path).split('/').collect()
}
