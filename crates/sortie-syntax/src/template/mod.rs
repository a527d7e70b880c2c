//! Jinja templates and expressions: compiled once, rendered for many hosts.
//!
//! minijinja does the work. Before it compiles a template, `analysis` walks the syntax tree to find
//! references and mistakes, and inserts calls to `hooks` into the source. Those add what minijinja
//! lacks: stricter undefined values, and telling a script's values from its code.

mod ambient;
mod analysis;
mod data;
mod environment;
mod errors;
mod expr;
mod filters;
pub mod gaps;
mod hooks;
mod ordering;
mod origin;
mod outline;
mod program;
mod rewrite;
mod script;
mod secrecy;
mod tags;
mod text;

pub use ambient::{AMBIENT, Ambient, KnownSecrets};
pub use data::Data;
pub use expr::Expr;
pub use script::{Script, ScriptValue};
pub use secrecy::{SHORTEST_PART, watch_parser};
pub use text::Text;

use crate::Span;

/// The name under which a context gives its clock: a function that returns RFC 3339 text.
pub const CLOCK: &str = "__clock";

/// A name that a template reads from its context.
#[derive(Debug, Clone)]
pub struct Reference {
    /// The name and its attributes, as far as they are constant text: `["steps", "fetch", "stdout"]`.
    /// `hosts('web')` is `["hosts", "web"]`.
    pub path: Vec<String>,
    pub span: Span,
    /// It may be undefined without harm: `default` or `is defined` covers it, or it stands in a
    /// branch that may not be taken.
    pub guarded: bool,
    pub treatment: Treatment,
}

/// What a template does with a value that it reads.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Treatment {
    /// Makes text of it.
    Printed,
    /// Does arithmetic with it, or puts it in order with another.
    Calculated,
    /// Converts it, or tests it in another way.
    Consumed,
    /// Takes it as true or false, and may pass it on too.
    Tested,
    /// Only asks whether it is there.
    Probed,
    /// Passes it on, to any end.
    Unknown,
}
