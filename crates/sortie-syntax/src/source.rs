//! Named texts, and places in them.

use std::fmt;
use std::fs::File;
use std::io::Read;
use std::ops::Range;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use crate::Diagnostic;

/// A text and the name that diagnostics call it by.
pub struct Source {
    name: String,
    text: String,
    line_starts: OnceLock<Vec<usize>>,
}

impl Source {
    /// Takes the text exactly as it is.
    pub fn new(name: impl Into<String>, text: impl Into<String>) -> Arc<Source> {
        Arc::new(Source { name: name.into(), text: text.into(), line_starts: OnceLock::new() })
    }

    /// Reads and decodes a file of at most `max_bytes`.
    pub fn read(path: impl AsRef<Path>, max_bytes: u64) -> Result<Arc<Source>, Diagnostic> {
        let name = path.as_ref().display().to_string();
        let file = File::open(path).map_err(|error| unreadable(&name, &error))?;
        if file.metadata().is_ok_and(|metadata| metadata.len() > max_bytes) {
            return Err(too_large(&name, max_bytes));
        }
        Source::read_from(name, file, max_bytes)
    }

    /// Reads and decodes a stream of at most `max_bytes`.
    pub fn read_from(
        name: impl Into<String>,
        reader: impl Read,
        max_bytes: u64,
    ) -> Result<Arc<Source>, Diagnostic> {
        let name = name.into();
        let mut bytes = Vec::new();
        let mut limited = reader.take(max_bytes.saturating_add(1));
        limited.read_to_end(&mut bytes).map_err(|error| unreadable(&name, &error))?;
        if bytes.len() as u64 > max_bytes {
            return Err(too_large(&name, max_bytes));
        }
        Source::decode(name, bytes)
    }

    /// Decodes UTF-8 or UTF-16, drops a byte-order mark, and makes every line end in `\n`.
    pub fn decode(
        name: impl Into<String>,
        bytes: impl Into<Vec<u8>>,
    ) -> Result<Arc<Source>, Diagnostic> {
        let name = name.into();
        let bytes = bytes.into();
        let decoded = match bytes.as_slice() {
            [0xFF, 0xFE, 0, 0, ..] | [0, 0, 0xFE, 0xFF, ..] => Err("it is UTF-32".to_owned()),
            [0xFF, 0xFE, ..] | [1..=0x7F, 0, _, 0, ..] => utf16(&bytes, u16::from_le_bytes),
            [0xFE, 0xFF, ..] | [0, 1..=0x7F, 0, _, ..] => utf16(&bytes, u16::from_be_bytes),
            _ => utf8(bytes),
        };
        let mut text = decoded.and_then(refuse_binary).map_err(|cause| {
            Diagnostic::error("source::encoding", format!("cannot read {name}: {cause}"))
                .help("save the file as UTF-8 text")
        })?;
        text.drain(..text.len() - text.trim_start_matches('\u{FEFF}').len());
        if text.contains('\r') {
            text = text.replace("\r\n", "\n").replace('\r', "\n");
        }
        Ok(Source::new(name, text))
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    /// The line (from 1) that holds `offset`, and where that line starts.
    fn line_at(&self, offset: usize) -> (usize, usize) {
        let starts = self.line_starts.get_or_init(|| {
            let after_newlines = self.text.match_indices('\n').map(|(at, _)| at + 1);
            std::iter::once(0).chain(after_newlines).collect()
        });
        let line = starts.partition_point(|&start| start <= offset);
        (line, starts[line - 1])
    }

    /// The line and the column, in characters and both from 1, of a byte offset.
    pub fn position(&self, offset: usize) -> (usize, usize) {
        let offset = self.text.floor_char_boundary(offset);
        let (line, start) = self.line_at(offset);
        (line, self.text[start..offset].chars().count() + 1)
    }
}

impl fmt::Debug for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Source").field(&self.name).finish()
    }
}

fn unreadable(name: &str, error: &std::io::Error) -> Diagnostic {
    Diagnostic::error("source::unreadable", format!("cannot read {name}: {error}"))
}

fn too_large(name: &str, max_bytes: u64) -> Diagnostic {
    const MIB: u64 = 1 << 20;
    let limit = if max_bytes.is_multiple_of(MIB) {
        format!("{} MiB", max_bytes / MIB)
    } else {
        format!("{max_bytes} bytes")
    };
    Diagnostic::error("source::too_large", format!("{name} is larger than the limit of {limit}"))
}

fn line_after(bytes: &[u8]) -> usize {
    bytes.iter().filter(|&&byte| byte == b'\n').count() + 1
}

fn utf8(bytes: Vec<u8>) -> Result<String, String> {
    String::from_utf8(bytes).map_err(|error| {
        let (valid, rest) = error.as_bytes().split_at(error.utf8_error().valid_up_to());
        let byte = rest.first().copied().unwrap_or_default();
        format!("line {} is not valid UTF-8 (byte 0x{byte:02X})", line_after(valid))
    })
}

fn utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Result<String, String> {
    let (pairs, rest) = bytes.as_chunks::<2>();
    let text: Result<String, _> = char::decode_utf16(pairs.iter().copied().map(unit)).collect();
    text.ok().filter(|_| rest.is_empty()).ok_or_else(|| "it is damaged UTF-16".to_owned())
}

fn refuse_binary(text: String) -> Result<String, String> {
    match text.split_once('\0') {
        Some((before, _)) => Err(format!("line {} has a NUL byte", line_after(before.as_bytes()))),
        None => Ok(text),
    }
}

/// A range of bytes in a source. A range that overruns or splits a character is tolerated.
#[derive(Clone)]
pub struct Span {
    pub source: Arc<Source>,
    pub range: Range<usize>,
}

impl Span {
    pub fn new(source: &Arc<Source>, range: Range<usize>) -> Span {
        Span { source: Arc::clone(source), range }
    }

    /// All of a source.
    pub fn whole(source: &Arc<Source>) -> Span {
        Span::new(source, 0..source.text.len())
    }

    /// A part of this span; `range` counts from its start.
    pub fn slice(&self, range: Range<usize>) -> Span {
        let absolute = |offset: usize| self.range.start.saturating_add(offset).min(self.range.end);
        Span::new(&self.source, absolute(range.start)..absolute(range.end))
    }

    /// The line it starts on, from 1.
    pub fn line(&self) -> usize {
        self.source.line_at(self.range.start).0
    }

    /// The column it starts in, in characters from 1.
    pub fn column(&self) -> usize {
        self.source.position(self.range.start).1
    }

    pub fn text(&self) -> &str {
        &self.source.text[self.valid_range()]
    }

    /// The range, widened to whole characters and held inside the text.
    pub(crate) fn valid_range(&self) -> Range<usize> {
        let start = self.source.text.floor_char_boundary(self.range.start);
        start..self.source.text.ceil_char_boundary(self.range.end).max(start)
    }
}

impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}:{}", self.source.name, self.line(), self.column())
    }
}

impl fmt::Debug for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
