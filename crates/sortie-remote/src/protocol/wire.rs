//! Splits what a lane prints into frames and raw bytes. A frame is a line that starts with the lane's marker.

use std::str::FromStr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use memchr::memmem::Finder;
use tokio::io::{AsyncRead, AsyncReadExt};

use super::result::Lost;

const LONGEST_FRAME: usize = 8 << 10;
const SMALLEST_READ: usize = 4 << 10;
const LARGEST_READ: usize = 256 << 10;
/// The reader yields after this many reads. Otherwise a stream that is always ready would starve kills and timers.
const READS_BEFORE_YIELD: u64 = 16;

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Piece<'a> {
    Raw(&'a [u8]),
    Frame(Frame),
}

/// A frame's words.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Frame(String);

impl Frame {
    /// The first word, and a reader of the others.
    pub fn split(&self) -> (&str, Words<'_>) {
        let mut words = Words(&self.0);
        (words.word(), words)
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }
}

pub(crate) struct Words<'a>(&'a str);

impl<'a> Words<'a> {
    /// The next word, or an empty string at the end.
    pub fn word(&mut self) -> &'a str {
        let (word, rest) = self.0.split_once(' ').unwrap_or((self.0, ""));
        self.0 = rest;
        word
    }

    pub fn number<T: FromStr>(&mut self) -> Result<T, Lost> {
        self.word().parse().map_err(|_| Lost::garbage())
    }

    pub fn rest(self) -> &'a str {
        self.0
    }
}

/// Counts a channel's reads and writes, to distinguish a slow channel from a silent channel.
#[derive(Clone, Default)]
pub(crate) struct Traffic(Arc<AtomicU64>);

impl Traffic {
    pub fn note(&self) {
        self.0.fetch_add(1, Ordering::Relaxed);
    }

    pub fn count(&self) -> u64 {
        self.0.load(Ordering::Relaxed)
    }
}

pub(crate) struct Wire {
    pub traffic: Traffic,
    source: Box<dyn AsyncRead + Send + Unpin>,
    marker: Finder<'static>,
    buffer: Vec<u8>,
    /// How much of the buffer has been handed out.
    taken: usize,
    reads: u64,
}

impl Wire {
    pub fn new(source: Box<dyn AsyncRead + Send + Unpin>, marker: &str) -> Self {
        Self {
            traffic: Traffic::default(),
            source,
            marker: finder(marker),
            buffer: Vec::new(),
            taken: 0,
            reads: 0,
        }
    }

    pub fn set_marker(&mut self, marker: &str) {
        self.marker = finder(marker);
    }

    /// The next piece. Cancelling this loses nothing.
    pub async fn next(&mut self) -> Result<Piece<'_>, Lost> {
        loop {
            let (start, marker) = (self.taken, self.marker.needle());
            let unread = &self.buffer[start..];
            let found = self.marker.find(unread);
            let raw = found.unwrap_or_else(|| unread.len() - overlap(unread, marker));
            if raw > 0 {
                self.taken += raw;
                return Ok(Piece::Raw(&self.buffer[start..self.taken]));
            }
            if found.is_some() {
                match memchr::memchr(b'\n', &unread[..unread.len().min(LONGEST_FRAME)]) {
                    Some(end) => {
                        let words = String::from_utf8_lossy(&unread[marker.len()..end]);
                        self.taken += end + 1;
                        return Ok(Piece::Frame(Frame(words.into_owned())));
                    }
                    None if unread.len() >= LONGEST_FRAME => return Err(Lost::garbage()),
                    None => {}
                }
            }
            self.fill().await?;
        }
    }

    /// The next piece, which must be a frame.
    pub async fn frame(&mut self) -> Result<Frame, Lost> {
        match self.next().await? {
            Piece::Frame(frame) => Ok(frame),
            Piece::Raw(_) => Err(Lost::garbage()),
        }
    }

    /// Frees the memory that a long reply needed.
    pub fn shrink(&mut self) {
        self.buffer.drain(..std::mem::take(&mut self.taken));
        self.buffer.shrink_to(SMALLEST_READ);
    }

    async fn fill(&mut self) -> Result<(), Lost> {
        let was_full = self.buffer.len() == self.buffer.capacity();
        let size = if was_full { self.buffer.capacity() * 2 } else { self.buffer.capacity() };
        self.buffer.drain(..std::mem::take(&mut self.taken));
        let room = size.min(LARGEST_READ).saturating_sub(self.buffer.len());
        self.buffer.reserve_exact(room.max(SMALLEST_READ));
        match self.source.read_buf(&mut self.buffer).await {
            Ok(1..) => {
                self.traffic.note();
                self.reads += 1;
                if self.reads.is_multiple_of(READS_BEFORE_YIELD) {
                    tokio::task::yield_now().await;
                }
                Ok(())
            }
            Ok(0) | Err(_) => Err(Lost::new("the connection or the host's shell ended")),
        }
    }
}

fn finder(marker: &str) -> Finder<'static> {
    Finder::new(&format!("{marker} ")).into_owned()
}

/// How many bytes at the end of `bytes` could be the start of `needle`.
pub(crate) fn overlap(bytes: &[u8], needle: &[u8]) -> usize {
    (1..needle.len()).rev().find(|&length| bytes.ends_with(&needle[..length])).unwrap_or(0)
}
