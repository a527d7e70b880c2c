//! Decodes and cleans text from outside: OpenSSH's files, and what a host or a child process prints.

const KEPT: usize = 1 << 10;

/// Keeps the last kilobyte of a stream.
#[derive(Default)]
pub(crate) struct TailBuffer {
    end: Vec<u8>,
    length: usize,
}

impl TailBuffer {
    pub fn push(&mut self, bytes: &[u8]) {
        self.length = self.length.saturating_add(bytes.len());
        self.end.extend_from_slice(&bytes[bytes.len().saturating_sub(KEPT)..]);
        self.end.drain(..self.end.len().saturating_sub(KEPT));
    }

    /// The length of the whole stream, including the bytes that were discarded.
    pub fn length(&self) -> usize {
        self.length
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.end).into_owned()
    }
}

/// Replaces control characters with spaces.
pub(crate) fn printable(text: &str) -> String {
    text.chars().map(|each| if each.is_control() { ' ' } else { each }).collect()
}

/// Decodes one of OpenSSH's files. OpenSSH allows any bytes in them, so invalid UTF-8 is replaced and not refused.
pub(crate) fn decode(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).trim_start_matches('\u{feff}').to_owned()
}
