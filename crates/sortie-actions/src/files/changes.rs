//! What differs between a host's files and what a step wants.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::diff::{Diff, DiffInput, diff};
use super::path_state::{PathState, check_attributes};
use super::permissions::Permissions;
use super::stat::{Kind, Stat};
use super::validator::Validator;
use crate::arguments::Writing;
use crate::context::CompareContext;
use crate::error::ActionError;
use crate::privacy::is_private_mode;
use crate::sources::FileContent;

/// More changes than this are counted in the summary, and listed in the diff.
const MOST_SUMMARISED: usize = 3;
const MOST_LISTED: usize = 200;

/// The step's `validate` and `backup`.
#[derive(Clone, Default)]
pub(crate) struct Safeguards {
    pub validate: Option<Validator>,
    pub backup: bool,
}

impl Safeguards {
    /// Also checks the attributes.
    pub fn of(writing: &Writing) -> Result<Self, ActionError> {
        check_attributes(&writing.attributes)?;
        let validate = writing.validate.as_ref().map(Validator::new).transpose()?;
        Ok(Self { validate, backup: writing.backup })
    }
}

pub(crate) enum Payload {
    File(FileContent),
    Link(PathBuf),
}

/// A file or a link that is made in a stage (a private temporary folder), and then moved to `path`.
pub(crate) struct Write {
    pub path: PathBuf,
    /// The folder that holds the stage.
    pub base: PathBuf,
    pub payload: Payload,
    pub permissions: Permissions,
    /// The size of the file that it replaces, if it replaces one.
    pub old_size: Option<u64>,
    /// The old file is overwritten, since a new file can't be moved there or can't be given its owner.
    pub in_place: bool,
}

impl Write {
    pub fn replaces_file(&self) -> bool {
        self.old_size.is_some()
    }
}

/// One change, as it is shown to people.
#[derive(Clone, PartialEq, Eq)]
struct Description {
    verb: &'static str,
    path: PathBuf,
    details: Vec<String>,
}

impl std::fmt::Display for Description {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} {}", self.verb, self.path.to_string_lossy().replace('\n', "\\n"))?;
        if self.details.is_empty() { Ok(()) } else { write!(f, " ({})", self.details.join(", ")) }
    }
}

/// Changes are made in the order of the first seven fields.
#[derive(Default)]
pub struct FileChanges {
    /// Paths that are removed first, since something of another kind takes their place.
    pub(super) obstacles: Vec<PathBuf>,
    pub(super) folders: Vec<PathBuf>,
    pub(super) permissions: Vec<(PathBuf, Permissions)>,
    pub(super) expected: Option<(PathBuf, Option<String>)>,
    pub(crate) writes: Vec<Write>,
    pub(super) removals: Vec<PathBuf>,
    pub(super) touched: Option<PathBuf>,

    pub root: PathBuf,
    /// The permissions that the step itself names, without defaults or what a file keeps.
    pub(super) requested: Permissions,
    pub(super) safeguards: Safeguards,
    /// Shell code that the host's own contents need first. It may use the empty folder `$scratch`.
    pub(crate) setup: String,
    descriptions: Vec<Description>,
    diffs: String,
    /// Why some files have no diff.
    reasons_not_shown: BTreeSet<&'static str>,
}

impl FileChanges {
    /// Starts an empty list of changes to the probed path, or to paths under it.
    pub(crate) fn at(host: &PathState, safeguards: Safeguards) -> Self {
        Self { root: host.path.clone(), requested: host.requested, safeguards, ..Self::default() }
    }

    fn describe(&mut self, verb: &'static str, path: &Path, details: Vec<String>) {
        self.descriptions.push(Description { verb, path: path.to_owned(), details });
    }

    /// Makes the upload stop unless the probed file still has `digest`. `None` means that it must still be absent.
    pub(crate) fn expect(&mut self, host: &PathState, digest: Option<String>) {
        self.expected = Some((host.path.clone(), digest));
    }

    pub(crate) fn set_permissions(&mut self, path: &Path, old: &Stat, wanted: Permissions) {
        let differing = wanted.missing_from(old);
        if differing != Permissions::default() {
            self.describe("change", path, differing.describe(old));
            self.permissions.push((path.to_owned(), differing));
        }
    }

