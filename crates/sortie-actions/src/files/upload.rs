//! Turns changes into calls of receive.sh, with few processes however many files there are.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use indexmap::IndexSet;
use sortie_syntax::shell::quote;

use super::DIGEST;
use super::changes::{FileChanges, Payload, Write};
use super::permissions::Permissions;
use super::upload_stream::UploadStream;
use crate::shell::{COMMON, for_all, quote_bytes, quote_path};
use crate::sources::FileContent;

const RECEIVE: &str = include_str!("receive.sh");
/// Each file costs a wait for the disk. Past this many, one wait for their whole filesystem is quicker.
const MOST_FLUSHED_SINGLY: usize = 32;
pub(crate) const STAGE_PREFIX: &str = ".sortie-stage-";

/// One try at making some changes.
pub struct UploadScript<'a> {
    changes: &'a FileChanges,
    stage_name: String,
    pub stages: BTreeSet<PathBuf>,
    /// The files and links, in the order in which they are sent.
    staged: Vec<Staged<'a>>,
    /// A backup's name is the file's name followed by this.
    backup_suffix: String,
}

/// How far an upload got, when its script failed.
#[derive(Debug, PartialEq, Eq)]
pub enum UploadFailure {
    /// `validate` rejected the new version of this path, and nothing was changed.
    Rejected(String),
    /// The file is no longer the one that the probe saw, or another edit is under way. It was not written.
    Outdated,
    BeforeCommit,
    /// Some of the changes may have been made.
    AfterCommit,
}

impl UploadFailure {
    /// Reads what receive.sh printed.
    pub fn parse(stdout: &str) -> Self {
        match (stdout.strip_prefix("rejected "), stdout.strip_prefix("committing\n")) {
            (Some(path), _) => Self::Rejected(path.trim_end().to_owned()),
            (_, Some("outdated\n")) => Self::Outdated,
            (_, Some(_)) => Self::AfterCommit,
            (None, None) => Self::BeforeCommit,
        }
    }
}

/// Whether a file can share a call of `sha256sum`, whose implementations print unusual names differently.
pub(crate) fn is_hashed_in_bulk(path: &Path, content: &FileContent) -> bool {
    content.is_small() && path.to_str().is_some_and(|path| !path.contains(['\n', '\r', '\\']))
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

/// Whether `name` is one that [`UploadScript`] gives a backup.
pub(crate) fn is_backup(name: &str) -> bool {
    let mut name = name.chars().rev();
    ".00000000T000000.000Z~".chars().rev().all(|wanted| {
        name.next().is_some_and(|c| c == wanted || (wanted == '0' && c.is_ascii_digit()))
    })
}

impl Staged<'_> {
    fn content(&self) -> Option<&FileContent> {
        match &self.write.payload {
            Payload::File(content) => Some(content),
            Payload::Link(_) => None,
        }
    }

    /// The content, if it comes from the controller.
    fn sent(&self) -> Option<&FileContent> {
        self.content().filter(|content| content.host_command().is_none())
    }

    fn is_bulk(&self) -> bool {
        self.sent().is_some_and(|content| is_hashed_in_bulk(&self.path, content))
    }
}

impl<'a> UploadScript<'a> {
    pub fn new(changes: &'a FileChanges) -> Self {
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
        // Digests are listed in the order of arrival, and the files that are hashed in bulk come last.
        staged.sort_by_key(Staged::is_bulk);
        let backup_suffix = jiff::Timestamp::now().strftime(".%Y%m%dT%H%M%S%.3fZ~").to_string();
        Self { changes, stage_name, stages, staged, backup_suffix }
    }

    /// Starts to read the files that the script receives.
    pub fn input(&self) -> UploadStream {
        UploadStream::start(self.staged.iter().filter_map(Staged::sent).cloned().collect())
    }

    /// Whether the script runs none of the plan's commands, and needs nothing but its input.
    pub fn is_simple(&self) -> bool {
        let is_sent = |staged: &Staged| staged.content().is_none() || staged.sent().is_some();
        self.changes.safeguards.validate.is_none()
            && self.changes.setup.is_empty()
            && self.staged.iter().all(is_sent)
    }

