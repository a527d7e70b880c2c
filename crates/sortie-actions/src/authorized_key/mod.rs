//! `authorized_key`.

pub mod arguments;
