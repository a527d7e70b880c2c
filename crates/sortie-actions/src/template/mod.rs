//! `template`.

pub mod arguments;
