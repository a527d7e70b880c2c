//! What is at a path on a host.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use sortie_remote::path_word;

use super::changes::Attributes;
use super::is_private_mode;
use crate::actions::answer::{Answer, ask, words};
use crate::event::Failure;
use crate::executor::{Halt, Task};

pub(super) const DIGEST: &str = include_str!("digest.sh");
const LOOK: &str = include_str!("look.sh");

/// The shell functions that look at files.
pub(crate) fn functions() -> String {
    format!("{DIGEST}{LOOK}")
}

/// The line that sets `path` for them.
pub(crate) fn locate(path: &str) -> Result<String, Failure> {
    if path.is_empty() {
        return Err(Failure::action("the path on the host is empty"));
    }
    Ok(format!("locate {}\n", path_word(path)))
}

/// A step's `mode`, `owner` and `group`.
#[derive(Default)]
pub(crate) struct Asked {
    pub mode: Option<u32>,
    owner: Option<String>,
    group: Option<String>,
}

impl Asked {
    pub fn is_empty(&self) -> bool {
        self.mode.is_none() && self.owner.is_none() && self.group.is_none()
    }

    pub fn new(attributes: sortie_actions::arguments::Attributes) -> Result<Self, Halt> {
        let (owner, group) = (attributes.owner, attributes.group);
        for (key, name) in [("owner", &owner), ("group", &group)] {
            if let Some(name) =
                name.as_ref().filter(|name| name.is_empty() || name.starts_with('-'))
            {
                return Err(Failure::action(format!(
                    "`{key}` must be a name or a number, not `{name}`"
                ))
                .into());
            }
        }
        Ok(Self { mode: attributes.mode.map(|mode| mode.0), owner, group })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    File,
    Folder,
    Link,
    Special,
}

impl Kind {
    pub fn noun(self) -> &'static str {
        match self {
            Self::File => "a file",
            Self::Folder => "a folder",
            Self::Link => "a link",
            Self::Special => "a device, a pipe or a socket",
        }
    }

    /// The failure for finding this at `path`.
    pub fn instead_of(self, wanted: Self, path: &Path) -> Failure {
        Failure::action(format!("{} is {}, not {}", path.display(), self.noun(), wanted.noun()))
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Meta {
    pub kind: Kind,
    pub mode: u32,
    pub uid: u32,
    pub gid: u32,
    pub size: u64,
}

impl Meta {
    pub fn is_private(&self) -> bool {
        is_private_mode(self.mode, self.kind == Kind::Folder)
    }

    /// Reads `%f %u %g %s` of `stat`, and gives what follows too.
    pub(super) fn parse(record: &[u8]) -> Option<(Self, &[u8])> {
        let mut fields = record.splitn(5, |&byte| byte == b' ');
        let mut number =
            |radix| u64::from_str_radix(std::str::from_utf8(fields.next()?).ok()?, radix).ok();
        let (mode, uid, gid, size) =
            (number(16)? as u32, number(10)? as u32, number(10)? as u32, number(10)?);
        let kind = match mode & 0o170_000 {
            0o100_000 => Kind::File,
            0o040_000 => Kind::Folder,
            0o120_000 => Kind::Link,
            _ => Kind::Special,
        };
        Some((
            Self { kind, mode: mode & 0o7777, uid, gid, size },
            fields.next().unwrap_or_default(),
        ))
    }
}

/// What `describe` told of one path.
pub(crate) struct Found {
    /// Absolute, and past any link that was followed.
    pub path: PathBuf,
    /// The nearest thing above it that exists.
    pub base: PathBuf,
    pub meta: Option<Meta>,
    /// What the step asks for, with names turned into ids.
    pub asked: Attributes,
    pub answer: Answer,
}

pub(super) fn path_of(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

impl Found {
    /// Runs `calls` of the functions in look.sh.
    pub async fn by(task: &Task, asked: &Asked, calls: &str) -> Result<Self, Halt> {
        let names =
            words([&asked.owner, &asked.group].map(|name| name.as_deref().unwrap_or_default()));
        let answer = ask(task, &format!("{}identify {names}\n{calls}", functions())).await?;
        let path =
            |key| answer.all(key).next().map(path_of).map(Path::to_owned).unwrap_or_default();
        let meta = answer.all("meta").next().and_then(Meta::parse).map(|(meta, _)| meta);
        let asked = Attributes {
            mode: asked.mode,
            uid: answer.number("owner"),
            gid: answer.number("group"),
        };
        Ok(Self { path: path("path"), base: path("base"), meta, asked, answer })
    }

    /// What is there, which must be of this kind; or else nothing, in a place where it can be made.
    pub fn expect(&self, kind: Kind) -> Result<Option<Meta>, Failure> {
        match self.meta {
            Some(meta) if meta.kind != kind => Err(meta.kind.instead_of(kind, &self.path)),
            None if self.answer.has("blocked") => Err(Failure::action(format!(
                "{} can't be made, since {} is not a folder",
                self.path.display(),
                self.base.display()
            ))),
            meta => Ok(meta),
        }
    }

    /// Whether its mode, or that of a folder above it, keeps other users out.
    pub fn is_private(&self) -> bool {
        let is_open =
            |mode| u32::from_str_radix(mode, 8).is_ok_and(|mode| !is_private_mode(mode, true));
        self.meta.as_ref().is_some_and(Meta::is_private)
            || !self.answer.text("above").split('\n').all(is_open)
    }

    /// Whether it is a file of the kernel's, such as a sysctl.
    pub fn is_kernel_file(&self) -> bool {
        self.answer.has("kernel")
    }

    /// Whether it is a kernel setting with this value, which the kernel prints in its own layout.
    pub fn is_set_to(&self, value: &[u8]) -> bool {
        let Some(shown) = self.answer.content.as_deref().filter(|_| self.is_kernel_file()) else {
            return false;
        };
        let (shown, value) = (String::from_utf8_lossy(shown), String::from_utf8_lossy(value));
        // A choice is shown among the others, as in `always [madvise] never`.
        let chosen = format!("[{}]", value.trim());
        shown.split_whitespace().eq(value.split_whitespace())
            || shown.split_whitespace().any(|word| word == chosen)
    }

    pub fn target(&self) -> Option<&Path> {
        self.answer.all("target").next().map(path_of)
    }

    /// A temporary folder, if we may not write in `base`.
    pub(super) fn elsewhere(&self) -> Option<&Path> {
        self.answer.all("closed").next().map(path_of)
    }

    /// Whether a new file of ours can be given to this user and group.
    pub(super) fn can_give(&self, uid: u32, gid: u32) -> bool {
        let is_member =
            || self.answer.text("groups").split(' ').any(|group| group.parse() == Ok(gid));
        self.answer.number("me").is_some_and(|me| me == 0 || (me == uid && is_member()))
    }
}
