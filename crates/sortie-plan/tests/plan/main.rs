#![allow(clippy::unwrap_used)]

mod context;
mod diagnostics;
mod header;
mod hosts;
mod includes;
mod mutation;
mod order;
mod preflight;
mod schema;
mod steps;
mod support;
mod warnings;
