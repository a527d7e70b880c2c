//! The rules by which one template is compiled.

use minijinja::syntax::SyntaxConfig;
use minijinja::{Error, Value};

use super::{ansible, environment};
use crate::value;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Dialect {
    #[default]
    Sortie,
    /// Renders as ansible-core 2.19 does.
    Ansible,
}

impl Dialect {
    /// The value as a filter that works on text reads it.
    pub(super) fn text(self, input: &Value) -> Result<String, Error> {
        match self {
            Self::Sortie => value::print(input),
            Self::Ansible => ansible::python::str(input),
        }
    }
}

#[derive(Clone)]
pub(super) struct Rules {
    pub dialect: Dialect,
    pub syntax: SyntaxConfig,
    /// What each line of the template's own text ends in.
    pub newline: &'static str,
    /// How many bytes at the start are settings, and not text.
    pub header: usize,
    pub kind: Kind,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    /// A string in a plan. It can't include files.
    Inline,
    /// An inventory variable. It can't include files, and a backslash inside `{{ }}` stands for itself.
    Variable,
    File,
    /// A file that may use the macros of the file that names it.
    Included,
    /// A file that is imported without context, and so sees no name from outside.
    Isolated,
}

impl Rules {
    pub fn new(dialect: Dialect, kind: Kind) -> Self {
        Self { dialect, syntax: environment::syntax(dialect), newline: "\n", header: 0, kind }
    }

    pub fn is_ansible(&self) -> bool {
        self.dialect == Dialect::Ansible
    }

    pub fn may_include(&self) -> bool {
        !matches!(self.kind, Kind::Inline | Kind::Variable)
    }
}
