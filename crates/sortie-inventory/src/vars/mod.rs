//! Variables: how they are stored and typed.

mod python;
mod reads;
mod secrets;
mod typed;

use std::sync::{Arc, OnceLock};

pub use reads::VarReads;
pub(crate) use secrets::{
    BECOME_PASSWORD, HIDDEN, PASSWORD, hide_decrypted, hide_passwords, is_password,
};
pub use secrets::{hide_inline_passwords, names_password};
use sha2::{Digest, Sha256};
use sortie_syntax::vault::VaultError;
use sortie_syntax::yaml::{Node, Style};
use sortie_syntax::{Source, Span};
pub(crate) use typed::{LazyTemplate, Syntax, Templates, Typed, ValueRules};

/// One assignment to a variable. Its value is typed when first read.
#[derive(Clone)]
pub(crate) struct Var {
    pub name: Arc<str>,
    /// Where the variable's name is written.
    pub key: Span,
    pub node: Node,
    rules: ValueRules,
    typed: OnceLock<Arc<Typed>>,
}

impl Var {
    pub(crate) fn new(name: impl Into<Arc<str>>, key: Span, node: Node, rules: ValueRules) -> Var {
        Var { name: name.into(), key, node, rules, typed: OnceLock::new() }
    }

    /// The variables of a YAML map.
    pub(crate) fn from_map(entries: &[(Node, Node)], rules: ValueRules) -> Vec<Var> {
        let var = |(key, value): &(Node, Node)| {
            Some(Var::new(key.as_scalar()?.text.clone(), key.span.clone(), value.clone(), rules))
        };
        entries.iter().filter_map(var).collect()
    }

    pub(crate) fn text(name: &str, text: &str, at: &Span) -> Var {
        Var::new(name, at.clone(), Node::scalar(text, Style::Double, at.clone()), ValueRules::DATA)
    }

    pub(crate) fn number(name: &str, number: u16, at: &Span) -> Var {
        let node = Node::scalar(number.to_string(), Style::Plain, at.clone());
        Var::new(name, at.clone(), node, ValueRules::DATA)
    }

    /// Where the value is written.
    pub(crate) fn span(&self) -> &Span {
        &self.node.span
    }

    /// Whether the variable comes from an encrypted file.
    pub(crate) fn is_secret(&self) -> bool {
        self.key.source.is_secret()
    }

    /// Whether the value may be neither shown nor hashed.
    pub(crate) fn is_hidden(&self) -> bool {
        self.is_secret() || is_password(&self.name)
    }

    pub(crate) fn typed(&self) -> &Typed {
        let read = if is_password(&self.name) { Typed::password } else { Typed::new };
        self.typed.get_or_init(|| Arc::new(read(&self.node, self.rules)))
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
    /// The encrypted file that the variables come from.
    pub encrypted: Option<Arc<Source>>,
    /// Why that file could not be decrypted. It may then set any variable.
    pub locked: Option<VaultError>,
    digest: OnceLock<Box<[u8]>>,
}

impl Layer {
    /// Returns `None` if `vars` is empty.
    pub(crate) fn new(owner: Owner, vars: Vec<Var>) -> Option<Arc<Layer>> {
        (!vars.is_empty()).then(|| Layer::of_file(owner, Ok(vars), None))
    }

    pub(crate) fn of_file(
        owner: Owner,
        vars: Result<Vec<Var>, VaultError>,
        encrypted: Option<Arc<Source>>,
    ) -> Arc<Layer> {
        let (mut vars, locked) =
            vars.map_or_else(|error| (Vec::new(), Some(error)), |vars| (vars, None));
        vars.sort_by(|a, b| a.name.cmp(&b.name));
        vars.shrink_to_fit();
        Arc::new(Layer { owner, vars, encrypted, locked, digest: OnceLock::new() })
    }

    /// Every assignment to `name`, lowest precedence first.
    pub(crate) fn assignments(&self, name: &str) -> &[Var] {
        let rest = &self.vars[self.vars.partition_point(|var| &*var.name < name)..];
        &rest[..rest.partition_point(|var| &*var.name == name)]
    }

    pub(crate) fn get(&self, name: &str) -> Option<&Var> {
        self.assignments(name).last()
    }

    /// A hash of the variables as written, without passwords and decrypted variables.
    pub(crate) fn digest(&self) -> &[u8] {
        self.digest.get_or_init(|| {
            let mut hasher = Sha256::new();
            for var in self.vars.iter().filter(|var| !var.is_hidden()) {
                // `1.10` and `1.1` are one number in JSON, but reach a command differently.
                let written = serde_json::json!([&*var.name, var.typed().to_json(true)]);
                hasher.update(written.to_string());
            }
            hasher.finalize().to_vec().into()
        })
    }
}

/// Variables that every host has unless the inventory sets them, lowest precedence first.
#[derive(Clone, Default)]
pub struct Defaults(pub(crate) Arc<[Arc<Layer>]>);

impl Defaults {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.iter().flat_map(|layer| &layer.vars).map(|var| &*var.name)
    }

    pub fn has(&self, name: &str) -> bool {
        self.0.iter().any(|layer| layer.get(name).is_some())
    }
}

impl std::fmt::Debug for Defaults {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Defaults").finish_non_exhaustive()
    }
}
