//! YAML as a tree in which every node has its position in the source. Scalars stay untyped.

mod budget;
mod errors;
mod json;
mod locate;
mod mapping;
mod parse;
pub mod v1_1;

use std::ops::Range;
use std::sync::Arc;

pub use budget::{MAX_DEPTH, MAX_NODES};
pub use json::from_json;
pub(crate) use parse::measure;
pub use parse::parse;

use crate::Span;

/// A value. Cloning shares its contents.
#[derive(Clone, Debug)]
pub struct Node {
    /// The span includes a scalar's quotes, but no tag, anchor or block header.
    pub span: Span,
    /// The tag as written, such as `!raw` or `!!str`.
    pub tag: Option<Arc<str>>,
    pub kind: Kind,
}

#[derive(Clone, Debug)]
pub enum Kind {
    Scalar(Scalar),
    List(Arc<[Node]>),
    /// Keys are scalars, and no two are the same.
    Map(Arc<[(Node, Node)]>),
}

#[derive(Clone, Debug)]
pub struct Scalar {
    pub text: Arc<str>,
    pub style: Style,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Style {
    Plain,
    Single,
    Double,
    Literal,
    Folded,
}

impl Node {
    /// An untagged scalar, for text that does not come from YAML.
    pub fn scalar(text: impl Into<Arc<str>>, style: Style, span: Span) -> Node {
        Node { span, tag: None, kind: Kind::Scalar(Scalar { text: text.into(), style }) }
    }

    pub fn as_scalar(&self) -> Option<&Scalar> {
        match &self.kind {
            Kind::Scalar(scalar) => Some(scalar),
            _ => None,
        }
    }

    /// The text of any scalar, even if it looks like a number or null.
    pub fn as_str(&self) -> Option<&str> {
        self.as_scalar().map(|scalar| &*scalar.text)
    }

    pub fn as_list(&self) -> Option<&[Node]> {
        match &self.kind {
            Kind::List(items) => Some(items),
            _ => None,
        }
    }

    pub fn as_map(&self) -> Option<&[(Node, Node)]> {
        match &self.kind {
            Kind::Map(entries) => Some(entries),
            _ => None,
        }
    }

    pub fn get(&self, key: &str) -> Option<&Node> {
        let entry = self.as_map()?.iter().find(|(name, _)| name.as_str() == Some(key));
        entry.map(|(_, value)| value)
    }

    /// Whether this is nothing at all, `~` or `null`.
    pub fn is_null(&self) -> bool {
        match (self.as_scalar(), self.tag.as_deref()) {
            (Some(_), Some("!!null")) => true,
            (Some(Scalar { text, style: Style::Plain }), None) => {
                matches!(&**text, "" | "~" | "null" | "Null" | "NULL")
            }
            _ => false,
        }
    }

    /// What to call this in a message: "a list", "a map", "text" or "nothing".
    pub fn describe(&self) -> &'static str {
        match self.kind {
            Kind::List(_) => "a list",
            Kind::Map(_) => "a map",
            Kind::Scalar(_) if self.is_null() => "nothing",
            Kind::Scalar(_) => "text",
        }
    }

    /// The span in the source of a range of a scalar's text, allowing for quotes, escapes, indentation and folding. For
    /// a list or a map it is the node's span.
    pub fn span_of(&self, range_in_text: Range<usize>) -> Span {
        match self.as_scalar() {
            Some(scalar) => locate::locate(scalar, &self.span, range_in_text),
            None => self.span.clone(),
        }
    }
}
