//! `fetch`.

pub mod arguments;
