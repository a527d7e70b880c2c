//! `--steps`, `--skip-steps` and `--tags`.

mod reactions;

use sortie_syntax::Diagnostic;

use super::{Draft, closing_uses};
use crate::arg::with_suggestions;
use crate::uses::{Role, Use, path_of};
use crate::{Graph, Implied, ScopeId, Section, Step, StepId};

impl Draft<'_> {
    pub(super) fn filter_steps(&mut self) {
        let options = self.options;
        let selecting = !(options.steps.is_empty() && options.tags.is_empty());
        if !selecting && options.skip_steps.is_empty() {
            return;
        }
        let errors_before = self.problems.len();
        let named = self.matching(&options.steps, "step", names);
        let tagged = self.matching(&options.tags, "tag", tags);
        let skipped = self.matching(&options.skip_steps, "step", names);
        if self.problems.len() > errors_before {
            return;
        }

        // A group comes before its steps, so walking backwards reaches its steps first.
        let ids: Vec<StepId> = self.graph.ids().collect();
        let chosen = |step: StepId| named[step.index()] || tagged[step.index()];
        let mut holds_chosen = vec![false; ids.len()];
        for &step in ids.iter().rev() {
            holds_chosen[step.index()] |= chosen(step);
            if let Some(parent) = self.graph[step].parent {
                holds_chosen[parent.index()] |= holds_chosen[step.index()];
            }
        }
        for &step in &ids {
            let graph = &self.graph;
            let is_handler = |step: StepId| {
                graph[step].section != Section::Steps
                    || self.steps[step.index()].implied == Some(Implied::OnChange)
            };
            let wanted = !selecting
                || self.in_finally(step)
                || holds_chosen[step.index()]
                || graph.lineage(step).any(|outer| chosen(outer) || is_handler(outer));
            let group_excluded = graph[step].parent.is_some_and(|parent| graph[parent].excluded);
            self.graph[step].excluded = !wanted || skipped[step.index()] || group_excluded;
        }

        let runs = |&step: &StepId| self.graph[step].group.is_none() && !self.graph[step].excluded;
        if !ids.iter().filter(|&&step| !self.in_finally(step)).any(runs) {
            let message = "the step filters leave no step to run";
            return self.problems.push(Diagnostic::error("plan::no_steps", message));
        }
        self.check_reads_of_excluded();
        // A resume can't change its filters, so these checks were made when the run began.
        if options.pinned.is_none() {
            self.check_lost_reactions(&skipped);
        }
    }

    /// For each step, whether one of its `words` is in `wanted`.
    fn matching(
        &mut self,
        wanted: &[String],
        noun: &str,
        words: fn(&Step) -> Vec<&str>,
    ) -> Vec<bool> {
        let mut known: Vec<&str> = self.steps.iter().flat_map(words).collect();
        known.sort_unstable();
        known.dedup();
        for word in wanted.iter().filter(|word| !known.contains(&word.as_str())) {
            let code = format!("plan::unknown_{noun}");
            let problem = Diagnostic::error(&code, format!("the plan has no {noun} `{word}`"));
            let included = known.iter().find(|key| key.rsplit('/').next() == Some(word));
            self.problems.push(match included {
                Some(key) => problem.help(format!("did you mean `{key}`?")),
                None => with_suggestions(problem, word, known.iter().copied()),
            });
        }
        let is_wanted = |word: &str| wanted.iter().any(|wanted| wanted == word);
        self.steps.iter().map(|step| words(step).into_iter().any(is_wanted)).collect()
    }

    fn check_reads_of_excluded(&mut self) {
        let kept = |step: StepId| !self.graph[step].excluded;
        let of_steps = self.graph.ids().filter(|&step| kept(step)).flat_map(|step| {
            let scope = self.steps[step.index()].scope;
            let uses = self.written(step).uses.iter();
            uses.filter(move |used| used.role != Role::Notify || step == Graph::ROOT)
                .map(move |u| (scope, u))
        });
        let scopes = self.scope_ids().filter(|scope| kept(self.scopes[scope.index()].root));
        let of_outputs = scopes.flat_map(|scope| {
            closing_uses(&self.scopes[scope.index()].plan, Role::Output)
                .map(move |used| (scope, used))
        });
        let problems: Vec<_> = of_steps
            .chain(of_outputs)
            .flat_map(|(scope, used)| self.excluded_reads(scope, used))
            .collect();
        self.problems.extend(problems);
    }

    fn excluded_reads(&self, scope: ScopeId, used: &Use) -> Vec<Diagnostic> {
        let problem = |reference| {
            let ["steps", id, ..] = path_of(reference)[..] else { return None };
            let step =
                self.scopes[scope.index()].step(id).filter(|&step| self.graph[step].excluded)?;
            let key = &self.steps[step.index()].key;
            let message = format!("the step filters leave out `{key}`, but its result is read");
            let problem = Diagnostic::error("plan::filtered_step_is_read", message);
            Some(
                problem
                    .at(&reference.span, "")
                    .help(format!("keep `{key}`, or leave out what reads it too")),
            )
        };
        used.reads.iter().filter_map(problem).collect()
    }
}

fn names(step: &Step) -> Vec<&str> {
    if step.key.is_empty() {
        return Vec::new();
    }
    std::iter::once(step.key.as_str()).chain(step.name.as_deref()).collect()
}

fn tags(step: &Step) -> Vec<&str> {
    step.tags.iter().map(String::as_str).collect()
}
