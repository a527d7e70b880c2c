//! The mode, owner and group of a path on a host.

use super::stat::Stat;

/// A field that is `None` is left as it is on the host.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Permissions {
    pub mode: Option<u32>,
    pub uid: Option<u32>,
    pub gid: Option<u32>,
}

impl Permissions {
    pub fn or_mode(self, mode: u32) -> Self {
        Self { mode: self.mode.or(Some(mode)), ..self }
    }

    pub fn without_mode(self) -> Self {
        Self { mode: None, ..self }
    }

    /// Keeps only the fields that have to be set on a path that is now as `old`.
    pub(super) fn missing_from(self, old: &Stat) -> Self {
        let (uid, gid) =
            (self.uid.filter(|&uid| uid != old.uid), self.gid.filter(|&gid| gid != old.gid));
        // A change of owner or group clears the set-id bits.
        let cleared = (uid.is_some() || gid.is_some()) && old.mode & 0o6000 != 0;
        Self { mode: self.mode.filter(|&mode| mode != old.mode || cleared), uid, gid }
    }

    /// Describes each difference, as in "mode 0644 → 0600".
    pub(super) fn describe(self, old: &Stat) -> Vec<String> {
        let mode = self
            .mode
            .filter(|&mode| mode != old.mode)
            .map(|mode| format!("mode {:04o} → {mode:04o}", old.mode));
        let owner = self.uid.map(|uid| format!("owner {} → {uid}", old.uid));
        let group = self.gid.map(|gid| format!("group {} → {gid}", old.gid));
        [mode, owner, group].into_iter().flatten().collect()
    }
}
