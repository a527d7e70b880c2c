//! `line`.

pub mod arguments;
pub mod pattern;
