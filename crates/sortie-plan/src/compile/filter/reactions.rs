//! Refuses filters that keep a step and drop one that acts on its change. The next run finds
//! nothing to change, so a reload that is dropped once never happens.

use std::collections::HashSet;

use sortie_syntax::{Diagnostic, Reference, Span};

use crate::compile::Draft;
use crate::context::reach::follow;
use crate::uses::{Role, path_of};
use crate::{Action, Scope, ScopeId, Step, StepId};

impl Draft<'_> {
    /// `skipped` says, for each step, whether `--skip-steps` names it.
    pub(super) fn check_lost_reactions(&mut self, skipped: &[bool]) {
        // `changes` marks each step that is, or holds, a kept step that can change something. `dropped` has the first
        // such step that a filter dropped without naming it.
        let (mut changes, mut dropped) = (vec![false; skipped.len()], vec![None; skipped.len()]);
        for step in self.graph.ids().filter(|step| self.steps[step.index()].may_change()) {
            let lineage = || self.graph.lineage(step).map(StepId::index);
            if !self.graph[step].excluded {
                lineage().for_each(|outer| changes[outer] = true);
            } else if !lineage().any(|outer| skipped[outer]) {
                lineage().for_each(|outer| _ = dropped[outer].get_or_insert(step));
            }
        }
        let mut reported = HashSet::new();
        let problems = self.graph.ids().filter_map(|reader| {
            let inside = dropped[reader.index()]?;
            let (cause, span) = self.change_read_by(reader, &changes)?;
            let lost = if self.graph[reader].excluded { reader } else { inside };
            reported.insert(lost).then(|| self.lost_reaction(cause, lost, &span))
        });
        let problems: Vec<_> = problems.collect();
        self.problems.extend(problems);
    }

    /// Finds a step in `changes` whose change decides what `reader` does, and the place where it is read.
    fn change_read_by(&self, reader: StepId, changes: &[bool]) -> Option<(StepId, Span)> {
        let (mut pending, mut seen) = (self.lost_reads(reader), HashSet::new());
        while let Some((scope, reads, decides)) = pending.pop() {
            let reached = follow(&self.scopes, &self.steps, scope, reads).into_iter();
            for (scope, read) in reached.filter(|&(id, it)| seen.insert((id, &it.path, decides))) {
                let path = path_of(read);
                let (targets, fields) = results_named(&self.scopes[scope.index()], &path);
                for target in targets {
                    let step = &self.steps[target.index()];
                    if changes[target.index()] && reveals_a_change(step, fields, decides) {
                        return Some((target, read.span.clone()));
                    }
                    // A step's whole result depends on whatever decides whether it runs.
                    let deciding = self.graph.lineage(target).flat_map(|it| self.lost_reads(it));
                    pending.extend(deciding.filter(|&(.., decides)| decides));
                    if let (["outputs", names @ ..], &Action::Plan { scope }) =
                        (fields, &step.action)
                    {
                        let outputs = self.scopes[scope.index()].outputs.iter();
                        let named =
                            outputs.filter(|(name, _)| names.first().is_none_or(|it| it == name));
                        pending.extend(named.map(|(_, data)| (scope, data.references(), decides)));
                    }
                }
            }
        }
        None
    }

    /// The reads of `reader` that have no effect under the filters, each with whether it decides if the step runs.
    fn lost_reads(&self, reader: StepId) -> Vec<(ScopeId, &[Reference], bool)> {
        let step = &self.steps[reader.index()];
        // A kept group still evaluates its other keys, and `with` is followed from the step that reads the param.
        let is_lost = self.graph[reader].excluded && !matches!(step.action, Action::Plan { .. });
        let reads = self.written(reader).uses.iter().filter_map(|used| match used.role {
            Role::Condition | Role::Items => Some((step.scope, &used.reads[..], true)),
            Role::Output | Role::Notify => None,
            _ => is_lost.then_some((step.scope, &used.reads[..], false)),
        });
        reads.collect()
    }

    fn lost_reaction(&self, cause: StepId, lost: StepId, read: &Span) -> Diagnostic {
        let (cause, lost) = (&self.steps[cause.index()], &self.steps[lost.index()]);
        let message = format!(
            "the step filters keep `{}` but leave out `{}`, which acts when it changes",
            cause.key, lost.key
        );
        Diagnostic::error("plan::filtered_step_reacts", message)
            .at(read, "a later run would find no change here")
            .at(&lost.span, "left out")
            .help(format!(
                "add `--steps {0}` to keep it, or `--skip-steps {0}` to do without it",
                lost.key
            ))
    }
}

/// Splits a path into the steps whose results it may name, and the rest of the path inside a result.
fn results_named<'a>(scope: &Scope, path: &'a [&'a str]) -> (Vec<StepId>, &'a [&'a str]) {
    match path {
        ["steps"] => (scope.plan.ids.keys().filter_map(|id| scope.step(id)).collect(), &[]),
        ["steps", id, "hosts" | "items"] => (Vec::from_iter(scope.step(id)), &[]),
        ["steps", id, "hosts" | "items", _, fields @ ..] | ["steps", id, fields @ ..] => {
            (Vec::from_iter(scope.step(id)), fields)
        }
        _ => (Vec::new(), &[]),
    }
}

fn reveals_a_change(step: &Step, fields: &[&str], decides: bool) -> bool {
    match fields {
        ["changed", ..] => true,
        // Once its guard holds, the step is skipped in every later run.
        ["ok" | "skipped" | "status", ..] => !step.guards.is_empty(),
        // Any field of a whole result may be read.
        [] => decides,
        _ => false,
    }
}
