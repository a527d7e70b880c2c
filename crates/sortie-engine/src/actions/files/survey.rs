//! Lists both sides of a folder: the controller's by walking it, and the host's in one round trip.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use sortie_actions::Exclusions;

use super::local::{Content, Digests, unreadable};
use super::look::{Meta, path_of};
use super::script::STAGE_PREFIX;
use super::{for_all, is_hashed_in_bulk, word};
use crate::actions::answer::Answer;
use crate::event::Failure;

pub(crate) enum Local {
    Folder { mode: u32 },
    File { content: Content, mode: u32 },
    Link(PathBuf),
}

/// By path within the folder, which puts a folder before what it holds.
pub(crate) type Tree = BTreeMap<PathBuf, Local>;

/// It blocks.
pub(super) fn walk(
    root: &Path,
    exclusions: &Exclusions,
    digests: &Digests,
) -> Result<Tree, Failure> {
    let (mut tree, mut pending) = (Tree::new(), vec![PathBuf::new()]);
    while let Some(folder) = pending.pop() {
        let full = root.join(&folder);
        for entry in fs::read_dir(&full).map_err(unreadable(&full))? {
            let entry = entry.map_err(unreadable(&full))?;
            let (path, name) = (entry.path(), folder.join(entry.file_name()));
            let meta = entry.metadata().map_err(unreadable(&path))?;
            if exclusions.cover(&name, meta.is_dir()) {
                continue;
            }
            let local = if meta.is_dir() {
                pending.push(name.clone());
                Local::Folder { mode: meta.mode() }
            } else if meta.is_symlink() {
                Local::Link(fs::read_link(&path).map_err(unreadable(&path))?)
            } else if meta.is_file() {
                Local::File { content: digests.content(path, &meta), mode: meta.mode() }
            } else {
                let message = format!("{} is not a file, a folder or a link", path.display());
                return Err(Failure::action(message).help("leave it out with `exclude`"));
            };
            tree.insert(name, local);
        }
    }
    Ok(tree)
}

/// What a host has in the folder.
pub(super) struct Survey<'a> {
    pub entries: BTreeMap<&'a Path, Meta>,
    pub digests: HashMap<&'a Path, &'a [u8]>,
    pub targets: HashMap<&'a Path, &'a Path>,
    pub links_to_folders: HashSet<&'a Path>,
}

impl<'a> Survey<'a> {
    /// Calls of look.sh that ask about `tree`, and with `everything` about whatever else is there.
    pub fn calls(tree: &Tree, everything: Option<&Exclusions>) -> String {
        let (mut bulk, mut others, mut maybe_links) = (Vec::new(), Vec::new(), Vec::new());
        let mut calls = "[ -d \"$path\" ] || exit 0\ncd \"$path\"\n".to_owned();
        for (name, local) in tree {
            let name = Path::new(".").join(name);
            match local {
                Local::File { content, .. } if is_hashed_in_bulk(&name, content.size()) => {
                    bulk.push(name);
                    continue;
                }
                Local::File { content, .. } => {
                    calls += &format!("digest_one {} {}\n", content.size(), word(&name))
                }
                Local::Folder { .. } | Local::Link(_) => maybe_links.push(name.clone()),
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
            || name.ancestors().filter_map(|name| self.entries.get(name)).any(Meta::is_private)
    }

    pub fn read(answer: &'a Answer) -> Self {
        let name = |bytes: &'a [u8]| bytes.strip_prefix(b"./").map(path_of);
        let entries = answer.all("entries").flat_map(|list| {
            let mut rest = list;
            std::iter::from_fn(move || {
                let (record, after) = split(rest, b"//\n")?;
                rest = after;
                Some(record)
            })
        });
        let entries =
            entries.filter_map(Meta::parse).filter_map(|(meta, path)| Some((name(path)?, meta)));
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

fn split<'a>(bytes: &'a [u8], separator: &[u8]) -> Option<(&'a [u8], &'a [u8])> {
    let at = bytes.windows(separator.len()).position(|window| window == separator)?;
    Some((&bytes[..at], &bytes[at + separator.len()..]))
}
