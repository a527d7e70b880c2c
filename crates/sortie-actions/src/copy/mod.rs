//! `copy`.

pub mod arguments;
