//! The local files that steps send. All hosts get the same bytes, or the step fails.
//!
//! No source is copied. It is listed for each host, and compared with two earlier listings. One is what this step sent
//! to its other hosts. The other is the latest that the run has seen, which only a step on the controller may change;
//! with a saved plan, it starts as the saved listing.

mod archives;
mod checkout;
mod content;
mod exclusions;
mod listing;
mod local_work;
mod reviewed;
mod tree;
mod version;

use std::collections::HashMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use sortie_syntax::template::read_template;
use sortie_syntax::vault::Vault;
use sortie_syntax::{Diagnostic, Source, Text};

pub(crate) use content::{FileContent, LONGEST_COMPARED, unreadable};
pub use exclusions::Exclusions;
pub use local_work::LocalWork;
pub use reviewed::Reviewed;
pub(crate) use tree::{LocalEntry, LocalTree};
pub use version::SourceVersion;

use crate::error::ActionError;
use checkout::refuse_placeholders;
use content::Digests;
use listing::Listing;

const RESTORE: &str = "start a new run, or restore the file before you resume";

/// A path and its `exclude` patterns.
type SourceKey = (PathBuf, Vec<String>);

/// What one run knows of its local files.
#[derive(Default)]
pub struct Sources {
    reviewed: Reviewed,
    digests: Digests,
    archives: archives::Archives,
    local_work: Arc<local_work::Periods>,
    histories: Mutex<HashMap<SourceKey, Arc<Mutex<History>>>>,
    /// What each task has read, until the engine takes it.
    unreported: Mutex<HashMap<TaskKey, Vec<SourceVersion>>>,
}

/// A step's key, the indexes of its items, and a host.
type TaskKey = ((Arc<str>, Vec<u32>), Arc<str>);

impl Sources {
    pub fn new(reviewed: Reviewed) -> Self {
        Self { reviewed, ..Self::default() }
    }

    /// Notes that a task works on the controller, until the result is dropped.
    /// With `was_sent`, its command was sent ahead, and so began as soon as the previous task ended.
    pub fn begin_local_work(&self, may_write: bool, was_sent: bool) -> LocalWork {
        LocalWork::begin(&self.local_work, may_write, was_sent)
    }
}

#[derive(Default)]
struct History {
    latest: Option<Arc<Listing>>,
    is_template: bool,
    /// What each step sent. The keys are a step's key and the indexes of its items.
    sent: HashMap<(Arc<str>, Vec<u32>), Sent>,
}

struct Sent {
    listing: Arc<Listing>,
    /// Set while only one host has received the source. Another attempt on that host may send a new version.
    only_to: Option<Arc<str>>,
}

/// Reads local files for one task.
pub struct SourceReader {
    pub sources: Arc<Sources>,
    /// The step's key, and the indexes of the loops around the task.
    pub step: (Arc<str>, Vec<u32>),
    pub host: Arc<str>,
    /// The task's turn has not come. Nothing is noted as sent, and folders are refused, as too costly for a guess.
    pub is_early: bool,
}

impl SourceReader {
    pub(crate) fn folder(
        &self,
        path: &Path,
        exclusions: &Exclusions,
    ) -> Result<LocalTree, ActionError> {
        if self.is_early {
            return Err(ActionError::new("a folder is read only in its step's turn"));
        }
        let tree = tree::walk(path, exclusions, &self.sources.digests)?;
        self.check(path, &tree, Some(exclusions), false).map(|()| tree)
    }

    pub fn bytes(&self, path: &Path) -> Result<Vec<u8>, ActionError> {
        self.file(path)?.0.bytes()
    }

    /// Returns the file's content and its mode.
    pub(crate) fn file(&self, path: &Path) -> Result<(FileContent, u32), ActionError> {
        let meta = file_metadata(path)?;
        let content = self.sources.digests.content(path.to_owned(), &meta);
        self.check(path, &single_file(content.clone(), meta.mode()), None, false)?;
        Ok((content, meta.mode()))
    }

    /// Returns the template and its file's mode.
    /// `parsed` is the template as it was when the run began, if the plan could read it then.
    pub(crate) fn template(
        &self,
        path: &Path,
        parsed: Option<Text>,
        compile: impl FnOnce(Arc<Source>) -> Result<Text, Diagnostic>,
    ) -> Result<(Text, u32), ActionError> {
        file_metadata(path)?;
        let is_rewritten = |path: &Path| self.sources.local_work.has_written(path);
        let is_current = |it: &Text| {
            !is_rewritten(path) && !it.included().iter().any(|(path, _)| is_rewritten(path))
        };
        let (template, source) = match parsed.filter(is_current) {
            Some(parsed) => (parsed.clone(), parsed.span().source.clone()),
            None => {
                read_template(path).and_then(|source| Ok((compile(source.clone())?, source)))?
            }
        };
        Ok((template, self.rendered(path, &source)?))
    }

    /// Notes that the task renders or looks up `source`, which is the text at `path`. Returns the file's mode.
    pub(crate) fn rendered(&self, path: &Path, source: &Source) -> Result<u32, ActionError> {
        let (mode, content) =
            (file_metadata(path)?.mode(), source.text().as_bytes().to_vec().into());
        self.check(path, &single_file(content, mode), None, true).map(|()| mode)
    }