    pub(crate) fn make_folder(&mut self, path: &Path, permissions: Permissions) {
        self.describe("create", &path.join(""), Vec::new());
        self.folders.push(path.to_owned());
        self.permissions.push((path.to_owned(), permissions));
    }

    /// Makes the folders above the probed path, if they are missing.
    pub(crate) fn make_parents(&mut self, host: &PathState, permissions: Permissions) {
        if let Some(parent) =
            host.path.parent().filter(|&parent| host.stat.is_none() && parent != host.base)
        {
            self.make_folder(parent, permissions);
        }
    }

    pub(crate) fn remove(&mut self, path: &Path, kind: Kind) {
        self.describe_removal(path, kind);
        self.removals.push(path.to_owned());
    }

    pub(crate) fn touch(&mut self, path: &Path) {
        self.describe("touch", path, Vec::new());
        self.touched = Some(path.to_owned());
    }

    pub(crate) fn remove_first(&mut self, path: &Path, kind: Kind) {
        self.describe_removal(path, kind);
        self.obstacles.push(path.to_owned());
    }

    fn describe_removal(&mut self, path: &Path, kind: Kind) {
        self.describe(
            "remove",
            &if kind == Kind::Folder { path.join("") } else { path.to_owned() },
            Vec::new(),
        );
    }

    /// `base` is the nearest folder above `path` that exists.
    pub(crate) fn link(
        &mut self,
        (path, base): (&Path, &Path),
        old: Option<&Stat>,
        target: &Path,
        requested: Permissions,
    ) {
        self.describe(
            if old.is_some() { "update" } else { "create" },
            path,
            vec![format!("a link to {}", target.display())],
        );
        let (path, base, payload) =
            (path.to_owned(), base.to_owned(), Payload::Link(target.to_owned()));
        self.writes.push(Write {
            path,
            base,
            payload,
            permissions: requested.without_mode(),
            old_size: None,
            in_place: false,
        });
    }

    /// Writes the probed file. A new file gets `new_mode`, unless a mode is requested.
    pub(crate) fn write_probed(
        &mut self,
        host: &PathState,
        content: FileContent,
        requested: Permissions,
        new_mode: u32,
    ) {
        self.write(
            host,
            (&host.path, &host.base),
            host.stat.as_ref(),
            content,
            requested,
            new_mode,
        );
        if let (Some(old), Some(temporary), Some(write)) =
            (&host.stat, host.temporary_folder(), self.writes.last_mut())
        {
            if !write.in_place {
                self.permissions.push((write.path.clone(), requested.missing_from(old)));
            }
            (write.in_place, write.base) = (true, temporary.to_owned());
        }
    }

    /// Writes a file at or under the probed path. `old` is the file or link that is there now.
    pub(crate) fn write(
        &mut self,
        host: &PathState,
        (path, base): (&Path, &Path),
        old: Option<&Stat>,
        content: FileContent,
        requested: Permissions,
        new_mode: u32,
    ) {
        let mut write = Write {
            path: path.to_owned(),
            base: base.to_owned(),
            payload: Payload::File(content),
            permissions: requested.or_mode(new_mode),
            old_size: None,
            in_place: false,
        };
        match old {
            None => self.describe("create", path, Vec::new()),
            Some(old) if old.kind != Kind::File => {
                self.describe("update", path, vec![format!("was {}", old.kind.noun())])
            }
            Some(old) => {
                let differing = requested.missing_from(old);
                self.describe("update", path, differing.describe(old));
                let (uid, gid) =
                    (requested.uid.unwrap_or(old.uid), requested.gid.unwrap_or(old.gid));
                let kept_mode =
                    if (uid, gid) == (old.uid, old.gid) { old.mode } else { old.mode & !0o6000 };
                write.permissions =
                    Permissions { uid: Some(uid), gid: Some(gid), ..requested.or_mode(kept_mode) };
                write.old_size = Some(old.size);
                write.in_place = !host.can_chown(uid, gid);
                if write.in_place {
                    self.permissions.push((path.to_owned(), differing));
                }
            }
        }
        self.writes.push(write);
    }

