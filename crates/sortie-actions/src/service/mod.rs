//! `service`.

pub mod arguments;
