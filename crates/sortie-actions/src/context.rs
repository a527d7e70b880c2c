//! What a comparison knows besides the host's answer.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use sortie_syntax::mask::Masker;

use crate::privacy::is_private_mode;

#[derive(Default)]
pub struct CompareContext {
    /// A file that holds one of its secrets gets no diff.
    pub masker: Masker,
    /// The step's `diff` key.
    pub diff: Option<bool>,
    pub pending_modes: PendingModes,
    /// A step asked for the host's package lists to be refreshed, and they were not.
    pub stale_package_lists: bool,
}

/// The modes that earlier steps asked for on one host, and that were not set. Its clones share them.
#[derive(Clone, Default)]
pub struct PendingModes(Arc<Mutex<HashMap<PathBuf, u32>>>);

impl PendingModes {
    pub fn add<'a>(&self, modes: impl Iterator<Item = (&'a PathBuf, u32)>) {
        self.0.lock().extend(modes.map(|(path, mode)| (path.clone(), mode)));
    }

    /// Whether they would make `file`, or a folder above it, private.
    pub(crate) fn make_private(&self, file: &Path) -> bool {
        let modes = self.0.lock();
        file.ancestors()
            .any(|path| modes.get(path).is_some_and(|&mode| is_private_mode(mode, path != file)))
    }
}
