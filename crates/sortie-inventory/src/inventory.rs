//! The loaded inventory: hosts, and the groups that they are in.

use std::collections::{HashMap, HashSet};
use std::fmt;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, OnceLock};

use indexmap::IndexMap;
use sortie_syntax::mask::Masker;
use sortie_syntax::template::LocalFiles;
use sortie_syntax::vault::Vault;
use sortie_syntax::{Diagnostics, Source, Value};

use crate::AnsibleSettings;
use crate::vars::{Layer, VarReads};

/// A host's number. Numbers are dense and follow the order in which hosts were first named.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize,
)]
pub struct HostId(pub u32);

impl HostId {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// An index into `Inventory::groups`.
pub(crate) type GroupId = usize;
pub(crate) const ALL: GroupId = 0;
pub(crate) const UNGROUPED: GroupId = 1;
/// The name of the controller.
pub const LOCALHOST: &str = "localhost";
/// The controller's name if `localhost` names a host that is reached over SSH.
pub(crate) const CONTROLLER: &str = "(controller)";

#[derive(Default)]
pub(crate) struct Group {
    /// The hosts listed in the group itself, in the order written.
    pub hosts: Vec<HostId>,
    pub children: Vec<GroupId>,
    pub members: OnceLock<Vec<HostId>>,
    /// What templates see as `groups.NAME`.
    pub member_names: OnceLock<Value>,
}

/// What all hosts in the same groups share.
pub(crate) struct GroupProfile {
    /// The hosts' groups and their parents, without `all`, sorted by name.
    pub groups: Vec<GroupId>,
    /// The groups' variables, lowest precedence first.
    pub layers: Vec<Arc<Layer>>,
}

pub(crate) struct Host {
    pub profile: Arc<GroupProfile>,
    /// The host's own variables, lowest precedence first.
    pub layers: Vec<Arc<Layer>>,
    /// The file that first named the host.
    pub file: Option<Arc<PathBuf>>,
}

/// Hosts, groups and variables. Methods panic if given a [`HostId`] of another inventory.
pub struct Inventory {
    pub(crate) hosts: IndexMap<Arc<str>, Host>,
    pub(crate) groups: IndexMap<Arc<str>, Group>,
    pub(crate) listed: Vec<HostId>,
    pub(crate) controller: HostId,
    /// How many entries at the end of `hosts` are only names. See [`Inventory::add_departed`].
    pub(crate) departed: usize,
    pub(crate) files: Vec<PathBuf>,
    pub(crate) warnings: Diagnostics,
    pub(crate) settings: Arc<AnsibleSettings>,
    pub(crate) local_files: Arc<LocalFiles>,
    /// The sources that were decrypted, as they are on disk.
    pub(crate) encrypted_sources: Vec<Arc<Source>>,
    /// Set by [`crate::LoadOptions::guards_secrets`]. It finds the passwords and the decrypted values.
    pub(crate) guarded: Option<OnceLock<Masker>>,
    /// Each layer once.
    pub(crate) layers: Vec<Arc<Layer>>,
    /// What each variable's own templates read, on any host.
    pub(crate) reads: Mutex<HashMap<String, Arc<VarReads>>>,
    /// What a template file sees as `groups.all`.
    pub(crate) in_ansible_order: OnceLock<Value>,
}

impl Inventory {
    /// How many host ids there are, the implicit `localhost` included.
    pub fn len(&self) -> usize {
        self.hosts.len()
    }

    /// Whether no host is listed. The implicit `localhost` exists even so.
    pub fn is_empty(&self) -> bool {
        self.listed.is_empty()
    }

    /// The hosts of the group `all`.
    pub fn all(&self) -> &[HostId] {
        &self.listed
    }

    /// The controller. It is named `localhost`, unless the inventory reaches a host of that name
    /// over SSH; then it is `(controller)`.
    pub fn localhost(&self) -> HostId {
        self.controller
    }

