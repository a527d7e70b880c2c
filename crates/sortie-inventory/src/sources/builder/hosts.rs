//! Expands the entries into hosts, and finishes the inventory.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use indexmap::IndexMap;
use sortie_syntax::{Diagnostic, Diagnostics, Span};

use super::{Builder, Entry};
use crate::inventory::{
    ALL, CONTROLLER, Group, GroupId, Host, HostId, Inventory, LOCALHOST, UNGROUPED,
};
use crate::sources::VarsFolder;
use crate::vars::{Layer, Owner, hide_passwords};

#[derive(Default)]
struct HostDraft {
    groups: Vec<GroupId>,
    layers: Vec<Arc<Layer>>,
    first: Option<Arc<Mention>>,
}

struct Mention {
    span: Span,
    user: Option<String>,
    port: Option<u16>,
    from_list: bool,
    file: Option<Arc<PathBuf>>,
}

impl Builder {
    /// The inventory is of use only if the diagnostics hold no error.
    pub(crate) fn finish(mut self, folders: &[PathBuf]) -> (Inventory, Diagnostics) {
        let hierarchy = self.hierarchy();
        let mut groups: Vec<Group> = self
            .groups
            .values()
            .map(|draft| Group {
                children: draft.children.keys().copied().collect(),
                ..Group::default()
            })
            .collect();
        let mut drafts = self.expand(&mut groups);
        let listed: Vec<HostId> = (0..drafts.len() as u32).map(HostId).collect();
        groups[UNGROUPED].hosts.clear();
        for (&id, draft) in listed.iter().zip(drafts.values_mut()) {
            if draft.groups.is_empty() {
                draft.groups.push(UNGROUPED);
                groups[UNGROUPED].hosts.push(id);
            }
        }
        let localhost = drafts.entry(LOCALHOST.into());
        let controller = HostId(localhost.index() as u32);
        localhost.or_default();

        let names: Vec<Arc<str>> = self.groups.keys().cloned().collect();
        let mut tiers = vec![self.take_group_layers()];
        for folder in folders {
            let group_vars = VarsFolder::open(folder.join("group_vars"), &mut self);
            let mut read =
                |name: &Arc<str>| group_vars.read(name, &Owner::Group(name.clone()), &mut self);
            tiers.push(names.iter().map(&mut read).collect());
            let host_vars = VarsFolder::open(folder.join("host_vars"), &mut self);
            for (name, draft) in &mut drafts {
                draft.layers.extend(host_vars.read(name, &Owner::Host, &mut self));
            }
        }

        let mut profiles = HashMap::new();
        let mut host = |mut draft: HostDraft| {
            draft.groups.sort_unstable();
            draft.groups.dedup();
            let profile = profiles
                .entry(draft.groups)
                .or_insert_with_key(|direct| Arc::new(hierarchy.profile(direct, &tiers)));
            let file = draft.first.and_then(|first| first.file.clone());
            Host { profile: Arc::clone(profile), layers: draft.layers, file }
        };
        let diagnostics: Diagnostics = self.diagnostics.into_iter().map(hide_passwords).collect();
        let mut inventory = Inventory {
            hosts: drafts.into_iter().map(|(name, draft)| (name, host(draft))).collect(),
            groups: names.into_iter().zip(groups).collect(),
            listed,
            controller,
            departed: 0,
            files: self.files.into_iter().collect(),
            warnings: diagnostics.clone(),
        };
        if inventory.is_listed(controller) && inventory.asks_for_ssh(controller) {
            let (index, _) =
                inventory.hosts.insert_full(CONTROLLER.into(), host(HostDraft::default()));
            inventory.controller = HostId(index as u32);
        }
        (inventory, diagnostics)
    }

    fn expand(&mut self, groups: &mut [Group]) -> IndexMap<Arc<str>, HostDraft> {
        let mut drafts: IndexMap<Arc<str>, HostDraft> = IndexMap::with_capacity(self.entries.len());
        for (entry, file) in std::mem::take(&mut self.entries) {
            let Entry { pattern, span, group, vars, from_list } = entry;
            let (user, port) = (pattern.user.clone(), pattern.port);
            let mention = Arc::new(Mention { span, user, port, from_list, file });
            let address = Layer::new(Owner::Host, pattern.address_vars(&mention.span));
            let layer = Layer::new(Owner::Host, vars);
            let mut clash = None;
            for name in pattern.names() {
                let slot = drafts.entry(name.clone());
                let id = HostId(slot.index() as u32);
                let draft = slot.or_default();
                match &draft.first {
                    Some(first) => clash = clash.or_else(|| mention.clash(first, &name)),
                    None => {
                        draft.first = Some(Arc::clone(&mention));
                        draft.layers.extend(address.clone());
                    }
                }
                draft.layers.extend(layer.clone());
                if group != ALL && group != UNGROUPED {
                    draft.groups.push(group);
                    groups[group].hosts.push(id);
                }
            }
            if let Some(diagnostic) = clash {
                self.report(diagnostic);
            }
        }
        drafts
    }
}

impl Mention {
    /// Why this mention of a host cannot stand beside its first.
    fn clash(&self, first: &Mention, name: &str) -> Option<Diagnostic> {
        let same_list = self.from_list && Arc::ptr_eq(&self.span.source, &first.span.source);
        let diagnostic = if self.port != first.port
            && (same_list || self.port.and(first.port).is_some())
        {
            Diagnostic::error("inventory::two_ports", format!("`{name}` is given with two ports"))
        } else if self.user != first.user && (same_list || self.user.is_some()) {
            Diagnostic::error("inventory::two_users", format!("`{name}` is given with two users"))
        } else if self.port != first.port && self.port.is_some() {
            let message = format!("the port of `{name}` counts only where the host is first named");
            return Some(
                Diagnostic::warning("inventory::late_port", message)
                    .at(&self.span, "this port is ignored, as in Ansible")
                    .at(&first.span, "first named here"),
            );
        } else {
            return None;
        };
        Some(diagnostic.at(&self.span, "again here").at(&first.span, "first here").help(
            "a name is one host; to reach two, give each its own name and an `ansible_host` in an inventory",
        ))
    }
}
