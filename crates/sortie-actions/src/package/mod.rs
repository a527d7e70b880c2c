//! `package`.

pub mod arguments;
