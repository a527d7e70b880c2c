//! Internal to sortie: source files, spanned YAML, templates and diagnostics.

pub mod diagnostic;
mod snippets;
pub mod source;
pub mod yaml;

pub use diagnostic::{Diagnostic, Diagnostics, Label, Severity, printable, suggest};
pub use source::{Source, Span};
