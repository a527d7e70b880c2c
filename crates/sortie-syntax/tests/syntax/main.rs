//! Tests of sources, diagnostics, YAML and templates.
#![allow(clippy::unwrap_used)]

mod diagnostic;
mod source;
mod template;
mod yaml;
