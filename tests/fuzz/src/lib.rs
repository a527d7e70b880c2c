//! Properties of sortie's parsers that hold for any input.
//!
//! `cargo test` tries each target on seeded mutations of its samples, and `tests/fuzz/run` passes it to libFuzzer.

mod diagnostics;
mod mutate;
mod targets;

pub use mutate::try_mutations;
pub use targets::TARGETS;

/// One parser, and what must be true of it.
pub struct Target {
    pub name: &'static str,
    /// Panics if a property fails. Returns whether the parser accepted the input.
    pub check: fn(&[u8]) -> bool,
    /// Inputs that the parser accepts, to start from.
    pub samples: &'static [&'static str],
    /// Pieces of its grammar, to splice in.
    pub words: &'static [&'static str],
}
