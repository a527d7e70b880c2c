//! `user`.

pub mod arguments;
