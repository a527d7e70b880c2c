//! What reading another step's result means for the order of steps.

use std::collections::HashSet;

use sortie_syntax::{Diagnostic, Span};

use crate::uses::Role;
use crate::{Implied, Plan, Program, Section, StepId, Wait};

/// One step must wait for another step of the same list.
#[derive(Clone)]
pub(crate) struct Need {
    pub step: usize,
    pub needed: usize,
    pub wait: Wait,
    /// The `needs` entry or the template that causes the need. It is `None` for the implied need of the step above.
    pub reason: Option<Span>,
}

/// A template of the step `reader` reads the result of `target`.
pub(crate) struct Read<'a> {
    pub reader: usize,
    pub role: Role,
    pub target: usize,
    /// The template reads `steps.ID.hosts`.
    pub all_hosts: bool,
    /// The template may read what the step printed, and not only how it ended.
    pub output: bool,
    pub span: &'a Span,
}

impl Read<'_> {
    /// Returns the need that the read adds, if any. Fails if the result can't exist when it is read.
    pub fn need(&self, plan: &Plan) -> Result<Option<Need>, Diagnostic> {
        let steps = &plan.steps;
        let path_to = |step| {
            let mut path: Vec<usize> = plan.lineage(step).collect();
            path.reverse();
            path
        };
        let (to_reader, to_target) = (path_to(self.reader), path_to(self.target));
        let shared = to_reader.iter().zip(&to_target).take_while(|(a, b)| a == b).count();
        let (own, other) = (&to_reader[shared..], &to_target[shared..]);
        let after_run = matches!(self.role, Role::Output | Role::Notify);

        let around_target = if after_run { &to_target[..] } else { other };
        if let Some((_, groups)) = around_target.split_last()
            && let Some(&group) = groups.iter().find(|&&group| steps[group].step.foreach.is_some())
        {
            return Err(self
                .refusal(plan, "runs once for each item of a loop that this is outside of")
                .at(&steps[group].step.span, "the loop")
                .help("read it inside the loop, or give it the `foreach` and read its `items`"));
        }
        let (&step, &needed) = match (own.first(), other.first()) {
            (None, None) => {
                let help = "`fail_if`, `changed_if` and a retry's conditions see it as `result`";
                return Err(self.refusal(plan, "is this very step").help(help));
            }
            (Some(_), None) => {
                let help = "read a step inside it; a handler also sees `failure`";
                return Err(self
                    .refusal(plan, "is a group round this step, so it has not ended")
                    .help(help));
            }
            (None, Some(_)) if after_run || self.role == Role::Retry => return Ok(None),
            (None, Some(_)) => {
                let help = "move this key to a later step inside the group";
                return Err(self
                    .refusal(plan, "is inside this group, so it has not run yet")
                    .help(help));
            }
            (Some(step), Some(needed)) => (step, needed),
        };

        let stage = |step: usize| match steps[step].section {
            _ if Some(step) == plan.finally => 4,
            Section::Steps if steps[step].step.implied == Some(Implied::OnChange) => 1,
            Section::Steps => 0,
            Section::OnFailure => 2,
            Section::Always => 3,
        };
        if stage(needed) > stage(step) && self.role != Role::Notify {
            let help = "the order is `steps`, `on_change`, `on_failure`, `always`, `finally`";
            return Err(self.refusal(plan, "only runs after this").help(help));
        }
        let in_handler = own[1..].iter().any(|&inner| steps[inner].section != Section::Steps);
        if stage(needed) != stage(step) || in_handler {
            return Ok(None);
        }
        let crosses_hosts = own.iter().chain(other).any(|&step| steps[step].targets.is_some());
        let wait = if self.all_hosts || crosses_hosts { Wait::Barrier } else { Wait::PerHost };
        Ok(Some(Need { step, needed, wait, reason: Some(self.span.clone()) }))
    }

    /// Handles a plan's `outputs` or a group's retry that read all hosts' results of an inner step. Returns the
    /// reader's child that is or holds that step, and the span of the read.
    pub fn closing(&self, plan: &Plan) -> Option<(usize, Span)> {
        if !self.all_hosts || !matches!(self.role, Role::Output | Role::Retry) {
            return None;
        }
        let is_readers = |&step: &usize| plan.steps[step].parent == Some(self.reader);
        Some((plan.lineage(self.target).find(is_readers)?, self.span.clone()))
    }

    fn refusal(&self, plan: &Plan, why: &str) -> Diagnostic {
        let id = &plan.steps[self.target].step.key;
        Diagnostic::error("plan::unreadable_step", format!("`{id}` can't be read here: it {why}"))
            .at(self.span, "")
    }
}

/// Checks a read by a template file that was not seen before the run. Fails unless `target`, a step of the same file,
/// is sure to have ended before `reader`.
pub(crate) fn check_late_read(
    program: &Program,
    reader: StepId,
    target: StepId,
) -> Result<(), Diagnostic> {
    let scope = &program[program[reader].scope];
    let plan = &*scope.plan;
    let index = |step| scope.steps.iter().position(|&own| own == Some(step)).unwrap_or_default();
    let read = Read {
        reader: index(reader),
        role: Role::Body,
        target: index(target),
        all_hosts: false,
        output: true,
        span: &program[reader].span,
    };
    if program.graph[target].excluded {
        return Err(read.refusal(plan, "is left out by the step filters"));
    }
    let Some(Need { step, needed, .. }) = read.need(plan)? else { return Ok(()) };
    let (mut pending, mut awaited) = (vec![step], HashSet::new());
    while let Some(step) = pending.pop() {
        let needs = plan.steps[step].order.needs.iter().map(|&(needed, _)| needed);
        pending.extend(needs.filter(|&needed| awaited.insert(needed)));
    }
    if awaited.contains(&needed) {
        return Ok(());
    }
    Err(read.refusal(plan, "may not have ended").help(
        "this template file was not known before the run: put its step later, or give it `needs`",
    ))
}
