//! Sums up what a source held in one hash, by which a resume notices that it has changed.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use sha2::{Digest, Sha256};
use sortie_syntax::Source;

use super::listing::{self, Entry, Listing};
use super::{Exclusions, LocalTree, Sources, differences, file_metadata, single_file, tree};

/// A source, as a task read it.
pub struct SourceVersion {
    pub path: PathBuf,
    pub exclude: Vec<String>,
    pub is_template: bool,
    pub(super) listing: Arc<Listing>,
}

impl Sources {
    /// Returns None if a file that was not hashed on its way to the host can no longer be read.
    pub fn hash_of(&self, version: &SourceVersion) -> Option<String> {
        let mut hasher = Sha256::new();
        for (name, entry) in version.listing.iter() {
            let content = match entry {
                Entry::File { digest, executable } => {
                    let known = digest.lock().clone();
                    let read = || {
                        let path: PathBuf = version.path.join(name).components().collect();
                        let meta = path.metadata().ok()?;
                        self.digests.content(path, &meta).digest().ok()
                    };
                    format!("{} {executable}", known.or_else(read)?)
                }
                Entry::Link(target) => target.display().to_string(),
                Entry::Unread => String::new(),
            };
            hasher.update(format!("{}\0{content}\0", name.display()));
        }
        Some(hex::encode(hasher.finalize()))
    }

    /// Hashes what a step would send now, if the source can be read. `template` is its text, if it is a template.
    pub fn hash_now(
        &self,
        path: PathBuf,
        exclude: Vec<String>,
        template: Option<&Source>,
    ) -> Option<String> {
        let tree = self.read_now(&path, &exclude, template)?;
        let (listing, is_template) = (Arc::new(listing::of(&tree).ok()?), template.is_some());
        self.hash_of(&SourceVersion { path, exclude, is_template, listing })
    }

    /// The sources that the run has itself rewritten since a task last read them, as they were then.
    pub fn rewritten(&self) -> Vec<SourceVersion> {
        let histories = self.histories.lock().clone();
        let versions = histories.into_iter().filter(|_| self.local_work.may_have_written());
        let versions = versions.filter_map(|((path, exclude), history)| {
            let history = history.lock();
            let (listing, is_template) = (history.latest.clone()?, history.is_template);
            let changes =
                differences(&path, &listing, &self.read_now(&path, &exclude, None)?).ok()?;
            let is_own = changes.iter().all(|it| self.local_work.may_explain(&it.path));
            (is_own && !changes.is_empty()).then_some(SourceVersion {
                path,
                exclude,
                is_template,
                listing,
            })
        });
        versions.collect()
    }

    fn read_now(
        &self,
        path: &Path,
        exclude: &[String],
        template: Option<&Source>,
    ) -> Option<LocalTree> {
        if path.is_dir() {
            return tree::walk(path, &Exclusions::new(exclude).ok()?, &self.digests).ok();
        }
        let meta = file_metadata(path).ok()?;
        let text = template.map(|template| template.text().as_bytes().to_vec().into());
        Some(single_file(
            text.unwrap_or_else(|| self.digests.content(path.to_owned(), &meta)),
            meta.mode(),
        ))
    }
}
