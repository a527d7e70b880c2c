//! Streams the files of an upload in bounded memory.

use std::io::{self, Cursor};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use tokio::io::{AsyncRead, ReadBuf};
use tokio::sync::mpsc;

use crate::sources::FileContent;

/// The length of a SHA-256 in hexadecimal.
const DIGEST_LENGTH: u64 = 64;

/// The input of receive.sh: contents back to back, and then their digests.
pub struct UploadStream {
    chunks: mpsc::Receiver<io::Result<Vec<u8>>>,
    current: Cursor<Vec<u8>>,
    pub length: u64,
}

impl UploadStream {
    pub(super) fn start(contents: Vec<FileContent>) -> Self {
        let length = contents.iter().map(|content| content.size() + DIGEST_LENGTH).sum();
        let (sender, chunks) = mpsc::channel(1);
        // Large files are hashed while they are sent. An error here occurs again when the digest is needed.
        let large: Vec<_> =
            contents.iter().filter(|content| !content.is_small()).cloned().collect();
        if !large.is_empty() {
            tokio::task::spawn_blocking(move || {
                large.iter().try_for_each(|content| content.try_digest().map(drop))
            });
        }
        tokio::task::spawn_blocking(move || {
            let send = |chunk| sender.blocking_send(Ok(chunk)).map_err(io::Error::other);
            let sent = contents.iter().try_for_each(|content| content.read(send)).and_then(|()| {
                send(
                    contents
                        .iter()
                        .map(FileContent::try_digest)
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

impl AsyncRead for UploadStream {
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
