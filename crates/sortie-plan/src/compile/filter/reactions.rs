//! Refuses filters that keep a step and drop one that acts on its change. The next run finds
//! nothing to change, so a reload that is dropped once never happens.

use std::collections::HashSet;

use sortie_syntax::{Diagnostic, Reference, Span};

use crate::compile::Draft;
use crate::written::{Role, path_of};
use crate::{Action, ScopeId, StepId};

impl Draft<'_> {
    /// `skipped` says, for each step, whether `--skip-steps` names it.
    pub(super) fn check_lost_reactions(&mut self, skipped: &[bool]) {
        // For each step: whether it is or holds one that can change something, and that is kept;
        // and the first such one that was dropped without being named.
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

    /// A step of `changes` whose change decides what `reader` does, and where it is read.
    fn change_read_by(&self, reader: StepId, changes: &[bool]) -> Option<(StepId, Span)> {
        let step = &self.steps[reader.index()];
        let mut pending: Vec<(ScopeId, &Reference, bool)> = Vec::new();
        for used in &self.written(reader).uses {
            let decides = match used.role {
                Role::Condition | Role::Items => true,
                Role::Output | Role::Notify => continue,
                // A kept group still evaluates these, and `with` is followed from the step that reads the param.
                _ if !self.graph[reader].excluded || matches!(step.action, Action::Plan { .. }) => {
                    continue;
                }
                _ => false,
            };
            pending.extend(used.reads.iter().map(|read| (step.scope, read, decides)));
        }
        let mut seen = HashSet::new();
        while let Some((id, read, decides)) = pending.pop() {
            if !seen.insert((id, &read.path, decides)) {
                continue;
            }
            let scope = &self.scopes[id.index()];
            let named = |names: &[&str], name: &str| names.first().is_none_or(|read| *read == name);
            let mut follow = |id, reads| {
                pending.extend(<[_]>::iter(reads).map(|read| (id, read, decides)));
            };
            match path_of(read)[..] {
                ["vars", ref names @ ..] => {
                    let vars = scope.plan.vars.iter().filter(|(name, _)| named(names, name));
                    vars.for_each(|(_, var)| follow(id, var.data.references()));
                }
                ["params", ref names @ ..] => {
                    let caller = self.steps[scope.root.index()].scope;
                    let given = scope.arguments().filter(|(name, _)| named(names, name));
                    given.for_each(|(_, data)| follow(caller, data.references()));
                }
                ["steps", ref path @ ..] => {
                    let fields = match path {
                        [_, "hosts" | "items", _, fields @ ..] => fields,
                        [_, "hosts" | "items"] | [] => &[],
                        [_, fields @ ..] => fields,
                    };
                    let ids = path.first().copied().into_iter().chain(
                        scope.plan.ids.keys().map(String::as_str).take_while(|_| path.is_empty()),
                    );
                    let targets = ids.filter_map(|name| scope.step(name));
                    for target in targets.filter(|target| changes[target.index()]) {
                        let read_step = &self.steps[target.index()];
                        let tells_of_a_change = match (fields, &read_step.action) {
                            (["changed", ..], _) => true,
                            // Once its guard holds, the step is skipped for good.
                            (["ok" | "skipped" | "status", ..], _) => !read_step.guards.is_empty(),
                            (["outputs", names @ ..], &Action::Plan { scope: inner }) => {
                                let outputs = self.scopes[inner.index()].outputs.iter();
                                let outputs = outputs.filter(|(name, _)| named(names, name));
                                outputs.for_each(|(_, data)| follow(inner, data.references()));
                                false
                            }
                            // Any field of a whole result may be read.
                            ([], _) => decides,
                            _ => false,
                        };
                        if tells_of_a_change {
                            return Some((target, read.span.clone()));
                        }
                    }
                }
                _ => {}
            }
        }
        None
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
