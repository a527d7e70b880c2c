//! Keeps the head and tail of a stream, and passes new bytes on for display.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use memchr::memmem;

use super::request::OutputSink;
use super::result::{Cut, Output, Stream};
use super::wire::overlap;

/// Shows each byte of a step's output once, although polls and the final result may overlap.
#[derive(Clone, Default)]
pub(crate) struct LiveOutput {
    pub sink: Option<OutputSink>,
    shown: Arc<[AtomicU64; 2]>,
}

impl LiveOutput {
    pub fn new(sink: Option<OutputSink>) -> Self {
        Self { sink, shown: Arc::default() }
    }

    pub fn shown(&self, stream: Stream) -> u64 {
        self.shown[stream as usize].load(Ordering::Relaxed)
    }

    fn show(&self, stream: Stream, offset: u64, bytes: &[u8]) {
        let Some(sink) = &self.sink else { return };
        let end = offset.saturating_add(bytes.len() as u64);
        let shown = self.shown[stream as usize].fetch_max(end, Ordering::Relaxed);
        if shown < end {
            sink(stream, &bytes[shown.saturating_sub(offset) as usize..]);
        }
    }
}

pub(crate) struct Capture {
    stream: Stream,
    limit: usize,
    head: Vec<u8>,
    tail: VecDeque<u8>,
    /// The offset in the stream of the next byte to keep.
    offset: u64,
    /// Output after this mark comes from a daemon, not from the step.
    end_mark: Vec<u8>,
    /// Bytes that may be the start of the mark.
    withheld: Vec<u8>,
    ended: bool,
}

impl Capture {
    pub fn new(stream: Stream, limit: usize, tag: &str) -> Self {
        Self {
            stream,
            limit,
            head: Vec::new(),
            tail: VecDeque::new(),
            offset: 0,
            end_mark: format!("\x01sortie-end-{tag}\x01").into_bytes(),
            withheld: Vec::new(),
            ended: false,
        }
    }

    pub fn has_ended(&self) -> bool {
        self.ended
    }

    pub fn is_empty(&self) -> bool {
        self.offset == 0 && self.withheld.is_empty() && !self.ended
    }

    /// Moves forward to `offset` in the stream. An earlier offset is ignored.
    pub fn skip_to(&mut self, offset: u64, live: &LiveOutput) {
        if !self.ended && offset > self.offset.saturating_add(self.withheld.len() as u64) {
            self.release(live);
            self.tail.clear();
            self.offset = offset;
        }
    }

    pub fn push(&mut self, bytes: &[u8], live: &LiveOutput) {
        if self.ended {
            return;
        }
        let mut joined = std::mem::take(&mut self.withheld);
        let bytes = if joined.is_empty() {
            bytes
        } else {
            joined.extend_from_slice(bytes);
            &joined
        };
        if let Some(end) = memmem::find(bytes, &self.end_mark) {
            self.ended = true;
            self.keep(&bytes[..end], live);
        } else {
            let (clear, doubtful) = bytes.split_at(bytes.len() - overlap(bytes, &self.end_mark));
            self.keep(clear, live);
            self.withheld = doubtful.to_vec();
        }
    }

    /// Returns the output that was kept, and empties the buffers.
    pub fn finish(&mut self, incomplete: bool, live: &LiveOutput) -> Output {
        self.release(live);
        let mut bytes = std::mem::take(&mut self.head);
        let at = bytes.len();
        bytes.reserve_exact(self.tail.len());
        bytes.extend(std::mem::take(&mut self.tail));
        let dropped = self.offset.saturating_sub(bytes.len() as u64);
        Output { bytes, cut: (dropped > 0).then_some(Cut { at, dropped }), incomplete }
    }

    fn release(&mut self, live: &LiveOutput) {
        let withheld = std::mem::take(&mut self.withheld);
        self.keep(&withheld, live);
    }

    fn keep(&mut self, bytes: &[u8], live: &LiveOutput) {
        if bytes.is_empty() {
            return;
        }
        live.show(self.stream, self.offset, bytes);
        let (head_limit, tail_limit) = (self.limit / 2, self.limit.div_ceil(2));
        let in_head = self.offset == self.head.len() as u64;
        let room = if in_head { head_limit - self.head.len() } else { 0 };
        let (head, rest) = bytes.split_at(room.min(bytes.len()));
        self.head.extend_from_slice(head);
        let rest = &rest[rest.len().saturating_sub(tail_limit)..];
        self.tail.drain(..(self.tail.len() + rest.len()).saturating_sub(tail_limit));
        // Automatic growth would exceed the limit, and a ring buffer touches all of its capacity.
        let needed = self.tail.len() + rest.len();
        if needed > self.tail.capacity() {
            self.tail.reserve_exact(needed.saturating_mul(2).min(tail_limit) - self.tail.len());
        }
        self.tail.extend(rest);
        self.offset = self.offset.saturating_add(bytes.len() as u64);
    }
}
