#![allow(clippy::unwrap_used)]

mod context;
mod declaration;
mod diagnostics;
mod generated;
mod header;
mod hosts;
mod includes;
mod mutation;
mod order;
mod preflight;
mod schema;
mod steps;
mod support;
mod titles;
mod values;
mod warnings;
