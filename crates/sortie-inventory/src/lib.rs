//! Internal to sortie: hosts, groups, their sources and selectors.

mod id;

pub use id::HostId;
