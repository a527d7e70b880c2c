//! Finds the values of an inventory's passwords, so that they can be masked.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use sortie_syntax::mask::Masker;
use sortie_syntax::{Diagnostic, Diagnostics, value};

use crate::vars::{BECOME_PASSWORD, HIDDEN, PASSWORD};
use crate::{HostId, Inventory};

impl Inventory {
    pub(crate) fn is_guarded_secret(self: &Arc<Self>, text: &str) -> bool {
        let secrets = || {
            let masker = Masker::default();
            self.passwords().iter().for_each(|password| masker.add(password));
            masker.add_vault(self.vault());
            masker
        };
        self.guarded.as_ref().is_some_and(|masker| masker.get_or_init(secrets).mask(text) != text)
    }

    /// Removes the inventory's passwords and decrypted values from errors, which may quote the value of a template.
    pub fn hide_passwords_in(self: &Arc<Self>, problems: Diagnostics) -> Diagnostics {
        let mut passwords = if problems.is_empty() { Vec::new() } else { self.passwords() };
        // Replace the longest first, because one password may be part of another.
        passwords.sort_by_key(|password| std::cmp::Reverse(password.len()));
        let decrypted = Masker::default();
        if !problems.is_empty() {
            decrypted.add_vault(self.vault());
        }
        let hide = |text: &str| {
            passwords.iter().fold(decrypted.mask(text).into_owned(), |text, password| {
                text.replace(password, HIDDEN)
            })
        };
        let hide_in = |mut problem: Diagnostic| {
            problem.message = hide(&problem.message);
            problem.help = problem.help.as_deref().map(hide);
            problem
        };
        problems.into_iter().map(hide_in).collect()
    }

    /// Every login and sudo password, for masking. This includes overridden passwords and the results of templates.
    pub fn passwords(self: &Arc<Self>) -> Vec<String> {
        let names = || PASSWORD.iter().chain(BECOME_PASSWORD);
        let mut passwords = BTreeSet::new();
        let mut literal_layers = HashSet::new();
        for host in (0..self.len() as u32).map(HostId) {
            for layer in self.layers(host) {
                if literal_layers.contains(&Arc::as_ptr(layer)) {
                    continue;
                }
                let mut all_literal = true;
                for var in names().flat_map(|name| layer.assignments(name)) {
                    all_literal &= var.literal_text().is_some();
                    passwords.extend(var.literal_text().map(str::to_owned).or_else(|| {
                        let password = self
                            .reader(host)
                            .value_of(var, var.typed())
                            .ok()
                            .filter(|value| !value.is_none())?;
                        Some(value::display(&password))
                    }));
                }
                if all_literal {
                    literal_layers.insert(Arc::as_ptr(layer));
                }
            }
        }
        passwords.into_iter().filter(|password| !password.is_empty()).collect()
    }
}
