//! Turns changes into calls of receive.sh, with few processes however many files there are.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use indexmap::IndexSet;
use sortie_syntax::shell::quote;

use super::changes::{Attributes, Changes, Payload, Write};
use super::local::Content;
use super::look::DIGEST;
use super::{for_all, is_hashed_in_bulk, word};
use crate::actions::answer::COMMON;

const RECEIVE: &str = include_str!("receive.sh");
/// Each file costs a wait for the disk. Past this many, one wait for their whole filesystem is quicker.
const MOST_FLUSHED_SINGLY: usize = 32;
pub(super) const STAGE_PREFIX: &str = ".sortie-stage-";

/// One try at making some changes.
pub(super) struct Script<'a> {
    changes: &'a Changes,
    stage_name: String,
    pub stages: BTreeSet<PathBuf>,
    /// In the order in which they are sent.
    staged: Vec<Staged<'a>>,
    /// What a backup's name has after the file's.
    backup_suffix: String,
    /// What is to be its input.
    pub contents: Vec<Content>,
}

/// Each destination has a numbered folder in the stage, so that one `mv` fills it.
struct Staged<'a> {
    write: &'a Write,
    folder: PathBuf,
    path: PathBuf,
}

fn parent(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

fn with_suffix(path: &Path, suffix: &str) -> PathBuf {
    let mut path = path.as_os_str().to_owned();
    path.push(suffix);
    path.into()
}

/// Whether `name` is one that [`Script`] gives a backup.
pub(super) fn is_backup(name: &str) -> bool {
    let mut name = name.chars().rev();
    ".00000000T000000.000Z~".chars().rev().all(|wanted| {
        name.next().is_some_and(|c| c == wanted || (wanted == '0' && c.is_ascii_digit()))
    })
}

impl Staged<'_> {
    fn content(&self) -> Option<&Content> {
        match &self.write.payload {
            Payload::File(content) => Some(content),
            Payload::Link(_) => None,
        }
    }

    fn is_bulk(&self) -> bool {
        self.content().is_some_and(|content| is_hashed_in_bulk(&self.path, content.size()))
    }
}

impl<'a> Script<'a> {
    pub fn new(changes: &'a Changes) -> Self {
        let stage_name = format!("{STAGE_PREFIX}{:016x}", fastrand::u64(..));
        let (mut stages, mut destinations, mut staged) =
            (BTreeSet::new(), IndexSet::new(), Vec::new());
        for write in &changes.writes {
            let stage = write.base.join(&stage_name);
            let folder = stage.join(destinations.insert_full(parent(&write.path)).0.to_string());
            staged.push(Staged {
                write,
                path: folder.join(write.path.file_name().unwrap_or_default()),
                folder,
            });
            stages.insert(stage);
        }
        // Digests are listed in the order of arrival, and those taken in bulk come last.
        staged.sort_by_key(Staged::is_bulk);
        let contents = staged.iter().filter_map(Staged::content).cloned().collect();
        let backup_suffix = jiff::Timestamp::now().strftime(".%Y%m%dT%H%M%S%.3fZ~").to_string();
        Self { changes, stage_name, stages, staged, backup_suffix, contents }
    }

    /// `abandoned` are the stages of tries that were cut, whose scripts may still be waiting for data.
    pub fn text(&self, abandoned: &[PathBuf]) -> String {
        let (validation, links) = self.validation();
        let stages = || self.stages.iter().chain(&links);
        let changes = self.changes;
        let renamed = self.staged.iter().filter(|staged| !staged.write.in_place);
        [
            format!("{COMMON}{DIGEST}clean() {{\n{}:\n}}\n{RECEIVE}", for_all("rm -rf", stages())),
            for_all("rm -rf", abandoned),
            for_all("stage", stages()),
            for_all(
                "mkdir",
                self.staged.iter().map(|staged| &staged.folder).collect::<BTreeSet<_>>(),
            ),
            self.reception(),
            attributes(
                renamed.map(|staged| (staged.path.as_path(), staged.write.attributes)),
                changes.asked,
            ),
            validation,
            "commit\n".to_owned(),
            self.backing_up(),
            for_all("rm -rf", &changes.obstacles),
            for_all("mkdir -p", &changes.folders),
            attributes(
                changes.attributes.iter().map(|(path, attributes)| (path.as_path(), *attributes)),
                changes.asked,
            ),
            self.expectation(),
            self.placement(),
            self.settling(),
            for_all("rm -rf", &changes.removals),
        ]
        .concat()
    }