    /// Gives an id to each of `names` that has none, so that a resume can keep the results of a host that has left the
    /// inventory. Such a host is in no group, has no variables, and can't be connected to.
    pub fn add_departed<'a>(&mut self, names: impl IntoIterator<Item = &'a str>) {
        let profile = Arc::new(GroupProfile { groups: Vec::new(), layers: Vec::new() });
        for name in names {
            if self.find(name).is_none() {
                let host = Host { profile: Arc::clone(&profile), layers: Vec::new(), file: None };
                self.hosts.insert(name.into(), host);
                self.departed += 1;
            }
        }
    }

    /// Whether `localhost` names a machine other than the controller.
    pub fn has_remote_localhost(&self) -> bool {
        self.name(self.controller) != LOCALHOST
    }

    /// Keeps the controller from taking the name `localhost`, if a remote host of that name has left the inventory.
    pub fn keep_localhost_remote(&mut self) {
        if !self.is_listed(self.controller)
            && self.hosts.replace_index(self.controller.index(), CONTROLLER.into()).is_ok()
        {
            self.add_departed([LOCALHOST]);
        }
    }

    pub fn has_departed(&self, host: HostId) -> bool {
        host.index() >= self.len() - self.departed
    }

    pub fn find(&self, name: &str) -> Option<HostId> {
        self.hosts.get_index_of(name).map(|index| HostId(index as u32))
    }

    pub fn name(&self, host: HostId) -> &str {
        self.hosts.get_index(host.index()).expect("a host id of this inventory").0
    }

    /// A host's groups and their parents, sorted, without `all`.
    pub fn groups_of(&self, host: HostId) -> Vec<&str> {
        let groups = self.host(host).profile.groups.iter();
        groups.filter_map(|&group| self.groups.get_index(group)).map(|(name, _)| &**name).collect()
    }

    /// Every group, `all` and `ungrouped` included.
    pub fn group_names(&self) -> impl Iterator<Item = &str> {
        self.groups.keys().map(|name| &**name)
    }

    /// A group's hosts in the order that a selector's positions use: its own hosts, then its children's, level by
    /// level.
    pub fn members(&self, group: &str) -> Option<&[HostId]> {
        let (id, _, group) = self.groups.get_full(group)?;
        if id == ALL {
            return Some(&self.listed);
        }
        Some(group.members.get_or_init(|| self.gather_members([id])))
    }

    /// Every file that was read or run.
    pub fn files(&self) -> &[PathBuf] {
        &self.files
    }

    /// Problems in the sources that did not stop them from loading.
    pub fn warnings(&self) -> &Diagnostics {
        &self.warnings
    }

    pub fn vault(&self) -> &Arc<Vault> {
        &self.local_files.vault
    }

    pub fn settings(&self) -> &Arc<AnsibleSettings> {
        &self.settings
    }

    /// The files that lookups have read.
    pub fn local_files(&self) -> &LocalFiles {
        &self.local_files
    }

    /// The hosts of `all` as Ansible lists them: its own, the ungrouped ones, and then group by group.
    pub(crate) fn all_by_group(&self) -> Vec<HostId> {
        let nested: HashSet<_> = self.groups.values().flat_map(|group| &group.children).collect();
        let unnested = (0..self.groups.len()).filter(|group| !nested.contains(group));
        let declared = self.groups[ALL].children.iter().copied();
        self.gather_members([ALL, UNGROUPED].into_iter().chain(declared).chain(unnested))
    }

    pub(crate) fn host(&self, host: HostId) -> &Host {
        &self.hosts[host.index()]
    }

    pub(crate) fn is_listed(&self, host: HostId) -> bool {
        host.index() < self.listed.len()
    }

    fn gather_members(&self, roots: impl IntoIterator<Item = GroupId>) -> Vec<HostId> {
        let mut queue: indexmap::IndexSet<_> = roots.into_iter().collect();
        let mut seen = HashSet::new();
        let mut members = Vec::new();
        let mut next = 0;
        while let Some(group) = queue.get_index(next).map(|&id| &self.groups[id]) {
            members.extend(group.hosts.iter().filter(|&&host| seen.insert(host)));
            queue.extend(&group.children);
            next += 1;
        }
        members
    }
}

impl fmt::Debug for Inventory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Inventory({} hosts, {} groups)", self.listed.len(), self.groups.len())
    }
}
