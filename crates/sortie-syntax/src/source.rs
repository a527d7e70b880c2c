//! Named texts, and positions in them.

use std::fmt;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

/// A text, and the name that diagnostics use for it.
pub struct Source {
    name: String,
    text: String,
    /// The text was decrypted, so no diagnostic may quote it.
    is_secret: bool,
    line_starts: OnceLock<Vec<usize>>,
}

impl Source {
    /// Takes the text exactly as it is.
    pub fn new(name: impl Into<String>, text: impl Into<String>) -> Arc<Source> {
        Self::build(name.into(), text.into(), false)
    }

    /// Takes decrypted text.
    pub fn secret(name: impl Into<String>, text: impl Into<String>) -> Arc<Source> {
        Self::build(name.into(), text.into(), true)
    }

    /// Another form of the same file.
    pub fn with_text(&self, text: impl Into<String>) -> Arc<Source> {
        Self::build(self.name.clone(), text.into(), self.is_secret)
    }

    fn build(name: String, text: String, is_secret: bool) -> Arc<Source> {
        Arc::new(Source { name, text, is_secret, line_starts: OnceLock::new() })
    }

    pub fn is_secret(&self) -> bool {
        self.is_secret
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    /// The number (from 1) of the line that contains `offset`, and the offset at which that line starts.
    fn line_at(&self, offset: usize) -> (usize, usize) {
        let starts = self.line_starts.get_or_init(|| {
            let after_newlines = self.text.match_indices('\n').map(|(at, _)| at + 1);
            std::iter::once(0).chain(after_newlines).collect()
        });
        let line = starts.partition_point(|&start| start <= offset);
        (line, starts[line - 1])
    }

    /// The line and the column of a byte offset. Both count from 1, and the column is in characters.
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

    /// The span of a whole source.
    pub fn whole(source: &Arc<Source>) -> Span {
        Span::new(source, 0..source.text.len())
    }

    /// A part of this span; `range` counts from its start.
    pub fn slice(&self, range: Range<usize>) -> Span {
        let absolute = |offset: usize| self.range.start.saturating_add(offset).min(self.range.end);
        Span::new(&self.source, absolute(range.start)..absolute(range.end))
    }

    /// The line on which the span starts, counted from 1.
    pub fn line(&self) -> usize {
        self.source.line_at(self.range.start).0
    }

    /// The column in which the span starts, counted in characters from 1.
    pub fn column(&self) -> usize {
        self.source.position(self.range.start).1
    }

    pub fn text(&self) -> &str {
        &self.source.text[self.valid_range()]
    }

    /// The range, widened to whole characters and clamped to the text.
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
