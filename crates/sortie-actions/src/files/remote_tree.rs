//! Lists a folder of a host in one round trip.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::Path;

use super::path_state::path_of;
use super::stat::{Kind, Stat};
use super::upload::{STAGE_PREFIX, is_hashed_in_bulk};
use crate::error::ActionError;
use crate::probe::Answer;
use crate::shell::{for_all, quote_path};
use crate::sources::{Exclusions, FileContent, LocalEntry, LocalTree};

pub(crate) const TREE_FUNCTIONS: &str = include_str!("remote_tree.sh");

/// What a host has in the folder.
pub(crate) struct RemoteTree<'a> {
    pub entries: BTreeMap<&'a Path, Stat>,
    pub digests: HashMap<&'a Path, &'a [u8]>,
    pub targets: HashMap<&'a Path, &'a Path>,
    pub links_to_folders: HashSet<&'a Path>,
}

impl<'a> RemoteTree<'a> {
    /// Returns shell code that lists the paths of `tree`. With `everything`, it also lists all else that is there.
    pub fn calls(tree: &LocalTree, everything: Option<&Exclusions>) -> String {
        let (mut bulk, mut others, mut maybe_links) = (Vec::new(), Vec::new(), Vec::new());
        let mut calls = format!("[ -d \"$path\" ] || exit 0\ncd \"$path\"\n{TREE_FUNCTIONS}");
        for (name, local) in tree {
            let name = Path::new(".").join(name);
            match local {
                LocalEntry::File { content, .. } if is_hashed_in_bulk(&name, content) => {
                    bulk.push(name);
                    continue;
                }
                LocalEntry::File { content, .. } => {
                    calls += &format!("digest_one {} {}\n", content.size(), quote_path(&name))
                }
                LocalEntry::Folder { .. } | LocalEntry::Link(_) => maybe_links.push(name.clone()),
            }
            others.push(name);
        }
        calls += &for_all("links", maybe_links);
        match everything {
            Some(exclusions) => {
                format!(
                    "{calls}list_all -name '{STAGE_PREFIX}*'{}\n{}",
                    exclusions.pruned,
                    for_all("digest_all", bulk)
                )
            }
            None => {
                format!("{calls}{}{}", for_all("list", others), for_all("list_and_digest", bulk))
            }
        }
    }

    /// Whether the mode of `name`, or of a folder above it, keeps other users out.
    pub fn is_private(&self, name: &Path) -> bool {
        // Nothing is known of the folder that a link leads to.
        name.ancestors().skip(1).any(|folder| self.links_to_folders.contains(folder))
            || name.ancestors().filter_map(|name| self.entries.get(name)).any(Stat::is_private)
    }

    /// Turns what `list_source` reported into a tree to copy from. `command` says how the host gets each file.
    pub fn to_source(
        &self,
        exclusions: &Exclusions,
        command: impl Fn(&Path) -> String,
    ) -> Result<LocalTree, ActionError> {
        let mut tree = LocalTree::new();
        for (&name, &Stat { kind, mode, size, .. }) in &self.entries {
            let above = name.parent().filter(|parent| parent.file_name().is_some());
            if exclusions.cover(name, kind == Kind::Folder)
                || above.is_some_and(|it| !tree.contains_key(it))
            {
                continue;
            }
            let entry = match (kind, self.digests.get(name), self.targets.get(name)) {
                (Kind::Folder, ..) => LocalEntry::Folder { mode },
                (Kind::Link, _, Some(target)) => LocalEntry::Link(target.to_path_buf()),
                (Kind::File, Some(digest), _) => {
                    let digest = String::from_utf8_lossy(digest);
                    LocalEntry::File {
                        content: FileContent::on_host(command(name), size, &digest),
                        mode,
                    }
                }
                _ => {
                    let name = name.display();
                    return Err(ActionError::new(format!(
                        "{name} is not a readable file, a folder or a link"
                    )));
                }
            };
            tree.insert(name.to_owned(), entry);
        }
        Ok(tree)
    }

    pub fn read(answer: &'a Answer) -> Self {
        let name = |bytes: &'a [u8]| bytes.strip_prefix(b"./").map(path_of);
        let entries = listed(answer).filter_map(|(stat, path)| Some((name(path)?, stat)));
        let digests = answer
            .all("digests")
            .flat_map(|list| list.split(|&byte| byte == b'\n'))
            .chain(answer.all("digest_of"));
        let digests = digests
            .filter_map(|line| split(line, b"  "))
            .filter_map(|(digest, path)| Some((name(path)?, digest)));
        let links = answer.all("link").filter_map(|record| split(record, b"//"));
        Self {
            entries: entries.collect(),
            digests: digests.collect(),
            targets: links
                .filter_map(|(path, target)| Some((name(path)?, path_of(target))))
                .collect(),
            links_to_folders: answer.all("leads_to_folder").filter_map(name).collect(),
        }
    }
}

/// Reads the `entries` records. Each entry's second half is what its format has after the size.
pub(crate) fn listed(answer: &Answer) -> impl Iterator<Item = (Stat, &[u8])> {
    let entries = answer.all("entries").flat_map(|mut rest| {
        std::iter::from_fn(move || {
            let (record, after) = split(rest, b"//\n")?;
            rest = after;
            Some(record)
        })
    });
    entries.filter_map(Stat::parse)
}

fn split<'a>(bytes: &'a [u8], separator: &[u8]) -> Option<(&'a [u8], &'a [u8])> {
    let at = bytes.windows(separator.len()).position(|window| window == separator)?;
    Some((&bytes[..at], &bytes[at + separator.len()..]))
}
