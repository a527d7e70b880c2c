//! The part of a saved plan that tells whether its plans, files and inventory are still the same.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::Path;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use sortie_inventory::{AnsibleSettings, Inventory, fold};
use sortie_plan::HostId;
use sortie_project::Compiled;
use sortie_syntax::template::read_template;
use sortie_syntax::{Diagnostic, Diagnostics, Source};

use crate::Review;
use crate::files::{Upload, Uploads};
use crate::project_paths::ProjectPaths;

/// At most this many changed files are named. The rest are only counted.
const MAX_NAMED_FILES: usize = 20;

type Hashes = BTreeMap<String, String>;

/// Every hash is salted, since a file or a host's variables may be little more than a password.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct InputHashes {
    hosts: Vec<String>,
    pub salt: String,
    plans: Hashes,
    files: Hashes,
    /// Every host is hashed, because a template may read any of them.
    inventory: Hashes,
    /// A hash of the order of the hosts and of each group's members. Batches and `db[0]` depend on that order.
    order: String,
    /// Format 1 lacks it.
    #[serde(default)]
    indirect: Option<IndirectHashes>,
}

/// What reaches a host through a template or a variable, without being named by a step.
#[derive(Debug, Serialize, Deserialize)]
struct IndirectHashes {
    /// The files that templates include or look up.
    files: Hashes,
    /// The encrypted files of each host that has any.
    vaults: Hashes,
    /// The settings of `ansible.cfg` that change what a template gives.
    settings: String,
    /// Something was not decrypted, so a run may look up more files.
    is_partial: bool,
}

impl IndirectHashes {
    fn of(inventory: &Inventory, review: &Review, paths: &ProjectPaths, salt: &str) -> Self {
        let vaults = (0..inventory.len() as u32)
            .map(HostId)
            .map(|host| (inventory.name(host).to_owned(), inventory.vault_fingerprint(host)));
        let AnsibleSettings { merges_maps, managed, .. } = &**inventory.settings();
        Self {
            files: review
                .read_files
                .iter()
                .map(|(path, file)| (paths.name(path), salted(salt, file.text())))
                .collect(),
            vaults: vaults
                .filter(|(_, it)| !it.is_empty())
                .map(|(host, it)| (host, salted(salt, &it)))
                .collect(),
            settings: salted(salt, &format!("{merges_maps} {managed:?}")),
            is_partial: inventory.vault().has_failed(),
        }
    }

    fn differences(&self, now: &Self, paths: &ProjectPaths, salt: &str) -> Vec<String> {
        let is_same = |name: &str| {
            read_template(&paths.path(name)).is_ok_and(|it| {
                [it.text(), ""].iter().any(|text| salted(salt, text) == self.files[name])
            })
        };
        let files = compare(&self.files, &now.files).filter(|&(name, how)| match how {
            Edit::Added => !self.is_partial,
            Edit::Removed if now.is_partial => !is_same(name),
            Edit::Removed | Edit::Changed => true,
        });
        let mut differences: Vec<_> =
            files.map(|(name, how)| format!("the file {name} {}", how.verb())).collect();
        let hosts = Some(fold(compare(&self.vaults, &now.vaults).map(|(name, _)| name)))
            .filter(|it| !it.is_empty());
        differences
            .extend(hosts.map(|hosts| format!("the encrypted variables of {hosts} have changed")));
        differences.extend(
            (self.settings != now.settings)
                .then(|| "`hash_behaviour` or `ansible_managed` has changed".to_owned()),
        );
        differences
    }
}

impl InputHashes {
    /// `saved` is the saved plan's own file. It is left out, because it may be in a folder that a step sends.
    pub fn of(
        compiled: &Compiled,
        review: &Review,
        paths: &ProjectPaths,
        salt: String,
        saved: &Path,
        uploads: &mut Uploads,
    ) -> Result<Self, Diagnostic> {
        let inventory = &compiled.program.inventory;
        let hash = |text: &str| salted(&salt, text);
        // One step may send a symlink as a symlink, and another step may send its target.
        let mut files: BTreeMap<String, BTreeSet<String>> = BTreeMap::new();
        let tasks =
            review.steps.iter().flat_map(|step| &step.variants).flat_map(|variant| &variant.tasks);
        for upload in tasks.filter_map(|task| task.upload.as_ref()).collect::<HashSet<_>>() {
            for file in uploads.files(upload)?.values().filter(|file| file.path != saved) {
                files.entry(paths.name(&file.path)).or_default().insert(file.content.identity());
            }
        }
        let hosts = (0..inventory.len() as u32).map(HostId);
        Ok(Self {
            hosts: review.hosts.iter().map(ToString::to_string).collect(),
            plans: compiled
                .plan
                .sources()
                .iter()
                .map(|(path, source)| (paths.name(path), hash(source.text())))
                .collect(),
            files: files
                .into_iter()
                .map(|(name, contents)| (name, hash(&Vec::from_iter(contents).join("\n"))))
                .collect(),
            inventory: hosts
                .map(|host| (inventory.name(host).to_owned(), hash(&inventory.fingerprint(host))))
                .collect(),
            order: hash(&inventory.order()),
            indirect: Some(IndirectHashes::of(inventory, review, paths, &salt)),
            salt,
        })
    }

