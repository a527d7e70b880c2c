//! Evaluates a host's variables, and the templates in them.

mod chain;
mod facts;
mod listing;
mod locks;
mod passwords;
mod provided;
mod reader;
mod views;

pub use listing::VarOrigin;
pub use provided::is_provided;
pub use reader::{AnsibleFile, RunView, Surroundings};
