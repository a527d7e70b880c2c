//! The local files that steps send. All hosts get the same bytes, or the step fails.
//!
//! Nothing is copied aside. A source is listed for each host, and compared with two earlier lists:
//! the one that this step sent to its other hosts, and the latest that the run has seen, which only
//! a step on the controller may change. A saved plan supplies the first of the latter.

mod local_work;

use std::collections::HashMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use sortie_actions::{Entry, Exclusions, Listing, Reviewed};
use sortie_plan::read_template;
use sortie_syntax::{Diagnostic, Text};

pub(crate) use local_work::LocalWork;

use super::SMALL;
use super::checkout::refuse_placeholders;
use super::local::{Content, Digests, blocking, cannot_read, unreadable};
use super::survey::{Local, Tree, walk};
use crate::event::Failure;
use crate::executor::{Run, Task};

const RESTORE: &str = "start a new run, or restore the file before you resume, since a resume \
                       sends the remaining hosts whatever it holds then";

/// A path and its `exclude` patterns.
type SourceKey = (PathBuf, Vec<String>);

#[derive(Default)]
pub(super) struct Sources {
    reviewed: Reviewed,
    local_work: local_work::Periods,
    histories: Mutex<HashMap<SourceKey, Arc<Mutex<History>>>>,
}

impl Sources {
    pub fn new(reviewed: Reviewed) -> Self {
        Self { reviewed, ..Self::default() }
    }
}

#[derive(Default)]
struct History {
    latest: Option<Arc<Listing>>,
    /// By a step's key and the indexes of its items.
    sent: HashMap<(Arc<str>, Vec<u32>), Sent>,
}

struct Sent {
    listing: Arc<Listing>,
    /// The one host that has had it, which may yet make it anew in another attempt.
    only_to: Option<Arc<str>>,
}

/// One task's use of a source.
struct Reading {
    run: Arc<Run>,
    step: (Arc<str>, Vec<u32>),
    host: Arc<str>,
    root: PathBuf,
}

pub(crate) async fn source_folder(
    task: &Task,
    path: &Path,
    exclusions: &Exclusions,
) -> Result<Tree, Failure> {
    let (reading, exclusions, digests) =
        (Reading::new(task, path), exclusions.clone(), Digests::of(task));
    blocking(move || {
        let tree = walk(&reading.root, &exclusions, &digests)?;
        reading.check(&tree, Some(&exclusions)).map(|()| tree)
    })
    .await
}

pub(crate) async fn source_file(task: &Task, path: &Path) -> Result<Content, Failure> {
    let (reading, digests) = (Reading::new(task, path), Digests::of(task));
    blocking(move || {
        let meta = reading.metadata()?;
        let content = digests.content(reading.root.clone(), &meta);
        reading.check_file(content.clone(), meta.mode()).map(|()| content)
    })
    .await
}

/// `compiled` is the template as it was when the run began, if the plan could read it then.
pub(crate) async fn source_template(
    task: &Task,
    path: &Path,
    compiled: Option<&Text>,
) -> Result<Text, Failure> {
    let (reading, compiled) = (Reading::new(task, path), compiled.cloned());
    blocking(move || {
        let (path, mode) = (&reading.root, reading.metadata()?.mode());
        let template = match compiled {
            Some(compiled) if !reading.sources().local_work.has_written(path) => compiled,
            _ => parse(path)?,
        };
        reading.check_file(template.source().as_bytes().to_vec().into(), mode).map(|()| template)
    })
    .await
}

fn parse(path: &Path) -> Result<Text, Diagnostic> {
    let unparsed =
        || Diagnostic::error("template::syntax", format!("{} is not a template", path.display()));
    Text::file(read_template(path)?)
        .map_err(|errors| errors.into_iter().next().unwrap_or_else(unparsed))
}

impl Reading {
    fn new(task: &Task, root: &Path) -> Self {
        Self {
            run: task.run().clone(),
            step: (task.execution.key(task.place.step), task.place.items.clone()),
            host: task.execution.hosts.name(task.place.host),
            root: root.to_owned(),
        }
    }

    fn sources(&self) -> &Sources {
        &self.run.files.sources
    }

    fn metadata(&self) -> Result<std::fs::Metadata, Failure> {
        match self.root.metadata().map_err(unreadable(&self.root))? {
            meta if meta.is_file() => Ok(meta),
            _ => Err(Failure::action(format!("{} is not a file", self.root.display()))),
        }
    }

