//! Tests of sortie-remote against real servers.

#![allow(clippy::unwrap_used)]

mod connect;
mod lane;
