//! The state actions, a folder each, and the file transfer that they share.

mod error;
mod line_counts;
mod privacy;
mod sources;

pub use error::ActionError;
pub use line_counts::LineCounts;
pub use privacy::{holds_private_key, is_private_mode};
pub use sources::{Entry, Exclusions, Listing, Reviewed};
