//! Content on the controller: hashed once in a run, and streamed in bounded memory.

use std::collections::HashMap;
use std::fs::{File, Metadata};
use std::io::{self, Cursor, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use parking_lot::Mutex;
use sha2::{Digest, Sha256};
use tokio::io::{AsyncRead, ReadBuf};
use tokio::sync::mpsc;

use crate::event::Failure;
use crate::executor::Task;

const CHUNK: u64 = 256 << 10;
/// In hexadecimal.
const DIGEST_LENGTH: u64 = 64;

/// A digest, once someone has needed it. Whoever is computing it holds the lock.
pub(super) type Slot = Arc<Mutex<Option<String>>>;

/// Tells one version of a file from any other, since an earlier step may rewrite it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Stamp {
    file: (u64, u64),
    size: u64,
    changed: (i64, i64),
}

impl Stamp {
    fn of(meta: &Metadata) -> Self {
        Self {
            file: (meta.dev(), meta.ino()),
            size: meta.len(),
            changed: (meta.ctime(), meta.ctime_nsec()),
        }
    }
}

#[derive(Clone, Default)]
pub(crate) struct Digests(Arc<Mutex<HashMap<Stamp, Slot>>>);

impl Digests {
    pub(super) fn of(task: &Task) -> Self {
        task.run().files.digests.clone()
    }

    pub(super) fn content(&self, path: PathBuf, meta: &Metadata) -> Content {
        let stamp = Stamp::of(meta);
        Content {
            digest: self.0.lock().entry(stamp).or_default().clone(),
            place: Place::File(path.into(), stamp),
        }
    }
}

/// What a file should hold.
#[derive(Clone)]
pub(crate) struct Content {
    place: Place,
    pub(super) digest: Slot,
}

#[derive(Clone)]
enum Place {
    Memory(Arc<[u8]>),
    File(Arc<Path>, Stamp),
}

impl From<Vec<u8>> for Content {
    fn from(bytes: Vec<u8>) -> Self {
        Self { place: Place::Memory(bytes.into()), digest: Slot::default() }
    }
}

impl Content {
    pub fn of_file(task: &Task, path: PathBuf, meta: &Metadata) -> Self {
        Digests::of(task).content(path, meta)
    }

    pub fn size(&self) -> u64 {
        match &self.place {
            Place::Memory(bytes) => bytes.len() as u64,
            Place::File(_, stamp) => stamp.size,
        }
    }

    /// Hands it to `accept` piece by piece. It blocks.
    fn read(&self, mut accept: impl FnMut(Vec<u8>) -> io::Result<()>) -> io::Result<()> {
        let (path, stamp) = match &self.place {
            Place::Memory(bytes) => {
                return bytes.chunks(CHUNK as usize).try_for_each(|chunk| accept(chunk.to_vec()));
            }
            Place::File(path, stamp) => (path, stamp),
        };
        let mut read = || {
            let file = File::open(path)?;
            for start in (0..stamp.size).step_by(CHUNK as usize) {
                let mut chunk = vec![0; CHUNK.min(stamp.size - start) as usize];
                (&file).read_exact(&mut chunk)?;
                accept(chunk)?;
            }
            if Stamp::of(&file.metadata()?) != *stamp {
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

    /// It blocks.
    pub(super) fn digest_now(&self) -> io::Result<String> {
        let mut slot = self.digest.lock();
        if let Some(digest) = &*slot {
            return Ok(digest.clone());
        }
        let mut hasher = Sha256::new();
        self.read(|chunk| {
            hasher.update(chunk);
            Ok(())
        })?;
        Ok(slot.insert(hex::encode(hasher.finalize())).clone())
    }

    pub async fn digest(&self) -> Result<String, Failure> {
        let content = self.clone();
        blocking(move || content.digest_now().map_err(cannot_read)).await
    }

    /// It blocks.
    pub(super) fn bytes_now(&self) -> Result<Vec<u8>, Failure> {
        let mut bytes = Vec::new();
        let keep = |chunk| {
            bytes.extend(chunk);
            Ok(())
        };
        self.read(keep).map_err(cannot_read)?;
        Ok(bytes)
    }

    pub async fn bytes(&self) -> Result<Vec<u8>, Failure> {
        let content = self.clone();
        blocking(move || content.bytes_now()).await
    }
}

pub(super) fn cannot_read(error: io::Error) -> Failure {
    Failure::action(format!("can't read {error}"))
}

pub(crate) fn unreadable(path: &Path) -> impl Fn(io::Error) -> Failure {
    move |error| Failure::action(format!("can't read {}: {error}", path.display()))
}

/// Keeps work on local files from holding up other hosts.
pub(crate) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Failure> + Send + 'static,
) -> Result<T, Failure> {
    tokio::task::spawn_blocking(work)
        .await
        .map_err(|error| Failure::action(format!("work on local files broke off: {error}")))?
}

/// The input of receive.sh: contents back to back, and then their digests.
pub(super) struct Feed {
    chunks: mpsc::Receiver<io::Result<Vec<u8>>>,
    current: Cursor<Vec<u8>>,
    pub length: u64,
}

impl Feed {
    pub fn start(contents: Vec<Content>) -> Self {
        let length = contents.iter().map(|content| content.size() + DIGEST_LENGTH).sum();
        let (sender, chunks) = mpsc::channel(1);
        // Large files are hashed while they travel. An error shows again when the digest is due.
        let large: Vec<_> =
            contents.iter().filter(|content| content.size() > super::SMALL).cloned().collect();
        if !large.is_empty() {
            tokio::task::spawn_blocking(move || {
                large.iter().try_for_each(|content| content.digest_now().map(drop))
            });
        }
        tokio::task::spawn_blocking(move || {
            let send = |chunk| sender.blocking_send(Ok(chunk)).map_err(io::Error::other);
            let sent = contents.iter().try_for_each(|content| content.read(send)).and_then(|()| {
                send(
                    contents
                        .iter()
                        .map(Content::digest_now)
                        .collect::<io::Result<String>>()?
                        .into_bytes(),
                )
            });
            if let Err(error) = sent {
                _ = sender.blocking_send(Err(error));
            }
        });
        Self { chunks, current: Cursor::default(), length }
    }
}

impl AsyncRead for Feed {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        while self.current.position() == self.current.get_ref().len() as u64 {
            match ready!(self.chunks.poll_recv(context)) {
                Some(chunk) => self.current = Cursor::new(chunk?),
                None => return Poll::Ready(Ok(())),
            }
        }
        Pin::new(&mut self.current).poll_read(context, buffer)
    }
}
