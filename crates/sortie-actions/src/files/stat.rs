//! What `stat` prints about a path on a host.

use std::path::Path;

use crate::error::ActionError;
use crate::privacy::is_private_mode;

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

    /// The error for a `path` that is of this kind, and should be of another.
    pub fn instead_of(self, wanted: Self, path: &Path) -> ActionError {
        ActionError::new(format!("{} is {}, not {}", path.display(), self.noun(), wanted.noun()))
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Stat {
    pub kind: Kind,
    pub mode: u32,
    pub uid: u32,
    pub gid: u32,
    pub size: u64,
}

impl Stat {
    pub fn is_private(&self) -> bool {
        is_private_mode(self.mode, self.kind == Kind::Folder)
    }

    /// Reads `%f %u %g %s` of `stat`, and also returns the rest of the record.
    pub fn parse(record: &[u8]) -> Option<(Self, &[u8])> {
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
