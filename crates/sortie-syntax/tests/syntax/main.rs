//! Tests of sources, diagnostics, YAML, templates and scripts.
#![allow(clippy::unwrap_used)]

mod diagnostic;
mod pipefail;
mod source;
mod template;
mod yaml;
