//! A host's variables as they are written: which are set, where, and what they read.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, PoisonError};

use serde_json::{Map, Value as Json};
use sha2::{Digest, Sha256};
use sortie_syntax::Source;

use crate::vars::{HIDDEN, Layer, Owner, Typed, Var, is_password};
use crate::{Defaults, HostId, Inventory, VarReads};

/// One assignment of a variable that applies to a host.
#[derive(Clone, Debug, PartialEq, serde::Serialize)]
#[non_exhaustive]
pub struct VarOrigin {
    pub file: String,
    pub line: usize,
    /// The group on which the variable is set, or `None` if it is set on the host.
    pub group: Option<String>,
    /// The value as written. A password or a decrypted value is hidden.
    pub value: Json,
}

impl Inventory {
    /// Whether the variable is set for the host, not counting files that could not be decrypted.
    pub fn has_var(&self, host: HostId, name: &str) -> bool {
        self.lookup(host, name).is_some()
    }

    /// The names of a host's variables, sorted.
    pub fn var_names(&self, host: HostId) -> Vec<&str> {
        let names = self.layers(host).flat_map(|layer| &layer.vars).map(|var| &*var.name);
        names.collect::<BTreeSet<_>>().into_iter().collect()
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

    /// What the variables in `paths` may read, directly or through other variables. That includes `paths`.
    pub fn reads(&self, paths: VarReads, defaults: &Defaults) -> VarReads {
        let (mut reads, mut done) = (paths, BTreeSet::new());
        loop {
            let names: Vec<_> = reads
                .names()
                .filter(|it| done.insert((*it).to_owned()))
                .map(str::to_owned)
                .collect();
            if names.is_empty() {
                return reads;
            }
            for name in names {
                reads.merge(&self.direct_reads(&name));
                defaults
                    .0
                    .iter()
                    .flat_map(|layer| named(layer, &name))
                    .for_each(|var| reads.add(var));
            }
        }
    }

    fn direct_reads(&self, name: &str) -> Arc<VarReads> {
        let find = || {
            let mut reads = VarReads::default();
            self.layers.iter().flat_map(|layer| named(layer, name)).for_each(|var| reads.add(var));
            Arc::new(reads)
        };
        let mut known = self.reads.lock().unwrap_or_else(PoisonError::into_inner);
        known.entry(name.to_owned()).or_insert_with(find).clone()
    }

    /// A text that changes with what is written for a variable, and holds no password or decrypted value.
    pub fn describe_var(&self, host: HostId, name: &str) -> Option<String> {
        self.describe(self.layers(host), name)
    }

    /// Like [`Self::describe_var`], for one of a plan's defaults.
    pub fn describe_default(&self, name: &str, defaults: &Defaults) -> Option<String> {
        self.describe(defaults.0.iter(), name)
    }

    fn describe<'a>(
        &self,
        layers: impl DoubleEndedIterator<Item = &'a Arc<Layer>>,
        name: &str,
    ) -> Option<String> {
        let assignments = layers.rev().filter_map(|layer| Some((layer, layer.get(name)?)));
        let describe = |(layer, var): (&Arc<Layer>, &Var)| match var.is_secret() {
            true => digest_of(layer.encrypted.iter().chain(&self.encrypted_sources)),
            false if is_password(name) => String::new(),
            false => var.typed().to_json(true).to_string(),
        };
        assignments
            .take(if self.settings.merges_maps { usize::MAX } else { 1 })
            .map(describe)
            .reduce(|all, more| all + &more)
    }

    /// The encrypted files that a host's variables come from, as they are on disk.
    pub fn vaults_of(&self, host: HostId) -> impl Iterator<Item = &Arc<Source>> {
        self.layers(host)
            .filter_map(|layer| layer.encrypted.as_ref())
            .chain(&self.encrypted_sources)
    }

    /// A hash of [`Self::vaults_of`], or nothing if there is none.
    pub fn vault_fingerprint(&self, host: HostId) -> String {
        digest_of(self.vaults_of(host))
    }

    /// Like [`Self::vault_fingerprint`], but also for the values that are encrypted one by one.
    pub fn encrypted_fingerprint(&self, host: HostId) -> String {
        let parts =
            self.layers(host).flat_map(|layer| &layer.vars).flat_map(|var| var.typed().parts());
        let inline = parts
            .filter_map(|part| if let Typed::Vault(text, _) = part { Some(&**text) } else { None });
        let texts: String = inline.flat_map(str::split_whitespace).collect::<String>()
            + &self.vault_fingerprint(host);
        if texts.is_empty() { texts } else { hex::encode(&Sha256::digest(texts)[..6]) }
    }

    /// A hash of a host's groups and of its variables as written, without passwords and encrypted files.
    pub fn fingerprint(&self, host: HostId) -> String {
        let mut hasher = Sha256::new();
        hasher.update(Json::from(self.groups_of(host)).to_string());
        let has_other_vars = |layer: &&Arc<Layer>| layer.vars.iter().any(|var| !var.is_hidden());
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
}

fn named<'a>(layer: &'a Layer, name: &str) -> &'a [Var] {
    if name == VarReads::ALL { &layer.vars } else { layer.assignments(name) }
}

fn digest_of<'a>(files: impl Iterator<Item = &'a Arc<Source>>) -> String {
    // The salt at the start of a vault is new each time that it is saved, and its signature covers the rest.
    let starts = files.map(|file| &file.text()[..file.text().floor_char_boundary(400)]);
    starts.map(|start| hex::encode(&Sha256::digest(start)[..8])).collect()
}

fn as_written(var: &Var) -> Json {
    let says_where_it_is =
        matches!(var.typed(), Typed::Null | Typed::Template(_) | Typed::Vault(..));
    match var.is_secret() || is_password(&var.name) && !says_where_it_is {
        true => HIDDEN.into(),
        false => var.typed().to_json(false),
    }
}
