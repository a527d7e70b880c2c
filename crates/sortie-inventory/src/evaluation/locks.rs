//! The encrypted files that could not be decrypted, and what that keeps a run from doing.

use std::collections::HashSet;
use std::sync::Arc;

use sortie_syntax::vault::VaultError;
use sortie_syntax::{Diagnostic, Diagnostics, Span};

use crate::vars::{Layer, Typed, Var};
use crate::{Defaults, HostId, Inventory, VarReads};

impl Inventory {
    /// The assignments that give a variable its value, highest precedence first. There are several only if maps are
    /// merged. It is an error if a locked file could override them.
    pub(crate) fn assignments<'a>(
        &'a self,
        host: HostId,
        name: &str,
        defaults: &'a Defaults,
    ) -> Result<Vec<&'a Var>, Diagnostic> {
        let mut found = Vec::new();
        for layer in defaults.0.iter().chain(self.layers(host)).rev() {
            if let Some(error) = &layer.locked {
                return Err(self.locked(
                    layer,
                    &format!("`{name}` may be set in {{}}, which"),
                    error,
                ));
            }
            let Some(var) = layer.get(name) else { continue };
            let merges = self.settings.merges_maps && matches!(var.typed(), Typed::Map(_));
            if merges || found.is_empty() {
                found.push(var);
            }
            if !merges {
                break;
            }
        }
        Ok(found)
    }

    /// `subject` has `{}` in place of the file's name.
    fn locked(&self, layer: &Layer, subject: &str, error: &VaultError) -> Diagnostic {
        let Some(file) = &layer.encrypted else { return self.vault().explain(subject, error) };
        let header = Span::new(file, 0..file.text().lines().next().unwrap_or_default().len());
        self.vault().explain(&subject.replace("{}", file.name()), error).at(&header, "encrypted")
    }

    /// Fails if the variable, or one that it reads, can't be decrypted or could be overridden by a locked file.
    /// `is_given` says which names come from elsewhere.
    pub fn require_unlocked(
        &self,
        host: HostId,
        name: &str,
        defaults: &Defaults,
        is_given: &dyn Fn(&str) -> bool,
    ) -> Result<(), Diagnostic> {
        let (mut pending, mut seen) = (vec![name.to_owned()], HashSet::new());
        while let Some(name) = pending.pop() {
            if is_given(&name)
                || super::provided::needs_no_variable(&name)
                || !seen.insert(name.clone())
            {
                continue;
            }
            let mut reads = VarReads::default();
            for var in self.assignments(host, &name, defaults)? {
                // A part of a map is decrypted only if it is read.
                if let Typed::Vault(text, span) = var.typed() {
                    self.decrypt(var, text, span)?;
                }
                reads.add(var);
            }
            pending.extend(reads.names().map(str::to_owned));
        }
        Ok(())
    }

    pub(super) fn decrypt(&self, var: &Var, text: &str, span: &Span) -> Result<String, Diagnostic> {
        let subject = format!("`{}` in {}", var.name, span.source.name());
        let bytes = self.vault().open(text);
        let bytes =
            bytes.map_err(|error| self.vault().explain(&subject, &error).at(span, "encrypted"))?;
        String::from_utf8(bytes.to_vec()).map_err(|_| {
            Diagnostic::error(
                "source::encoding",
                format!("{subject} is not UTF-8 text once decrypted"),
            )
            .at(span, "encrypted")
        })
    }

    /// An error for each file of these hosts that the given passwords should have opened, and did not.
    pub fn vault_errors<'a>(
        &'a self,
        hosts: &[HostId],
        defaults: impl Iterator<Item = &'a Defaults>,
    ) -> Diagnostics {
        let has_failed =
            |layer: &&Arc<Layer>| !matches!(layer.locked, None | Some(VaultError::Locked(_)));
        let hosts = if self.layers.iter().any(|layer| has_failed(&layer)) { hosts } else { &[] };
        let layers =
            hosts.iter().flat_map(|&host| self.layers(host)).chain(defaults.flat_map(|it| &*it.0));
        let mut seen = HashSet::new();
        let failed = layers.filter(has_failed).filter(|layer| seen.insert(Arc::as_ptr(layer)));
        failed.filter_map(|layer| Some(self.locked(layer, "{}", layer.locked.as_ref()?))).collect()
    }

    /// The name of a file of this host that could not be decrypted.
    pub fn locked_file(&self, host: HostId) -> Option<&str> {
        let layer = self.layers(host).rev().find(|layer| layer.locked.is_some())?;
        Some(layer.encrypted.as_ref()?.name())
    }
}
