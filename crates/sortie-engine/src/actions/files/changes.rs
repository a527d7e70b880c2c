//! What differs between a host's files and what a step wants.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::diff::{Comparand, Diff, LONGEST_COMPARED, Secrecy, diff};
use super::is_private_mode;
use super::local::Content;
use super::look::{Found, Kind, Meta};
use super::validator::Validator;
use crate::event::Failure;
use crate::executor::Task;

/// More changes than this are counted in the summary, and listed in the diff.
const MOST_SUMMARISED: usize = 3;
const MOST_LISTED: usize = 200;

/// `None` leaves one as it is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Attributes {
    pub mode: Option<u32>,
    pub uid: Option<u32>,
    pub gid: Option<u32>,
}

impl Attributes {
    pub fn or_mode(self, mode: u32) -> Self {
        Self { mode: self.mode.or(Some(mode)), ..self }
    }

    pub fn without_mode(self) -> Self {
        Self { mode: None, ..self }
    }

    /// Those that `old` lacks.
    fn beyond(self, old: &Meta) -> Self {
        let (uid, gid) =
            (self.uid.filter(|&uid| uid != old.uid), self.gid.filter(|&gid| gid != old.gid));
        // A change of hands clears the set-id bits.
        let cleared = (uid.is_some() || gid.is_some()) && old.mode & 0o6000 != 0;
        Self { mode: self.mode.filter(|&mode| mode != old.mode || cleared), uid, gid }
    }

    /// As in "mode 0644 → 0600".
    fn describe(self, old: &Meta) -> Vec<String> {
        let mode = self
            .mode
            .filter(|&mode| mode != old.mode)
            .map(|mode| format!("mode {:04o} → {mode:04o}", old.mode));
        let owner = self.uid.map(|uid| format!("owner {} → {uid}", old.uid));
        let group = self.gid.map(|gid| format!("group {} → {gid}", old.gid));
        [mode, owner, group].into_iter().flatten().collect()
    }
}

/// `validate` and `backup`.
#[derive(Clone, Default)]
pub(crate) struct Safeguards {
    pub validate: Option<Validator>,
    pub backup: bool,
}

pub(super) enum Payload {
    File(Content),
    Link(PathBuf),
}

/// A file or a link that is made in a stage, and then moved to `path`.
pub(super) struct Write {
    pub path: PathBuf,
    /// The folder that holds the stage.
    pub base: PathBuf,
    pub payload: Payload,
    pub attributes: Attributes,
    pub replaces_file: bool,
    /// It can't be moved there, or not with its owner, so the old file is overwritten.
    pub in_place: bool,
}

/// One change, for people.
#[derive(Clone, PartialEq, Eq)]
pub(super) struct Note {
    verb: &'static str,
    path: PathBuf,
    details: Vec<String>,
}

impl std::fmt::Display for Note {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} {}", self.verb, self.path.to_string_lossy().replace('\n', "\\n"))?;
        if self.details.is_empty() { Ok(()) } else { write!(f, " ({})", self.details.join(", ")) }
    }
}

/// Changes are made in the order of the first six fields.
#[derive(Default)]
pub(crate) struct Changes {
    /// What stands in the way of something of another kind.
    pub(super) obstacles: Vec<PathBuf>,
    pub(super) folders: Vec<PathBuf>,
    pub(super) attributes: Vec<(PathBuf, Attributes)>,
    pub(super) expected: Option<(PathBuf, Option<String>)>,
    pub(super) writes: Vec<Write>,
    pub(super) removals: Vec<PathBuf>,

    pub(super) root: PathBuf,
    /// What the step itself gives, unlike defaults and what a file keeps.
    pub(super) asked: Attributes,
    pub(super) is_for_kernel: bool,
    pub(super) safeguards: Safeguards,
    pub(super) notes: Vec<Note>,
    diffs: String,
    /// Why some files have no diff.
    withheld: BTreeSet<&'static str>,
}

