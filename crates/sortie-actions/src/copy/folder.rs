//! Compares a folder with its copy on a host. `unpack` uses this too.

use std::collections::HashSet;
use std::path::Path;

use super::destination::Destination;
use crate::action::{Change, StateAction};
use crate::context::CompareContext;
use crate::error::ActionError;
use crate::files::{
    DiffInput, FileChanges, Kind, PathState, Payload, Permissions, RemoteTree, STAGE_PREFIX, Stat,
    TREE_FUNCTIONS, Write, diff, is_backup, probe_path,
};
use crate::probe::{Answer, Probe};
use crate::shell::for_all;
use crate::sources::{Exclusions, FileContent, LONGEST_COMPARED, LocalEntry, LocalTree};

/// How many files of a folder get a diff, and how many bytes they may have together.
const MOST_DIFFS: usize = 50;
const MOST_DIFFED_BYTES: u64 = 1 << 20;

pub(crate) struct CopyFolder {
    pub tree: LocalTree,
    /// The mode of the local folder.
    pub mode: u32,
    pub dest: Destination,
    /// Shell code that sets `path`.
    pub locate: String,
    pub exclusions: Exclusions,
    pub delete: bool,
    pub archive: Option<Archive>,
}

/// What differs if the folder comes out of an archive. Its files get no diffs.
pub(crate) struct Archive {
    /// No link on the host is followed out of the destination.
    pub is_confined: bool,
    /// Shell code that unpacks it into `$scratch`, if it is on the host.
    pub unpack: String,
}

impl StateAction for CopyFolder {
    fn probe(&self) -> Option<Probe> {
        let guard = if self.delete {
            "[ ! \"$path\" -ef / ] || fail '`delete` would empty the whole host'\n"
        } else if self.archive.as_ref().is_some_and(|archive| archive.is_confined) {
            "inside=$(cd -P \"$path\" 2>/dev/null && pwd) || :\ninside=${inside%/}/\n"
        } else {
            ""
        };
        let list = RemoteTree::calls(&self.tree, self.delete.then_some(&self.exclusions));
        let calls = format!("{}follow\ndescribe\n{guard}{list}", self.locate);
        Some(probe_path(&self.dest.attributes, &calls))
    }

    fn compare(
        &self,
        answer: &Answer,
        context: &CompareContext,
    ) -> Result<Option<Change>, ActionError> {
        let Self { tree, dest, .. } = self;
        let (host, remote) = (PathState::new(answer, &dest.attributes), RemoteTree::read(answer));
        let mut comparison = Comparison {
            action: self,
            host: &host,
            remote: &remote,
            kept: HashSet::new(),
            protected: Protected::of(self, &remote),
            changes: FileChanges::at(&host, dest.safeguards.clone()),
        };
        comparison.root()?;
        for (name, local) in tree {
            comparison.entry(name, local)?;
        }
        if self.delete {
            comparison.remove_extras();
        }
        let mut changes = comparison.changes;
        match &self.archive {
            Some(archive) => changes.setup.clone_from(&archive.unpack),
            None => add_diffs(context, &mut changes, &host, &remote)?,
        }
        Ok(Change::of_files(changes))
    }

    /// Reads the files that are to be replaced, for their diffs.
    fn follow_up(&self, change: &Change) -> Option<Probe> {
        let (Change::Files(changes), None) = (change, &self.archive) else { return None };
        let replacing = writes_to_diff(changes).filter(|(write, _)| write.replaces_file());
        let calls = for_all("texts", replacing.map(|(write, _)| &write.path));
        (!calls.is_empty()).then(|| Probe::new(format!("{TREE_FUNCTIONS}{calls}")))
    }
}

struct Comparison<'a> {
    action: &'a CopyFolder,
    host: &'a PathState<'a>,
    remote: &'a RemoteTree<'a>,
    /// The folders that the host has and keeps. Whatever the probe listed under any other name will be gone.
    kept: HashSet<&'a Path>,
    protected: Protected<'a>,
    changes: FileChanges,
}

/// What `delete` must leave on the host.
#[derive(Default)]
struct Protected<'a> {
    paths: HashSet<&'a Path>,
    /// The folders above those paths.
    ancestors: HashSet<&'a Path>,
}

