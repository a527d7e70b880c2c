//! Takes hosts through `if` and `foreach`.

use std::cell::Cell;
use std::collections::HashMap;
use std::rc::Rc;

use sortie_syntax::{Diagnostic, DiagnosticKind};

use super::{MAX_TASKS, Place, Preflight, Visit};
use crate::context::undecided;
use crate::uses::{Role, Use, root_of};
use crate::{Contexts, Decision, Graph, Item, Site, StepId, decide};

/// What `if` and `foreach` come to on a host.
#[derive(Clone, Default)]
struct Passage {
    /// The step's own items; none where it runs once.
    items: Option<Rc<[Item]>>,
    /// Only a run can tell.
    open: bool,
}

impl Passage {
    fn at(contexts: &Contexts, site: &Site) -> Result<Passage, Diagnostic> {
        let (items, open) = match decide(contexts, site) {
            Ok(Decision::Skip) => (Some([].into()), false),
            Ok(Decision::Run) => (None, false),
            Ok(Decision::Each(items)) => {
                let kept = (0..).zip(items).filter(|(_, (_, holds))| *holds);
                (Some(kept.map(|(index, (value, _))| Item { index, value }).collect()), false)
            }
            Err(problem) if problem.kind != DiagnosticKind::DecidedAtRunTime => {
                return Err(problem);
            }
            Err(_) => {
                let foreach = contexts.program()[site.step].foreach.as_ref();
                (foreach.map(|_| [Item { index: 0, value: undecided("an item") }].into()), true)
            }
        };
        Ok(Passage { items, open })
    }

    /// How many times a loop goes round.
    fn rounds(&self) -> usize {
        self.items.as_deref().map_or(0, <[Item]>::len)
    }
}

impl Preflight<'_> {
    /// Gives the visits that `if` does not rule out, and then one for each of their items.
    pub(super) fn decide(
        &mut self,
        place: Place,
        uses: Vec<&Use>,
        visits: Vec<Visit>,
    ) -> (Vec<Visit>, Vec<Visit>) {
        if uses.is_empty() {
            return (visits.clone(), visits);
        }
        // An `if` that goes first may guard what the list reads.
        let first = if self.program[place.step].condition.is_some() { &uses[..1] } else { &uses };
        let visits = self.require_names(place, first.iter().copied(), visits);
        let Some(passages) = self.passages(place, &uses, &visits) else {
            return Default::default();
        };
        let tests =
            uses.iter().filter(|used| used.role == Role::Condition).flat_map(|used| &used.reads);
        let may_keep_away =
            tests.map(root_of).any(|name| !["steps", "facts", "run", "vars"].contains(&name));

        let (mut whole, mut each) = (Vec::new(), Vec::new());
        let mut joined: HashMap<_, Vec<Rc<[Item]>>> = HashMap::new();
        for (visit, passage) in visits.iter().zip(&passages) {
            let Some(Passage { items, open }) = passage else { continue };
            let visit =
                Visit { doubtful: visit.doubtful || *open && may_keep_away, ..visit.clone() };
            match items {
                None => each.push(visit.clone()),
                Some(own) if own.is_empty() => continue,
                Some(own) => {
                    let join = |item| visit.items.iter().chain([item]).cloned().collect();
                    let rounds = joined
                        .entry((Rc::as_ptr(&visit.items).addr(), Rc::as_ptr(own).addr()))
                        .or_insert_with(|| own.iter().map(join).collect());
                    each.extend(
                        rounds.iter().map(|items| Visit { items: Rc::clone(items), ..visit }),
                    );
                }
            }
            whole.push(visit);
        }
        (whole, each)
    }

    /// By visit. None if the loops have too many tasks, which is found before they take up memory.
    fn passages(
        &mut self,
        place: Place,
        uses: &[&Use],
        visits: &[Visit],
    ) -> Option<Vec<Option<Passage>>> {
        let actions = actions_in(&self.program.graph, place.step).max(1);
        let most = MAX_TASKS.saturating_sub(self.tasks) / actions;
        let (contexts, listed) = (self.contexts.clone(), Cell::new(0));
        let passages = self.evaluate(place, uses, false, visits, |site| {
            if listed.get() > most {
                return Ok(Passage::default());
            }
            Passage::at(&contexts, &site).inspect(|it| listed.set(listed.get() + it.rounds()))
        });
        let rounds: usize = passages.iter().flatten().map(Passage::rounds).sum();
        if rounds > most {
            self.count_tasks(place.step, rounds.saturating_mul(actions));
            return None;
        }
        Some(passages)
    }
}

/// How many of a step and those inside it have an action.
fn actions_in(graph: &Graph, step: StepId) -> usize {
    let Some(group) = &graph[step].group else { return 1 };
    let inside = group.steps.iter().chain(&group.on_failure).chain(&group.always);
    inside.map(|&step| actions_in(graph, step)).sum()
}
