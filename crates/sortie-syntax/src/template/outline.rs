//! A script as far as it is known before rendering, for finding unsafe places early.

use std::ops::Range;

use crate::shell::HOLE;

pub(super) enum Part {
    /// A range of the template's text.
    Code(Range<usize>),
    /// The index of a [`Site`](super::analysis::Site).
    Value(usize),
    /// Code that is known only when rendered.
    Unknown,
    /// The branches of an `if`.
    Choice(Vec<Vec<Part>>),
}

/// One way through an outline, with a hole for each value.
#[derive(Default)]
pub(super) struct Draft {
    pub code: String,
    /// The site of each hole.
    pub sites: Vec<usize>,
}

/// Enough drafts to take every branch of every `if` once.
pub(super) fn drafts<'a>(parts: &'a [Part], text: &'a str) -> impl Iterator<Item = Draft> + 'a {
    (0..ways(parts)).map(move |way| {
        let mut draft = Draft::default();
        draft.follow(parts, text, way);
        draft
    })
}

fn ways(parts: &[Part]) -> usize {
    let of_part = |part: &Part| match part {
        Part::Choice(branches) => branches.iter().map(|branch| ways(branch)).sum(),
        _ => 1,
    };
    parts.iter().map(of_part).max().unwrap_or(1)
}

impl Draft {
    fn follow(&mut self, parts: &[Part], text: &str, way: usize) {
        for part in parts {
            match part {
                Part::Code(range) => self.code += &text[range.clone()],
                Part::Value(site) => {
                    self.code.push(HOLE);
                    self.sites.push(*site);
                }
                Part::Unknown => self.code.push('_'),
                Part::Choice(branches) => self.choose(branches, text, way),
            }
        }
    }

    fn choose(&mut self, branches: &[Vec<Part>], text: &str, mut way: usize) {
        let Some((last, others)) = branches.split_last() else { return };
        for branch in others {
            match way.checked_sub(ways(branch)) {
                Some(rest) => way = rest,
                None => return self.follow(branch, text, way),
            }
        }
        self.follow(last, text, way);
    }
}
