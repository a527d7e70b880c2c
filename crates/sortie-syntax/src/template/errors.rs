//! Turns minijinja's errors into diagnostics.

use std::error::Error as _;
use std::ops::Range;

use minijinja::{Error, ErrorKind, Value};

use super::analysis::Mode;
use super::ansible::OUTSIDE;
use super::environment::FUEL;
use super::origin::TemplateSource;
use super::rewrite::Offsets;
use super::tags::Tags;
use crate::{Diagnostic, DiagnosticKind, value};

pub(super) const NO_PLUGINS: &str =
    "docs/templates.md lists the filters and tests; sortie runs none of Ansible's plugins";
const LITERAL_BRACES: &str = "to keep braces as they are, put them between `{% raw %}` and `{% endraw %}`, \
    or tag the whole value with `!raw`";

/// The diagnostic for an error from parsing the template as it was written.
pub(super) fn syntax(
    error: &Error,
    origin: &TemplateSource,
    tags: Option<&Tags>,
    mode: Mode,
) -> Diagnostic {
    let text = origin.text();
    let mut range = error.range().unwrap_or(0..text.len());
    let mut message = value::describe(error);
    let before = &text[..text.floor_char_boundary(range.start)];
    let tag = tags.and_then(|tags| tags.around(range.start));
    let unclosed = tags.and_then(|tags| tags.unclosed).filter(|&start| start <= range.start);
    let opening = tag.map(|tag| tag.outer.start).or(unclosed);

    if mode == Mode::Bare
        && text.contains("{{")
        && tags.is_none_or(|tags| tags.only_expression_trimmed().is_none())
    {
        return Diagnostic::error(
            "template::nested_braces",
            "this is an expression already, so it takes no `{{ }}`",
        )
        .at(&origin.whole(), "here")
        .help("leave the braces out: `count > 1`, not `{{ count }} > 1`");
    }
    if let Some(start) = opening.filter(|&start| is_go_template(&text[start..])) {
        let end = text[start..].find("}}").map_or(text.len(), |offset| start + offset + 2);
        return foreign(origin, start..end);
    }
    if let Some(start) =
        unclosed.filter(|&start| !text[start..].contains("}}") && !text[start..].contains("%}"))
    {
        range = start..text.ceil_char_boundary(start + 2);
        message = format!("this `{}` is never closed", &text[range.clone()]);
    } else if let Some(start) = before.rfind("{#").filter(|_| message.contains("end of comment")) {
        range = start..start + 2;
        message = "this `{#` opens a comment that is never closed".to_owned();
    }
    let pasted = text[before.len()..].chars().next().filter(|c| !c.is_ascii());
    let help = match mode {
        _ if let Some(character) = pasted.filter(|_| message.contains("unexpected character")) => {
            message = format!("unexpected character U+{:04X}", u32::from(character));
            "outside quotes only ASCII is read; pasted text may have curly quotes or no-break spaces"
        }
        Mode::Bare if text.contains("&&") || text.contains("||") => {
            "combine conditions with `and`, `or` and `not`"
        }
        Mode::Bare => "an expression looks like `steps.build.changed and params.tier == 'prod'`",
        _ if message.contains("end of input") && unclosed.is_none() => {
            "a block such as `{% if %}` or `{% for %}` needs its `{% endif %}` or `{% endfor %}`"
        }
        _ if message.contains("unexpected `,`") => "a list needs brackets, as in `[a, b]`",
        _ => LITERAL_BRACES,
    };
    Diagnostic::error("template::syntax", message).at(&origin.span(range), "here").help(help)
}

pub(super) fn foreign(origin: &TemplateSource, tag: Range<usize>) -> Diagnostic {
    let written = &origin.text()[tag.clone()];
    let help =
        format!("write `{{% raw %}}{written}{{% endraw %}}`, or tag the whole value with `!raw`");
    Diagnostic::error("template::foreign", "this looks like a Go template, which is not Jinja")
        .at(&origin.span(tag), "sortie reads this as its own template")
        .help(help)
}

/// Whether a tag looks like `{{.Id}}` or `{{json .State}}`, which docker and kubectl accept.
fn is_go_template(from_tag: &str) -> bool {
    let Some(rest) = from_tag.strip_prefix("{{") else { return false };
    let inside = rest.split("}}").next().unwrap_or(rest);
    inside
        .split_whitespace()
        .any(|word| word.trim_start_matches(['-', '(']).starts_with(['.', '$']))
}

/// The error that an error in an included file or a block stands for.
pub(super) fn innermost(error: &Error) -> &Error {
    let is_wrapper = matches!(error.kind(), ErrorKind::BadInclude | ErrorKind::EvalBlock);
    error
        .source()
        .and_then(|cause| cause.downcast_ref())
        .filter(|_| is_wrapper)
        .map_or(error, innermost)
}

/// Maps an error in the compiled template to its position in the file.
pub(super) struct Locator {
    pub origin: TemplateSource,
    pub tags: Tags,
    pub offsets: Offsets,
    /// The range and the dotted path of each reference.
    pub references: Vec<(Range<usize>, String)>,
}

