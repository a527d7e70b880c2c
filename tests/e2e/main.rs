//! End-to-end tests of the `sortie` binary, a module for each feature.
//!
//! ```text
//! cargo test --workspace --test e2e [FILTER]    # without root
//! tests/run --test e2e [FILTER]                 # also the ignored tests, on real SSH servers
//! ```
//!
//! They are declared in `crates/sortie/Cargo.toml`, so cargo builds the binary first, and their
//! dependencies are that package's dev-dependencies. `sortie_tests` runs the binary, and
//! `sortie_fleet` starts the servers.
#![allow(clippy::unwrap_used)]

mod actions;
mod ansible;
mod api;
mod cases;
mod cli;
mod compatibility;
mod contract;
mod docs;
mod dry_run;
mod engine;
mod harness;
mod puppet;
mod report;
mod review;
mod schedule;
mod secrets;
mod serve;
mod shipped_plans;
mod workflows;
