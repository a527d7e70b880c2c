//! Seeded mutation, which needs no instrumented build.

use std::ops::Range;
use std::panic::catch_unwind;

use fastrand::Rng;

use crate::Target;

/// Byte sequences that are hard for any parser.
#[rustfmt::skip]
const AWKWARD: &[&[u8]] = &[
    b" ", b"\t", b"\n", b"\r\n", b"\0", b"\xFF", b"\x1B", b"\\", b"'", b"\"", b"0", b"-1", b"18446744073709551615",
    "é".as_bytes(), "😀".as_bytes(), "\u{A0}".as_bytes(), "\u{FEFF}".as_bytes(),
];

/// Checks `target` on its samples, then on `cases` inputs that depend only on `seed`.
pub fn try_mutations(target: &Target, cases: usize, seed: u64) {
    let name = target.name;
    for sample in target.samples {
        assert!(accepts(target, sample.as_bytes()), "{name} refuses its sample {sample:?}");
    }
    let mut random = Rng::with_seed(seed);
    let accepted = (0..cases).filter(|_| accepts(target, &input(target, &mut random))).count();
    assert!(accepted > cases / 40, "{name} accepted {accepted} of {cases}, so little was tested");
}

fn accepts(target: &Target, input: &[u8]) -> bool {
    catch_unwind(|| (target.check)(input))
        .unwrap_or_else(|_| panic!("{} fails on b\"{}\"", target.name, input.escape_ascii()))
}

fn input(target: &Target, random: &mut Rng) -> Vec<u8> {
    let from_words_alone = random.u8(..4) == 0;
    let mut bytes = if from_words_alone { Vec::new() } else { pick(target.samples, random).into() };
    for _ in 0..random.usize(1..=if from_words_alone { 12 } else { 4 }) {
        let piece = match random.u8(..8) {
            0 => Vec::new(),
            1 => pick(AWKWARD, random).to_vec(),
            2 => {
                let other = pick(target.samples, random).as_bytes();
                other[random_range(other, 40, random)].to_vec()
            }
            _ => pick(target.words, random).into(),
        };
        let most_replaced = if piece.is_empty() || random.u8(..4) == 0 { 8 } else { 0 };
        let at = match from_words_alone {
            true => bytes.len()..bytes.len(),
            false => random_range(&bytes, most_replaced, random),
        };
        bytes.splice(at, piece);
    }
    bytes
}

fn pick<'a, T: ?Sized>(choices: &[&'a T], random: &mut Rng) -> &'a T {
    choices[random.usize(..choices.len())]
}

fn random_range(bytes: &[u8], longest: usize, random: &mut Rng) -> Range<usize> {
    let start = random.usize(..=bytes.len());
    start..bytes.len().min(start + random.usize(..=longest))
}
