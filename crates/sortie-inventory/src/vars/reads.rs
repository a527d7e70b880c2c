//! What variables read, as far as their text shows it.

use std::collections::BTreeSet;

use sortie_syntax::template::Unnamed;

use super::{Typed, Var};

/// What some variables may read, on any host.
#[derive(Clone, Debug, Default)]
pub struct VarReads {
    /// Each name, with the key after it if that is constant.
    pub paths: BTreeSet<(String, Option<String>)>,
    pub unnamed: Unnamed,
    /// Some of it is decrypted from Ansible Vault.
    pub is_secret: bool,
}

impl VarReads {
    /// The name that stands for every variable.
    pub const ALL: &str = "";

    pub fn of(name: &str, key: Option<&str>) -> Self {
        Self { paths: [(name.to_owned(), key.map(str::to_owned))].into(), ..Self::default() }
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.paths.iter().map(|(name, _)| name.as_str())
    }

    pub fn may_read(&self, name: &str) -> bool {
        self.unnamed.names || self.names().any(|read| read == name)
    }

    /// Adds what the templates in `var` read.
    pub(crate) fn add(&mut self, var: &Var) {
        self.is_secret |= var.is_secret();
        for part in var.typed().parts() {
            self.is_secret |= matches!(part, Typed::Vault(..));
            if let Typed::Template(template) = part
                && let Ok(text) = template.compiled()
            {
                let paths = text
                    .references()
                    .iter()
                    .map(|it| (it.path[0].clone(), it.path.get(1).cloned()));
                self.paths.extend(paths);
                self.unnamed |= text.unnamed();
            }
        }
    }

    pub(crate) fn merge(&mut self, other: &Self) {
        self.paths.extend(other.paths.iter().cloned());
        self.unnamed |= other.unnamed;
        self.is_secret |= other.is_secret;
    }
}