    /// Describes each difference in a clause, such as "the file a.conf has changed".
    pub fn differences(
        &self,
        now: &Self,
        compiled: &Compiled,
        paths: &ProjectPaths,
    ) -> Vec<String> {
        let plans = compare(&self.plans, &now.plans)
            .map(|(name, how)| format!("the plan {name} {}", how.verb()));
        let mut differences: Vec<String> = plans.collect();
        let mut files = compare(&self.files, &now.files)
            .map(|(name, how)| format!("the file {name} {}", how.verb()));
        differences.extend(files.by_ref().take(MAX_NAMED_FILES));
        differences.extend(
            Some(files.count())
                .filter(|&more| more > 0)
                .map(|more| format!("{more} more files have changed")),
        );

        let sources: Vec<String> = compiled
            .program
            .inventory
            .files()
            .iter()
            .take(1)
            .map(|path| paths.name(path))
            .collect();
        let inventory = [&["the inventory".to_owned()], &sources[..]].concat().join(" ");
        let mut hosts: BTreeMap<Edit, Vec<&str>> = BTreeMap::new();
        compare(&self.inventory, &now.inventory)
            .for_each(|(name, how)| hosts.entry(how).or_default().push(name));
        if hosts.is_empty() && self.order != now.order {
            differences.push(format!("{inventory} has changed the order of its hosts"));
        }
        differences.extend(
            hosts
                .into_iter()
                .map(|(how, names)| format!("{inventory} {} {}", how.hosts_verb(), fold(names))),
        );
        if let Some((then, now)) = self.indirect.as_ref().zip(now.indirect.as_ref()) {
            differences.extend(then.differences(now, paths, &self.salt));
        }
        if differences.is_empty() && self.hosts != now.hosts {
            differences.push(format!(
                "its hosts have changed from {} to {}",
                fold(&self.hosts),
                fold(&now.hosts)
            ));
        }
        differences
    }

    /// Like [`Self::differences`], but only for the plan files. It works even if they no longer compile.
    pub fn edited_plans(&self, paths: &ProjectPaths) -> Vec<String> {
        let edit = |(name, hash): (&String, &String)| match Source::read(
            paths.path(name),
            super::MAX_BYTES,
        ) {
            Ok(source) if salted(&self.salt, source.text()) == *hash => None,
            Err(_) if !paths.path(name).exists() => {
                Some(format!("the plan {name} {}", Edit::Removed.verb()))
            }
            _ => Some(format!("the plan {name} {}", Edit::Changed.verb())),
        };
        let own = self.plans.iter().filter(|(name, _)| sortie_plan::split_library(name).is_none());
        own.filter_map(edit).collect()
    }
}

/// Warns about each step that sends a file whose path is unknown before the run.
pub(super) fn unchecked(review: &Review) -> Diagnostics {
    let mut warnings = Diagnostics::new();
    for step in &review.steps {
        if step.has_unknown_lookups() {
            let message = format!(
                "the template of `{}` ({}:{}) may read files that only a run can name, so the saved plan can't tell if they change",
                step.title, step.file, step.line
            );
            warnings.push(Diagnostic::warning("saved::unchecked_file", message));
        }
        if step
            .variants
            .iter()
            .flat_map(|variant| &variant.tasks)
            .any(|task| task.upload == Some(Upload::Unknown))
        {
            let message = format!(
                "the file that `{}` sends ({}:{}) is decided at run time, so the saved plan can't tell if it changes",
                step.title, step.file, step.line
            );
            let help = "begin its path with a folder beside the plan, as in `files/{{ … }}`, and all of that folder is checked";
            warnings.push(Diagnostic::warning("saved::unchecked_file", message).help(help));
        }
    }
    warnings
}

fn salted(salt: &str, text: &str) -> String {
    hex::encode(&Sha256::new().chain_update(salt).chain_update(text).finalize()[..16])
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Edit {
    Added,
    Removed,
    Changed,
}

impl Edit {
    fn verb(self) -> &'static str {
        match self {
            Self::Added => "was added",
            Self::Removed => "was removed",
            Self::Changed => "has changed",
        }
    }

    fn hosts_verb(self) -> &'static str {
        match self {
            Self::Added => "has gained",
            Self::Removed => "has lost",
            Self::Changed => "has changed the variables or groups of",
        }
    }
}

fn compare<'a>(then: &'a Hashes, now: &'a Hashes) -> impl Iterator<Item = (&'a str, Edit)> {
    let names: BTreeSet<&String> = then.keys().chain(now.keys()).collect();
    names.into_iter().filter_map(|name| match (then.get(name), now.get(name)) {
        (None, _) => Some((name.as_str(), Edit::Added)),
        (_, None) => Some((name.as_str(), Edit::Removed)),
        (then, now) => (then != now).then_some((name.as_str(), Edit::Changed)),
    })
}
