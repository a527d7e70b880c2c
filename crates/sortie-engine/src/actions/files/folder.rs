//! Compares a local folder with its copy on a host.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use super::apply::Wanted;
use super::changes::{Attributes, Changes, Payload, Safeguards};
use super::diff::{Comparand, LONGEST_COMPARED, Secrecy, diff};
use super::local::{Content, blocking, cannot_read};
use super::look::{Asked, Found, Kind, Meta, functions, locate};
use super::script::{STAGE_PREFIX, is_backup};
use super::survey::{Local, Survey, Tree};
use super::{Exclusions, SMALL, for_all};
use crate::actions::answer::ask;
use crate::event::Failure;
use crate::executor::{Halt, Task};

/// How many files of a folder get a diff, and how many bytes they may have together.
const MOST_DIFFS: usize = 50;
const MOST_DIFFED_BYTES: u64 = 1 << 20;

pub(crate) struct Folder {
    pub tree: Tree,
    pub mode: u32,
    pub dest: String,
    pub asked: Asked,
    pub safeguards: Safeguards,
    pub exclusions: Exclusions,
    pub delete: bool,
}

impl Wanted for Folder {
    async fn compare(&self, task: &Task) -> Result<Changes, Halt> {
        let Self { tree, exclusions, .. } = self;
        let guard = if self.delete {
            "[ ! \"$path\" -ef / ] || fail '`delete` would empty the whole host'\n"
        } else {
            ""
        };
        let survey = Survey::calls(tree, self.delete.then_some(exclusions));
        let calls = format!("{}follow\ndescribe\n{guard}{survey}", locate(&self.dest)?);
        // A small file's digest is needed whether it differs or not.
        let small = digests_of(tree, |_, content| content.size() <= SMALL);
        let (found, small) = tokio::join!(Found::by(task, &self.asked, &calls), small);
        let (found, mut digests) = (found?, small?);
        let survey = Survey::read(&found.answer);
        digests.extend(
            digests_of(tree, |name, content| {
                content.size() > SMALL && survey.digests.contains_key(name)
            })
            .await?,
        );

        let changes = Changes::at(&found, self.safeguards.clone());
        let mut comparison = Comparison {
            wanted: self,
            found: &found,
            survey: &survey,
            digests,
            kept: HashSet::new(),
            changes,
        };
        comparison.root()?;
        let spared = comparison.spared(tree, exclusions);
        for (name, local) in tree {
            comparison.entry(name, local, &spared)?;
        }
        if self.delete {
            comparison.remove_strays(tree, &spared);
        }
        let mut changes = comparison.changes;
        add_diffs(task, &mut changes, &found, &survey).await?;
        Ok(changes)
    }
}

async fn digests_of(
    tree: &Tree,
    wanted: impl Fn(&Path, &Content) -> bool,
) -> Result<HashMap<PathBuf, String>, Failure> {
    let files = tree.iter().filter_map(|(name, local)| match local {
        Local::File { content, .. } if wanted(name, content) => {
            Some((name.clone(), content.clone()))
        }
        _ => None,
    });
    let files: Vec<_> = files.collect();
    blocking(|| {
        files
            .into_iter()
            .map(|(name, content)| Ok((name, content.digest_now().map_err(cannot_read)?)))
            .collect()
    })
    .await
}

struct Comparison<'a> {
    wanted: &'a Folder,
    found: &'a Found,
    survey: &'a Survey<'a>,
    /// Of the local files.
    digests: HashMap<PathBuf, String>,
    /// The folders that the host has and keeps. What the survey saw under any other name will be gone.
    kept: HashSet<&'a Path>,
    changes: Changes,
}

/// What `delete` must leave on the host.
#[derive(Default)]
struct Spared<'a> {
    whole: HashSet<&'a Path>,
    /// The folders above those.
    holders: HashSet<&'a Path>,
}

impl<'a> Comparison<'a> {
    fn root(&mut self) -> Result<(), Failure> {
        let found = self.found;
        match found.expect(Kind::Folder)? {
            Some(old) => {
                self.kept.insert(Path::new(""));
                self.changes.set_attributes(&found.path, &old, found.asked.without_mode());
            }
            None => self.make_folder(&found.path, self.wanted.mode),
        }
        Ok(())
    }

    fn make_folder(&mut self, path: &Path, local_mode: u32) {
        // Left to mkdir where it can be, so that a set-group-id bit is inherited.
        let mode = Some(local_mode & 0o755 | 0o700).filter(|&mode| mode != 0o755);
        self.changes.make_folder(path, Attributes { mode, ..self.found.asked });
    }

    fn entry(&mut self, name: &'a Path, local: &Local, spared: &Spared<'_>) -> Result<(), Failure> {
        let (found, path) = (self.found, self.found.path.join(name));
        let base = match name.ancestors().skip(1).find(|folder| self.kept.contains(folder)) {
            Some(folder) => found.path.join(folder),
            None => found.base.clone(),
        };
        let old = self
            .survey
            .entries
            .get(name)
            .filter(|_| name.parent().is_some_and(|parent| self.kept.contains(parent)));
        if matches!(local, Local::Folder { .. })
            && old.is_some()
            && !self.wanted.delete
            && self.survey.links_to_folders.contains(name)
        {
            self.kept.insert(name);
            return Ok(());
        }
        let old = self.clear_the_way(name, local, old, spared)?;
        match (local, old) {
            (Local::Folder { mode }, None) => self.make_folder(&path, *mode),
            (Local::Folder { .. }, Some(old)) => {
                self.kept.insert(name);
                self.changes.set_attributes(&path, old, found.asked.without_mode());
            }
            (Local::Link(target), Some(old))
                if self
                    .survey
                    .targets
                    .get(name)
                    .is_some_and(|old| old.as_os_str() == target.as_os_str()) =>
            {
                self.changes.set_attributes(&path, old, found.asked.without_mode());
            }
            (Local::Link(target), old) => {
                self.changes.link((&path, &base), old, target, found.asked)
            }
            (Local::File { content, .. }, Some(old)) if self.is_same(name, content, old)? => {
                self.changes.set_attributes(&path, old, found.asked);
            }
            (Local::File { content, mode }, old) => {
                self.changes.write(
                    found,
                    (&path, &base),
                    old,
                    content.clone(),
                    found.asked,
                    mode & 0o755,
                );
            }
        }
        Ok(())
    }

