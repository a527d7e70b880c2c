//! Converts a spool to and from the form that the journal stores.

use std::collections::HashMap;

use indexmap::IndexSet;
use sortie_inventory::{HostId, Inventory};
use sortie_journal::event::{Event, EventKind, ProcessRecord, SpoolRecord, TaskRef};
use sortie_remote::{Process, Spool};

pub(crate) fn to_record(spool: &Spool) -> SpoolRecord {
    let Spool { sudo, path, boot_id, lane: Process { pid, born } } = spool.clone();
    SpoolRecord { sudo, path, boot_id, lane: ProcessRecord { pid, born } }
}

pub(crate) fn to_spool(record: &SpoolRecord) -> Spool {
    let SpoolRecord { sudo, path, boot_id, lane: ProcessRecord { pid, born } } = record.clone();
    Spool { sudo, path, boot_id, lane: Process { pid, born } }
}

/// The spools that a plan's events leave on its hosts. `is_own` tells the plan by the task that included it.
pub(crate) fn spools_left(
    events: &[Event],
    is_own: impl Fn(Option<&TaskRef>) -> bool,
    inventory: &Inventory,
) -> Vec<(HostId, Spool)> {
    let mut left = HashMap::<_, IndexSet<_>>::new();
    for event in events.iter().filter(|event| is_own(event.kind.caller())) {
        match &event.kind {
            EventKind::CommandSent { on, receipt, .. } => {
                left.entry(on).or_default().extend(&receipt.spool)
            }
            EventKind::SpoolsRemoved { host, .. } => _ = left.remove(host),
            _ => {}
        }
    }
    let known = left.into_iter().filter_map(|(name, spools)| Some((inventory.find(name)?, spools)));
    known
        .flat_map(|(host, spools)| spools.into_iter().map(move |it| (host, to_spool(it))))
        .collect()
}
