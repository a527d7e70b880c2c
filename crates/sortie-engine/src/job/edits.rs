//! Holds today's plan against what the journal says was done, and refuses a resume where they no longer agree.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use sortie_plan::{Program, StepId};
use sortie_syntax::{Diagnostic, Diagnostics};

use super::successors::{Succession, earlier_outlines, trace};
use crate::event::{Event, Section, StepInfo, TaskRef};
use crate::executor::{Past, Settled, key_prefix, outline};

const UNDO: &str = "undo that change and resume, or start a new run";
const ACCEPT: &str =
    "`sortie resume --accept-edits` keeps what it has done, and goes on with the plan as it is now";
const COLLECT: &str =
    "undo that change and resume, so that the host is asked what became of the command";

/// A plan, and what earlier sessions did of it.
pub(crate) struct Reconciled {
    /// By step id.
    pub steps: Vec<StepInfo>,
    pub past: Past,
    /// A warning for each edit that was accepted, or that has less effect than it seems to.
    pub accepted: Vec<String>,
}

/// `events` are those of the run so far, and `caller` is the task that included the plan, if one did.
pub(crate) fn reconcile(
    program: &mut Arc<Program>,
    caller: Option<&TaskRef>,
    events: &[Event],
    accept_edits: bool,
) -> Result<Reconciled, Diagnostics> {
    let (earlier, prefix) = (earlier_outlines(events, caller), key_prefix(caller));
    let mut steps = outline(program, &prefix);
    let Succession { keys, unclear } = trace(&earlier, &steps);
    if !steps.iter().map(|step| &step.key).eq(&keys) {
        for (step, key) in Arc::make_mut(program).steps.iter_mut().zip(&keys) {
            step.key = key.strip_prefix(&prefix).unwrap_or(key).to_owned();
        }
        steps = outline(program, &prefix);
    }
    let past = Past::read(program, caller, events.iter());
    let mut review = Review {
        program,
        steps: &steps,
        past: &past,
        accept_edits,
        accepted: Vec::new(),
        errors: Diagnostics::new(),
    };
    review.removals(&unclear, &prefix);
    review.edits();
    review.without_effect();
    review.masked_outputs();
    let Review { accepted, errors, .. } = review;
    if errors.is_empty() { Ok(Reconciled { steps, past, accepted }) } else { Err(errors) }
}

struct Review<'a> {
    program: &'a Program,
    steps: &'a [StepInfo],
    past: &'a Past,
    accept_edits: bool,
    accepted: Vec<String>,
    errors: Diagnostics,
}

