//! What the actions on files share.
//!
//! An action says what it [`Wanted`] by comparing: it looks at the host and lists [`Changes`].
//! [`converge`] sends those as one script, with the files' contents as its input.

mod apply;
mod changes;
mod checkout;
mod diff;
mod edit;
mod folder;
mod local;
mod look;
mod path_guard;
mod script;
mod sources;
mod survey;
mod validator;

use std::collections::HashMap;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use sortie_actions::{Reviewed, is_private_mode};
use sortie_syntax::shell::quote;

pub(super) use apply::{Wanted, converge};
pub(super) use changes::{Attributes, Changes, Safeguards};
pub(super) use diff::{LONGEST_COMPARED, Secrecy};
pub(super) use edit::{Edit, Lines, edit};
pub(super) use folder::Folder;
pub(super) use local::{Content, unreadable};
pub(super) use look::{Asked, Found, Kind, functions, locate};
pub(super) use path_guard::{check_host_path, check_source_path};
pub(super) use sortie_actions::Exclusions;
pub(super) use sources::{LocalWork, source_file, source_folder, source_template};
pub(super) use validator::Validator;

/// Up to this size files are hashed many at a time. The shell code has the same figure.
const SMALL: u64 = 4 << 20;
/// How much of a command line a list of paths may take.
const LONGEST_ARGUMENTS: usize = 60 << 10;

/// What a run's actions on files keep between tasks.
#[derive(Default)]
pub(crate) struct Shared {
    digests: local::Digests,
    sources: sources::Sources,
    /// Whose turn it is to edit a file, by host.
    editing: Mutex<HashMap<Arc<str>, Arc<tokio::sync::Mutex<()>>>>,
    /// In a dry run: the modes that a real run would have given by now, by host.
    withheld_modes: Mutex<HashMap<Arc<str>, HashMap<PathBuf, u32>>>,
}

impl Shared {
    pub fn new(reviewed: Reviewed) -> Self {
        Self { sources: sources::Sources::new(reviewed), ..Self::default() }
    }
}

/// Any path as one shell word, though a script is UTF-8.
pub(super) fn word(path: &Path) -> String {
    let mut word = String::new();
    for chunk in path.as_os_str().as_bytes().utf8_chunks() {
        word += &quote(chunk.valid());
        for byte in chunk.invalid() {
            word += &format!("\"$(printf '\\{byte:o}')\"");
        }
    }
    word
}

/// Whether a file can share a call of `sha256sum`, whose kinds differ in how they print odd names.
fn is_hashed_in_bulk(path: &Path, size: u64) -> bool {
    size <= SMALL && path.to_str().is_some_and(|path| !path.contains(['\n', '\r', '\\']))
}

/// Lines that run `command` on all of `paths`, and none if there are none.
fn for_all(command: &str, paths: impl IntoIterator<Item = impl AsRef<Path>>) -> String {
    let (mut lines, mut arguments) = (String::new(), String::new());
    let mut paths = paths.into_iter().peekable();
    while let Some(path) = paths.next() {
        arguments += " ";
        arguments += &word(path.as_ref());
        if arguments.len() > LONGEST_ARGUMENTS || paths.peek().is_none() {
            lines += &format!("{command}{}\n", std::mem::take(&mut arguments));
        }
    }
    lines
}
