//! The local files that steps send.

mod exclusions;
mod reviewed;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::Mutex;

pub use exclusions::Exclusions;
pub use reviewed::Reviewed;

/// What a source's files held, by the path within it. That is empty for a lone file.
pub type Listing = BTreeMap<PathBuf, Entry>;

#[derive(Clone)]
pub enum Entry {
    File {
        digest: Arc<Mutex<Option<String>>>,
        executable: bool,
    },
    Link(PathBuf),
    /// A secret's file, which a saved plan does not read.
    Unread,
}
