//! Internal to sortie: the pure state machine that decides what starts next.

mod protocol;

pub use protocol::*;
