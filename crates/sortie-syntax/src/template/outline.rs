//! A script as far as it is known before rendering, so that unsafe holes are found early.

use std::ops::Range;

use crate::shell::HOLE;

pub(super) enum OutlinePart {
    /// A range of the template's text.
    Code(Range<usize>),
    /// The index of a [`PrintSite`](super::analysis::PrintSite).
    Value(usize),
    /// Code that is known only when rendered.
    Unknown,
    /// The branches of an `if`.
    Choice(Vec<Vec<OutlinePart>>),
}

/// The script that results from one choice of branches, with a hole for each value.
#[derive(Default)]
pub(super) struct Variant {
    pub code: String,
    /// The site of each hole.
    pub sites: Vec<usize>,
}

/// Enough variants to take every branch of every `if` at least once.
pub(super) fn variants<'a>(
    parts: &'a [OutlinePart],
    text: &'a str,
) -> impl Iterator<Item = Variant> + 'a {
    (0..variant_count(parts)).map(move |index| {
        let mut variant = Variant::default();
        variant.follow(parts, text, index);
        variant
    })
}

fn variant_count(parts: &[OutlinePart]) -> usize {
    let of_part = |part: &OutlinePart| match part {
        OutlinePart::Choice(branches) => branches.iter().map(|branch| variant_count(branch)).sum(),
        _ => 1,
    };
    parts.iter().map(of_part).max().unwrap_or(1)
}

impl Variant {
    fn follow(&mut self, parts: &[OutlinePart], text: &str, index: usize) {
        for part in parts {
            match part {
                OutlinePart::Code(range) => self.code += &text[range.clone()],
                OutlinePart::Value(site) => {
                    self.code.push(HOLE);
                    self.sites.push(*site);
                }
                OutlinePart::Unknown => self.code.push('_'),
                OutlinePart::Choice(branches) => self.choose(branches, text, index),
            }
        }
    }

    fn choose(&mut self, branches: &[Vec<OutlinePart>], text: &str, mut index: usize) {
        let Some((last, others)) = branches.split_last() else { return };
        for branch in others {
            match index.checked_sub(variant_count(branch)) {
                Some(rest) => index = rest,
                None => return self.follow(branch, text, index),
            }
        }
        self.follow(last, text, index);
    }
}
