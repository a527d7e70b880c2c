//! The hosts that a resumed plan's steps keep.

use std::collections::{BTreeMap, HashMap};

use sortie_inventory::Inventory;
use sortie_plan::Program;

use super::successors;
use crate::event::StepInfo;
use crate::executor::outline;

/// The host names of each step that has its own, by the key that the step is compiled with.
pub(crate) type Pinned = BTreeMap<String, Vec<String>>;

/// Gives each step the hosts that it had, and the inventory an id for those that have left it.
/// `hostless` is today's plan, compiled without hosts.
pub(crate) fn pin(
    hostless: &Program,
    prefix: &str,
    earlier: &[&[StepInfo]],
    inventory: &mut Inventory,
) -> Pinned {
    let latest = earlier.last().copied().unwrap_or_default().iter().filter(|step| !step.finally);
    let own = latest.filter_map(|step| Some((&step.key, step.targets.as_ref()?)));
    let by_key: HashMap<_, _> = own.clone().collect();
    inventory.add_departed(own.flat_map(|(_, hosts)| hosts).map(|name| &**name));

    let keys = successors::trace(earlier, &outline(hostless, prefix)).keys;
    let pins = hostless.steps.iter().zip(&keys).filter_map(|(step, key)| {
        Some((step.key.clone(), by_key.get(key)?.iter().map(ToString::to_string).collect()))
    });
    pins.collect()
}
