//! Variables: how they are stored and typed.

mod python;
mod secrets;
mod typed;

use std::sync::{Arc, OnceLock};

pub use secrets::hide_inline_passwords;
pub(crate) use secrets::{BECOME_PASSWORD, HIDDEN, PASSWORD, hide_passwords, is_password};
use sha2::{Digest, Sha256};
use sortie_syntax::yaml::{Node, Style};
use sortie_syntax::{Source, Span};
pub(crate) use typed::{Dialect, LazyTemplate, Syntax, Typed};

/// One assignment to a variable. Its value is typed when first read.
#[derive(Clone)]
pub(crate) struct Var {
    pub name: Arc<str>,
    /// Where the variable's name is written.
    pub key: Span,
    pub node: Node,
    dialect: Dialect,
    typed: OnceLock<Arc<Typed>>,
}

impl Var {
    pub(crate) fn new(name: impl Into<Arc<str>>, key: Span, node: Node, dialect: Dialect) -> Var {
        Var { name: name.into(), key, node, dialect, typed: OnceLock::new() }
    }

    /// The variables of a YAML map.
    pub(crate) fn from_map(entries: &[(Node, Node)], dialect: Dialect) -> Vec<Var> {
        let var = |(key, value): &(Node, Node)| {
            Some(Var::new(key.as_scalar()?.text.clone(), key.span.clone(), value.clone(), dialect))
        };
        entries.iter().filter_map(var).collect()
    }

    pub(crate) fn text(name: &str, text: &str, at: &Span) -> Var {
        Var::new(name, at.clone(), Node::scalar(text, Style::Double, at.clone()), Dialect::DATA)
    }

    pub(crate) fn number(name: &str, number: u16, at: &Span) -> Var {
        let node = Node::scalar(number.to_string(), Style::Plain, at.clone());
        Var::new(name, at.clone(), node, Dialect::DATA)
    }

    /// Where the value is written.
    pub(crate) fn span(&self) -> &Span {
        &self.node.span
    }

    pub(crate) fn typed(&self) -> &Typed {
        let read = if is_password(&self.name) { Typed::password } else { Typed::new };
        self.typed.get_or_init(|| Arc::new(read(&self.node, self.dialect)))
    }

    /// The value as written, if it is a scalar that needs no evaluation and is not null.
    pub(crate) fn literal_text(&self) -> Option<&str> {
        match self.typed() {
            Typed::Text(text) | Typed::Number { spelling: text, .. } => Some(text),
            Typed::Bool(_) => self.node.as_str(),
            _ => None,
        }
    }
}

#[derive(Clone)]
pub(crate) enum Owner {
    Host,
    Group(Arc<str>),
}

/// Variables that are set together, shared by every host that they apply to.
pub(crate) struct Layer {
    pub owner: Owner,
    /// These are sorted by name. If two have the same name, the later one wins.
    pub vars: Vec<Var>,
    /// A file encrypted with Ansible Vault, whose variables sortie cannot read.
    pub encrypted: Option<Arc<Source>>,
    digest: OnceLock<Box<[u8]>>,
}

impl Layer {
    /// Returns `None` if `vars` is empty.
    pub(crate) fn new(owner: Owner, mut vars: Vec<Var>) -> Option<Arc<Layer>> {
        vars.sort_by(|a, b| a.name.cmp(&b.name));
        vars.shrink_to_fit();
        (!vars.is_empty())
            .then(|| Arc::new(Layer { owner, vars, encrypted: None, digest: OnceLock::new() }))
    }

    pub(crate) fn encrypted(owner: Owner, file: Arc<Source>) -> Arc<Layer> {
        Arc::new(Layer { owner, vars: Vec::new(), encrypted: Some(file), digest: OnceLock::new() })
    }

    /// Every assignment to `name`, lowest precedence first.
    pub(crate) fn assignments(&self, name: &str) -> &[Var] {
        let rest = &self.vars[self.vars.partition_point(|var| &*var.name < name)..];
        &rest[..rest.partition_point(|var| &*var.name == name)]
    }

    pub(crate) fn get(&self, name: &str) -> Option<&Var> {
        self.assignments(name).last()
    }

    /// A hash of the variables as written, without passwords.
    pub(crate) fn digest(&self) -> &[u8] {
        self.digest.get_or_init(|| {
            let mut hasher = Sha256::new();
            for var in self.vars.iter().filter(|var| !is_password(&var.name)) {
                // `1.10` and `1.1` are one number in JSON, but reach a command differently.
                let written = serde_json::json!([&*var.name, var.typed().to_json(true)]);
                hasher.update(written.to_string());
            }
            hasher.finalize().to_vec().into()
        })
    }
}