    /// Replaces content that is encrypted with Ansible Vault by its plain form.
    pub(crate) fn decrypt(
        &self,
        content: &mut FileContent,
        vault: &Vault,
    ) -> Result<(), ActionError> {
        self.sources.digests.decrypt(content, vault)
    }

    /// Returns what a file holds, if it exists. No step sends this file, so it may change freely.
    pub(crate) fn output(&self, path: &Path) -> Option<FileContent> {
        Some(self.sources.digests.content(path.to_owned(), &file_metadata(path).ok()?))
    }

    /// Returns what the task has read since the last call.
    pub fn take_versions(&self) -> Vec<SourceVersion> {
        self.sources
            .unreported
            .lock()
            .remove(&(self.step.clone(), self.host.clone()))
            .unwrap_or_default()
    }

    /// Fails if the source has changed in a way that the run must not accept. Only a folder has `exclusions`.
    fn check(
        &self,
        root: &Path,
        tree: &LocalTree,
        exclusions: Option<&Exclusions>,
        is_template: bool,
    ) -> Result<(), ActionError> {
        if self.is_early {
            return Ok(());
        }
        let patterns = exclusions.map(|exclusions| exclusions.patterns.clone()).unwrap_or_default();
        let sources = &self.sources;
        let history = sources
            .histories
            .lock()
            .entry((root.to_owned(), patterns.clone()))
            .or_default()
            .clone();
        let mut history = history.lock();

        let others =
            history.sent.get(&self.step).filter(|sent| sent.only_to.as_ref() != Some(&self.host));
        if let Some(sent) = others
            && let Some(changed) = differences(root, &sent.listing, tree)?.first()
        {
            let message = format!("{changed} since this step sent it to another host");
            let help =
                format!("{RESTORE}; a file that is made for each host needs a path of its own");
            return Err(ActionError::new(message).help(help));
        }
        let only_to = others.is_none().then(|| self.host.clone());

        let listing = match &history.latest {
            Some(latest) => match &differences(root, latest, tree)?[..] {
                [] => latest.clone(),
                changes => self.accept(root, tree, changes, "this run first read it")?,
            },
            None => {
                let reviewed = sources.reviewed.listing(root, exclusions);
                let changes = reviewed.map(|reviewed| differences(root, &reviewed, tree));
                let changes = changes.transpose()?.unwrap_or_default();
                self.accept(root, tree, &changes, "the plan was saved")?
            }
        };
        (history.latest, history.is_template) = (Some(listing.clone()), is_template);
        let (path, exclude) = (root.to_owned(), patterns);
        let version = SourceVersion { path, exclude, is_template, listing: listing.clone() };
        let mut unreported = sources.unreported.lock();
        let versions = unreported.entry((self.step.clone(), self.host.clone())).or_default();
        versions.retain(|earlier| earlier.path != version.path);
        versions.push(version);
        history.sent.insert(self.step.clone(), Sent { listing, only_to });
        Ok(())
    }

    /// Lists a version of the source that is new to the run, if the run itself made the `changes`.
    fn accept(
        &self,
        root: &Path,
        tree: &LocalTree,
        changes: &[Difference],
        since: &str,
    ) -> Result<Arc<Listing>, ActionError> {
        let local_work = &self.sources.local_work;
        if let Some(changed) = changes.iter().find(|change| !local_work.may_explain(&change.path)) {
            return Err(ActionError::new(format!("{changed} since {since}"))
                .help(format!("no step of this run did that; {RESTORE}")));
        }
        refuse_placeholders(root, tree)?;
        listing::of(tree).map(Arc::new)
    }
}

fn single_file(content: FileContent, mode: u32) -> LocalTree {
    LocalTree::from([(PathBuf::new(), LocalEntry::File { content, mode })])
}

fn file_metadata(path: &Path) -> Result<std::fs::Metadata, ActionError> {
    match path.metadata().map_err(unreadable(path))? {
        meta if meta.is_file() => Ok(meta),
        _ => Err(ActionError::new(format!("{} is not a file", path.display()))),
    }
}

fn differences(
    root: &Path,
    listing: &Listing,
    tree: &LocalTree,
) -> Result<Vec<Difference>, ActionError> {
    let change = |name, how| Difference { path: root.join(name).components().collect(), how };
    let mut changes = Vec::new();
    for (name, local) in tree {
        match listing.get(name) {
            None if matches!(local, LocalEntry::Folder { .. }) => {}
            None => changes.push(change(name, "was added")),
            Some(entry) if entry.matches(local)? => {}
            Some(_) => changes.push(change(name, "has changed")),
        }
    }
    let removed = listing.keys().filter(|&name| !tree.contains_key(name));
    changes.extend(removed.map(|name| change(name, "was removed")));
    Ok(changes)
}

struct Difference {
    path: PathBuf,
    how: &'static str,
}

impl std::fmt::Display for Difference {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} {}", self.path.display(), self.how)
    }
}