    /// A file and a link replace each other. Anything else of the wrong kind goes only with `delete`.
    fn clear_the_way(
        &mut self,
        name: &Path,
        local: &Local,
        old: Option<&'a Meta>,
        spared: &Spared<'_>,
    ) -> Result<Option<&'a Meta>, Failure> {
        let (wanted, path) = (local.kind(), self.found.path.join(name));
        let Some(kind) = old.map(|old| old.kind) else { return Ok(None) };
        if kind == wanted
            || matches!((kind, wanted), (Kind::File, Kind::Link) | (Kind::Link, Kind::File))
        {
            return Ok(old);
        }
        if !self.wanted.delete {
            return Err(kind.instead_of(wanted, &path).help("remove it, or add `delete: true`"));
        }
        if spared.whole.contains(name) || spared.holders.contains(name) {
            return Err(kind
                .instead_of(wanted, &path)
                .help("`exclude` keeps it, or something in it, from being removed"));
        }
        self.changes.remove_first(&path, kind);
        Ok(None)
    }

    fn is_same(&self, name: &Path, content: &Content, old: &Meta) -> Result<bool, Failure> {
        if old.kind != Kind::File || old.size != content.size() {
            return Ok(false);
        }
        let unread = || {
            Failure::action(format!(
                "no permission to read {}",
                self.found.path.join(name).display()
            ))
        };
        let theirs = self.survey.digests.get(name).ok_or_else(unread)?;
        Ok(self.digests.get(name).is_some_and(|ours| ours.as_bytes() == *theirs))
    }

    fn spared(&self, tree: &Tree, exclusions: &Exclusions) -> Spared<'a> {
        let mut spared = Spared::default();
        for (&name, meta) in self.survey.entries.iter().filter(|_| self.wanted.delete) {
            let last = name.file_name().unwrap_or_default().to_string_lossy();
            let is_ours = last.starts_with(STAGE_PREFIX)
                || (self.wanted.safeguards.backup && is_backup(&last));
            if (is_ours && !tree.contains_key(name))
                || exclusions.cover(name, meta.kind == Kind::Folder)
            {
                spared.whole.insert(name);
                spared.holders.extend(name.ancestors().skip(1));
            }
        }
        spared
    }

    fn remove_strays(&mut self, tree: &Tree, spared: &Spared<'_>) {
        for (&name, meta) in &self.survey.entries {
            let is_reached = name.parent().is_some_and(|parent| self.kept.contains(parent));
            // A name with `..` can't come from find, and is not to be trusted with `rm`.
            if !is_reached
                || name.file_name().is_none()
                || tree.contains_key(name)
                || spared.whole.contains(name)
            {
                continue;
            }
            if spared.holders.contains(name) {
                self.kept.insert(name);
            } else {
                self.changes.remove(&self.found.path.join(name), meta.kind);
            }
        }
    }
}

impl Local {
    fn kind(&self) -> Kind {
        match self {
            Self::Folder { .. } => Kind::Folder,
            Self::File { .. } => Kind::File,
            Self::Link(_) => Kind::Link,
        }
    }
}

/// Diffs the files that are replaced, at the cost of one more round trip, and then the new ones.
async fn add_diffs(
    task: &Task,
    changes: &mut Changes,
    found: &Found,
    survey: &Survey<'_>,
) -> Result<(), Halt> {
    let (mut chosen, mut room) = (Vec::new(), MOST_DIFFED_BYTES);
    let (replacing, new): (Vec<_>, Vec<_>) =
        changes.writes.iter().partition(|write| write.replaces_file);
    for write in replacing.into_iter().chain(new) {
        let Payload::File(content) = &write.payload else { continue };
        let old =
            write.path.strip_prefix(&changes.root).ok().and_then(|name| survey.entries.get(name));
        let size = content.size().max(old.map_or(0, |old| old.size));
        if size <= LONGEST_COMPARED.min(room) && chosen.len() < MOST_DIFFS {
            room -= size;
            chosen.push((write.path.clone(), write.replaces_file, content.clone()));
        }
    }
    let calls =
        for_all("texts", chosen.iter().filter(|(_, replaces, _)| *replaces).map(|(path, ..)| path));
    let answer = if calls.is_empty() {
        None
    } else {
        Some(ask(task, &format!("{}{calls}", functions())).await?)
    };
    let olds: Vec<_> = answer.iter().flat_map(|answer| answer.all("text")).collect();
    for (index, (path, _, content)) in chosen.iter().enumerate() {
        let name = path.strip_prefix(&changes.root).unwrap_or(path);
        let is_private =
            found.is_private() || survey.is_private(name) || changes.leaves_private(path);
        let (old, new) = (olds.get(index).copied(), &content.bytes().await?);
        let file = Comparand { path, old, new, is_private };
        changes.add_diff(path, diff(task, file, Secrecy::default(), 3));
    }
    Ok(())
}
