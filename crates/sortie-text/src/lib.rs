//! Internal to sortie: describes runs in words, for both the terminal and the HTML report. It prints nothing.

pub mod details;
pub mod failures;
mod format;
pub mod grouping;
pub mod summary;
pub mod tasks;
pub mod wording;

pub use format::*;
