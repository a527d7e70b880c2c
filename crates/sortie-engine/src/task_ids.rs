//! Names a task, and finds the groups and loops that enclose it.

use sortie_plan::{Graph, StepId};
use sortie_scheduler::TaskId;

/// Formats a task's items for the names of locks and spools. Every release must format them the same way.
pub(crate) fn items_label(items: &[u32]) -> String {
    format!("[{}]", items.iter().map(u32::to_string).collect::<Vec<_>>().join(", "))
}

/// Returns the task of `group`, or of its iteration, that encloses `task_id`.
pub(crate) fn enclosing(graph: &Graph, task_id: &TaskId, group: StepId) -> TaskId {
    let depth = graph.loop_depth(group);
    TaskId {
        host: task_id.host,
        step: group,
        items: task_id.items.iter().copied().take(depth).collect(),
    }
}

/// Returns `task_id`, then each enclosing iteration, loop and group, innermost first.
pub(crate) fn outwards(graph: &Graph, task_id: &TaskId) -> impl Iterator<Item = TaskId> {
    std::iter::successors(Some(task_id.clone()), |task_id| {
        let depth = graph.enclosing_loops(task_id.step);
        if task_id.items.len() > depth {
            return Some(TaskId { items: task_id.items[..depth].to_vec(), ..*task_id });
        }
        Some(enclosing(graph, task_id, graph[task_id.step].parent?))
    })
}
