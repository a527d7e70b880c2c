//! Collects what the sources say, then puts hosts, groups and variables together.

mod hierarchy;
mod hosts;

use std::borrow::Cow;
use std::path::PathBuf;
use std::sync::Arc;

use indexmap::{IndexMap, IndexSet};
use sortie_syntax::vault::{Vault, VaultError};
use sortie_syntax::yaml::{self, MAX_NODES, Node};
use sortie_syntax::{Diagnostic, DiagnosticKind, Diagnostics, Severity, Source, Span};

use crate::inventory::{ALL, GroupId, UNGROUPED};
use crate::pattern::Pattern;
use crate::sources::yaml_or_json;
use crate::vars::{Layer, Owner, Syntax, Var, hide_passwords};
use crate::{AnsibleSettings, MAX_BYTES};

/// More reports than this would only hide the first ones.
const MAX_REPORTS: usize = 100;
const PRIORITY: &str = "ansible_group_priority";

/// One mention of hosts. Ranges are expanded only once the total is known to be within the limit.
#[derive(Clone)]
pub(crate) struct HostEntry {
    pub pattern: Pattern,
    pub span: Span,
    pub group: GroupId,
    pub vars: Vec<Var>,
    /// Whether the entry is from a plain list, where a name must always have the same user and port.
    pub from_list: bool,
}

#[derive(Clone)]
struct PendingGroup {
    children: IndexMap<GroupId, Span>,
    priority: i64,
    vars: Vec<Var>,
    /// Where the group was first referred to. This is cleared when a source declares the group.
    undeclared: Option<Span>,
}

#[derive(Clone)]
pub(crate) struct Builder {
    groups: IndexMap<Arc<str>, PendingGroup>,
    entries: Vec<(HostEntry, Option<Arc<PathBuf>>)>,
    host_mentions: u64,
    name_bytes: u64,
    diagnostics: Diagnostics,
    pub files: IndexSet<PathBuf>,
    /// The file being read, if the source is a file.
    pub current_file: Option<Arc<PathBuf>>,
    pub vault: Arc<Vault>,
    pub settings: Arc<AnsibleSettings>,
    pub encrypted_sources: Vec<Arc<Source>>,
}

impl Builder {
    pub(crate) fn new(vault: Arc<Vault>, settings: Arc<AnsibleSettings>) -> Builder {
        let mut builder = Builder {
            groups: IndexMap::new(),
            entries: Vec::new(),
            host_mentions: 0,
            name_bytes: 0,
            diagnostics: Diagnostics::new(),
            files: IndexSet::new(),
            current_file: None,
            vault,
            settings,
            encrypted_sources: Vec::new(),
        };
        let built_in = [builder.declare_group("all"), builder.declare_group("ungrouped")];
        debug_assert_eq!(built_in, [ALL, UNGROUPED]);
        builder
    }

    pub(crate) fn report(&mut self, diagnostic: Diagnostic) {
        let first_error = || diagnostic.is_error() && !self.diagnostics.has_errors();
        if self.diagnostics.len() < MAX_REPORTS || first_error() {
            self.diagnostics.push(diagnostic);
        }
    }

    /// Reports an error, or returns the value.
    pub(crate) fn check<T>(&mut self, result: Result<T, Diagnostic>) -> Option<T> {
        result.map_err(|diagnostic| self.report(diagnostic)).ok()
    }

    pub(crate) fn into_diagnostics(self) -> Diagnostics {
        self.diagnostics.into_iter().map(hide_passwords).collect()
    }

    /// Decrypts an inventory or a file of variables. The inner error is about what it holds.
    pub(crate) fn decrypt(
        &self,
        file: &Source,
    ) -> Result<Result<Arc<Source>, Diagnostic>, VaultError> {
        let decoded = Source::decode(file.name(), &*self.vault.open_unmasked(file.text())?);
        Ok(decoded.map(|plain| Source::secret(file.name(), plain.text())))
    }

    /// Parses YAML as Ansible does, where the last of two equal keys wins with a warning.
    pub(crate) fn parse_yaml(&mut self, source: &Arc<Source>) -> Option<Node> {
        let mut found = Diagnostics::new();
        let escaped = match yaml::from_json(source.text()) {
            Cow::Owned(text) if yaml_or_json(source) == Syntax::Json => {
                Some(source.with_text(text))
            }
            _ => None,
        };
        let root = yaml::parse(escaped.as_ref().unwrap_or(source), &mut found);
        for mut diagnostic in found {
            if diagnostic.kind == DiagnosticKind::DuplicateKey {
                diagnostic.severity = Severity::Warning;
                diagnostic =
                    diagnostic.help("the last one is used, as in Ansible; remove the other");
            }
            self.report(diagnostic);
        }
        root
    }

    pub(crate) fn declare_group(&mut self, name: &str) -> GroupId {
        let id = self.group(name, None);
        self.groups[id].undeclared = None;
        id
    }

    /// Refers to a group that some source must declare, either earlier or later.
    pub(crate) fn refer_to_group(&mut self, name: &str, at: &Span) -> GroupId {
        self.group(name, Some(at))
    }

    pub(crate) fn has_group(&self, name: &str) -> bool {
        self.groups.contains_key(name)
    }

    fn group(&mut self, name: &str, referred_at: Option<&Span>) -> GroupId {
        self.groups.get_index_of(name).unwrap_or_else(|| {
            let pending = PendingGroup {
                children: IndexMap::new(),
                priority: 1,
                vars: Vec::new(),
                undeclared: referred_at.cloned(),
            };
            self.groups.insert_full(name.into(), pending).0
        })
    }

    pub(crate) fn add_child(&mut self, parent: GroupId, child: GroupId, at: &Span) {
        self.groups[parent].children.entry(child).or_insert_with(|| at.clone());
    }

    pub(crate) fn add_group_var(&mut self, group: GroupId, var: Var) {
        if &*var.name != PRIORITY {
            self.groups[group].vars.push(var);
        } else if let Some(priority) = var.literal_text().and_then(|text| text.parse().ok()) {
            self.groups[group].priority = priority;
        } else {
            let message = format!("`{PRIORITY}` must be a whole number");
            self.report(
                Diagnostic::error("inventory::bad_priority", message).at(var.span(), "here"),
            );
        }
    }

    pub(crate) fn add_hosts(&mut self, entry: HostEntry) {
        if self.limit_passed().is_some() {
            return;
        }
        self.host_mentions = self.host_mentions.saturating_add(entry.pattern.count());
        self.name_bytes = self.name_bytes.saturating_add(entry.pattern.bytes());
        let Some(limit) = self.limit_passed() else {
            return self.entries.push((entry, self.current_file.clone()));
        };
        self.entries.clear();
        let message = format!("the inventory has more than {limit} once its ranges are expanded");
        self.report(
            Diagnostic::error("inventory::too_large", message)
                .at(&entry.span, "the limit is passed here"),
        );
    }

    fn limit_passed(&self) -> Option<&'static str> {
        let hosts = (self.host_mentions > MAX_NODES).then_some("20 million hosts");
        hosts.or((self.name_bytes > MAX_BYTES).then_some("256 MiB of names"))
    }

    /// Each group's variables from the sources themselves.
    fn take_group_layers(&mut self) -> Vec<Vec<Arc<Layer>>> {
        let layers = self.groups.iter_mut().map(|(name, pending)| {
            let vars = std::mem::take(&mut pending.vars);
            Layer::new(Owner::Group(name.clone()), vars).into_iter().collect()
        });
        layers.collect()
    }
}
