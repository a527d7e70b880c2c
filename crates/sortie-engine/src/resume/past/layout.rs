//! Where each step stood in one session. A step has the same id in every layout: today's, or a higher one if today's
//! plan does not have it.

use std::collections::HashMap;

use similar::{Algorithm, DiffTag, capture_diff_slices};
use sortie_journal::event::{Section as RecordedSection, StepInfo};
use sortie_plan::{Graph, Group, Node, Section, StepId};
use sortie_scheduler::TaskId;

#[derive(Clone)]
pub(in crate::resume) struct Layout {
    /// A step that the session did not have stays in its last group, so that the group's restart covers it.
    pub graph: Graph,
    /// The index of each step that the session had.
    positions: HashMap<StepId, usize>,
}

/// How a step has moved.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::resume) enum Move {
    InItsList,
    ToAnotherList,
    /// The step gained or lost its own `targets`.
    ToOtherHosts,
}

impl Layout {
    pub fn empty(size: usize) -> Self {
        let mut graph = Graph::default();
        (0..size).for_each(|_| _ = graph.add(Node::default()));
        Self { graph, positions: HashMap::new() }
    }

    /// The layout of the next session, whose `steps` have these `ids`.
    pub fn next(&self, steps: &[StepInfo], ids: &[StepId]) -> Self {
        let by_key: HashMap<_, _> = steps.iter().map(|step| &step.key).zip(0..).collect();
        let mut graph = self.graph.clone();
        for (step, &id) in steps.iter().zip(ids) {
            let parent: Option<usize> = step.parent.as_ref().and_then(|it| by_key.get(it).copied());
            graph[id] = Node {
                parent: parent.map(|parent| ids[parent]),
                section: match step.section {
                    RecordedSection::OnFailure => Section::OnFailure,
                    RecordedSection::Always => Section::Always,
                    _ => Section::Steps,
                },
                group: step.group.then(Group::default),
                own_targets: step.targets.is_some(),
                allow_failure: step.allow_failure,
                ..Node::default()
            };
            if let Some(parent) = parent.filter(|&parent| steps[parent].loops < step.loops) {
                graph[ids[parent]].foreach = Some(1);
            }
        }
        graph.ids().for_each(|id| graph[id].group.iter_mut().for_each(|it| *it = Group::default()));
        for id in graph.ids() {
            let (parent, section) = (graph[id].parent, graph[id].section);
            let Some(group) = parent.and_then(|parent| graph[parent].group.as_mut()) else {
                continue;
            };
            match section {
                Section::Steps => group.steps.push(id),
                Section::OnFailure => group.on_failure.push(id),
                Section::Always => group.always.push(id),
            }
        }
        Self { graph, positions: ids.iter().copied().zip(0..).collect() }
    }

    pub fn has(&self, step: StepId) -> bool {
        self.positions.contains_key(&step)
    }

    /// The groups with a `foreach` around a step, which give its items their meaning.
    pub fn loops(&self, step: StepId) -> impl Iterator<Item = StepId> {
        self.graph.lineage(step).skip(1).filter(|&group| self.graph[group].foreach.is_some())
    }

    /// The task, and one with the same items for each step inside it.
    pub fn inside(&self, task: &TaskId) -> Vec<TaskId> {
        self.graph.inside(task.step).map(|step| TaskId { step, ..task.clone() }).collect()
    }

    /// The steps that stand elsewhere in `next`. Of two steps that have changed places, both count.
    pub fn moves(&self, next: &Self) -> HashMap<StepId, Move> {
        let (mut moves, mut lists) = (HashMap::new(), HashMap::<_, Vec<_>>::new());
        for (&id, &position) in &next.positions {
            let (then, now) = (&self.graph[id], &next.graph[id]);
            if then.parent.is_some() && (then.parent, then.section) != (now.parent, now.section) {
                moves.insert(id, Move::ToAnotherList);
            } else if let Some(&before) = self.positions.get(&id) {
                lists.entry((now.parent, now.section)).or_default().push((position, before, id));
                moves.extend(
                    (then.own_targets != now.own_targets).then_some((id, Move::ToOtherHosts)),
                );
            }
        }
        for mut list in lists.into_values() {
            list.sort_unstable();
            let mut now: Vec<_> = list.iter().map(|&(_, before, id)| (before, id)).collect();
            let mut then = now.clone();
            then.sort_unstable();
            // Which of two swapped steps has moved depends on the end that the comparison starts from.
            for _ in 0..2 {
                let changes = capture_diff_slices(Algorithm::Patience, &then, &now);
                for change in changes.iter().filter(|change| change.tag() != DiffTag::Equal) {
                    then[change.old_range()]
                        .iter()
                        .for_each(|it| _ = moves.entry(it.1).or_insert(Move::InItsList));
                }
                then.reverse();
                now.reverse();
            }
        }
        moves
    }
}
