//! The summary of a file whose diff is not shown.

use std::fmt;
use std::time::Duration;

use similar::{DiffTag, TextDiff};

/// After this long a diff is still right, but may not be the shortest.
pub(crate) const DIFF_TIMEOUT: Duration = Duration::from_millis(200);

/// How many lines differ.
#[derive(Default)]
pub struct LineCounts {
    added: usize,
    removed: usize,
}

impl LineCounts {
    pub fn between(before: &str, after: &str) -> Self {
        let mut counts = Self::default();
        let lines = TextDiff::configure().timeout(DIFF_TIMEOUT).diff_lines(before, after);
        for change in lines.ops().iter().filter(|change| change.tag() != DiffTag::Equal) {
            counts.added += change.new_range().len();
            counts.removed += change.old_range().len();
        }
        counts
    }
}

impl fmt::Display for LineCounts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let noun = if self.added == 1 { "line" } else { "lines" };
        write!(f, "{} {noun} added, {} removed", self.added, self.removed)
    }
}
