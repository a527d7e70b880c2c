//! What a source held at one time.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use super::content::LazyDigest;
use super::tree::{LocalEntry, LocalTree};
use crate::error::ActionError;

/// The keys are paths within the source. A source that is one file has the empty path.
pub(super) type Listing = BTreeMap<PathBuf, Entry>;

#[derive(Clone)]
pub(super) enum Entry {
    File {
        digest: LazyDigest,
        executable: bool,
    },
    Link(PathBuf),
    /// A secret's file, which a saved plan does not read.
    Unread,
}

pub(super) fn of(tree: &LocalTree) -> Result<Listing, ActionError> {
    let mut listing = Listing::new();
    for (name, local) in tree {
        let entry = match local {
            LocalEntry::Folder { .. } => continue,
            LocalEntry::Link(target) => Entry::Link(target.clone()),
            LocalEntry::File { content, mode } => {
                // A large file is hashed while it is sent, which fills in this same digest.
                if content.is_small() {
                    content.digest()?;
                }
                Entry::File { digest: content.digest.clone(), executable: mode & 0o100 != 0 }
            }
        };
        listing.insert(name.clone(), entry);
    }
    Ok(listing)
}

impl Entry {
    pub fn matches(&self, local: &LocalEntry) -> Result<bool, ActionError> {
        Ok(match (self, local) {
            (Self::Unread, _) => true,
            (Self::Link(then), LocalEntry::Link(now)) => then == now,
            (Self::File { digest, executable }, LocalEntry::File { content, mode }) => {
                let has_digest = || content.digest().map(|now| *digest.lock() == Some(now));
                // A file that has not been touched still shares its digest with the listing.
                *executable == (mode & 0o100 != 0)
                    && (Arc::ptr_eq(digest, &content.digest) || has_digest()?)
            }
            _ => false,
        })
    }
}
