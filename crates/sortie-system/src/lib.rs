//! Internal to sortie: what it needs from the controller's own system.

pub mod environment;
pub mod git;
pub mod hash;
pub mod http;
pub mod identity;
pub mod lock;
pub mod process;
