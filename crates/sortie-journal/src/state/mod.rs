//! The state of a run, folded from its events.
//!
//! A live run, a resume, the terminal and the journal's readers all use [`RunState`], so they agree
//! on what has finished. [`InFlight`] does the same for the commands in flight.

mod in_flight;
mod plan_hosts;
mod progress;
mod questions;
mod results;
mod step_state;
#[cfg(test)]
mod tests;

use std::collections::HashSet;

use crate::event::{Event, EventKind, PlanStart};
use crate::report::RunReport;

pub use in_flight::{Command, InFlight, ends_command};
pub use progress::{ActiveTask, Activity, Progress, StepProgress};
pub use questions::{Approval, Question, QuestionKey, Questions};
use results::Results;
pub use step_state::StepState;

/// The part of a [`RunState`] that a reader needs. The state skips the work and the memory of the other part, and
/// panics if it is asked for it. It always keeps the questions.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Part {
    #[default]
    Report,
    /// A report in which a plan's successful tasks have only their status, `changed` and `attempts`. It takes the same
    /// memory however much they print. The report of a dry run keeps what it shows.
    Summary,
    Progress,
}

/// What a run's events say about it. Only [`RunState::apply`] changes it, and the work per event
/// does not grow with the number of hosts.
#[derive(Default)]
pub struct RunState {
    part: Part,
    progress: Progress,
    questions: Questions,
    results: Results,
}

impl RunState {
    pub fn new(part: Part) -> Self {
        Self { part, ..Self::default() }
    }

    /// Applies each of `events` in turn.
    pub fn after<'a>(mut self, events: impl IntoIterator<Item = &'a Event>) -> Self {
        events.into_iter().for_each(|event| _ = self.apply(event));
        self
    }

    /// Takes in the next event. Returns the steps that it completed on their last host, as indexes
    /// into [`Progress::steps`].
    pub fn apply(&mut self, event: &Event) -> Vec<usize> {
        let Self { part, progress, questions, results } = self;
        let at = event.at;
        if let Some(start) = event.kind.plan_start()
            && let Some(baseline) = start.baseline
        {
            questions.rename(&baseline.keys);
            results.rename(start, &baseline.keys);
        }
        match &event.kind {
            EventKind::RunStarted(info) => {
                questions.start_session(info.operator());
                // The results and the progress ignore every task until they are given its step.
                match part {
                    Part::Report | Part::Summary => results.start_session(info, at),
                    Part::Progress => progress.start_session(info),
                }
            }
            EventKind::StepsAdded { caller, steps, hosts, .. } => match part {
                Part::Report | Part::Summary => results.add_plan(Some(caller), steps, hosts),
                Part::Progress => progress.add_plan(steps, hosts),
            },
            EventKind::GroupEntered { task, attempt, .. } => {
                let position = progress.deactivate(task, at);
                // A later attempt starts from the top, so what ran inside the group no longer counts.
                if *attempt > 1 {
                    position.into_iter().for_each(|(step, host)| progress.reset_inside(step, host));
                    results.reset_inside(task);
                }
                results.start_attempt(task, *attempt, at);
            }
            EventKind::TaskWaiting { task, message } => {
                progress.activate(task, at, Some(Activity::Text(message.clone())));
            }
            EventKind::TaskStarted { task, attempt, .. } => {
                progress.activate(task, at, None);
                results.start_attempt(task, *attempt, at);
            }
            EventKind::TaskPrinted { task, text, .. }
            | EventKind::ChangeStarted { task, summary: text } => progress.describe(task, text),
            &EventKind::TaskRetrying { ref task, delay_s, attempts_left, ref result } => {
                progress.activate(task, at, Some(Activity::Retry { delay_s, attempts_left }));
                results.end_attempt(task, result);
            }
            EventKind::TaskFinished { task, result } => {
                progress.end_task(task, result, at);
                let summary = (*part == Part::Summary).then(|| results.summary_of(result));
                results.end_attempt(task, summary.flatten().as_ref().unwrap_or(result));
            }
            EventKind::ApprovalRequested { step, question, number, by_others } => {
                questions.ask(*number, step, question, *by_others);
            }
            EventKind::ApprovalAnswered { step, approved, by, number } => {
                questions.answer(*number, step, Approval { approved: *approved, by: by.clone() });
            }
            EventKind::HostFinished { host, caller, status, outputs, failure } => {
                progress.end_host(host, caller.as_deref(), *status);
                results.end_host(host, caller.as_deref(), *status, outputs, failure.as_deref());
            }
            EventKind::RunFinished { status, duration_s, error } => {
                results.end_session(*status, *duration_s, error.clone());
            }
            EventKind::CommandSent { .. }
            | EventKind::CommandDropped { .. }
            | EventKind::SourceRead { .. }
            | EventKind::SlotsChosen { .. }
            | EventKind::SourceRewritten { .. }
            | EventKind::MachineReached { .. }
            | EventKind::BatchStarted { .. }
            | EventKind::BatchPaused { .. }
            | EventKind::HandlersStarted { .. }
            | EventKind::LockTaken { .. }
            | EventKind::LockReleased { .. }
            | EventKind::SpoolsRemoved { .. }
            | EventKind::InputPinned { .. }
            | EventKind::WarningRaised { .. }
            | EventKind::RunStopping { .. } => {}
        }
        let mut undone = HashSet::new();
        for task in event.kind.plan_start().into_iter().flat_map(PlanStart::undone) {
            progress.reset(&task);
            results.reset(&task);
            undone.insert(task.step);
        }
        if !undone.is_empty() {
            questions.approved.retain(|(step, _), _| !results.is_inside(step, &undone));
        }
        results.advance_clock(at);
        std::mem::take(&mut progress.completed)
    }

    /// How far each step of the latest session has got.
    pub fn progress(&self) -> &Progress {
        assert_eq!(self.part, Part::Progress);
        &self.progress
    }

    pub fn questions(&self) -> &Questions {
        &self.questions
    }

    /// Builds the report so far, or returns None before the first event. `alive` says whether a
    /// controller is still working on the run. It copies every task's entry, so call it seldom.
    pub fn report(&self, alive: bool) -> Option<RunReport> {
        assert_ne!(self.part, Part::Progress);
        self.results.clone().into_report(alive)
    }

    /// Builds the report without a copy.
    pub fn into_report(self, alive: bool) -> Option<RunReport> {
        assert_ne!(self.part, Part::Progress);
        self.results.into_report(alive)
    }
}
