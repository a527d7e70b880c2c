//! Evaluates a host's variables, and the templates in them.

mod chain;
mod passwords;
mod read;
mod scope;

pub use read::VarOrigin;