    fn reception(&self) -> String {
        let mut lines = String::new();
        for staged in &self.staged {
            lines += &match &staged.write.payload {
                Payload::Link(target) => call("ln -s --", &[target, &staged.path]),
                Payload::File(content) => {
                    call(&format!("take {}", content.size()), &[&staged.path])
                }
            };
        }
        lines.extend(self.staged.iter().filter(|staged| !staged.is_bulk()).filter_map(|staged| {
            Some(call(&format!("add_digest {}", staged.content()?.size()), &[&staged.path]))
        }));
        lines += &for_all(
            "add_digests",
            self.staged.iter().filter(|staged| staged.is_bulk()).map(|staged| &staged.path),
        );
        lines += "verify\n";
        // Before they get their modes, with which we may be unable to open them.
        let renamed = self.staged.iter().filter(|staged| !staged.write.in_place);
        let files = renamed.filter(|staged| staged.content().is_some());
        lines += &self.flush(files.map(|staged| staged.path.as_path()).collect());
        let heirs = self
            .staged
            .iter()
            .filter(|staged| staged.write.replaces_file && !staged.write.in_place);
        lines.extend(heirs.map(|staged| call("inherit", &[&staged.write.path, &staged.path])));
        lines
    }

    /// `%s` may stand in any kind of quotes, so a path that would need quoting gets a link with a plain name.
    /// Also gives the stage for such links.
    fn validation(&self) -> (String, Option<PathBuf>) {
        let (mut lines, mut links) = (String::new(), None);
        let Some(validator) = &self.changes.safeguards.validate else { return (lines, links) };
        for (index, staged) in
            self.staged.iter().filter(|staged| staged.content().is_some()).enumerate()
        {
            let mut path = staged.path.clone();
            if Path::new(&word(&path)) != path {
                let stage =
                    links.insert(Path::new("/tmp").join(format!("{}-links", self.stage_name)));
                path = stage.join(index.to_string());
                lines += &call("ln -s", &[&staged.path, &path]);
            }
            let script = quote(&validator.script_for(&path.to_string_lossy()));
            lines += &call(&format!("validate {script}"), &[&staged.write.path]);
        }
        (lines, links)
    }

    fn expectation(&self) -> String {
        let Some((path, digest)) = &self.changes.expected else { return String::new() };
        format!("expect {} '{}'\n", word(path), digest.as_deref().unwrap_or_default())
    }

    fn backups(&self) -> impl Iterator<Item = (&Staged<'a>, PathBuf)> {
        let replacing = self
            .staged
            .iter()
            .filter(|staged| self.changes.safeguards.backup && staged.write.replaces_file);
        replacing.map(|staged| (staged, with_suffix(&staged.write.path, &self.backup_suffix)))
    }

    /// Has `paths` written to disk. Each is on the filesystem of a stage.
    fn flush(&self, paths: Vec<&Path>) -> String {
        match paths.len() {
            0..=MOST_FLUSHED_SINGLY => for_all("flush", paths),
            _ => for_all("flush -f", &self.stages),
        }
    }

    /// Backups go by way of the stage, so that none is ever partial or too open.
    fn backing_up(&self) -> String {
        let (mut copying, mut moving, mut spares) = (String::new(), String::new(), Vec::new());
        for (number, (staged, backup)) in self.backups().enumerate() {
            let spare = with_suffix(&staged.folder, &format!(".{number}.old"));
            copying += &call("cp -p", &[&staged.write.path, &spare]);
            moving += &call("mv -f", &[&spare, &backup]);
            spares.push(spare);
        }
        copying + &self.flush(spares.iter().map(PathBuf::as_path).collect()) + &moving
    }