impl Changes {
    /// None yet, to what was found or to things under it.
    pub fn at(found: &Found, safeguards: Safeguards) -> Self {
        Self {
            root: found.path.clone(),
            asked: found.asked,
            is_for_kernel: found.is_kernel_file(),
            safeguards,
            ..Self::default()
        }
    }

    fn note(&mut self, verb: &'static str, path: &Path, details: Vec<String>) {
        self.notes.push(Note { verb, path: path.to_owned(), details });
    }

    /// Has them wait for a new comparison, unless the file that was found still has `digest`, or is still absent.
    pub fn expect(&mut self, found: &Found, digest: Option<String>) {
        self.expected = Some((found.path.clone(), digest));
    }

    pub fn set_attributes(&mut self, path: &Path, old: &Meta, wanted: Attributes) {
        let differing = wanted.beyond(old);
        if differing != Attributes::default() {
            self.note("change", path, differing.describe(old));
            self.attributes.push((path.to_owned(), differing));
        }
    }

    pub fn make_folder(&mut self, path: &Path, attributes: Attributes) {
        self.note("create", &path.join(""), Vec::new());
        self.folders.push(path.to_owned());
        self.attributes.push((path.to_owned(), attributes));
    }

    /// Makes the folders above what was found, if they are missing.
    pub fn make_parents(&mut self, found: &Found, attributes: Attributes) {
        if let Some(parent) =
            found.path.parent().filter(|&parent| found.meta.is_none() && parent != found.base)
        {
            self.make_folder(parent, attributes);
        }
    }

    pub fn remove(&mut self, path: &Path, kind: Kind) {
        self.note_removal(path, kind);
        self.removals.push(path.to_owned());
    }

    pub(super) fn remove_first(&mut self, path: &Path, kind: Kind) {
        self.note_removal(path, kind);
        self.obstacles.push(path.to_owned());
    }

    fn note_removal(&mut self, path: &Path, kind: Kind) {
        self.note(
            "remove",
            &if kind == Kind::Folder { path.join("") } else { path.to_owned() },
            Vec::new(),
        );
    }

