//! What another party said, made fit for a message.

const KEPT: usize = 1 << 10;

/// The end of a stream of any length.
#[derive(Default)]
pub(crate) struct Heard {
    end: Vec<u8>,
    length: usize,
}

impl Heard {
    pub fn push(&mut self, bytes: &[u8]) {
        self.length = self.length.saturating_add(bytes.len());
        self.end.extend_from_slice(&bytes[bytes.len().saturating_sub(KEPT)..]);
        self.end.drain(..self.end.len().saturating_sub(KEPT));
    }

    /// How long the whole stream is.
    pub fn length(&self) -> usize {
        self.length
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.end).into_owned()
    }
}

/// `text` without what a terminal would obey.
pub(crate) fn printable(text: &str) -> String {
    text.chars().map(|each| if each.is_control() { ' ' } else { each }).collect()
}
