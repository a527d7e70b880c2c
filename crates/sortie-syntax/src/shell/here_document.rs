//! A here-document cannot quote its own delimiter, or a leading tab after `<<-`. If a value could cause such a problem,
//! the body reads the value from a shell variable instead.

use std::ops::Range;

use super::fill::Insert;
use super::layout::{HereDocument, Hole, TextEdit};
use super::{HOLE, is_name, is_plain};

impl HereDocument {
    /// The indices of the holes in the body.
    pub fn hole_indices(&self, holes: &[Hole]) -> Range<usize> {
        let before = |offset| holes.partition_point(|hole| hole.offset < offset);
        before(self.body.start)..before(self.body.end)
    }

    /// Whether the body's values arrive unchanged when they are written directly into the body.
    pub fn can_hold(&self, code: &str, holes: &[Hole], values: &[&Insert]) -> bool {
        if !holes.iter().zip(values).all(|(hole, value)| self.can_hold_text(hole, &value.text)) {
            return false;
        }
        let mut texts = values.iter().map(|value| value.text.as_str());
        let body: String = code[self.body.clone()]
            .split(HOLE)
            .flat_map(|part| [part, texts.next().unwrap_or_default()])
            .collect();
        !body
            .lines()
            .chain(body.replace("\\\n", "").lines())
            .any(|line| self.resembles_closing(line))
    }

    fn can_hold_text(&self, hole: &Hole, text: &str) -> bool {
        if hole.nested {
            return is_plain(text);
        }
        let exposes_tab = text.is_empty() || text.contains('\t') || text.ends_with('\n');
        let has_control =
            text.chars().any(|character| character.is_control() && !"\n\t".contains(character));
        !(has_control || (self.strips_tabs && exposes_tab) || (self.expands && text.contains('\\')))
    }

    fn resembles_closing(&self, line: &str) -> bool {
        let line = line.trim_start_matches('\t');
        // dash drops a byte of a non-ASCII character that follows the start of the delimiter.
        let trips_dash = !line.is_ascii() && line.bytes().next() == self.delimiter.bytes().next();
        trips_dash || line.starts_with(&self.delimiter)
    }

    /// Turns `<<'EOF'` into a `<<EOF` with the same text, so that it can read variables.
    pub fn make_expanding(&self, code: &str, edits: &mut Vec<TextEdit>) {
        let body = &code[self.body.clone()];
        let mut delimiter = self.delimiter.clone();
        if !is_name(&delimiter) {
            let free = (1_usize..)
                .map(|number| format!("SORTIE_END_{number}"))
                .find(|name| !code.contains(name));
            delimiter = free.unwrap_or_default();
        }
        for range in std::iter::once(&self.opening).chain(&self.closing) {
            edits.push(TextEdit { range: range.clone(), text: delimiter.clone() });
        }
        let special = body.match_indices(['\\', '$', '`']);
        edits.extend(special.map(|(offset, _)| TextEdit::insert(self.body.start + offset, "\\")));
    }
}
