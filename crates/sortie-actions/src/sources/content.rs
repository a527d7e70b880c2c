//! The content of a file on the controller, which is hashed once in a run and read in chunks.

use std::collections::HashMap;
use std::fs::{File, Metadata};
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use sha2::{Digest, Sha256};
use sortie_syntax::Diagnostic;
use sortie_syntax::vault::{self, Vault};

use crate::error::ActionError;

/// Larger files get no diff.
pub(crate) const LONGEST_COMPARED: u64 = 256 << 10;
const CHUNK: u64 = 256 << 10;
/// Files of up to this size are hashed many at a time. The shell code has the same figure.
const SMALL: u64 = 4 << 20;

/// A digest that is computed when it is first needed. The thread that computes it holds the lock.
pub(super) type LazyDigest = Arc<Mutex<Option<String>>>;

/// Identifies one version of a file, since an earlier step may rewrite it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct FileVersion {
    file: (u64, u64),
    size: u64,
    changed: (i64, i64),
}

impl FileVersion {
    fn of(meta: &Metadata) -> Self {
        Self {
            file: (meta.dev(), meta.ino()),
            size: meta.len(),
            changed: (meta.ctime(), meta.ctime_nsec()),
        }
    }
}

#[derive(Default)]
pub(super) struct Digests {
    known: Mutex<HashMap<FileVersion, LazyDigest>>,
    /// What each file holds once it is decrypted, or `None` if it is not encrypted.
    decrypted: Mutex<HashMap<FileVersion, Option<FileContent>>>,
}

impl Digests {
    pub(super) fn content(&self, path: PathBuf, meta: &Metadata) -> FileContent {
        let version = FileVersion::of(meta);
        FileContent {
            digest: self.known.lock().entry(version).or_default().clone(),
            storage: Storage::File(path.into(), version),
            is_secret: false,
            modified: None,
        }
    }

    pub(super) fn decrypt(
        &self,
        content: &mut FileContent,
        vault: &Vault,
    ) -> Result<(), ActionError> {
        let Storage::File(path, version) = &content.storage else { return Ok(()) };
        let mut known = self.decrypted.lock();
        if !known.contains_key(version) {
            let open =
                || Ok::<_, Diagnostic>(Storage::Memory(vault.open_file(&*vault::read(path)?)?));
            let storage = vault::is_encrypted_file(path).then(open).transpose()?;
            known.insert(
                *version,
                storage.map(|storage| FileContent {
                    storage,
                    digest: LazyDigest::default(),
                    is_secret: true,
                    modified: None,
                }),
            );
        }
        if let Some(decrypted) = &known[version] {
            *content = decrypted.clone();
        }
        Ok(())
    }
}

/// What a file should hold.
#[derive(Clone)]
pub(crate) struct FileContent {
    storage: Storage,
    pub(super) digest: LazyDigest,
    /// It was decrypted, or made from a secret.
    pub is_secret: bool,
    /// The time that the new file is to have, in seconds since 1970.
    pub modified: Option<i64>,
}

#[derive(Clone)]
enum Storage {
    Memory(Arc<[u8]>),
    File(Arc<Path>, FileVersion),
    /// The host gets it by itself, with a command that takes the file to write as its last argument.
    Host {
        command: String,
        size: u64,
    },
}

impl From<Vec<u8>> for FileContent {
    fn from(bytes: Vec<u8>) -> Self {
        Self {
            storage: Storage::Memory(bytes.into()),
            digest: LazyDigest::default(),
            is_secret: false,
            modified: None,
        }
    }
}

impl FileContent {
    pub fn on_host(command: String, size: u64, digest: &str) -> Self {
        let digest = Arc::new(Mutex::new(Some(digest.to_owned())));
        Self { storage: Storage::Host { command, size }, digest, is_secret: false, modified: None }
    }

    pub fn host_command(&self) -> Option<&str> {
        if let Storage::Host { command, .. } = &self.storage { Some(command) } else { None }
    }

    /// Whether it can be read for a diff.
    pub fn is_comparable(&self) -> bool {
        self.size() <= LONGEST_COMPARED && self.host_command().is_none()
    }

    pub fn is_small(&self) -> bool {
        self.size() <= SMALL
    }

    pub fn size(&self) -> u64 {
        match &self.storage {
            Storage::Memory(bytes) => bytes.len() as u64,
            Storage::File(_, version) => version.size,
            Storage::Host { size, .. } => *size,
        }
    }

    /// Passes the content to `accept` in chunks.
    pub fn read(&self, mut accept: impl FnMut(Vec<u8>) -> io::Result<()>) -> io::Result<()> {
        let (path, version) = match &self.storage {
            Storage::Memory(bytes) => {
                return bytes.chunks(CHUNK as usize).try_for_each(|chunk| accept(chunk.to_vec()));
            }
            Storage::File(path, version) => (path, version),
            Storage::Host { .. } => return Err(io::Error::other("a file that is on the host")),
        };
        let mut read = || {
            let file = File::open(path)?;
            for start in (0..version.size).step_by(CHUNK as usize) {
                let mut chunk = vec![0; CHUNK.min(version.size - start) as usize];
                (&file).read_exact(&mut chunk)?;
                accept(chunk)?;
            }
            if FileVersion::of(&file.metadata()?) != *version {
                return Err(io::Error::other("it changed while it was read"));
            }
            // A file in /proc has the size 0, and would be sent empty.
            match (&file).read(&mut [0])? {
                0 => Ok(()),
                _ => Err(io::Error::other("it holds more than its size says")),
            }
        };
        read().map_err(|error| io::Error::other(format!("{}: {error}", path.display())))
    }

    pub fn try_digest(&self) -> io::Result<String> {
        let mut cached = self.digest.lock();
        if let Some(digest) = &*cached {
            return Ok(digest.clone());
        }
        let mut hasher = Sha256::new();
        self.read(|chunk| {
            hasher.update(chunk);
            Ok(())
        })?;
        Ok(cached.insert(hex::encode(hasher.finalize())).clone())
    }

    pub fn digest(&self) -> Result<String, ActionError> {
        self.try_digest().map_err(cannot_read)
    }

    pub fn bytes(&self) -> Result<Vec<u8>, ActionError> {
        let mut bytes = Vec::new();
        let keep = |chunk| {
            bytes.extend(chunk);
            Ok(())
        };
        self.read(keep).map_err(cannot_read)?;
        Ok(bytes)
    }
}

fn cannot_read(error: io::Error) -> ActionError {
    ActionError::new(format!("can't read {error}"))
}

pub(crate) fn unreadable(path: &Path) -> impl Fn(io::Error) -> ActionError {
    move |error| ActionError::new(format!("can't read {}: {error}", path.display()))
}
