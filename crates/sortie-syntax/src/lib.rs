//! Internal to sortie: source files, YAML with positions, templates and their shell quoting, diagnostics, Ansible
//! Vault, and the masking of secrets.

pub mod data;
pub mod diagnostic;
pub mod mask;
mod reading;
pub mod shell;
pub mod source;
pub mod template;
pub mod value;
pub mod vault;
pub mod yaml;

pub use diagnostic::{
    Diagnostic, DiagnosticKind, Diagnostics, Label, Severity, printable, suggest,
};
pub use minijinja::{self, Value};
pub use source::{Source, Span};
pub use template::{Data, Dialect, Expr, Reference, Script, ScriptValue, Text, Treatment};
