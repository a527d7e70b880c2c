//! How keys are described: their names, the shapes of their values, and the tables that list them.

use sortie_syntax::yaml::{Kind, Node};

#[derive(Clone, Copy, Debug)]
pub struct Key {
    pub name: &'static str,
    pub shape: Shape,
    pub about: &'static str,
    pub required: bool,
    /// The key's names in other tools.
    pub known_as: &'static [&'static str],
}

pub(crate) const fn key(name: &'static str, shape: Shape, about: &'static str) -> Key {
    Key { name, shape, about, required: false, known_as: &[] }
}

pub(crate) const fn required(name: &'static str, shape: Shape, about: &'static str) -> Key {
    Key { name, shape, about, required: true, known_as: &[] }
}

/// The keys that one kind of map may have.
#[derive(Debug)]
pub struct Table {
    /// What a message calls such a map.
    pub noun: &'static str,
    pub sections: &'static [&'static [Key]],
    /// Exactly one of these keys must be present.
    pub one_of: &'static [&'static str],
}

impl Table {
    pub fn keys(&self) -> impl Iterator<Item = &'static Key> + use<> {
        self.sections.iter().copied().flatten()
    }

    pub fn find(&self, name: &str) -> Option<&'static Key> {
        self.keys().find(|key| key.name == name)
    }
}

pub(crate) const fn table(noun: &'static str, sections: &'static [&'static [Key]]) -> Table {
    Table { noun, sections, one_of: &[] }
}

/// What a key's value looks like.
#[derive(Clone, Copy, Debug)]
pub enum Shape {
    Any,
    Text,
    Identifier,
    Expression,
    Bool,
    /// Only `true`.
    Switch,
    /// An integer from the first number to the second.
    Int(u32, u32),
    Number,
    Duration,
    /// A number of hosts or a percentage.
    Amount,
    Word(&'static [&'static str]),
    Steps,
    Map(&'static Table),
    /// A map whose keys the user chooses.
    Names(&'static Shape),
    List(&'static Shape),
    /// A list, or one item alone.
    Several(&'static Shape),
    Either(&'static [Shape]),
    /// The shape, or a template that gives it.
    Templated(&'static Shape),
}

pub(crate) const FLAG: Shape = Shape::Templated(&Shape::Bool);
pub(crate) const TIME: Shape = Shape::Templated(&Shape::Duration);
pub(crate) const HOSTS: Shape = Shape::Templated(&Shape::Amount);
pub(crate) const COUNT: Shape = Shape::Templated(&Shape::Int(1, u32::MAX));
pub(crate) const TEXTS: Shape = Shape::Several(&Shape::Text);

impl Shape {
    /// Whether the node is the right kind: a scalar, a list or a map. Its contents are checked when it is read.
    pub(crate) fn fits(&self, node: &Node) -> bool {
        match (self, &node.kind) {
            (Self::Any, _) => true,
            (Self::Names(_), _) if node.is_null() => true,
            _ if node.is_null() => false,
            (Self::Either(shapes), _) => shapes.iter().any(|shape| shape.fits(node)),
            (Self::Templated(_), Kind::Scalar(_)) => true,
            (Self::Steps | Self::List(_) | Self::Several(_), Kind::List(_)) => true,
            (Self::Several(shape) | Self::Templated(shape), _) => shape.fits(node),
            (Self::Map(_) | Self::Names(_), kind) => matches!(kind, Kind::Map(_)),
            (Self::Steps | Self::List(_), _) => false,
            (_, kind) => matches!(kind, Kind::Scalar(_)),
        }
    }

    pub(crate) fn describe(&self) -> String {
        match self {
            Self::Any => "a value".to_owned(),
            Self::Text => "text".to_owned(),
            Self::Identifier => "a name".to_owned(),
            Self::Expression => "an expression".to_owned(),
            Self::Bool => "true or false".to_owned(),
            Self::Switch => "true".to_owned(),
            Self::Int(..) | Self::Number => "a number".to_owned(),
            Self::Duration => "a duration".to_owned(),
            Self::Amount => "a number of hosts".to_owned(),
            Self::Word(words) => format!("one of {}", words.join(", ")),
            Self::Steps => "a list of steps".to_owned(),
            Self::Map(_) | Self::Names(_) => "a map".to_owned(),
            Self::List(_) => "a list".to_owned(),
            Self::Several(shape) => format!("{} or a list", shape.describe()),
            Self::Either(shapes) => {
                shapes.iter().map(Shape::describe).collect::<Vec<_>>().join(" or ")
            }
            Self::Templated(shape) => shape.describe(),
        }
    }
}
