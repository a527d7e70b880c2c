//! Names a task, and finds the groups and loops that enclose it.

use sortie_plan::{Graph, StepId};
use sortie_scheduler::TaskId;

/// A task's items as they stand in the names of locks and spools, which every release must spell alike.
pub(crate) fn items_label(items: &[u32]) -> String {
    format!("[{}]", items.iter().map(u32::to_string).collect::<Vec<_>>().join(", "))
}

/// The iteration of `group`, or else the group, that holds `place`.
pub(crate) fn enclosing(graph: &Graph, place: &TaskId, group: StepId) -> TaskId {
    let depth = graph.loop_depth(group);
    TaskId {
        host: place.host,
        step: group,
        items: place.items.iter().copied().take(depth).collect(),
    }
}

/// `place`, then each iteration, loop and group round it, innermost first.
pub(crate) fn outwards(graph: &Graph, place: &TaskId) -> impl Iterator<Item = TaskId> {
    std::iter::successors(Some(place.clone()), |place| {
        let depth = graph.loops_round(place.step);
        if place.items.len() > depth {
            return Some(TaskId { items: place.items[..depth].to_vec(), ..*place });
        }
        Some(enclosing(graph, place, graph[place.step].parent?))
    })
}
