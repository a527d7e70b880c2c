//! Compares today's plan with the work in the journal, and refuses a resume if they no longer agree.

mod moves;

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use sortie_journal::event::{Event, StepInfo, TaskRef};
use sortie_plan::{Program, StepId};
use sortie_syntax::{Diagnostic, Diagnostics};

use super::past::{KeptWork, ResumeState};
use super::step_matching::{MatchedSteps, earlier_outlines, match_steps, may_have_returned};
use crate::outline::outline;
use crate::translation::key_prefix;

const UNDO: &str = "undo that change and resume, or start a new run";
const ACCEPT: &str =
    "`sortie resume --accept-edits` keeps what it has done, and goes on with the plan as it is now";
const COLLECT: &str =
    "undo that change and resume, so that the host is asked what became of the command";

/// A plan's steps, and the work that earlier sessions did on them.
pub(crate) struct Reconciled {
    /// The index is the step's id.
    pub steps: Vec<StepInfo>,
    pub past: ResumeState,
    /// A warning for each edit that was accepted, or that has less effect than it seems to.
    pub accepted: Vec<String>,
}

/// The reasons why a resume can't go on with the plan as it is now.
pub(crate) struct RefusedEdits(pub Diagnostics);

/// Matches the plan to the run's `events` so far. `caller` is the task that included the plan, if any.
pub(crate) fn reconcile(
    program: &mut Arc<Program>,
    caller: Option<&TaskRef>,
    events: &[Event],
    accept_edits: bool,
) -> Result<Reconciled, RefusedEdits> {
    let (earlier, prefix) = (earlier_outlines(events, caller), key_prefix(caller));
    let mut steps = outline(program, &prefix);
    let MatchedSteps { keys, unclear } = match_steps(&earlier, &steps);
    if !steps.iter().map(|step| &step.key).eq(&keys) {
        for (step, key) in Arc::make_mut(program).steps.iter_mut().zip(&keys) {
            step.key = key.strip_prefix(&prefix).unwrap_or(key).to_owned();
        }
        steps = outline(program, &prefix);
    }
    let past = ResumeState::read(program, caller, events);
    let kept = past.kept_work(program);
    let mut check = EditCheck {
        program,
        steps: &steps,
        past: &past,
        kept: &kept,
        accept_edits,
        accepted: Vec::new(),
        errors: Diagnostics::new(),
    };
    check.check_removals(&unclear, &prefix);
    check.check_returned_steps();
    let moved = check.check_moves(earlier.last().copied().unwrap_or_default());
    check.check_edits(&moved);
    check.check_begun_groups();
    check.check_selectors();
    check.check_masked_outputs();
    let EditCheck { accepted, errors, .. } = check;
    if errors.is_empty() {
        Ok(Reconciled { steps, past, accepted })
    } else {
        Err(RefusedEdits(errors))
    }
}

struct EditCheck<'a> {
    program: &'a Program,
    steps: &'a [StepInfo],
    past: &'a ResumeState,
    kept: &'a BTreeMap<StepId, KeptWork<'a>>,
    accept_edits: bool,
    accepted: Vec<String>,
    errors: Diagnostics,
}

