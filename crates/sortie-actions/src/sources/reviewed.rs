//! The local files of a saved plan, as they were when the run checked it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;

use super::exclusions::Exclusions;
use super::listing::{Entry, Listing};

/// It is empty for a plan that was not saved.
#[derive(Default)]
pub struct Reviewed {
    covered: Vec<Covered>,
    /// A link to a file is listed here too, with that file's digest.
    files: BTreeMap<PathBuf, Entry>,
    links: BTreeMap<PathBuf, PathBuf>,
}

/// A set of paths that was listed in full, so that any file which is not listed did not exist.
struct Covered {
    top: PathBuf,
    /// The set holds the paths whose names within `top` begin with this.
    prefix: String,
    exclude: Vec<String>,
}

impl Reviewed {
    pub fn cover(&mut self, top: &Path, prefix: &str, exclude: &[String]) {
        let (top, prefix, exclude) = (top.to_owned(), prefix.to_owned(), exclude.to_vec());
        self.covered.push(Covered { top, prefix, exclude });
    }

    pub fn add_file(&mut self, path: &Path, sha256: &str, executable: bool) {
        let digest = Arc::new(Mutex::new(Some(sha256.to_owned())));
        self.files.insert(path.to_owned(), Entry::File { digest, executable });
    }

    pub fn add_unread(&mut self, path: &Path) {
        self.files.insert(path.to_owned(), Entry::Unread);
    }

    pub fn add_link(&mut self, path: &Path, target: PathBuf) {
        self.links.insert(path.to_owned(), target);
    }

    /// Returns what a file, or a folder with `exclusions`, should hold, if the saved plan covers it.
    pub(super) fn listing(&self, root: &Path, exclusions: Option<&Exclusions>) -> Option<Listing> {
        if let Some(file) = self.files.get(root) {
            return Some(Listing::from([(PathBuf::new(), file.clone())]));
        }
        let patterns = exclusions.map_or(&[][..], |exclusions| &exclusions.patterns);
        self.covered.iter().find(|covered| {
            let Ok(name) = root.strip_prefix(&covered.top) else { return false };
            // A link to a folder was listed as a link, and not looked into.
            let mut between = root.ancestors().take_while(|&path| path != covered.top);
            name.to_string_lossy().starts_with(&covered.prefix)
                && (covered.exclude.is_empty()
                    || (root == covered.top && covered.exclude == patterns))
                && !between.any(|path| self.links.contains_key(path))
        })?;
        let files = under(&self.files, root).map(|(name, file)| (name, file.clone()));
        let links = under(&self.links, root).map(|(name, to)| (name, Entry::Link(to.clone())));
        let is_sent = |name: &Path| {
            let is_excluded = |exclusions: &Exclusions| {
                name.ancestors()
                    .filter(|part| part.file_name().is_some())
                    .any(|part| exclusions.cover(part, part != name))
            };
            // Another step may send a file that is behind one of this folder's links.
            let mut above = name.ancestors().skip(1).filter(|part| part.file_name().is_some());
            name.file_name().is_some()
                && !exclusions.is_some_and(is_excluded)
                && !above.any(|part| self.links.contains_key(&root.join(part)))
        };
        // A folder's links are sent as links, so those come last and win.
        let entries = files.chain(links).filter(|(name, _)| is_sent(name));
        Some(entries.map(|(name, entry)| (name.to_owned(), entry)).collect())
    }
}

fn under<'a, T>(
    all: &'a BTreeMap<PathBuf, T>,
    root: &'a Path,
) -> impl Iterator<Item = (&'a Path, &'a T)> {
    let from_root = all.range(root.to_owned()..);
    from_root.map_while(move |(path, entry)| Some((path.strip_prefix(root).ok()?, entry)))
}
