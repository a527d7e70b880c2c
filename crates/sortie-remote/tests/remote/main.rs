//! Tests of sortie-remote against real servers.

#![allow(clippy::unwrap_used)]

mod lane;
