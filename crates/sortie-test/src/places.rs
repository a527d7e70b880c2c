//! Where `for_every_failure` has a step fail.

use crate::names::{Found, HostSet};
use crate::trace::{Trace, hosts_of};

/// With more hosts than this, a step fails alone only on the first and the last.
const MOST_TRIED_ALONE: usize = 10;

/// Hosts, and perhaps one item as the depth of its loop and its position.
pub(crate) type Place = (HostSet, Option<(usize, u32)>);

/// A step fails on one host while the others go on, and then on all of them. A loop also fails at its last item only.
pub(crate) fn places_to_fail(step: &Found, trace: &Trace) -> Vec<Place> {
    let runs = trace.runs(step, None);
    let hosts = hosts_of(runs.clone());
    let is_tried = |(index, _): &(usize, _)| {
        hosts.len() <= MOST_TRIED_ALONE || [0, hosts.len() - 1].contains(index)
    };
    let alone = hosts.iter().enumerate().filter(is_tried).map(|(_, host)| [host.clone()].into());
    let with_items = |hosts: HostSet| {
        let own = Vec::from_iter(runs.iter().filter(|it| hosts.contains(&it.task.host)));
        let last =
            |depth| Some((depth, *own.iter().filter_map(|it| it.task.items.get(depth)).max()?));
        let items = (0..step.loop_depth()).filter_map(last).filter(|(_, position)| *position > 0);
        Vec::from_iter([None].into_iter().chain(items.map(Some)).map(|item| (hosts.clone(), item)))
    };
    alone.chain((hosts.len() > 1).then(|| hosts.clone())).flat_map(with_items).collect()
}
