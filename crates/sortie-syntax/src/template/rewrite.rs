//! Edits to a template's source, and the mapping from offsets in the result back to the source.

use std::ops::Range;

#[derive(Default)]
pub(super) struct Rewrite {
    edits: Vec<(Range<usize>, String)>,
}

impl Rewrite {
    /// Insertions at one offset keep the order in which they were made.
    pub fn insert(&mut self, offset: usize, text: impl Into<String>) {
        self.replace(offset..offset, text);
    }

    /// Inserts text before all other insertions at the same offset.
    pub fn insert_first(&mut self, offset: usize, text: &str) {
        self.edits.insert(0, (offset..offset, text.to_owned()));
    }

    /// No other edit may lie inside `range`.
    pub fn replace(&mut self, range: Range<usize>, text: impl Into<String>) {
        self.edits.push((range, text.into()));
    }

    /// Rewrites the part of `source` in `range`.
    pub fn apply(mut self, source: &str, range: Range<usize>) -> (String, Offsets) {
        self.edits.sort_by_key(|(edited, _)| (edited.start, edited.end));
        let mut rewritten = String::new();
        let mut offsets = Offsets::default();
        let mut done = range.start;
        self.insert(range.end, "");
        for (edited, text) in self.edits.into_iter().filter(|(it, _)| it.start >= range.start) {
            offsets.copy(&mut rewritten, source, done..edited.start.max(done));
            rewritten += &text;
            done = edited.end;
        }
        (rewritten, offsets)
    }
}

/// Maps offsets in a text that was pieced together back to the source of the pieces.
#[derive(Default)]
pub(super) struct Offsets {
    /// Where each piece starts in the new text, and where it came from.
    pieces: Vec<(usize, Range<usize>)>,
}

impl Offsets {
    pub fn copy(&mut self, to: &mut String, source: &str, range: Range<usize>) {
        self.pieces.push((to.len(), range.clone()));
        *to += source.get(range).unwrap_or_default();
    }

    /// An offset in inserted text maps to the end of the piece before it.
    pub fn original(&self, offset: usize) -> usize {
        let before = &self.pieces[..self.pieces.partition_point(|(start, _)| *start <= offset)];
        before.last().map_or(0, |(start, from)| from.end.min(from.start + offset - start))
    }
}
