//! Reaching hosts and logging in.

mod garbage;
mod host_keys;
mod jumps;
mod login;
mod network;
mod pipes;
pub mod support;
