//! Reads a host's variables by precedence, as written or evaluated.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde_json::{Map, Value as Json};
use sha2::{Digest, Sha256};
use sortie_syntax::{Diagnostic, Source, Span, Value, value};

use super::{chain, scope};
use crate::vars::{HIDDEN, Layer, Owner, Typed, Var, hide_passwords, is_password};
use crate::{HostId, Inventory};

const VAULT_HELP: &str = "sortie does not decrypt Ansible Vault; give the value through the plan's \
                          `secrets`, or decrypt it with `ansible-vault`";

/// One assignment of a variable that applies to a host.
#[derive(Clone, Debug, PartialEq, serde::Serialize)]
#[non_exhaustive]
pub struct VarOrigin {
    pub file: String,
    pub line: usize,
    /// The group on which the variable is set, or `None` if it is set on the host.
    pub group: Option<String>,
    /// The value as written. A password is hidden.
    pub value: Json,
}

impl Inventory {
    /// Whether the variable is set for the host, not counting encrypted files.
    pub fn has_var(&self, host: HostId, name: &str) -> bool {
        self.lookup(host, name).is_some()
    }

    /// The names of a host's variables, sorted.
    pub fn var_names(&self, host: HostId) -> Vec<&str> {
        let names = self.layers(host).flat_map(|layer| &layer.vars).map(|var| &*var.name);
        names.collect::<BTreeSet<_>>().into_iter().collect()
    }

    /// A variable's value, with its templates evaluated. It is an error if the variable is not set
    /// but an encrypted file may hold it.
    pub fn var(self: &Arc<Self>, host: HostId, name: &str) -> Result<Option<Value>, Diagnostic> {
        match (self.lookup(host, name), self.encrypted_source(host)) {
            (Some(var), _) => self.evaluate(host, var).map(Some),
            (None, Some(file)) => Err(self.maybe_encrypted_error(host, name, file)),
            (None, None) => Ok(None),
        }
    }

    /// The name of a vault-encrypted file that applies to this host. sortie cannot read its variables.
    pub fn encrypted_file(&self, host: HostId) -> Option<&str> {
        self.encrypted_source(host).map(|file| file.name())
    }

    /// A host's variables with templates as written and passwords hidden.
    pub fn vars_as_written(&self, host: HostId) -> Map<String, Json> {
        let vars = self.var_names(host).into_iter().filter_map(|name| self.lookup(host, name));
        vars.map(|var| (var.name.to_string(), as_written(var))).collect()
    }

    /// Every assignment of the variable for this host. The first one wins.
    pub fn explain(&self, host: HostId, name: &str) -> Vec<VarOrigin> {
        let origins = self.layers(host).flat_map(|layer| {
            layer.assignments(name).iter().map(|var| VarOrigin {
                file: var.key.source.name().to_owned(),
                line: var.key.line(),
                group: match &layer.owner {
                    Owner::Host => None,
                    Owner::Group(name) => Some(name.to_string()),
                },
                value: as_written(var),
            })
        });
        origins.rev().collect()
    }

    /// What a plan's templates see as `host`. Its variables are evaluated when read.
    pub fn host_value(self: &Arc<Self>, host: HostId) -> Value {
        scope::host(self, host)
    }

    /// A hash of a host's groups and of its variables as written, without passwords.
    pub fn fingerprint(&self, host: HostId) -> String {
        let mut hasher = Sha256::new();
        hasher.update(Json::from(self.groups_of(host)).to_string());
        let has_other_vars =
            |layer: &&Arc<Layer>| layer.vars.iter().any(|var| !is_password(&var.name));
        self.layers(host).filter(has_other_vars).for_each(|layer| hasher.update(layer.digest()));
        hex::encode(&hasher.finalize()[..16])
    }