impl EditCheck<'_> {
    fn check_removals(&mut self, unclear: &HashSet<Arc<str>>, prefix: &str) {
        for (step, in_flight) in self.past.removed_steps(self.program, prefix) {
            let place = format!("(it was at {}:{})", step.file, step.line);
            let now = self.steps.iter().find(|now| now.key == step.key);
            let mut lineage = self.past.lineage(&step.key);
            let reshaped = if lineage.any(|then| self.swapped_inventory(then)) {
                Some("its plan gained or lost an `inventory`")
            } else {
                now.filter(|now| (now.loops, &now.fingerprint) != (step.loops, &step.fingerprint))
                    .map(|_| "was moved into or out of a `foreach`")
            };
            if let Some(what) = reshaped {
                let what = format!("{what} since {place}");
                self.errors.push(refusal("resume::moved", step, &what).help(UNDO));
                continue;
            }
            let help = if in_flight {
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

    /// A `plan` step is a group unless it has an `inventory`, and neither kind finds the other's results.
    fn swapped_inventory(&self, then: &StepInfo) -> bool {
        let is_other_kind = |now: &StepInfo| now.action == then.action && now.group != then.group;
        self.steps.iter().any(|now| now.key == then.key && is_other_kind(now))
    }

    fn check_returned_steps(&mut self) {
        let outline = &self.past.outline;
        let retired =
            self.past.orphans.retired_steps.iter().filter_map(|key| Some(&outline.get(key)?.1));
        for lost in retired.filter(|lost| self.steps.iter().all(|now| now.key != lost.key)) {
            let steps = self.program.graph.ids().zip(self.steps);
            let mut new = steps.filter(|(_, now)| !now.finally && !outline.contains_key(&now.key));
            if let Some((id, _)) =
                new.find(|(_, new)| !lost.finally && may_have_returned(lost, new))
            {
                let error = refusal("resume::removed", lost, "was removed for an earlier resume");
                let help = "give it an `id` to have it run as a new step, or take it out";
                self.errors.push(error.at(&self.program[id].span, "this may be it").help(help));
            }
        }
    }

    fn check_edits(&mut self, moved: &HashSet<StepId>) {
        for (&id, kept) in self.kept {
            let (now, span) = (&self.steps[id.index()], &self.program[id].span);
            let Some((_, then)) = self.past.outline.get(&now.key) else { continue };
            if then.fingerprint != now.fingerprint && !moved.contains(&id) {
                let collectable = self.can_collect(id, then, kept);
                if collectable && self.accept_edits {
                    self.accept(then, kept);
                } else {
                    let error = refusal("resume::edited", now, "was edited since");
                    let help = if collectable { ACCEPT } else { COLLECT };
                    self.errors.push(error.at(span, "this differs from what ran").help(help));
                }
            }
        }
    }

    /// Whether the edited step can still interpret the results of its commands in flight.
    fn can_collect(&self, id: StepId, then: &StepInfo, kept: &KeptWork) -> bool {
        let now = &self.steps[id.index()];
        let items = self.program.graph.loop_depth(id);
        kept.in_flight.iter().all(|task| then.action == now.action && task.items.len() == items)
    }

    fn accept(&mut self, then: &StepInfo, kept: &KeptWork) {
        let names = kept.hosts.iter().map(|&host| self.program.inventory.name(host));
        self.accepted.push(format!(
            "the step `{}` was edited; what it did on {} is kept",
            then.title,
            sortie_inventory::fold(names)
        ));
    }

    /// A host that has begun a group no longer checks its `if`, and an included plan's finished steps used the old
    /// `with`.
    fn check_begun_groups(&mut self) {
        let (graph, kept) = (&self.program.graph, self.kept);
        for (id, hosts) in self.past.history.begun_groups(graph) {
            let (now, step) = (&self.steps[id.index()], &self.program[id]);
            let then = self.past.outline.get(&now.key);
            if then.is_none_or(|(_, then)| then.fingerprint == now.fingerprint) {
                continue;
            }
            let is_inside = |&inner: &StepId| graph.lineage(inner).any(|outer| outer == id);
            let effect = if step.condition.is_some() {
                "goes on there whatever its `if` says"
            } else if now.action == "plan" && kept.keys().any(is_inside) {
                "keeps what its steps have done"
            } else {
                continue;
            };
            let hosts = hosts.iter().map(|&host| self.program.inventory.name(host));
            let (title, hosts) = (&now.title, sortie_inventory::fold(hosts));
            let edit = format!("the step `{title}` was edited after it began on {hosts}");
            if self.accept_edits {
                self.accepted.push(format!("{edit}, and {effect}"));
            } else if !kept.contains_key(&id) {
                let error = Diagnostic::error("resume::edited", edit);
                let help = format!("with `sortie resume --accept-edits` it {effect}");
                self.errors.push(error.at(&step.span, "this differs from what ran").help(help));
            }
        }
    }

    fn check_selectors(&mut self) {
        for now in self.steps.iter().filter(|step| !step.finally) {
            let Some((_, then)) = self.past.outline.get(&now.key) else { continue };
            let selectors = then.selector_hash.as_ref().zip(now.selector_hash.as_ref());
            if selectors.is_some_and(|(then, now)| then != now) {
                let what = now.parent.as_ref().map(|_| format!("the step `{}`", now.title));
                let what = what.as_deref().unwrap_or("the plan");
                self.accepted.push(format!("{what} has new `targets`, but keeps its hosts"));
            }
        }
    }

    fn check_masked_outputs(&mut self) {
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
