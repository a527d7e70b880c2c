//! Builds the tree from the parser's events.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use granit_parser::{Event, Options, Parser, ScalarKind, StructureStyle, Tag};

use super::budget::{Budget, MAX_NODES, Size};
use super::mapping::{self, MAX_REPORTS};
use super::{Kind, Node, Scalar, Style, errors};
use crate::{Diagnostic, Diagnostics, Source, Span};

/// Parses one document, with aliases and merges resolved. An empty document is a null node.
///
/// `None` means that an error was reported and no tree could be built. Some errors, such as a
/// duplicate key, still give a tree, so that the caller can report more.
pub fn parse(source: &Arc<Source>, diagnostics: &mut Diagnostics) -> Option<Node> {
    let mut builder = TreeBuilder {
        source,
        diagnostics: Diagnostics::new(),
        open: Vec::new(),
        children: Vec::new(),
        anchors: HashMap::new(),
        root: None,
        last_end: 0,
    };
    let outcome = precheck(source).and_then(|()| walk(source, |event, at| builder.take(event, at)));
    diagnostics.extend(builder.diagnostics);
    match outcome {
        Ok(_) => {
            builder.root.or_else(|| Some(Node::scalar("", Style::Plain, Span::new(source, 0..0))))
        }
        Err(diagnostic) => {
            diagnostics.push(diagnostic);
            None
        }
    }
}

/// Refuses a text before building its tree, if the tree could fill memory before reaching the size limit. Aliases share
/// their nodes, so only a huge text or merges, which copy entries, can do that.
fn precheck(source: &Arc<Source>) -> Result<(), Diagnostic> {
    let text = source.text();
    if let Some(at) = text.find('\0') {
        // The parser would treat a NUL as the end of the file.
        return Err(Diagnostic::error("yaml::syntax", "invalid YAML: a NUL character")
            .at(&Span::new(source, at..at + 1), "here"));
    }
    if text.len() as u64 > MAX_NODES || text.contains("<<") {
        measure(source)?;
    }
    Ok(())
}

/// How large a text is once its aliases are expanded, found without building anything.
pub(crate) fn measure(source: &Arc<Source>) -> Result<Size, Diagnostic> {
    walk(source, |_, _| Ok(()))
}

fn walk<'a>(
    source: &'a Arc<Source>,
    mut visit: impl FnMut(Event<'a>, Range<usize>) -> Result<(), Diagnostic>,
) -> Result<Size, Diagnostic> {
    let mut options = Options::default();
    options.set_emit_comments(false);
    options.emit_unresolved_aliases = true;
    options.block_scalar_eof_without_line_feed = true;
    let mut budget = Budget::default();
    for item in Parser::new_from_str_with_options(source.text(), options) {
        let (event, span) = item.map_err(|error| errors::syntax(source, &error))?;
        let range = span.byte_range().unwrap_or_default();
        if let Err(exceeded) = budget.charge(&event) {
            return Err(errors::too_large(&exceeded, &Span::new(source, range)));
        }
        visit(event, range)?;
    }
    Ok(budget.total)
}

/// A list or map whose end has not come yet.
struct OpenNode {
    start: usize,
    is_map: bool,
    bracketed: bool,
    anchor: usize,
    tag: Option<Arc<str>>,
    /// Where its children begin in `TreeBuilder::children`.
    first_child: usize,
}

struct TreeBuilder<'a> {
    source: &'a Arc<Source>,
    diagnostics: Diagnostics,
    open: Vec<OpenNode>,
    children: Vec<Node>,
    anchors: HashMap<usize, Node>,
    root: Option<Node>,
    /// The end of the last token, which is also where a block list or map ends.
    last_end: usize,
}

