//! Expands the entries into hosts, and finishes the inventory.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::sync::Arc;

use indexmap::IndexMap;
use sortie_syntax::template::LocalFiles;
use sortie_syntax::{Diagnostic, Diagnostics, Span};

use super::{Builder, HostEntry};
use crate::inventory::{
    ALL, CONTROLLER, Group, GroupId, Host, HostId, Inventory, LOCALHOST, UNGROUPED,
};
use crate::sources::VarsFolder;
use crate::vars::{Layer, Owner, hide_decrypted, hide_passwords};

#[derive(Default)]
struct PendingHost {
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
    /// The inventory is usable only if the diagnostics contain no error.
    pub(crate) fn finish(mut self, folders: &[PathBuf]) -> (Inventory, Diagnostics) {
        let hierarchy = self.hierarchy();
        let mut groups: Vec<Group> = self
            .groups
            .values()
            .map(|pending| Group {
                children: pending.children.keys().copied().collect(),
                ..Group::default()
            })
            .collect();
        let mut pending_hosts = self.expand(&mut groups);
        let listed: Vec<HostId> = (0..pending_hosts.len() as u32).map(HostId).collect();
        groups[UNGROUPED].hosts.clear();
        for (&id, pending) in listed.iter().zip(pending_hosts.values_mut()) {
            if pending.groups.is_empty() {
                pending.groups.push(UNGROUPED);
                groups[UNGROUPED].hosts.push(id);
            }
        }
        let localhost = pending_hosts.entry(LOCALHOST.into());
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
            for (name, pending) in &mut pending_hosts {
                pending.layers.extend(host_vars.read(name, &Owner::Host, &mut self));
            }
        }

        let own = pending_hosts.values().flat_map(|pending| &pending.layers);
        let mut seen = HashSet::new();
        let layers =
            tiers.iter().flatten().flatten().chain(own).filter(|it| seen.insert(Arc::as_ptr(it)));
        let layers: Vec<_> = layers.cloned().collect();
        layers
            .iter()
            .flat_map(|layer| &layer.vars)
            .for_each(|var| hide_decrypted(var, &self.vault));

        let mut profiles = HashMap::new();
        let mut host = |mut pending: PendingHost| {
            pending.groups.sort_unstable();
            pending.groups.dedup();
            let profile = profiles
                .entry(pending.groups)
                .or_insert_with_key(|direct| Arc::new(hierarchy.profile(direct, &tiers)));
            let file = pending.first.and_then(|first| first.file.clone());
            Host { profile: Arc::clone(profile), layers: pending.layers, file }
        };
        let diagnostics: Diagnostics = self.diagnostics.into_iter().map(hide_passwords).collect();
        let mut inventory = Inventory {
            guarded: None,
            hosts: pending_hosts.into_iter().map(|(name, pending)| (name, host(pending))).collect(),
            groups: names.into_iter().zip(groups).collect(),
            listed,
            controller,
            departed: 0,
            files: self.files.into_iter().collect(),
            warnings: diagnostics.clone(),
            settings: self.settings,
            local_files: Arc::new(LocalFiles::new(self.vault)),
            encrypted_sources: self.encrypted_sources,
            layers,
            reads: Default::default(),
            in_ansible_order: Default::default(),
        };
        if inventory.is_listed(controller) && inventory.asks_for_ssh(controller) {
            let (index, _) =
                inventory.hosts.insert_full(CONTROLLER.into(), host(PendingHost::default()));
            inventory.controller = HostId(index as u32);
        }
        (inventory, diagnostics)
    }

    fn expand(&mut self, groups: &mut [Group]) -> IndexMap<Arc<str>, PendingHost> {
        let mut pending_hosts: IndexMap<Arc<str>, PendingHost> =
            IndexMap::with_capacity(self.entries.len());
        for (entry, file) in std::mem::take(&mut self.entries) {
            let HostEntry { pattern, span, group, vars, from_list } = entry;
            let (user, port) = (pattern.user.clone(), pattern.port);
            let mention = Arc::new(Mention { span, user, port, from_list, file });
            let address = Layer::new(Owner::Host, pattern.address_vars(&mention.span));
            let layer = Layer::new(Owner::Host, vars);
            let mut conflict = None;
            for name in pattern.names() {
                let slot = pending_hosts.entry(name.clone());
                let id = HostId(slot.index() as u32);
                let pending = slot.or_default();
                match &pending.first {
                    Some(first) => conflict = conflict.or_else(|| mention.conflict(first, &name)),
                    None => {
                        pending.first = Some(Arc::clone(&mention));
                        pending.layers.extend(address.clone());
                    }
                }
                pending.layers.extend(layer.clone());
                if group != ALL && group != UNGROUPED {
                    pending.groups.push(group);
                }
                groups[group].hosts.push(id);
            }
            if let Some(diagnostic) = conflict {
                self.report(diagnostic);
            }
        }
        pending_hosts
    }
}

impl Mention {
    /// The conflict between this mention of a host and its first mention, if any.
    fn conflict(&self, first: &Mention, name: &str) -> Option<Diagnostic> {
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
