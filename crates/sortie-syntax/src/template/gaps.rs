//! Finds the gaps that values leave in a path, as an empty `name` does in `/srv/{{ name }}/data`.
//!
//! The finished text can't show them all: `{{ base }}/data` and `path_join` hide an empty part. So
//! the path is rendered a second time, and each value is marked at the place where it is joined to
//! other text. The marks are Unicode noncharacters, and pass through vars and most filters.

use std::cell::Cell;
use std::sync::LazyLock;

use minijinja::{Environment, Error, Value};
use regex::Regex;

use super::{Text, environment, hooks};
use crate::value;

/// Follows a value that names no file: it is empty, only slashes, or ends in `.` or `..`.
const GAP: char = '\u{fde0}';
/// Follows a value that ends in a slash of its own, such as `/srv/app/`.
const OWN_SLASH: char = '\u{fde1}';

static MARKING: LazyLock<Environment<'static>> = LazyLock::new(|| {
    let mut marking = environment::shared().clone();
    marking.set_formatter(|output, _, printed| Ok(output.write_str(&mark_joined(printed)?)?));
    // Each operand of `~` passes through `string`.
    marking.add_filter("string", mark_joined);
    // Each name that is a filter's input, a list's item or an operand of `+` passes through this.
    marking.add_filter(hooks::DEFINED, |input: Value| {
        value::require(&input).map(|()| mark_part(input))
    });
    marking.add_filter("path_join", |parts: &Value| {
        let parts = parts.try_iter()?.map(mark_part).collect();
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
    Ok(mark_text(text))
}

fn mark_text(mut text: String) -> String {
    if names_nothing(&text) {
        text.push(GAP);
    } else if text.ends_with('/') {
        text.push(OWN_SLASH);
    }
    text
}

fn unmarked(text: &str) -> String {
    text.replace([GAP, OWN_SLASH], "")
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
    pub last_slash: bool,
    /// `../` at its start.
    pub leading_parent: bool,
}

/// A path with its marks.
#[derive(Debug)]
pub struct MarkedPath<'a> {
    written: &'a str,
    marked: String,
}

impl<'a> MarkedPath<'a> {
    /// `rendered` is what `path` came to, and `context` gives marked values.
    pub fn new(path: &'a Text, rendered: &str, context: &Value) -> Self {
        let marked = with_marks(true, || path.evaluate(context)).ok();
        let marked = marked.map(|value| value::display(&value));
        let marked = match marked.filter(|marked| is_same_path(marked, rendered)) {
            // A path that is one `{{ }}` has not been joined to anything, and so lacks its last mark.
            Some(marked) if !path.source().ends_with("}}") => marked,
            Some(marked) => mark_text(marked),
            None => rendered.to_owned(),
        };
        Self { written: path.source(), marked }
    }

    /// For when a value was made where it can't be marked: its last slash may be what a gap left.
    pub fn distrust_slashes(&mut self) {
        self.marked.retain(|c| c != OWN_SLASH);
    }

    /// The first component that a value has left empty, `.` or `..`.
    pub fn gap(&self, allowed: Allowed) -> Option<&'static str> {
        static TAG: LazyLock<Option<Regex>> =
            LazyLock::new(|| Regex::new(r"(?s)\{\{.*?\}\}|\{%.*?%\}").ok());
        let outline = TAG.as_ref()?.replace_all(self.written, "x");
        let outline = outline.strip_prefix('/').unwrap_or(&outline);
        let mut written: Vec<&str> = outline.split('/').collect();

        let is_absolute = self.marked.starts_with('/');
        let names: Vec<&str> = self.marked.split('/').skip(is_absolute.into()).collect();
        let mut is_leading = !is_absolute;
        for (index, name) in names.iter().enumerate() {
            let Some(odd) = ["", ".", ".."].into_iter().find(|odd| *odd == unmarked(name)) else {
                is_leading = false;
                continue;
            };
            if name.contains(GAP) {
                return Some(odd);
            }
            let is_last = index + 1 == names.len();
            let is_ordinary = match odd {
                "" => name.contains(OWN_SLASH) && (!is_last || allowed.last_slash),
                "." => is_leading && !is_last,
                _ => is_leading && !is_last && allowed.leading_parent,
            };
            match written.iter().position(|written| *written == odd) {
                _ if is_ordinary => {}
                Some(position) => _ = written.swap_remove(position),
                None => return Some(odd),
            }
        }
        None
    }
}
