//! Evaluates `if` and `foreach`, to find the hosts and items that reach a step.

use std::cell::Cell;
use std::collections::HashMap;
use std::rc::Rc;

use sortie_syntax::{Diagnostic, DiagnosticKind};

use super::{Location, MAX_TASKS, Preflight, Visit};
use crate::context::undecided;
use crate::uses::{Role, Use, root_of};
use crate::{Contexts, Decision, Graph, Item, Site, StepId, decide};

/// The result of `if` and `foreach` on one host.
#[derive(Clone, Default)]
struct Expansion {
    /// The step's own items, or `None` if it runs once.
    items: Option<Rc<[Item]>>,
    /// The result is decided at run time.
    is_undecided: bool,
}

impl Expansion {
    fn at(contexts: &Contexts, site: &Site) -> Result<Expansion, Diagnostic> {
        let (items, is_undecided) = match decide(contexts, site) {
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
        Ok(Expansion { items, is_undecided })
    }

    fn iterations(&self) -> usize {
        self.items.as_deref().map_or(0, <[Item]>::len)
    }
}

impl Preflight<'_> {
    /// Returns the visits that `if` does not rule out, and a second list with a visit for each of their items.
    pub(super) fn decide(
        &mut self,
        location: Location,
        uses: Vec<&Use>,
        visits: Vec<Visit>,
    ) -> (Vec<Visit>, Vec<Visit>) {
        if uses.is_empty() {
            return (visits.clone(), visits);
        }
        // An `if` that is evaluated first may guard what the list reads.
        let first =
            if self.program[location.step].condition.is_some() { &uses[..1] } else { &uses };
        let visits = self.require_names(location, first.iter().copied(), visits);
        let Some(expansions) = self.expansions(location, &uses, &visits) else {
            return Default::default();
        };
        let tests =
            uses.iter().filter(|used| used.role == Role::Condition).flat_map(|used| &used.reads);
        let may_exclude =
            tests.map(root_of).any(|name| !["steps", "facts", "run", "vars"].contains(&name));

        let (mut whole, mut each) = (Vec::new(), Vec::new());
        let mut joined: HashMap<_, Vec<Rc<[Item]>>> = HashMap::new();
        for (visit, expansion) in visits.iter().zip(&expansions) {
            let Some(Expansion { items, is_undecided }) = expansion else { continue };
            let visit =
                Visit { doubtful: visit.doubtful || *is_undecided && may_exclude, ..visit.clone() };
            match items {
                None => each.push(visit.clone()),
                Some(own) if own.is_empty() => continue,
                Some(own) => {
                    let join = |item| visit.items.iter().chain([item]).cloned().collect();
                    let iterations = joined
                        .entry((Rc::as_ptr(&visit.items).addr(), Rc::as_ptr(own).addr()))
                        .or_insert_with(|| own.iter().map(join).collect());
                    each.extend(
                        iterations.iter().map(|items| Visit { items: Rc::clone(items), ..visit }),
                    );
                }
            }
            whole.push(visit);
        }
        (whole, each)
    }

    /// Returns a result for each visit, or `None` if the loops have too many tasks. It stops before they fill the
    /// memory.
    fn expansions(
        &mut self,
        location: Location,
        uses: &[&Use],
        visits: &[Visit],
    ) -> Option<Vec<Option<Expansion>>> {
        let actions = actions_in(&self.program.graph, location.step).max(1);
        let most = MAX_TASKS.saturating_sub(self.tasks) / actions;
        let (contexts, listed) = (self.contexts.clone(), Cell::new(0));
        let expansions = self.evaluate(location, uses, false, visits, |site| {
            if listed.get() > most {
                return Ok(Expansion::default());
            }
            Expansion::at(&contexts, &site).inspect(|it| listed.set(listed.get() + it.iterations()))
        });
        let iterations: usize = expansions.iter().flatten().map(Expansion::iterations).sum();
        if iterations > most {
            self.count_tasks(location.step, iterations.saturating_mul(actions));
            return None;
        }
        Some(expansions)
    }
}

/// Counts the steps with an action in `step`, itself included.
fn actions_in(graph: &Graph, step: StepId) -> usize {
    graph.inside(step).filter(|&step| graph[step].group.is_none()).count()
}
