//! What the actions on files share.
//!
//! An action probes a path for its [`PathState`], and lists the [`FileChanges`] that it needs.
//! An [`UploadScript`] makes those changes in one request, with the files' contents as its input.

mod changes;
mod diff;
mod download;
mod entry;
mod path_state;
mod permissions;
mod remote_tree;
mod stat;
mod upload;
mod upload_stream;
mod validator;

pub use changes::FileChanges;
pub(crate) use changes::{Payload, Safeguards, Write};
pub(crate) use diff::{Diff, DiffInput, diff};
pub use download::{Download, DownloadSink};
pub(crate) use entry::{ENTRY_FORMAT, Entry};
pub(crate) use path_state::{PathState, check_attributes, locate, path_of, probe_path};
pub(crate) use permissions::Permissions;
pub(crate) use remote_tree::{RemoteTree, TREE_FUNCTIONS, listed};
pub(crate) use stat::{Kind, Stat};
pub(crate) use upload::{STAGE_PREFIX, is_backup};
pub use upload::{UploadFailure, UploadScript};
pub use upload_stream::UploadStream;
pub(crate) use validator::Validator;

const DIGEST: &str = include_str!("digest.sh");
