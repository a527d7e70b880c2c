//! Turns the YAML parser's errors into diagnostics.

use std::sync::Arc;

use granit_parser::{ErrorKind, ScanError};

use super::budget::Exceeded;
use crate::{Diagnostic, Source, Span};

const QUOTE_TEMPLATE: &str = "YAML reads `{` as the start of a map; put the whole value in quotes, \
                              as in \"{{ name }}\"";

pub(super) fn too_large(exceeded: &Exceeded, span: &Span) -> Diagnostic {
    let code =
        if matches!(exceeded, Exceeded::Depth) { "yaml::too_deep" } else { "yaml::too_large" };
    Diagnostic::error(code, exceeded.to_string()).at(span, "the limit is passed here")
}

pub(super) fn unquoted_template(span: &Span) -> Diagnostic {
    Diagnostic::error("yaml::unquoted_template", "this template needs quotes around its value")
        .at(span, "not quoted")
        .help(QUOTE_TEMPLATE)
}

pub(super) fn syntax(source: &Arc<Source>, error: &ScanError) -> Diagnostic {
    let text = source.text();
    let at = text.floor_char_boundary(error.marker().byte_offset().unwrap_or_default());
    let span = Span::new(source, at..at + 1);
    let line_start = text[..at].rfind('\n').map_or(0, |newline| newline + 1);
    let line = text[line_start..].lines().next().unwrap_or_default();
    let indentation = &line[..line.len() - line.trim_start().len()];
    let in_line = |range| Span::new(source, line_start..text.len()).slice(range);

    if matches!(error.kind(), ErrorKind::RecursionLimitExceeded) {
        return too_large(&Exceeded::Depth, &span);
    }
    if let Some(tab) = indentation.find('\t') {
        return Diagnostic::error("yaml::tab", "YAML cannot be indented with tabs")
            .at(&in_line(tab..tab + 1), "a tab")
            .help("indent with spaces");
    }
    if let Some(open) = bare_template(line) {
        let close = line[open..].find("}}").map_or(line.len(), |length| open + length + 2);
        return unquoted_template(&in_line(open..close));
    }
    let diagnostic = Diagnostic::error("yaml::syntax", format!("invalid YAML: {}", error.info()))
        .at(&span, "here");
    let previous_line = text[..line_start].lines().next_back().unwrap_or_default();
    match error.kind() {
        _ if [previous_line, line].iter().any(|line| line.contains('\u{A0}')) => diagnostic
            .help("this line or the one above has a no-break space, which YAML takes for a letter"),
        ErrorKind::MappingValueNotAllowed | ErrorKind::InvalidColonPlacement => diagnostic.help(
            "put a value that contains `: ` in quotes; if this is a key, check its indentation",
        ),
        ErrorKind::UnknownQuotedScalarEscape => {
            diagnostic.help("double the backslash, or use single quotes, which have no escapes")
        }
        ErrorKind::InvalidTrailingDoubleQuotedScalar
        | ErrorKind::InvalidTrailingSingleQuotedScalar => diagnostic
            .help("a value that starts with a quote must end with it; quote the whole value"),
        ErrorKind::ExpectedBlockMappingKey
        | ErrorKind::ExpectedBlockSequenceEntry
        | ErrorKind::InvalidIndentation => {
            diagnostic.help("the entries of one list or map must start in the same column")
        }
        _ => diagnostic,
    }
}

/// The offset of a `{{` that YAML reads as a map, because it starts a value or is inside `{ }` or `[ ]`.
fn bare_template(line: &str) -> Option<usize> {
    let open = line.find("{{")?;
    let before = line[..open].trim();
    let value = before.trim_start_matches(['-', ' ']);
    let starts_flow = |text: &str| text.trim_start().starts_with(['{', '[']);
    let after_key = value.split_once(':').map(|(_, rest)| rest);
    let starts_value = value.is_empty() || after_key == Some("");
    let in_flow = starts_flow(value) || after_key.is_some_and(starts_flow);
    let quoted = ['"', '\''].iter().any(|&quote| before.matches(quote).count() % 2 == 1);
    ((starts_value || in_flow) && !quoted).then_some(open)
}