impl TreeBuilder<'_> {
    fn take(&mut self, event: Event<'_>, range: Range<usize>) -> Result<(), Diagnostic> {
        let is_list = matches!(event, Event::SequenceStart { .. });
        match event {
            Event::Scalar { style, anchor_id, tag, .. } if style.is_omitted() => {
                let mut node = Node::scalar("", Style::Plain, self.span_of_omitted(range));
                node.tag = tag.as_deref().map(tag_name);
                self.add(node, anchor_id)
            }
            Event::Scalar { value, style, anchor_id, tag, .. } => {
                let scalar = Scalar { text: value.into(), style: style_of(style.kind()) };
                let span = self.scalar_span(&scalar, range);
                self.last_end = span.range.end;
                let tag = tag.as_deref().map(tag_name);
                self.add(Node { span, tag, kind: Kind::Scalar(scalar) }, anchor_id)
            }
            Event::Alias { anchor_id, .. } => {
                self.last_end = range.end;
                let node = self.anchors.get(&anchor_id).cloned().ok_or_else(|| {
                    Diagnostic::error("yaml::recursive_alias", "a value cannot contain itself")
                        .at(&self.span(range), "this alias is inside its own anchor")
                })?;
                self.add(node, 0)
            }
            Event::UnresolvedAlias { name, .. } => Err(Diagnostic::error(
                "yaml::unknown_alias",
                format!("there is no anchor `&{name}` above this alias"),
            )
            .at(&self.span(range), "an alias")
            .help("if this is text that starts with `*`, put it in quotes")),
            Event::SequenceStart { style, anchor_id, tag, .. }
            | Event::MappingStart { style, anchor_id, tag, .. } => {
                let bracketed = style == StructureStyle::Flow;
                let start =
                    if is_list && !bracketed { self.dash_of(range.start) } else { range.start };
                self.last_end = self.last_end.max(start);
                self.open.push(OpenNode {
                    start,
                    is_map: !is_list,
                    bracketed,
                    anchor: anchor_id,
                    tag: tag.as_deref().map(tag_name),
                    first_child: self.children.len(),
                });
                Ok(())
            }
            Event::SequenceEnd { .. } | Event::MappingEnd { .. } => self.close(range),
            _ => Ok(()),
        }
    }

    fn span(&self, range: Range<usize>) -> Span {
        Span::new(self.source, range)
    }

    /// The offset of a list's first dash. If the list is not indented under its key, the parser starts it after the
    /// dash.
    fn dash_of(&self, start: usize) -> usize {
        let before = self.source.text().get(self.last_end..start).unwrap_or_default();
        match before.trim_end_matches(' ').strip_suffix('-') {
            Some(indent) if indent.trim_end_matches(' ').ends_with('\n') && self.awaits_value() => {
                self.last_end + indent.len()
            }
            _ => start,
        }
    }

    fn awaits_value(&self) -> bool {
        self.open.last().is_some_and(|parent| parent.is_map)
    }

    /// An omitted value is positioned right after its `:` or `-`, wherever the next token is.
    fn span_of_omitted(&mut self, range: Range<usize>) -> Span {
        let rest = self.source.text().get(self.last_end..).unwrap_or_default();
        let at = match rest.trim_start().strip_prefix([':', '-']) {
            Some(after) => self.source.text().len() - after.len(),
            None => range.start.min(self.last_end),
        };
        self.last_end = self.last_end.max(at);
        self.span(at..at)
    }

    fn scalar_span(&self, scalar: &Scalar, range: Range<usize>) -> Span {
        let span = self.span(range);
        match scalar.style {
            Style::Literal | Style::Folded => span.slice(0..span.text().trim_end().len()),
            _ => span,
        }
    }

    fn close(&mut self, range: Range<usize>) -> Result<(), Diagnostic> {
        let Some(open) = self.open.pop() else { return Ok(()) };
        let rest = self.source.text().get(open.start..).unwrap_or_default();
        if open.bracketed && rest.starts_with(['{', '[']) {
            self.last_end = range.end.min(range.start + 1);
        }
        let span = self.span(open.start..self.last_end.max(open.start));
        let kind = if !open.is_map {
            Kind::List(self.children.drain(open.first_child..).collect())
        } else if open.bracketed && rest.starts_with("{{") {
            // Treat the template as text, as the author meant, so that the rest of the file is checked too.
            if self.diagnostics.len() < MAX_REPORTS {
                self.diagnostics.push(errors::unquoted_template(&span));
            }
            Kind::Scalar(Scalar { text: span.text().into(), style: Style::Plain })
        } else {
            Kind::Map(mapping::entries(&self.children[open.first_child..], &mut self.diagnostics))
        };
        self.children.truncate(open.first_child);
        self.add(Node { span, tag: open.tag, kind }, open.anchor)
    }

    fn add(&mut self, node: Node, anchor: usize) -> Result<(), Diagnostic> {
        if anchor != 0 {
            self.anchors.insert(anchor, node.clone());
        }
        if !self.open.is_empty() {
            self.children.push(node);
        } else if node.is_null() && node.span.range.is_empty() {
            // A stray `---` opens an empty document, which is safe to ignore.
        } else if self.root.is_none() {
            self.root = Some(node);
        } else {
            let first_line = node.span.text().lines().next().unwrap_or_default();
            return Err(Diagnostic::error(
                "yaml::multiple_documents",
                "the file has more than one YAML document",
            )
            .at(&node.span.slice(0..first_line.len()), "the second starts here")
            .help("remove the `---` above it, or move it to a file of its own"));
        }
        Ok(())
    }
}

fn style_of(kind: ScalarKind) -> Style {
    match kind {
        ScalarKind::SingleQuoted => Style::Single,
        ScalarKind::DoubleQuoted => Style::Double,
        ScalarKind::Literal => Style::Literal,
        ScalarKind::Folded => Style::Folded,
        _ => Style::Plain,
    }
}

fn tag_name(tag: &Tag) -> Arc<str> {
    match tag.core_suffix() {
        Some(suffix) => format!("!!{suffix}").into(),
        None => tag.original().into(),
    }
}