impl Review<'_> {
    fn removals(&mut self, unclear: &HashSet<Arc<str>>, prefix: &str) {
        for (step, is_out) in self.past.removed_steps(self.program, prefix) {
            let place = format!("(it was at {}:{})", step.file, step.line);
            let now = self.steps.iter().find(|now| now.key == step.key);
            if now
                .is_some_and(|now| (now.loops, &now.fingerprint) != (step.loops, &step.fingerprint))
            {
                let what = format!("was moved into or out of a `foreach` since {place}");
                self.errors.push(refusal("resume::moved", step, &what).help(UNDO));
                continue;
            }
            let help = if is_out {
                COLLECT
            } else if !self.accept_edits {
                ACCEPT
            } else if unclear.contains(&step.key) {
                "it may have become one of the new steps in its place: give an `id` to each that is really new"
            } else {
                self.accepted
                    .push(format!("the step `{}` was removed; what it did stays done", step.title));
                continue;
            };
            let what = format!("was edited or removed since {place}");
            self.errors.push(refusal("resume::removed", step, &what).help(help));
        }
    }

    fn edits(&mut self) {
        let moved = moved(self.steps, self.past);
        for (id, settled) in self.past.settled_steps(self.program) {
            let (now, span) = (&self.steps[id.index()], &self.program[id].span);
            let Some((_, then)) = self.past.outline.get(&now.key) else { continue };
            if moved.contains(&id) {
                let error = refusal("resume::moved", now, "was moved since");
                self.errors.push(error.at(span, "this stood elsewhere").help(UNDO));
            } else if then.fingerprint != now.fingerprint {
                let collectable = self.can_collect(id, then, &settled);
                if collectable && self.accept_edits {
                    self.accept(then, &settled);
                } else {
                    let error = refusal("resume::edited", now, "was edited since");
                    let help = if collectable { ACCEPT } else { COLLECT };
                    self.errors.push(error.at(span, "this differs from what ran").help(help));
                }
            }
        }
    }

    /// Whether the step as it is now can make sense of its commands that are still out.
    fn can_collect(&self, id: StepId, then: &StepInfo, settled: &Settled) -> bool {
        let now = &self.steps[id.index()];
        let items = now.loops + usize::from(self.program.graph[id].foreach.is_some());
        settled.out.iter().all(|task| then.action == now.action && task.items.len() == items)
    }

    fn accept(&mut self, then: &StepInfo, settled: &Settled) {
        let names = settled.hosts.iter().map(|&host| self.program.inventory.name(host));
        self.accepted.push(format!(
            "the step `{}` was edited; what it did on {} is kept",
            then.title,
            sortie_inventory::fold(names)
        ));
    }

    fn without_effect(&mut self) {
        let (graph, outline) = (&self.program.graph, &self.past.outline);
        for (id, now) in graph.ids().zip(self.steps).filter(|(_, step)| !step.finally) {
            if let Some((_, then)) = outline.get(&now.key) {
                let selectors = then.selector_hash.as_ref().zip(now.selector_hash.as_ref());
                if selectors.is_some_and(|(then, now)| then != now) {
                    let what = now.parent.as_ref().map(|_| format!("the step `{}`", now.title));
                    let what = what.as_deref().unwrap_or("the plan");
                    self.accepted.push(format!("{what} has new `targets`, but keeps its hosts"));
                }
            } else if let Some(group) = graph[id].parent.filter(|_| now.section == Section::Steps)
                && outline.contains_key(&self.steps[group.index()].key)
            {
                let hosts = graph[id].hosts.iter().copied();
                let past_it = hosts.filter(|&host| self.past.has_finished(graph, group, host));
                let names: Vec<_> = past_it.map(|host| self.program.inventory.name(host)).collect();
                if !names.is_empty() {
                    self.accepted.push(format!(
                        "the new step `{}` does not run on {}, where its list of steps has ended",
                        now.title,
                        sortie_inventory::fold(names)
                    ));
                }
            }
        }
    }

    fn masked_outputs(&mut self) {
        for &id in &self.past.unusable {
            let message = format!(
                "the output of `{}` is still needed, but the journal holds it masked",
                self.steps[id.index()].title
            );
            let help =
                "mark the step `idempotent: true` if it is safe to run again, or start a new run";
            self.errors.push(
                Diagnostic::error("resume::masked", message)
                    .at(&self.program[id].span, "this printed a secret")
                    .help(help),
            );
        }
    }
}

fn refusal(code: &'static str, step: &StepInfo, what: &str) -> Diagnostic {
    Diagnostic::error(
        code,
        format!("the step `{}` has already run on some hosts, and {what}", step.title),
    )
}

/// The steps that are in another list, or that have changed places with a step that was in theirs.
fn moved(steps: &[StepInfo], past: &Past) -> BTreeSet<StepId> {
    let mut moved = BTreeSet::new();
    // For each list: the latest old position seen so far, and the step that had it.
    let mut furthest = HashMap::new();
    for (id, now) in (0..).map(StepId).zip(steps) {
        let Some((position, then)) = past.outline.get(&now.key) else { continue };
        if (&then.parent, then.section) != (&now.parent, now.section) {
            moved.insert(id);
            continue;
        }
        let (latest, holder) =
            furthest.entry((&now.parent, now.section as u8)).or_insert((position, id));
        if position < *latest {
            moved.extend([id, *holder]);
        } else {
            (*latest, *holder) = (position, id);
        }
    }
    moved
}