    fn check_file(&self, content: Content, mode: u32) -> Result<(), Failure> {
        self.check(&Tree::from([(PathBuf::new(), Local::File { content, mode })]), None)
    }

    /// `exclusions` are those of a folder. It blocks.
    fn check(&self, tree: &Tree, exclusions: Option<&Exclusions>) -> Result<(), Failure> {
        let patterns = exclusions.map(|exclusions| exclusions.patterns.clone()).unwrap_or_default();
        let sources = self.sources();
        let history =
            sources.histories.lock().entry((self.root.clone(), patterns)).or_default().clone();
        let mut history = history.lock();

        let others =
            history.sent.get(&self.step).filter(|sent| sent.only_to.as_ref() != Some(&self.host));
        if let Some(sent) = others
            && let Some(changed) = self.differences(&sent.listing, tree)?.first()
        {
            let message = format!("{changed} since this step sent it to another host");
            let help =
                format!("{RESTORE}; a file that is made for each host needs a path of its own");
            return Err(Failure::action(message).help(help));
        }
        let only_to = others.is_none().then(|| self.host.clone());

        let listing = match &history.latest {
            Some(latest) => match &self.differences(latest, tree)?[..] {
                [] => latest.clone(),
                changes => self.accept(tree, changes, "this run first read it")?,
            },
            None => {
                let reviewed = sources.reviewed.listing(&self.root, exclusions);
                let changes = reviewed.map(|reviewed| self.differences(&reviewed, tree));
                self.accept(tree, &changes.transpose()?.unwrap_or_default(), "the plan was saved")?
            }
        };
        history.latest = Some(listing.clone());
        history.sent.insert(self.step.clone(), Sent { listing, only_to });
        Ok(())
    }

    /// Lists a version of the source that is new to the run, if the run itself made the `changes`.
    fn accept(
        &self,
        tree: &Tree,
        changes: &[Change],
        since: &str,
    ) -> Result<Arc<Listing>, Failure> {
        let local_work = &self.sources().local_work;
        if let Some(changed) = changes.iter().find(|change| !local_work.may_explain(&change.path)) {
            return Err(Failure::action(format!("{changed} since {since}"))
                .help(format!("no step of this run did that; {RESTORE}")));
        }
        refuse_placeholders(&self.root, tree)?;
        let mut listing = Listing::new();
        for (name, local) in tree {
            let entry = match local {
                Local::Folder { .. } => continue,
                Local::Link(target) => Entry::Link(target.clone()),
                Local::File { content, mode } => {
                    // A large file is hashed while it travels, which fills in the same slot.
                    if content.size() <= SMALL {
                        content.digest_now().map_err(cannot_read)?;
                    }
                    Entry::File { digest: content.digest.clone(), executable: mode & 0o100 != 0 }
                }
            };
            listing.insert(name.clone(), entry);
        }
        Ok(Arc::new(listing))
    }

    fn differences(&self, listing: &Listing, tree: &Tree) -> Result<Vec<Change>, Failure> {
        let change = |name, how| Change { path: self.root.join(name).components().collect(), how };
        let mut changes = Vec::new();
        for (name, local) in tree {
            match listing.get(name) {
                None if matches!(local, Local::Folder { .. }) => {}
                None => changes.push(change(name, "was added")),
                Some(entry) if is_same(entry, local)? => {}
                Some(_) => changes.push(change(name, "has changed")),
            }
        }
        let removed = listing.keys().filter(|&name| !tree.contains_key(name));
        changes.extend(removed.map(|name| change(name, "was removed")));
        Ok(changes)
    }
}

fn is_same(entry: &Entry, local: &Local) -> Result<bool, Failure> {
    Ok(match (entry, local) {
        (Entry::Unread, _) => true,
        (Entry::Link(then), Local::Link(now)) => then == now,
        (Entry::File { digest, executable }, Local::File { content, mode }) => {
            let has_digest = || {
                let now = content.digest_now().map_err(cannot_read)?;
                Ok::<_, Failure>(*digest.lock() == Some(now))
            };
            // A file that has not been touched has the same slot.
            *executable == (mode & 0o100 != 0)
                && (Arc::ptr_eq(digest, &content.digest) || has_digest()?)
        }
        _ => false,
    })
}

struct Change {
    path: PathBuf,
    how: &'static str,
}

impl std::fmt::Display for Change {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} {}", self.path.display(), self.how)
    }
}
