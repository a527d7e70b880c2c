//! Turns minijinja's errors into diagnostics.

use std::ops::Range;

use minijinja::{Error, ErrorKind};

use super::Reference;
use super::analysis::Mode;
use super::environment::FUEL;
use super::origin::TemplateSource;
use super::rewrite::Offsets;
use super::tags::Tags;
use crate::{Diagnostic, value};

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
        range = start..start + 2;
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

/// Maps an error in the compiled template to its position in the file.
pub(super) struct Locator {
    pub origin: TemplateSource,
    pub tags: Tags,
    pub offsets: Offsets,
    pub reference_ranges: Vec<Range<usize>>,
}

impl Locator {
    pub fn explain(&self, error: &Error, references: &[Reference]) -> Diagnostic {
        let range = self.range(error);
        if let Some(diagnostic) = value::carried(error) {
            let overlapping = self
                .reference_ranges
                .iter()
                .find(|at| at.start < range.end && range.start < at.end);
            let span = self.origin.span(overlapping.cloned().unwrap_or(range));
            return diagnostic.clone().at(&span, "read here");
        }
        let message = value::describe(error);
        if let Some(name) = undefined_name(&message) {
            let span =
                self.reference_to(name, &range, references).map(|reference| reference.span.clone());
            return Diagnostic::error("template::undefined", format!("`{name}` is undefined"))
                .at(&span.unwrap_or_else(|| self.origin.span(range)), "not set")
                .help(
                    "set it, give a fallback with `| default(…)`, or ask first with `is defined`",
                );
        }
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
                "look for a macro that calls itself without end",
            ),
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
        Diagnostic::error(code, message).at(&self.origin.span(range), "here").help(help)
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

    /// The nearest reference that starts with `name`, at or before `range`.
    fn reference_to<'r>(
        &self,
        name: &str,
        range: &Range<usize>,
        references: &'r [Reference],
    ) -> Option<&'r Reference> {
        let name = name.replace("[\"", ".").replace("['", ".").replace("\"]", "").replace("']", "");
        let leads_there = |reference: &Reference| {
            let path = reference.path.join(".");
            path.strip_prefix(&name).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
        };
        let candidates = references.iter().zip(&self.reference_ranges);
        candidates
            .filter(|(reference, at)| at.start < range.end && leads_there(reference))
            .map(|(found, _)| found)
            .next_back()
    }
}

/// The name in minijinja's "`name` is undefined".
fn undefined_name(message: &str) -> Option<&str> {
    let (before, _) = message.split_once("` is undefined")?;
    before.rsplit('`').next()
}
