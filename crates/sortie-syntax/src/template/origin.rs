//! A template's text, and the mapping from a range of that text to a span of its file.

use std::ops::Range;
use std::sync::Arc;

use crate::yaml::Node;
use crate::{Diagnostic, Source, Span};

#[derive(Clone)]
pub(super) enum TemplateSource {
    Scalar(Node),
    File(Arc<Source>),
}

impl TemplateSource {
    /// `what` names the thing expected, for the error when the node is a list or a map.
    pub fn scalar(node: &Node, what: &str) -> Result<Self, Diagnostic> {
        if node.as_scalar().is_some() {
            return Ok(Self::Scalar(node.clone()));
        }
        let found = if node.as_list().is_some() { "a list" } else { "a map" };
        Err(Diagnostic::error("template::not_text", format!("expected {what}, found {found}"))
            .at(&node.span, format!("this is {found}"))
            .help("put text in quotes if it starts with `{` or `[`, or has `: ` in it"))
    }

    pub fn text(&self) -> &str {
        match self {
            Self::Scalar(node) => node.as_scalar().map_or("", |scalar| &scalar.text),
            Self::File(source) => source.text(),
        }
    }

    pub fn whole(&self) -> Span {
        match self {
            Self::Scalar(node) => node.span.clone(),
            Self::File(source) => Span { source: source.clone(), range: 0..source.text().len() },
        }
    }

    /// Accepts any range, because minijinja's ranges may overrun the text or split a character.
    pub fn span(&self, range: Range<usize>) -> Span {
        let text = self.text();
        let start = text.floor_char_boundary(range.start);
        let range = start..text.ceil_char_boundary(range.end.max(start).min(text.len()));
        match self {
            Self::Scalar(node) => node.span_of(range),
            Self::File(source) => Span { source: source.clone(), range },
        }
    }

    /// Whether there is nothing to render.
    pub fn is_literal(&self) -> bool {
        let text = self.text();
        let opens_comment = |(offset, _)| !text[..offset].ends_with('$');
        matches!(self, Self::Scalar(node) if is_raw(node))
            || !(text.contains("{{")
                || text.contains("{%")
                || text.match_indices("{#").any(opens_comment))
    }
}

/// Whether the node is tagged as holding no templates. `!unsafe` is Ansible's name for that.
pub(super) fn is_raw(node: &Node) -> bool {
    matches!(node.tag.as_deref(), Some("!raw" | "!unsafe"))
}