impl Locator {
    /// `variables` is the context of a template in Ansible's dialect.
    pub fn explain(&self, error: &Error, variables: Option<&Value>) -> Diagnostic {
        let range = self.range(error);
        if let Some(diagnostic) = value::carried(error) {
            let mut ranges = self.references.iter().map(|(at, _)| at);
            let overlapping = ranges.find(|at| at.start < range.end && range.start < at.end);
            let span = self.origin.span(overlapping.cloned().unwrap_or(range));
            return diagnostic.clone().at(&span, "read here");
        }
        let message = value::describe(error);
        if let Some(name) = undefined_name(&message) {
            return self.undefined(name, range, variables);
        }
        let kind = match error.kind() {
            ErrorKind::UndefinedError => DiagnosticKind::Undefined,
            ErrorKind::TemplateNotFound => DiagnosticKind::MissingFile,
            _ => DiagnosticKind::Other,
        };
        let (code, message, help) = match error.kind() {
            ErrorKind::UndefinedError => (
                "template::undefined",
                message,
                "give a fallback with `| default(…)`, or ask first with `is defined`",
            ),
            ErrorKind::OutOfFuel => (
                "template::too_costly",
                format!("the template needs more than {} million operations", FUEL / 1_000_000),
                "look for loops inside loops, or text that keeps doubling",
            ),
            _ if message.contains("recursion limit") => (
                "template::too_costly",
                "the template is nested or recurses too deeply".to_owned(),
                "look for a macro that calls itself, or a file that includes itself, without end",
            ),
            ErrorKind::TemplateNotFound => (
                "plan::missing_file",
                message.replace("\\0", ""),
                "docs/templates.md says where included files are looked for",
            ),
            ErrorKind::UnknownFilter => ("template::unknown_filter", message, NO_PLUGINS),
            ErrorKind::UnknownTest => ("template::unknown_test", message, NO_PLUGINS),
            ErrorKind::TooManyArguments | ErrorKind::MissingArgument => (
                "template::failed",
                message,
                "docs/templates.md lists the arguments of each filter",
            ),
            _ => (
                "template::failed",
                message,
                "check the values' types; `| int`, `| string` and `| list` convert them",
            ),
        };
        Diagnostic::error(code, message)
            .of_kind(kind)
            .at(&self.origin.span(range), "here")
            .help(help)
    }

    fn undefined(&self, name: &str, range: Range<usize>, variables: Option<&Value>) -> Diagnostic {
        let (name, help) = match name.strip_prefix(OUTSIDE) {
            Some(name) => {
                (name, "an imported file sees variables only if the import ends in `with context`")
            }
            None => (
                self.as_written(name, &range),
                "set it, give a fallback with `| default(…)`, or ask first with `is defined`",
            ),
        };
        let path = name.replace("[\"", ".").replace("['", ".").replace("\"]", "").replace("']", "");
        let span = self.origin.span(self.reference_to(&path, &range).unwrap_or(range));
        // In Ansible, a variable is also undefined if it reads something that is.
        match variables.and_then(|variables| failure_on(&path, variables)) {
            Some(cause) => cause.at(&span, "read here"),
            None => Diagnostic::error("template::undefined", format!("`{name}` is undefined"))
                .of_kind(DiagnosticKind::Undefined)
                .at(&span, "not set")
                .help(help),
        }
    }

    /// minijinja writes `(...)` for the part of a path that passed through a hook.
    fn as_written<'a>(&'a self, name: &'a str, range: &Range<usize>) -> &'a str {
        let text = self.origin.text();
        let find = || {
            let last = name.strip_prefix("(...)")?;
            let before = &text[..self.tags.around(range.start)?.inner.end];
            let end = before.rfind(last).or_else(|| before.rfind(&last.replace('"', "'")))?;
            let is_of_path = |c: char| c.is_ascii_alphanumeric() || "_.[]'\"".contains(c);
            Some(&text[before[..end].trim_end_matches(is_of_path).len()..end + last.len()])
        };
        find().filter(|path| !path.starts_with(['.', '['])).unwrap_or(name)
    }

    fn range(&self, error: &Error) -> Range<usize> {
        let whole = 0..self.origin.text().len();
        let Some(range) = error.range() else {
            return self.tags.only_expression().map_or(whole, |tag| tag.inner.clone());
        };
        let range = self.offsets.original(range.start)..self.offsets.original(range.end);
        if !range.is_empty() {
            return range;
        }
        // The error is in a hook, which has no text of its own.
        self.tags.around(range.start).map_or(whole, |tag| tag.inner.clone())
    }

    /// The range of the nearest reference that starts with `path`, at or before `range`.
    fn reference_to(&self, path: &str, range: &Range<usize>) -> Option<Range<usize>> {
        let leads_there = |read: &str| {
            read.strip_prefix(path).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
        };
        let found =
            self.references.iter().rfind(|(at, read)| at.start < range.end && leads_there(read));
        found.map(|(at, _)| at.clone())
    }
}

/// The failure of the first value along a dotted path that has failed.
fn failure_on(path: &str, context: &Value) -> Option<Diagnostic> {
    let mut found = context.clone();
    path.split('.').find_map(|name| {
        found = found.get_attr(name).ok()?;
        value::failure(&found)
    })
}

/// The name in minijinja's "`name` is undefined".
fn undefined_name(message: &str) -> Option<&str> {
    let (before, _) = message.split_once("` is undefined")?;
    before.rsplit('`').next()
}
