//! What is needed to tell whether two runs would work on the same machines.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use sortie_inventory::Inventory;
use sortie_plan::{HostId, Program};

/// What a run stores so that a later run can tell whether the two would overlap.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct OverlapInfo {
    pub read_only: bool,
    /// The address of each host that has one. Two inventories may use one name for different machines.
    addresses: BTreeMap<String, String>,
}

impl OverlapInfo {
    pub fn of(program: &Program) -> Self {
        let inventory = &program.inventory;
        let entry = |&host| Some((inventory.name(host).to_owned(), address(inventory, host)?));
        let addresses = program.hosts.iter().filter_map(entry).collect();
        Self { read_only: program.is_read_only(), addresses }
    }

    /// Whether two runs may mean the same machine by `name`.
    pub fn agrees_on(&self, name: &str, other: &Self) -> bool {
        self.addresses
            .get(name)
            .zip(other.addresses.get(name))
            .is_none_or(|(own, other)| own == other)
    }

    /// The host of `inventory` that this run called `name`, unless that name now has another address.
    pub fn find(&self, name: &str, inventory: &Arc<Inventory>) -> Option<HostId> {
        let host = inventory.find(name)?;
        let differs = |then: &String| address(inventory, host).is_some_and(|now| now != *then);
        (!self.addresses.get(name).is_some_and(differs)).then_some(host)
    }
}

fn address(inventory: &Arc<Inventory>, host: HostId) -> Option<String> {
    let settings = inventory.connection(host).ok()?;
    Some(format!("{}:{}", settings.address?, settings.port.unwrap_or(22)))
}
