//! Reaching hosts and logging in.

mod host_keys;
mod jumps;
mod login;
mod network;
mod pipes;
mod support;