impl<'a> Protected<'a> {
    fn of(action: &CopyFolder, remote: &RemoteTree<'a>) -> Self {
        let mut protected = Self::default();
        for (&name, stat) in remote.entries.iter().filter(|_| action.delete) {
            let last = name.file_name().unwrap_or_default().to_string_lossy();
            let is_ours = last.starts_with(STAGE_PREFIX)
                || (action.dest.safeguards.backup && is_backup(&last));
            if (is_ours && !action.tree.contains_key(name))
                || action.exclusions.cover(name, stat.kind == Kind::Folder)
            {
                protected.paths.insert(name);
                protected.ancestors.extend(name.ancestors().skip(1));
            }
        }
        protected
    }
}

impl<'a> Comparison<'a> {
    fn root(&mut self) -> Result<(), ActionError> {
        let host = self.host;
        match host.expect(Kind::Folder)? {
            Some(old) => {
                self.kept.insert(Path::new(""));
                self.changes.set_permissions(&host.path, &old, host.requested.without_mode());
            }
            None => self.make_folder(&host.path, self.action.mode),
        }
        Ok(())
    }

    fn make_folder(&mut self, path: &Path, local_mode: u32) {
        // The usual mode is left to mkdir, so that a set-group-id bit is inherited.
        let mode = Some(local_mode & 0o755 | 0o700).filter(|&mode| mode != 0o755);
        self.changes.make_folder(path, Permissions { mode, ..self.host.requested });
    }

    fn entry(&mut self, name: &'a Path, local: &LocalEntry) -> Result<(), ActionError> {
        let (host, path) = (self.host, self.host.path.join(name));
        let base = match name.ancestors().skip(1).find(|folder| self.kept.contains(folder)) {
            Some(folder) => host.path.join(folder),
            None => host.base.clone(),
        };
        let old = self
            .remote
            .entries
            .get(name)
            .filter(|_| name.parent().is_some_and(|parent| self.kept.contains(parent)));
        if matches!(local, LocalEntry::Folder { .. })
            && old.is_some()
            && !self.action.delete
            && self.remote.links_to_folders.contains(name)
        {
            self.kept.insert(name);
            return Ok(());
        }
        let old = self.remove_if_other_kind(name, local, old)?;
        match (local, old) {
            (LocalEntry::Folder { mode }, None) => self.make_folder(&path, *mode),
            (LocalEntry::Folder { .. }, Some(old)) => {
                self.kept.insert(name);
                self.changes.set_permissions(&path, old, host.requested.without_mode());
            }
            (LocalEntry::Link(target), Some(old))
                if self
                    .remote
                    .targets
                    .get(name)
                    .is_some_and(|old| old.as_os_str() == target.as_os_str()) =>
            {
                self.changes.set_permissions(&path, old, host.requested.without_mode());
            }
            (LocalEntry::Link(target), old) => {
                self.changes.link((&path, &base), old, target, host.requested)
            }
            (LocalEntry::File { content, mode }, Some(old))
                if !self.action.dest.overwrite || self.is_same(name, content, old)? =>
            {
                self.changes.set_permissions(&path, old, self.wanted_of_file(Some(old), *mode));
            }
            (LocalEntry::File { content, mode }, old) => {
                let wanted = self.wanted_of_file(old, *mode);
                self.changes.write(
                    host,
                    (&path, &base),
                    old,
                    content.clone(),
                    wanted,
                    mode & 0o755,
                );
            }
        }
        Ok(())
    }

    /// A file that is there keeps its mode, unless the step names one or an archive has made the file executable.
    fn wanted_of_file(&self, old: Option<&Stat>, source_mode: u32) -> Permissions {
        let wanted = self.host.wanted(Kind::File, old, source_mode & 0o755);
        let is_program = self.action.archive.is_some() && source_mode & 0o100 != 0;
        match old.filter(|old| is_program && old.kind == Kind::File && old.mode & 0o100 == 0) {
            Some(old) => wanted.or_mode(old.mode | (old.mode >> 2 & source_mode & 0o111)),
            None => wanted,
        }
    }