    /// `abandoned` are the stages of tries that were cut, whose scripts may still be waiting for data. If `input` is
    /// given, the script holds the files itself, and reads nothing.
    pub fn text(&self, abandoned: &[PathBuf], input: Option<&[u8]>) -> String {
        let (validation, links) = self.validate_lines();
        let stages = || self.stages.iter().chain(&links);
        let folders: BTreeSet<_> = self.staged.iter().map(|staged| &staged.folder).collect();
        let changes = self.changes;
        [
            format!("{COMMON}{DIGEST}clean() {{\n{}:\n}}\n{RECEIVE}", for_all("rm -rf", stages())),
            for_all("rm -rf", abandoned),
            for_all("stage", stages().chain(folders)),
            self.receive_lines(input),
            if input.is_some() { String::new() } else { self.verify_lines() },
            self.finish_lines(),
            permission_lines(
                self.renamed().map(|staged| (&staged.path, &staged.write.permissions)),
                changes.requested,
            ),
            validation,
            "commit\n".to_owned(),
            self.backup_lines(),
            for_all("rm -rf", &changes.obstacles),
            for_all("mkdir -p", &changes.folders),
            permission_lines(
                changes.permissions.iter().map(|(path, permissions)| (path, permissions)),
                changes.requested,
            ),
            self.expect_lines(),
            self.install_lines(),
            self.sync_lines(),
            for_all("rm -rf", &changes.removals),
            for_all("touch -c", &changes.touched),
        ]
        .concat()
    }

