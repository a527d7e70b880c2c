//! Insertions into a template's source, and the mapping from offsets in the result back to the source.

use std::ops::Range;

#[derive(Default)]
pub(super) struct Rewrite {
    insertions: Vec<(usize, String)>,
}

impl Rewrite {
    /// Insertions at one offset keep the order in which they were made.
    pub fn insert(&mut self, offset: usize, text: impl Into<String>) {
        self.insertions.push((offset, text.into()));
    }

    /// Inserts text before all other insertions at the same offset.
    pub fn insert_first(&mut self, offset: usize, text: &str) {
        self.insertions.insert(0, (offset, text.to_owned()));
    }

    /// Rewrites the part of `source` in `range`.
    pub fn apply(mut self, source: &str, range: Range<usize>) -> (String, Offsets) {
        self.insertions.sort_by_key(|(offset, _)| *offset);
        let mut rewritten = String::new();
        let mut offsets = Offsets::default();
        let mut done = range.start;
        self.insertions.push((range.end, String::new()));
        for (offset, text) in self.insertions {
            offsets.copy(&mut rewritten, source, done..offset);
            rewritten += &text;
            done = offset;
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
