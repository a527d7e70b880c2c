//! A run's events, the state that they fold to, and their store.
//!
//! `sortie-engine` re-exports several of these types as its public API. On those types,
//! `#[doc(hidden)]` marks what only sortie's own crates may use.

pub mod event;
pub mod questions;
pub mod report;
pub mod state;
