//! Internal to sortie: hosts, groups, their sources and selectors.

mod connection;
mod evaluation;
mod fold;
mod inventory;
mod pattern;
mod selector;
mod settings;
mod sources;
mod vars;

pub use connection::ConnectionVars;
pub use evaluation::{AnsibleFile, RunView, Surroundings, VarOrigin, is_provided};
pub use fold::fold;
pub use inventory::{HostId, Inventory, LOCALHOST};
pub use selector::{FactNeeds, Selection, Selector};
pub use settings::AnsibleSettings;
pub use sources::{
    DefaultsSource, InventorySource, LoadOptions, LoadedSources, looks_like_inventory,
};
pub use vars::{Defaults, VarReads, hide_inline_passwords, names_password};

/// The size limit of each file or response that an inventory is read from.
const MAX_BYTES: u64 = 256 << 20;