    /// The modes that these changes set.
    pub fn modes(&self) -> impl Iterator<Item = (&PathBuf, u32)> {
        let written = self.writes.iter().map(|write| (&write.path, write.permissions.mode));
        let others = self.permissions.iter().map(|(path, permissions)| (path, permissions.mode));
        written.chain(others).filter_map(|(path, mode)| Some((path, mode?)))
    }

    /// Whether these changes give `file`, or a folder above it, a mode that keeps other users out.
    pub(crate) fn leaves_private(&self, file: &Path) -> bool {
        (self.modes())
            .any(|(path, mode)| file.starts_with(path) && is_private_mode(mode, path != file))
    }

    /// The file's write must already be among the changes.
    pub(crate) fn add_diff(&mut self, path: &Path, diff: Diff) {
        match diff {
            Diff::Shown(text) => self.diffs += &text,
            Diff::Counted(counts, reason) => {
                if let Some(description) =
                    self.descriptions.iter_mut().rfind(|description| description.path == path)
                {
                    description.details.push(counts.to_string());
                }
                self.reasons_not_shown.insert(reason);
            }
            Diff::NotText => {}
        }
    }

    /// Adds the diff of the probed file, if both versions are text and small enough.
    pub(crate) fn show(
        &mut self,
        context: &CompareContext,
        host: &PathState,
        content: &FileContent,
        is_secret: bool,
    ) -> Result<(), ActionError> {
        let old = host.answer.content.as_deref();
        if content.is_comparable() && (old.is_some() || host.stat.is_none()) {
            self.show_lines(context, host, &content.bytes()?, is_secret, 3);
        }
        Ok(())
    }

    /// `radius` is how many unchanged lines are shown around a change.
    pub(crate) fn show_lines(
        &mut self,
        context: &CompareContext,
        host: &PathState,
        new: &[u8],
        is_secret: bool,
        radius: usize,
    ) {
        let (path, old) = (&host.path, host.answer.content.as_deref());
        let is_private = host.is_private() || self.leaves_private(path);
        let file = DiffInput { path, old, new, is_private, is_secret };
        self.add_diff(path, diff(context, file, radius));
    }

    /// What judges the new files, as a message names it.
    pub fn validator(&self) -> &'static str {
        self.safeguards.validate.as_ref().map_or("", |validator| validator.name)
    }

    pub fn is_empty(&self) -> bool {
        self.descriptions.is_empty()
    }

    /// Whether two comparisons found the same things to do.
    pub fn is_same_as(&self, other: &Self) -> bool {
        self.descriptions == other.descriptions
    }

    pub fn summary(&self) -> String {
        let mut summary = if self.descriptions.len() <= MOST_SUMMARISED {
            self.descriptions.iter().map(Description::to_string).collect::<Vec<_>>().join(", ")
        } else {
            let counts = ["create", "update", "change", "remove"].into_iter().filter_map(|verb| {
                let count =
                    self.descriptions.iter().filter(|description| description.verb == verb).count();
                (count > 0).then(|| format!("{verb} {count}"))
            });
            format!("{} in {}", counts.collect::<Vec<_>>().join(", "), self.root.display())
        };
        summary.extend(self.reasons_not_shown.iter().map(|reason| format!("; {reason}")));
        summary
    }

    pub fn diff(&self) -> Option<String> {
        let mut text = String::new();
        if self.descriptions.len() > MOST_SUMMARISED {
            // What is removed matters most to a reviewer.
            let (removals, others): (Vec<_>, Vec<_>) =
                self.descriptions.iter().partition(|description| description.verb == "remove");
            text.extend(
                removals
                    .iter()
                    .chain(&others)
                    .take(MOST_LISTED)
                    .map(|description| format!("{description}\n")),
            );
            if self.descriptions.len() > MOST_LISTED {
                text += &format!("and {} more\n", self.descriptions.len() - MOST_LISTED);
            }
        }
        text += &self.diffs;
        (!text.is_empty()).then_some(text)
    }
}
