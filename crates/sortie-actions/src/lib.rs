//! The state actions, a folder each, and the file transfer that they share.

pub mod arguments;
pub mod authorized_key;
pub mod copy;
mod error;
pub mod fetch;
pub mod file;
pub mod line;
mod line_counts;
pub mod package;
mod privacy;
pub mod service;
mod sources;
pub mod template;
pub mod user;

use std::sync::LazyLock;

use sortie_plan::Actions;

pub use error::ActionError;
pub use line_counts::LineCounts;
pub use privacy::{holds_private_key, is_private_mode};
pub use sources::{Entry, Exclusions, Listing, Reviewed};

/// Every state action, for the plan loader and the schema.
pub static ALL: LazyLock<Actions> = LazyLock::new(|| {
    Actions::new([
        copy::arguments::declaration(),
        template::arguments::declaration(),
        fetch::arguments::declaration(),
        file::arguments::declaration(),
        line::arguments::declaration(),
        package::arguments::declaration(),
        service::arguments::declaration(),
        user::arguments::declaration(),
        authorized_key::arguments::declaration(),
    ])
});
