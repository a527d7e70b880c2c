//! What `stat` and `find` tell about a path.

use serde_json::{Value as Json, json};

use super::stat::{Kind, Stat};

/// For `stat -c`. A name may hold spaces, as `domain users` does, but no colon.
pub(crate) const ENTRY_FORMAT: &str = "%f %u %g %s %Y:%U:%G:%n//";

pub(crate) struct Entry {
    pub stat: Stat,
    /// In seconds since 1970.
    pub modified: i64,
    owner: String,
    group: String,
    pub name: String,
}

impl Entry {
    /// Reads one of the entries that [`listed`](super::listed) gives for [`ENTRY_FORMAT`].
    pub fn parse((stat, rest): (Stat, &[u8])) -> Option<Self> {
        let rest = String::from_utf8_lossy(rest);
        let mut fields = rest.splitn(4, ':');
        let modified = fields.next()?.parse().ok()?;
        let [owner, group] = [stat.uid, stat.gid].map(|id| match fields.next() {
            None | Some("UNKNOWN") => id.to_string(),
            Some(name) => name.to_owned(),
        });
        Some(Self { stat, modified, owner, group, name: fields.next()?.to_owned() })
    }

    /// Every key is there even if nothing is at `path`, so that a condition need not test `exists` first.
    pub fn to_json(entry: Option<&Self>, path: &str) -> Json {
        let stat = entry.map(|entry| entry.stat);
        json!({
            "path": path,
            "name": path.rsplit('/').next(),
            "kind": stat.map(|stat| match stat.kind {
                Kind::File => "file",
                Kind::Folder => "directory",
                Kind::Link => "link",
                Kind::Special => "special",
            }),
            "mode": stat.map(|stat| format!("{:04o}", stat.mode)),
            "owner": entry.map(|entry| &entry.owner),
            "group": entry.map(|entry| &entry.group),
            "uid": stat.map(|stat| stat.uid),
            "gid": stat.map(|stat| stat.gid),
            "size": stat.map(|stat| stat.size),
            "modified": entry.map(|entry| entry.modified),
        })
    }
}
