//! `file`.

pub mod arguments;
