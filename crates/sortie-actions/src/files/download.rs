//! Brings one file from a host to the controller.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use sha2::{Digest, Sha256};
use tempfile::{NamedTempFile, TempPath};
use tokio::io::{AsyncWrite, AsyncWriteExt};

use super::DIGEST;
use crate::error::ActionError;
use crate::shell::{COMMON, quote_path};

const SEND: &str = include_str!("send.sh");
/// How far a file may grow beyond twice its size during a download. A host that never stops must not fill our disk.
const GROWTH: u64 = 64 << 20;

pub struct Download {
    pub summary: String,
    /// The file on the host, and its size when it was probed.
    pub(crate) source: PathBuf,
    pub(crate) size: u64,
    /// The file on the controller, and the mode that it gets.
    pub(crate) dest: PathBuf,
    pub(crate) mode: u32,
}

/// A temporary file that receives one try at a download.
pub struct DownloadSink {
    file: tokio::fs::File,
    path: TempPath,
    hasher: Sha256,
    bytes_left: u64,
}

impl Download {
    /// The script prints the file on stdout, and its digest on stderr.
    pub fn script(&self) -> String {
        format!("{COMMON}{DIGEST}{SEND}send {} {}", quote_path(&self.source), self.size)
    }

    pub fn open(&self) -> Result<DownloadSink, ActionError> {
        let temporary = fs::create_dir_all(self.folder())
            .and_then(|()| NamedTempFile::with_prefix_in(".sortie-", self.folder()));
        let (file, path) = temporary.map_err(|error| self.unwritable(error))?.into_parts();
        let bytes_left = self.size.saturating_mul(2).saturating_add(GROWTH);
        Ok(DownloadSink { file: file.into(), path, hasher: Sha256::new(), bytes_left })
    }

    /// Puts the file in place and on disk, since the journal is about to say that it is here, and a later
    /// step may remove the original.
    pub async fn save(&self, mut sink: DownloadSink) -> Result<(), ActionError> {
        let unwritable = |error| self.unwritable(error);
        sink.file.flush().await.map_err(unwritable)?;
        sink.file.sync_all().await.map_err(unwritable)?;
        fs::set_permissions(&sink.path, Permissions::from_mode(self.mode)).map_err(unwritable)?;
        sink.path.persist(&self.dest).map_err(|failed| unwritable(failed.error))?;
        // The folder holds the file's name. Not every filesystem can sync a folder.
        if let Ok(folder) = tokio::fs::File::open(self.folder()).await {
            _ = folder.sync_all().await;
        }
        Ok(())
    }

    fn folder(&self) -> &Path {
        self.dest.parent().unwrap_or(&self.dest)
    }

    fn unwritable(&self, error: io::Error) -> ActionError {
        ActionError::new(format!("can't write {}: {error}", self.dest.display()))
    }
}

impl DownloadSink {
    /// The digest of what has arrived.
    pub fn digest(&self) -> String {
        hex::encode(self.hasher.clone().finalize())
    }
}

impl AsyncWrite for DownloadSink {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        if bytes.len() as u64 > self.bytes_left {
            return Poll::Ready(Err(io::Error::other(
                "the host sent far more than the file's size",
            )));
        }
        let written = ready!(Pin::new(&mut self.file).poll_write(context, bytes))?;
        self.hasher.update(&bytes[..written]);
        self.bytes_left -= written as u64;
        Poll::Ready(Ok(written))
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.file).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.file).poll_shutdown(context)
    }
}
