//! Internal to sortie: the plan's types, checks and schema.

mod graph;

pub use graph::{Amount, Graph, Group, Jitter, Limits, Node, Retry, Section, StepId, Wait, Window};
pub use sortie_inventory::HostId;
