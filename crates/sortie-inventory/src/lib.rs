//! Internal to sortie: hosts, groups, their sources and selectors.

mod connection;
mod evaluation;
mod fold;
mod inventory;
mod pattern;
mod selector;
mod sources;
mod vars;

pub use connection::ConnectionVars;
pub use evaluation::VarOrigin;
pub use fold::fold;
pub use inventory::{HostId, Inventory, LOCALHOST};
pub use selector::{FactNeeds, Selection, Selector};
pub use sources::{InventorySource, LoadOptions, LoadedSources, looks_like_inventory};
pub use vars::hide_inline_passwords;

/// The size limit of each file or response that an inventory is read from.
const MAX_BYTES: u64 = 256 << 20;