    /// `base` is the nearest folder above `path` that exists.
    pub fn link(
        &mut self,
        (path, base): (&Path, &Path),
        old: Option<&Meta>,
        target: &Path,
        asked: Attributes,
    ) {
        self.note(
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
            attributes: asked.without_mode(),
            replaces_file: false,
            in_place: false,
        });
    }

    /// Writes the file that was found. A new one gets `new_mode`, unless a mode is asked for.
    pub fn write_found(
        &mut self,
        found: &Found,
        content: Content,
        asked: Attributes,
        new_mode: u32,
    ) {
        self.write(
            found,
            (&found.path, &found.base),
            found.meta.as_ref(),
            content,
            asked,
            new_mode,
        );
        if let (Some(old), Some(elsewhere), Some(write)) =
            (&found.meta, found.elsewhere(), self.writes.last_mut())
        {
            if !write.in_place {
                self.attributes.push((write.path.clone(), asked.beyond(old)));
            }
            (write.in_place, write.base) = (true, elsewhere.to_owned());
        }
    }

    /// The same for any path under it, where `old` is a file or a link.
    pub(super) fn write(
        &mut self,
        found: &Found,
        (path, base): (&Path, &Path),
        old: Option<&Meta>,
        content: Content,
        asked: Attributes,
        new_mode: u32,
    ) {
        let mut write = Write {
            path: path.to_owned(),
            base: base.to_owned(),
            payload: Payload::File(content),
            attributes: asked.or_mode(new_mode),
            replaces_file: false,
            in_place: false,
        };
        match old {
            None => self.note("create", path, Vec::new()),
            Some(old) if old.kind != Kind::File => {
                self.note("update", path, vec![format!("was {}", old.kind.noun())])
            }
            Some(old) => {
                let differing = asked.beyond(old);
                self.note("update", path, differing.describe(old));
                let (uid, gid) = (asked.uid.unwrap_or(old.uid), asked.gid.unwrap_or(old.gid));
                let kept_mode =
                    if (uid, gid) == (old.uid, old.gid) { old.mode } else { old.mode & !0o6000 };
                write.attributes =
                    Attributes { uid: Some(uid), gid: Some(gid), ..asked.or_mode(kept_mode) };
                write.replaces_file = true;
                write.in_place = !found.can_give(uid, gid);
                if write.in_place {
                    self.attributes.push((path.to_owned(), differing));
                }
            }
        }
        self.writes.push(write);
    }

    /// The modes that they give.
    fn modes(&self) -> impl Iterator<Item = (&PathBuf, u32)> {
        let written = self.writes.iter().map(|write| (&write.path, write.attributes.mode));
        let others = self.attributes.iter().map(|(path, attributes)| (path, attributes.mode));
        written.chain(others).filter_map(|(path, mode)| Some((path, mode?)))
    }

    /// Whether they give `file`, or a folder above it, a mode that keeps other users out.
    pub(super) fn leaves_private(&self, file: &Path) -> bool {
        (self.modes())
            .any(|(path, mode)| file.starts_with(path) && is_private_mode(mode, path != file))
    }

    /// Notes the modes that a dry run would give, since later steps won't find them on the host.
    pub(super) fn note_withheld(&self, task: &Task) {
        let mut withheld = task.run().files.withheld_modes.lock();
        let paths = withheld.entry(task.execution.hosts.name(task.on)).or_default();
        paths.extend(self.modes().map(|(path, mode)| (path.clone(), mode)));
    }

    /// For a file whose write has been noted.
    pub(super) fn add_diff(&mut self, path: &Path, diff: Diff) {
        match diff {
            Diff::Shown(text) => self.diffs += &text,
            Diff::Counted(counts, reason) => {
                if let Some(note) = self.notes.iter_mut().rfind(|note| note.path == path) {
                    note.details.push(counts.to_string());
                }
                self.withheld.insert(reason);
            }
            Diff::NotText => {}
        }
    }

    /// Adds the diff of the file that was found, if both sides are text of a modest size.
    pub async fn show(
        &mut self,
        task: &Task,
        found: &Found,
        content: &Content,
        secrecy: Secrecy,
    ) -> Result<(), Failure> {
        let old = found.answer.content.as_deref();
        if content.size() <= LONGEST_COMPARED && (old.is_some() || found.meta.is_none()) {
            self.show_lines(task, found, &content.bytes().await?, secrecy, 3);
        }
        Ok(())
    }

    pub(super) fn show_lines(
        &mut self,
        task: &Task,
        found: &Found,
        new: &[u8],
        secrecy: Secrecy,
        context: usize,
    ) {
        let (path, old) = (&found.path, found.answer.content.as_deref());
        let is_private = found.is_private() || self.leaves_private(path);
        self.add_diff(path, diff(task, Comparand { path, old, new, is_private }, secrecy, context));
    }

    pub(super) fn summary(&self) -> String {
        let mut summary = if self.notes.len() <= MOST_SUMMARISED {
            self.notes.iter().map(Note::to_string).collect::<Vec<_>>().join(", ")
        } else {
            let counts = ["create", "update", "change", "remove"].into_iter().filter_map(|verb| {
                let count = self.notes.iter().filter(|note| note.verb == verb).count();
                (count > 0).then(|| format!("{verb} {count}"))
            });
            format!("{} in {}", counts.collect::<Vec<_>>().join(", "), self.root.display())
        };
        summary.extend(self.withheld.iter().map(|reason| format!("; {reason}")));
        summary
    }

    pub(super) fn diff(&self) -> Option<String> {
        let mut text = String::new();
        if self.notes.len() > MOST_SUMMARISED {
            // What is removed matters most to a reviewer.
            let (removals, others): (Vec<_>, Vec<_>) =
                self.notes.iter().partition(|note| note.verb == "remove");
            text.extend(
                removals.iter().chain(&others).take(MOST_LISTED).map(|note| format!("{note}\n")),
            );
            if self.notes.len() > MOST_LISTED {
                text += &format!("and {} more\n", self.notes.len() - MOST_LISTED);
            }
        }
        text += &self.diffs;
        (!text.is_empty()).then_some(text)
    }
}
