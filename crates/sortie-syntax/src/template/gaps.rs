//! Finds the gaps that values leave in a path, as an empty `name` does in `/srv/{{ name }}/data`.
//!
//! The rendered text shows most gaps. It cannot show an empty start, as in `{{ root }}/data`, or a part that
//! `path_join` has dropped. So the path is rendered a second time, and a value that names no file is marked where it is
//! joined to other text. The marks are Unicode noncharacters, which pass through vars and most filters.

use std::cell::Cell;
use std::sync::LazyLock;

use minijinja::{Environment, Error, Value};
use regex::Regex;

use super::{Dialect, Text, ansible, environment, hooks};
use crate::value;

/// The mark after a value that names no file, because it is empty, is only slashes, or ends in `.` or `..`.
const GAP: char = '\u{fde0}';
/// The mark after a none value, which prints as `null`.
const NONE: char = '\u{fde1}';

fn marking_environment(dialect: Dialect) -> Environment<'static> {
    let mut marking = environment::shared(dialect).clone();
    marking.set_formatter(move |output, _, printed| {
        let is_silent =
            dialect == Dialect::Ansible && (printed.is_none() || ansible::is_omit(printed));
        Ok(output.write_str(&mark_joined(
            dialect,
            if is_silent { &Value::UNDEFINED } else { printed },
        )?)?)
    });
    // Each operand of `~` passes through `string`.
    marking.add_filter("string", move |input: &Value| mark_joined(dialect, input));
    // Each list item, argument and operand of `+` passes through one of these hooks.
    marking.add_filter(hooks::PART, mark_part);
    marking.add_filter(hooks::DEFINED, |input: Value| {
        value::require(&input).map(|()| mark_part(input))
    });
    marking.add_filter("path_join", move |parts: &Value| {
        let parts = parts.try_iter()?.map(|part| mark_joined(dialect, &part));
        let parts = parts.collect::<Result<Value, _>>()?;
        environment::shared(dialect).empty_state().apply_filter("path_join", &[parts])
    });
    marking
}

fn names_nothing(text: &str) -> bool {
    matches!(unmarked(text).trim_end_matches('/').rsplit('/').next(), Some("" | "." | ".."))
}

fn mark_part(part: Value) -> Value {
    match part.as_str() {
        Some(text) if names_nothing(text) => format!("{text}{GAP}").into(),
        _ => part,
    }
}

fn mark_joined(dialect: Dialect, input: &Value) -> Result<String, Error> {
    let text = if input.is_undefined() { String::new() } else { dialect.text(input)? };
    let mark = if input.is_none() { Some(NONE) } else { names_nothing(&text).then_some(GAP) };
    Ok(text.chars().chain(mark).collect())
}

fn unmarked(text: &str) -> String {
    text.replace([GAP, NONE], "")
}

/// Whether two paths differ only by marks. A mark can change a comparison in a template, and so the rendered path.
pub fn is_same_path(marked: &str, plain: &str) -> bool {
    let names = |path: &'_ str| {
        path.split('/').filter(|name| !name.is_empty()).map(str::to_owned).collect::<Vec<_>>()
    };
    names(&unmarked(marked)) == names(plain)
}

// Inventory variables have their own contexts, so this switch applies to the whole thread.
thread_local!(static IS_MARKING: Cell<bool> = const { Cell::new(false) });

/// Turns marks on or off for everything that `work` evaluates. Code that caches a value must turn them off.
pub fn with_marks<T>(on: bool, work: impl FnOnce() -> T) -> T {
    let outer = IS_MARKING.replace(on);
    let result = work();
    IS_MARKING.set(outer);
    result
}

/// The environment that marks values, while marks are on.
pub(super) fn marking(dialect: Dialect) -> Option<&'static Environment<'static>> {
    static MARKING: LazyLock<[Environment; 2]> =
        LazyLock::new(|| [Dialect::Sortie, Dialect::Ansible].map(marking_environment));
    IS_MARKING.get().then(|| &MARKING[dialect as usize])
}

/// The gaps that a value may leave in a path.
#[derive(Clone, Copy, Debug)]
pub struct Allowed {
    /// A slash at the end of the path.
    last_slash: bool,
    /// `../` at the start of the path.
    leading_parent: bool,
}

impl Allowed {
    /// The gaps allowed in a path on a host.
    pub fn on_host(deletes: bool) -> Self {
        Self { last_slash: !deletes, leading_parent: false }
    }

    /// The gaps allowed in the `src` of a folder.
    pub fn in_source(deletes: bool) -> Self {
        Self { last_slash: !deletes, leading_parent: true }
    }
}

/// The first component that a value has left empty, `.` or `..`. `rendered` is the result of rendering `path`, and
/// `context` gives marked values.
pub fn find(
    path: &Text,
    rendered: &str,
    context: &Value,
    allowed: Allowed,
) -> Option<&'static str> {
    visible(path.source(), rendered, allowed)
        .or_else(|| marked(path, rendered, context)?.split('/').find_map(as_marked_gap))
}

/// Like [`find`], but checks only the last component, where a gap makes the path name the parent folder.
pub fn find_last(path: &Text, rendered: &str, context: &Value) -> Option<&'static str> {
    as_marked_gap(marked(path, rendered, context)?.trim_end_matches('/').rsplit('/').next()?)
}

/// Whether a value that is none has put the word `null` or `None` into the path.
pub fn holds_none(path: &Text, rendered: &str, context: &Value) -> bool {
    (rendered.contains("null") || rendered.contains("None"))
        && marked(path, rendered, context).is_some_and(|it| it.contains(NONE))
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

/// A gap that the rendered text has, and the written text does not.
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

/// The components of a path. The result is never empty.
fn components(path: &str, may_end_in_slash: bool) -> Vec<&str> {
    let path = path.strip_prefix('/').unwrap_or(path);
    path.strip_suffix('/').filter(|_| may_end_in_slash).unwrap_or(path).split('/').collect()
}
