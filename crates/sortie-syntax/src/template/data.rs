use std::sync::Arc;

use minijinja::Value;

use super::origin::is_raw;
use super::{Reference, Text};
use crate::yaml::{Kind, Node};
use crate::{Diagnostic, Diagnostics, Span, value};

/// Any YAML value, with templates in its strings.
#[derive(Debug, Clone)]
pub enum Data {
    /// A value with no template at any depth.
    Literal(Value, Span),
    Text(Text),
    List {
        items: Arc<[Data]>,
        references: Arc<[Reference]>,
        span: Span,
    },
    Map {
        entries: Arc<[(Text, Data)]>,
        references: Arc<[Reference]>,
        span: Span,
    },
}

impl Data {
    /// Compiles every string in the node, except those under a `!raw` tag.
    pub fn parse(node: &Node) -> Result<Self, Diagnostics> {
        let mut errors = Diagnostics::default();
        let data = Self::read(node, false, &mut errors);
        if errors.has_errors() { Err(errors) } else { Ok(data) }
    }

    pub fn literal(value: Value, span: Span) -> Self {
        Self::Literal(value, span)
    }

    fn read(node: &Node, raw: bool, errors: &mut Diagnostics) -> Self {
        let raw = raw || is_raw(node);
        let span = node.span.clone();
        match &node.kind {
            Kind::Scalar(_) => match read_text(node, raw, errors) {
                text if text.as_literal().is_some() => {
                    Self::Literal(value::from_scalar(node), span)
                }
                text => Self::Text(text),
            },
            Kind::List(nodes) => {
                let items: Arc<[Self]> =
                    nodes.iter().map(|item| Self::read(item, raw, errors)).collect();
                if let Some(list) = items.iter().map(|item| item.as_literal().cloned()).collect() {
                    return Self::Literal(list, span);
                }
                Self::List {
                    references: items.iter().flat_map(Self::references).cloned().collect(),
                    items,
                    span,
                }
            }
            Kind::Map(nodes) => {
                let read = |(key, item): &(Node, Node)| {
                    (read_text(key, raw, errors), Self::read(item, raw, errors))
                };
                let entries: Arc<[(Text, Self)]> = nodes.iter().map(read).collect();
                let literal =
                    entries.iter().map(|(key, item)| Some((key.as_literal()?, item.as_literal()?)));
                if let Some(pairs) = literal.collect::<Option<Vec<_>>>() {
                    return Self::Literal(Value::from_pairs(pairs), span);
                }
                let references = entries
                    .iter()
                    .flat_map(|(key, item)| key.references().iter().chain(item.references()));
                Self::Map { references: references.cloned().collect(), entries, span }
            }
        }
    }

    pub fn evaluate(&self, context: &Value) -> Result<Value, Diagnostic> {
        match self {
            Self::Literal(value, _) => Ok(value.clone()),
            Self::Text(text) => text.evaluate(context),
            Self::List { items, .. } => items.iter().map(|item| item.evaluate(context)).collect(),
            Self::Map { entries, .. } => {
                let pairs = entries
                    .iter()
                    .map(|(key, item)| Ok((key.render(context)?, item.evaluate(context)?)));
                Ok(Value::from_pairs(pairs.collect::<Result<Vec<_>, Diagnostic>>()?))
            }
        }
    }

    /// The value, with its templates as text.
    pub fn as_written(&self) -> Value {
        match self {
            Self::Literal(value, _) => value.clone(),
            Self::Text(text) => text.source().into(),
            Self::List { items, .. } => items.iter().map(Self::as_written).collect(),
            Self::Map { entries, .. } => Value::from_pairs(
                entries.iter().map(|(key, item)| (key.source(), item.as_written())),
            ),
        }
    }

    /// The value, if it holds no template.
    pub fn as_literal(&self) -> Option<&Value> {
        match self {
            Self::Literal(value, _) => Some(value),
            _ => None,
        }
    }

    pub fn references(&self) -> &[Reference] {
        match self {
            Self::Literal(..) => &[],
            Self::Text(text) => text.references(),
            Self::List { references, .. } | Self::Map { references, .. } => references,
        }
    }

    pub fn span(&self) -> &Span {
        match self {
            Self::Text(text) => text.span(),
            Self::Literal(_, span) | Self::List { span, .. } | Self::Map { span, .. } => span,
        }
    }
}

fn read_text(node: &Node, raw: bool, errors: &mut Diagnostics) -> Text {
    let literal =
        || Text::literal(node.as_scalar().map_or("", |scalar| &scalar.text), node.span.clone());
    if raw {
        return literal();
    }
    Text::parse(node).unwrap_or_else(|found| {
        errors.extend(found);
        literal()
    })
}