    /// Returns `old` unless it has to be removed first. A file and a link replace each other. Anything else of the
    /// wrong kind is removed only with `delete`.
    fn remove_if_other_kind(
        &mut self,
        name: &Path,
        local: &LocalEntry,
        old: Option<&'a Stat>,
    ) -> Result<Option<&'a Stat>, ActionError> {
        let (wanted, path) = (kind_of(local), self.host.path.join(name));
        let Some(kind) = old.map(|old| old.kind) else { return Ok(None) };
        if kind == wanted
            || matches!((kind, wanted), (Kind::File, Kind::Link) | (Kind::Link, Kind::File))
        {
            return Ok(old);
        }
        if self.action.archive.is_some() {
            let help = "remove it; a link that leads out of `dest` is followed only with `outside_links: true`";
            return Err(kind.instead_of(wanted, &path).help(help));
        }
        if !self.action.delete {
            return Err(kind.instead_of(wanted, &path).help("remove it, or add `delete: true`"));
        }
        if self.protected.paths.contains(name) || self.protected.ancestors.contains(name) {
            return Err(kind
                .instead_of(wanted, &path)
                .help("`exclude` keeps it, or something in it, from being removed"));
        }
        self.changes.remove_first(&path, kind);
        Ok(None)
    }

    fn is_same(&self, name: &Path, content: &FileContent, old: &Stat) -> Result<bool, ActionError> {
        if old.kind != Kind::File || old.size != content.size() {
            return Ok(false);
        }
        let unread = || {
            ActionError::new(format!(
                "no permission to read {}",
                self.host.path.join(name).display()
            ))
        };
        let theirs = self.remote.digests.get(name).ok_or_else(unread)?;
        Ok(content.digest()?.as_bytes() == *theirs)
    }

    fn remove_extras(&mut self) {
        for (&name, stat) in &self.remote.entries {
            let is_reached = name.parent().is_some_and(|parent| self.kept.contains(parent));
            // find never prints a name that ends in `..`, so such a name must not reach `rm`.
            if !is_reached
                || name.file_name().is_none()
                || self.action.tree.contains_key(name)
                || self.protected.paths.contains(name)
            {
                continue;
            }
            if self.protected.ancestors.contains(name) {
                self.kept.insert(name);
            } else {
                self.changes.remove(&self.host.path.join(name), stat.kind);
            }
        }
    }
}

fn kind_of(local: &LocalEntry) -> Kind {
    match local {
        LocalEntry::Folder { .. } => Kind::Folder,
        LocalEntry::File { .. } => Kind::File,
        LocalEntry::Link(_) => Kind::Link,
    }
}

/// Chooses the files that get a diff: first the ones that are replaced, and then the new ones.
fn writes_to_diff(changes: &FileChanges) -> impl Iterator<Item = (&Write, &FileContent)> {
    let (replacing, new): (Vec<_>, Vec<_>) =
        changes.writes.iter().partition(|write| write.replaces_file());
    let mut bytes_left = MOST_DIFFED_BYTES;
    let fitting = replacing.into_iter().chain(new).filter_map(move |write| {
        let Payload::File(content) = &write.payload else { return None };
        let size = content.size().max(write.old_size.unwrap_or(0));
        (content.is_comparable() && size <= LONGEST_COMPARED.min(bytes_left)).then(|| {
            bytes_left -= size;
            (write, content)
        })
    });
    fitting.take(MOST_DIFFS)
}

fn add_diffs(
    context: &CompareContext,
    changes: &mut FileChanges,
    host: &PathState,
    remote: &RemoteTree<'_>,
) -> Result<(), ActionError> {
    let (mut old_texts, mut diffs) = (host.answer.all("text"), Vec::new());
    for (write, content) in writes_to_diff(changes) {
        let (path, old) = (&write.path, old_texts.next());
        if write.replaces_file() && old.is_none() {
            // The follow-up probe has yet to bring the old texts.
            return Ok(());
        }
        let name = path.strip_prefix(&changes.root).unwrap_or(path);
        let is_private =
            host.is_private() || remote.is_private(name) || changes.leaves_private(path);
        let file = DiffInput {
            path,
            old,
            new: &content.bytes()?,
            is_private,
            is_secret: content.is_secret,
        };
        diffs.push((path.clone(), diff(context, file, 3)));
    }
    diffs.into_iter().for_each(|(path, diff)| changes.add_diff(&path, diff));
    Ok(())
}