    /// A text that changes with the hosts, the members of each group, and their order. Saved plans hold a hash of it.
    pub fn order(&self) -> String {
        let names =
            |hosts: &[HostId]| hosts.iter().map(|&host| self.name(host)).collect::<Vec<_>>();
        let groups =
            self.group_names().filter_map(|group| Some((group, names(self.members(group)?))));
        let groups: BTreeMap<_, _> = groups.filter(|(_, members)| !members.is_empty()).collect();
        serde_json::json!([names(self.all()), groups]).to_string()
    }

    /// The host's layers, lowest precedence first.
    pub(super) fn layers(&self, host: HostId) -> impl DoubleEndedIterator<Item = &Arc<Layer>> {
        let host = self.host(host);
        host.profile.layers.iter().chain(&host.layers)
    }

    pub(crate) fn lookup(&self, host: HostId, name: &str) -> Option<&Var> {
        self.layers(host).rev().find_map(|layer| layer.get(name))
    }

    fn encrypted_source(&self, host: HostId) -> Option<&Arc<Source>> {
        self.layers(host).rev().find_map(|layer| layer.encrypted.as_ref())
    }

    fn maybe_encrypted_error(&self, host: HostId, name: &str, file: &Arc<Source>) -> Diagnostic {
        let header = file.text().lines().next().unwrap_or_default();
        let message = format!(
            "`{name}` is not set on {}, unless it is in {}, which is encrypted with Ansible Vault",
            self.name(host),
            file.name()
        );
        Diagnostic::error("inventory::vault", message)
            .at(&Span::new(file, 0..header.len()), "encrypted")
            .help(VAULT_HELP)
    }

    pub(crate) fn evaluate(self: &Arc<Self>, host: HostId, var: &Var) -> Result<Value, Diagnostic> {
        self.evaluate_part(host, var, var.typed())
    }

    /// Evaluates `typed`, which is the value of `var` or a part of it.
    pub(crate) fn evaluate_part(
        self: &Arc<Self>,
        host: HostId,
        var: &Var,
        typed: &Typed,
    ) -> Result<Value, Diagnostic> {
        // A part that fails affects only the templates that read that part.
        let part = |typed| self.evaluate_part(host, var, typed).unwrap_or_else(value::failed);
        let result = match typed {
            Typed::Null => Ok(Value::from(())),
            Typed::Bool(value) => Ok(Value::from(*value)),
            Typed::Number { spelling, value } => Ok(number(spelling, value.as_ref())),
            Typed::Text(text) => Ok(Value::from(&**text)),
            Typed::List(items) => Ok(items.iter().map(part).collect()),
            Typed::Map(entries) => {
                Ok(Value::from_pairs(entries.iter().map(|(key, value)| (&**key, part(value)))))
            }
            Typed::Template(template) => chain::follow(self, host, var, template, || {
                template.compiled()?.evaluate(&scope::template_context(self, host))
            }),
            Typed::Vault(_, span) => {
                let message = format!("`{}` is encrypted with Ansible Vault", var.name);
                Err(Diagnostic::error("inventory::vault", message)
                    .at(span, "encrypted")
                    .help(VAULT_HELP))
            }
            Typed::Unsupported(node) => {
                let tag = node.tag.as_deref().unwrap_or_default();
                let message = format!("`{}` cannot be read with the tag `{tag}`", var.name);
                Err(Diagnostic::error("inventory::bad_tag", message).at(&node.span, "this value"))
            }
        };
        result.map_err(hide_passwords)
    }
}

/// A number that would print differently from how it was written stays text.
fn number(spelling: &str, number: Option<&serde_json::Number>) -> Value {
    let number = number.map(|number| value::from_json(&Json::Number(number.clone())));
    number.filter(|number| value::display(number) == spelling).unwrap_or_else(|| spelling.into())
}

fn as_written(var: &Var) -> Json {
    let says_where_it_is =
        matches!(var.typed(), Typed::Null | Typed::Template(_) | Typed::Vault(..));
    match is_password(&var.name) && !says_where_it_is {
        true => HIDDEN.into(),
        false => var.typed().to_json(false),
    }
}
