//! Jinja templates and expressions: compiled once, rendered for many hosts.
//!
//! minijinja does the rendering. Before it compiles a template, `analysis` walks the syntax tree to find references and
//! mistakes, and inserts calls to `hooks` into the source. The hooks add what minijinja lacks: stricter undefined
//! values, and the separation of a script's values from its code.

mod analysis;
mod ansible;
mod data;
mod derived_secrets;
mod environment;
mod errors;
mod expr;
mod filters;
pub mod gaps;
mod globals;
mod hooks;
mod includes;
mod jinja;
mod ordering;
mod origin;
mod outline;
mod rewrite;
mod rules;
mod script;
mod tags;
mod text;
mod unit;

pub use ansible::{BARE_NAMES, BareNames, LocalFiles, SEARCH_PATH, SearchPath, is_omit};
pub use data::Data;
pub use derived_secrets::{SHORTEST_PART, track_parser};
pub use expr::Expr;
pub use filters::patterns::standalone::{Regex, RegexError};
pub use globals::{GLOBALS, Globals, KnownSecrets};
pub use includes::{
    FileOptions, ReadTemplate, read_template, role_of, search_bases, template_on_disk,
};
pub use rules::Dialect;
pub use script::{Script, ScriptValue};
pub use text::Text;

use crate::Span;

/// The name under which a context gives its clock: a function that returns RFC 3339 text.
pub const CLOCK: &str = "__clock";

/// What a template may read that its text does not name.
#[derive(Clone, Copy, Debug, Default)]
pub struct Unnamed {
    pub names: bool,
    pub files: bool,
}

impl std::ops::BitOrAssign for Unnamed {
    fn bitor_assign(&mut self, other: Self) {
        (self.names, self.files) = (self.names || other.names, self.files || other.files);
    }
}

/// A name that a template reads from its context.
#[derive(Debug, Clone)]
pub struct Reference {
    /// The name and its attributes, as far as they are constant text: `["steps", "fetch", "stdout"]`.
    /// `hosts('web')` is `["hosts", "web"]`.
    pub path: Vec<String>,
    pub span: Span,
    /// The name may safely be undefined, because `default` or `is defined` covers it, or because it is in a branch that
    /// may not be taken.
    pub guarded: bool,
    pub treatment: Treatment,
}

/// What a template does with a value that it reads.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Treatment {
    /// The value is turned into text.
    Printed,
    /// The value is used in arithmetic, or compared with an operator such as `<`.
    Calculated,
    /// The value is converted, or tested in some other way.
    Consumed,
    /// The value is used as true or false, and may also be passed on.
    Tested,
    /// The template only tests whether the value is defined or none.
    Probed,
    /// The value is passed on, and could be used for anything.
    Unknown,
}