    /// The files and links that are moved into place, and not written over an old file.
    fn renamed(&self) -> impl Iterator<Item = &Staged<'a>> {
        self.staged.iter().filter(|staged| !staged.write.in_place)
    }

    fn receive_lines(&self, mut input: Option<&[u8]>) -> String {
        let mut lines = String::new();
        if let Some(stage) = self.stages.first().filter(|_| !self.changes.setup.is_empty()) {
            let scratch = quote_path(&stage.join("scratch"));
            lines = format!("scratch={scratch}\nmkdir \"$scratch\"\n{}", self.changes.setup);
        }
        for staged in &self.staged {
            lines += &match &staged.write.payload {
                Payload::Link(target) => call("ln -s --", &[target, &staged.path]),
                Payload::File(content) => match (content.host_command(), &mut input) {
                    (Some(command), _) => call(command, &[&staged.path]),
                    (None, Some(input)) => {
                        let bytes = input.split_off(..content.size() as usize).unwrap_or_default();
                        call(&format!("put {}", quote_bytes(bytes)), &[&staged.path])
                    }
                    (None, None) => call(&format!("receive {}", content.size()), &[&staged.path]),
                },
            };
        }
        lines
    }

    /// Input may end early. A script that holds its files needs no such check, since it runs only if it is whole.
    fn verify_lines(&self) -> String {
        let (bulk, single): (Vec<_>, Vec<_>) = self.staged.iter().partition(|it| it.is_bulk());
        let single = single.iter().filter_map(|staged| {
            Some(call(&format!("add_digest {}", staged.sent()?.size()), &[&staged.path]))
        });
        let bulk = for_all("add_digests", bulk.iter().map(|staged| &staged.path));
        single.chain([bulk]).collect::<String>() + "verify\n"
    }

    /// Gives the staged files their times and extended attributes, and writes them to disk.
    fn finish_lines(&self) -> String {
        let mut lines = String::new();
        let mut by_time = BTreeMap::<_, Vec<_>>::new();
        for staged in &self.staged {
            if let Some(time) = staged.content().and_then(|content| content.modified) {
                by_time.entry(time).or_default().push(&staged.path);
            }
        }
        lines.extend(by_time.iter().map(|(time, all)| for_all(&format!("touch -d @{time}"), all)));
        // Files are flushed before they get their modes, which may not allow them to be opened.
        let files = self.renamed().filter(|staged| staged.content().is_some());
        lines += &self.flush(files.map(|staged| staged.path.as_path()).collect());
        let replacing = self.renamed().filter(|staged| staged.write.replaces_file());
        lines.extend(
            replacing.map(|staged| call("copy_xattrs", &[&staged.write.path, &staged.path])),
        );
        lines
    }

    /// `%s` may stand in any kind of quotes, so a path that would need quoting gets a link with a plain name. The
    /// second value is the stage for such links.
    fn validate_lines(&self) -> (String, Option<PathBuf>) {
        let (mut lines, mut links) = (String::new(), None);
        let Some(validator) = &self.changes.safeguards.validate else { return (lines, links) };
        for (index, staged) in
            self.staged.iter().filter(|staged| staged.content().is_some()).enumerate()
        {
            let mut path = staged.path.clone();
            if Path::new(&quote_path(&path)) != path {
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

    fn expect_lines(&self) -> String {
        let Some((path, digest)) = &self.changes.expected else { return String::new() };
        // With twelve digits a marker's name is as long as a stage's, so old ones are removed alike.
        let (digest, id) = (digest.as_deref().unwrap_or_default(), fastrand::u64(..1 << 48));
        format!("expect {} '{digest}' {id:012x}\n", quote_path(path))
    }

    fn backups(&self) -> impl Iterator<Item = (&Staged<'a>, PathBuf)> {
        let replacing = self
            .staged
            .iter()
            .filter(|staged| self.changes.safeguards.backup && staged.write.replaces_file());
        replacing.map(|staged| (staged, with_suffix(&staged.write.path, &self.backup_suffix)))
    }

    /// Returns lines that write `paths` to disk. Each path is on the filesystem of a stage.
    fn flush(&self, paths: Vec<&Path>) -> String {
        match paths.len() {
            0..=MOST_FLUSHED_SINGLY => for_all("flush", paths),
            _ => for_all("flush -f", &self.stages),
        }
    }

    /// Backups are made in the stage and then moved, so that no backup is ever partial or readable by too many users.
    fn backup_lines(&self) -> String {
        let (mut copying, mut moving, mut temporaries) = (String::new(), String::new(), Vec::new());
        for (number, (staged, backup)) in self.backups().enumerate() {
            let temporary = with_suffix(&staged.folder, &format!(".{number}.old"));
            copying += &call("cp -p", &[&staged.write.path, &temporary]);
            moving += &call("mv -f", &[&temporary, &backup]);
            temporaries.push(temporary);
        }
        copying + &self.flush(temporaries.iter().map(PathBuf::as_path).collect()) + &moving
    }

    /// The journal is about to say that the files are in place, so a power cut must not undo that.
    fn sync_lines(&self) -> String {
        let (overwritten, renamed): (Vec<_>, Vec<_>) =
            self.changes.writes.iter().partition(|write| write.in_place);
        let folders = renamed.iter().flat_map(|write| {
            write.path.ancestors().skip(1).take_while(|folder| folder.starts_with(&write.base))
        });
        let folders: Vec<_> = folders.collect::<BTreeSet<_>>().into_iter().collect();
        // A folder that we may write in but not read can't be flushed, and its files are whole anyway.
        let folders = match folders.len() {
            0..=MOST_FLUSHED_SINGLY => for_all("2>/dev/null sync", folders),
            _ => format!("({}) 2>/dev/null\n", self.flush(folders)),
        };
        let folders: String = folders.lines().map(|line| format!("{line} || :\n")).collect();
        for_all("flush", overwritten.iter().map(|write| &write.path)) + &folders
    }

    /// Where the old file goes, if the step is about one file and keeps it.
    pub fn backup(&self) -> Option<PathBuf> {
        self.backups()
            .find(|(staged, _)| staged.write.path == self.changes.root)
            .map(|(_, backup)| backup)
    }

    fn install_lines(&self) -> String {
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
            by_destination.iter().map(|(folder, paths)| {
                for_all(&format!("move_into {}", quote_path(folder)), paths)
            }),
        );
        lines
    }

    /// Replaces staged paths with real ones, since a staged path means nothing to the reader of a message.
    pub fn with_real_paths(&self, message: &str) -> String {
        let folders = self
            .staged
            .iter()
            .map(|staged| (staged.folder.join(""), parent(&staged.write.path).join("")));
        let stages = self.stages.iter().map(|stage| (stage.clone(), parent(stage).join("…")));
        folders.chain(stages).fold(message.to_owned(), |text, (staged, real)| {
            text.replace(&*staged.to_string_lossy(), &real.to_string_lossy())
        })
    }
}

fn call(command: &str, paths: &[&PathBuf]) -> String {
    let words: Vec<_> = paths.iter().map(|path| quote_path(path)).collect();
    format!("{command} {}\n", words.join(" "))
}

/// The owner is set first, since a change of owner clears the set-id bits. Only what was `requested` is confirmed, so
/// that a filesystem without modes or owners still accepts files.
fn permission_lines<'a>(
    wanted: impl Iterator<Item = (&'a PathBuf, &'a Permissions)>,
    requested: Permissions,
) -> String {
    let mut checks = BTreeMap::<_, Vec<_>>::new();
    let (mut owners, mut modes) = (BTreeMap::<_, Vec<_>>::new(), BTreeMap::<_, Vec<_>>::new());
    for (path, &Permissions { mode, uid, gid }) in wanted {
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
        let shared = |given: Option<u32>, requested| given.filter(|_| given == requested);
        let confirmed = [
            shared(uid, requested.uid).map(|uid| format!("confirm owner -user {uid}")),
            shared(gid, requested.gid).map(|gid| format!("confirm group -group {gid}")),
            shared(mode, requested.mode).map(|mode| format!("confirm mode -perm {mode:04o}")),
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