    /// The journal is about to say that the files are in place, so a power cut must not undo that.
    fn settling(&self) -> String {
        let (overwritten, renamed): (Vec<_>, Vec<_>) =
            self.changes.writes.iter().partition(|write| write.in_place);
        let folders = renamed.iter().flat_map(|write| {
            write.path.ancestors().skip(1).take_while(|folder| folder.starts_with(&write.base))
        });
        let folders = self.flush(folders.collect::<BTreeSet<_>>().into_iter().collect());
        // A folder that we may write in but not read can't be flushed, and its files are whole anyway.
        let folders = folders.lines().next().map(|_| format!("({folders}) 2>/dev/null || :\n"));
        for_all("flush", overwritten.iter().map(|write| &write.path)) + &folders.unwrap_or_default()
    }

    /// Where the old file goes, if the step is about one file and keeps it.
    pub fn backup(&self) -> Option<PathBuf> {
        self.backups()
            .find(|(staged, _)| staged.write.path == self.changes.root)
            .map(|(_, backup)| backup)
    }

    fn placement(&self) -> String {
        let mut lines = String::new();
        let mut by_destination = BTreeMap::<_, Vec<_>>::new();
        for staged in &self.staged {
            if staged.write.in_place {
                lines += &call("overwrite", &[&staged.path, &staged.write.path]);
            } else {
                by_destination.entry(parent(&staged.write.path)).or_default().push(&staged.path);
            }
        }
        lines.extend(
            by_destination
                .iter()
                .map(|(folder, paths)| for_all(&format!("place {}", word(folder)), paths)),
        );
        lines
    }

    /// Puts real paths in place of staged ones, which mean nothing to whoever reads a complaint.
    pub fn unstage(&self, complaint: &str) -> String {
        let folders = self
            .staged
            .iter()
            .map(|staged| (staged.folder.join(""), parent(&staged.write.path).join("")));
        let stages = self.stages.iter().map(|stage| (stage.clone(), parent(stage).join("…")));
        folders.chain(stages).fold(complaint.to_owned(), |text, (staged, real)| {
            text.replace(&*staged.to_string_lossy(), &real.to_string_lossy())
        })
    }
}

fn call(command: &str, paths: &[&PathBuf]) -> String {
    let words: Vec<_> = paths.iter().map(|path| word(path)).collect();
    format!("{command} {}\n", words.join(" "))
}

/// The owner comes first, since a change of owner clears the set-id bits.
/// Only what was `asked` is confirmed, so that a filesystem without modes or owners still takes files.
fn attributes<'a>(
    wanted: impl Iterator<Item = (&'a Path, Attributes)>,
    asked: Attributes,
) -> String {
    let mut checks = BTreeMap::<_, Vec<_>>::new();
    let (mut owners, mut modes) = (BTreeMap::<_, Vec<_>>::new(), BTreeMap::<_, Vec<_>>::new());
    for (path, Attributes { mode, uid, gid }) in wanted {
        let owner = [uid.map(|uid| uid.to_string()), gid.map(|gid| format!(":{gid}"))]
            .into_iter()
            .flatten()
            .collect::<String>();
        if !owner.is_empty() {
            owners.entry(format!("chown -h {owner}")).or_default().push(path);
        }
        if let Some(mode) = mode {
            // With fewer than five digits, GNU's chmod leaves a folder's set-id bits on.
            modes.entry(format!("chmod {mode:05o}")).or_default().push(path);
        }
        let shared = |given: Option<u32>, asked| given.filter(|_| given == asked);
        let confirmed = [
            shared(uid, asked.uid).map(|uid| format!("confirm owner -user {uid}")),
            shared(gid, asked.gid).map(|gid| format!("confirm group -group {gid}")),
            shared(mode, asked.mode).map(|mode| format!("confirm mode -perm {mode:04o}")),
        ];
        for check in confirmed.into_iter().flatten() {
            checks.entry(check).or_default().push(path);
        }
    }
    owners
        .iter()
        .chain(&modes)
        .chain(&checks)
        .map(|(command, paths)| for_all(command, paths))
        .collect()
}
