//! Checks the steps that have moved. A resume finds a step's result only at the step's old position, and does not go
//! through a list that has ended.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use sortie_journal::event::StepInfo;
use sortie_plan::{HostId, Section, StepId};
use sortie_syntax::Diagnostic;

use super::{EditCheck, UNDO, refusal};
use crate::resume::past::EndedLists;

#[derive(Clone, Copy)]
enum Move {
    InItsList,
    ToAnotherList,
    /// The step gained or lost its own `targets`, so it has no hosts to keep.
    ToOtherHosts,
}

impl EditCheck<'_> {
    /// `latest` is the plan as the last session had it. Returns the steps that were refused.
    pub(super) fn check_moves(&mut self, latest: &[StepInfo]) -> HashSet<StepId> {
        if latest.is_empty() {
            return HashSet::new();
        }
        let (graph, past) = (&self.program.graph, self.past);
        let (kept, ended) = (self.kept, past.history.ended_lists(graph));
        let latest: HashSet<_> = latest.iter().map(|step| &step.key).collect();
        let is_new = |id: StepId| !latest.contains(&self.steps[id.index()].key);
        let moves = self.moves(|id| is_new(id) && !kept.contains_key(&id));

        let mut refused = BTreeMap::new();
        for id in graph.ids() {
            let then = past.outline.get(&self.steps[id.index()].key);
            // When a group moves, all its steps move with it.
            let relocated = graph.lineage(id).find_map(|outer| {
                Some((outer, *moves.get(&outer).filter(|it| !matches!(it, Move::InItsList))?))
            });
            if let Some((outer, how)) = relocated.filter(|_| then.is_some()) {
                let has_run = past.finished.contains_key(&id) || past.partly_finished.contains(&id);
                if kept.contains_key(&id) || has_run && then.is_some_and(|(_, it)| !it.finally) {
                    refused.insert(outer, self.refuse_move(outer, how));
                } else if let Some(hosts) = self.hosts_that_miss(id, &ended) {
                    refused.entry(outer).or_insert_with(|| self.refuse_unreachable(id, &hosts));
                }
            } else if moves.contains_key(&id) && kept.contains_key(&id) {
                refused.insert(id, self.refuse_move(id, Move::InItsList));
            } else if is_new(id)
                && (graph[id].own_targets || !graph[id].parent.is_some_and(is_new))
                && let Some(hosts) = self.hosts_that_miss(id, &ended)
            {
                let reason = match graph.enclosing_loops(id) {
                    0 => ", where its list of steps has ended",
                    _ => " for the items that have finished",
                };
                let title = &self.steps[id.index()].title;
                self.accepted
                    .push(format!("the new step `{title}` does not run on {hosts}{reason}"));
            }
        }
        let steps = refused.keys().copied().collect();
        self.errors.extend(refused.into_values());
        steps
    }

    /// Finds the steps that have moved. `is_free` names the steps that were put back with no work done, whose old
    /// position belongs to an older plan and does not count.
    fn moves(&self, is_free: impl Fn(StepId) -> bool) -> HashMap<StepId, Move> {
        let mut moves = HashMap::new();
        // For each list, this holds the highest old position seen so far, and the step that had it.
        let mut furthest = HashMap::new();
        for (id, now) in self.program.graph.ids().zip(self.steps) {
            let Some((position, then)) = self.past.outline.get(&now.key) else { continue };
            if (&then.parent, then.section) != (&now.parent, now.section) {
                moves.insert(id, Move::ToAnotherList);
                continue;
            }
            if then.targets.is_some() != now.targets.is_some() {
                moves.insert(id, Move::ToOtherHosts);
            }
            if is_free(id) {
                continue;
            }
            let (latest, holder) =
                furthest.entry((&now.parent, now.section as u8)).or_insert((position, id));
            if position < *latest {
                moves.entry(id).or_insert(Move::InItsList);
                moves.entry(*holder).or_insert(Move::InItsList);
            } else {
                (*latest, *holder) = (position, id);
            }
        }
        moves
    }

    /// Names the hosts that have not finished the step and will not reach it.
    fn hosts_that_miss(&self, id: StepId, ended: &EndedLists) -> Option<String> {
        let graph = &self.program.graph;
        let is_handler = graph.lineage(id).any(|step| graph[step].section == Section::OnFailure);
        if is_handler || graph[id].excluded {
            return None;
        }
        let lists = graph.lineage(id).filter_map(|it| Some((graph[it].parent?, graph[it].section)));
        let beyond: BTreeSet<&HostId> = lists.filter_map(|it| ended.get(&it)).flatten().collect();
        let finished = self.past.finished.get(&id);
        let hosts = graph[id].hosts.iter().filter(|host| beyond.contains(host));
        let hosts = hosts.filter(|host| !finished.is_some_and(|hosts| hosts.contains(host)));
        let names: Vec<_> = hosts.map(|&host| self.program.inventory.name(host)).collect();
        (!names.is_empty()).then(|| sortie_inventory::fold(names))
    }

    fn refuse_move(&self, id: StepId, how: Move) -> Diagnostic {
        let (what, label) = match how {
            Move::InItsList | Move::ToAnotherList => ("was moved since", "this stood elsewhere"),
            Move::ToOtherHosts => ("gained or lost its `targets` since", "this had other hosts"),
        };
        let error = refusal("resume::moved", &self.steps[id.index()], what);
        error.at(&self.program[id].span, label).help(UNDO)
    }

    fn refuse_unreachable(&self, id: StepId, hosts: &str) -> Diagnostic {
        let title = &self.steps[id.index()].title;
        Diagnostic::error("resume::moved", format!("the step `{title}` would never run on {hosts}"))
            .at(&self.program[id].span, "this list of steps has already ended there")
            .help(UNDO)
    }
}
