//! Says, step by step, what a dry run would do or what a run did.

use std::fmt;

use sortie_journal::event::{Section, TaskResult, TaskStatus};
use sortie_journal::report::RunReport;
use sortie_journal::state::StepState;

use crate::format::{Style, clean, indent, one_line, seconds};
use crate::grouping::{Grouped, HostList};
use crate::tasks::{self, StepView, TaskView};
use crate::wording;

/// One step. It prints as the terminal shows it.
pub struct StepDetails {
    pub label: String,
    /// `FILE:LINE`, if the run has a plan.
    pub location: Option<String>,
    pub entries: Vec<Entry>,
}

/// The hosts that have the same to show.
pub struct Entry {
    pub hosts: HostList,
    /// Names the iteration, after a space.
    pub item: String,
    pub state: StepState,
    pub summary: String,
    pub body: String,
    /// How long the slowest host took, where that is shown.
    pub duration_s: Option<f64>,
}

impl fmt::Display for StepDetails {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let aside = |text: Option<String>| {
            text.map(|text| Style::Dim.paint(format!("  {text}"))).unwrap_or_default()
        };
        write!(f, "\n{}{}", Style::Bold.paint(&self.label), aside(self.location.clone()))?;
        for Entry { hosts, item, summary, body, duration_s, .. } in &self.entries {
            write!(f, "\n  {}{item}: {summary}{}", hosts.all(), aside(duration_s.map(seconds)))?;
            if !body.is_empty() {
                write!(f, "\n{}", indent("    ", body))?;
            }
        }
        Ok(())
    }
}

/// Groups each step's hosts for which `describe` returns the same summary and body.
fn by_step(
    run: &RunReport,
    timed: bool,
    describe: impl Fn(&StepView, &TaskView) -> Option<(String, String)>,
) -> impl Iterator<Item = StepDetails> {
    tasks::steps(run).filter_map(move |step| {
        let mut groups = Grouped::default();
        for task in step.tasks() {
            let Some((summary, body)) = describe(&step, &task) else { continue };
            let result = &task.report.result;
            let item = match wording::filled(&step.label, result) {
                Some(label) => format!(" [{label}]"),
                None => wording::with_item("", &task.items, result),
            };
            let state = StepState::of(result, step.allows_failure);
            let (_, longest) =
                groups.add((task.items, item, summary, body), task.host, (state, 0.0));
            *longest = result.duration_s.max(*longest);
        }
        let entries =
            groups.into_groups().map(|((_, item, summary, body), hosts, (state, time))| {
                let duration_s = Some(time).filter(|time| timed && *time > 0.0);
                Entry { hosts, item, state, summary, body, duration_s }
            });
        let (entries, location) =
            (Vec::from_iter(entries), run.plan.as_ref().map(|_| step.location()));
        (!entries.is_empty()).then_some(StepDetails { label: step.label, location, entries })
    })
}

/// Says how a task ended, with what it changed or why it was skipped.
fn summary(step: &StepView, result: &TaskResult) -> String {
    let state = StepState::of(result, step.allows_failure);
    let mut text = match result.status {
        TaskStatus::Running => Style::Cyan.paint("running"),
        _ => wording::style(state).paint(state.word()),
    };
    if let Some(delegate) = &result.delegate {
        text += &format!(" on {}", one_line(delegate));
    }
    if result.drift {
        text += &format!(" {}", Style::Yellow.paint("(drift)"));
    }
    let failure = result.failure.as_ref().map(|failure| failure.message.as_str());
    match failure.or(result.message.as_deref()).map(one_line) {
        Some(message) if !message.is_empty() && message != state.word() => {
            format!("{text}: {message}")
        }
        _ => text,
    }
}

fn command_and_diff(result: &TaskResult, with_command: bool) -> Vec<String> {
    let command = result.command.as_deref().filter(|_| with_command).map(wording::command);
    command.into_iter().chain(result.diff.as_deref().map(wording::diff)).collect()
}

/// A group is listed only if it was skipped or is undecided. Otherwise its steps show what happened.
fn is_quiet_group(step: &StepView, result: &TaskResult) -> bool {
    let undecided = StepState::of(result, false) == StepState::Undecided;
    step.info.group && result.status != TaskStatus::Skipped && !undecided
}

/// A dry run's diffs, and its commands as they would be sent.
pub fn preview(run: &RunReport) -> impl Iterator<Item = StepDetails> {
    preview_where(run, |_, _| true)
}

/// The part of [`preview`] that a real run would or might change.
pub fn changes(run: &RunReport) -> impl Iterator<Item = StepDetails> {
    preview_where(run, |step, result| {
        result.preview.is_some() && !["print", "assert"].contains(&&*step.info.action)
    })
}

fn preview_where(
    run: &RunReport,
    is_wanted: fn(&StepView, &TaskResult) -> bool,
) -> impl Iterator<Item = StepDetails> {
    by_step(run, false, move |step, task| {
        let result = &task.report.result;
        let unreached =
            StepState::of(result, false) == StepState::Missed && result.message.is_none();
        if unreached || is_quiet_group(step, result) || !is_wanted(step, result) {
            return None;
        }
        Some((summary(step, result), command_and_diff(result, true).join("\n")))
    })
}

/// Every attempt at every step, with the last `lines` lines of its output, or all of it.
pub fn history(run: &RunReport, lines: Option<usize>) -> impl Iterator<Item = StepDetails> {
    let attempt = move |result: &TaskResult, with_command: bool| {
        let mut parts = command_and_diff(result, with_command);
        for (name, output) in [("stdout", &result.stdout), ("stderr", &result.stderr)] {
            let output = wording::tail(output, lines);
            parts.extend((!output.is_empty()).then(|| wording::field(name, &output)));
        }
        if let Some(value) = result.value.as_ref().filter(|_| result.stdout.is_empty()) {
            parts.push(wording::field("value", clean(&wording::expanded(value)).trim_end()));
        }
        parts.join("\n")
    };
    by_step(run, true, move |step, task| {
        let (latest, earlier) = (&task.report.result, &task.report.earlier);
        let idle_handler =
            step.info.section != Section::Steps && latest.status == TaskStatus::NotRun;
        if (idle_handler && earlier.is_empty()) || is_quiet_group(step, latest) {
            return None;
        }
        if earlier.is_empty() {
            return Some((summary(step, latest), attempt(latest, true)));
        }
        let mut body = Vec::new();
        let mut last_command = None;
        for (number, result) in
            (1..).zip(earlier.iter().chain([latest])).filter(|(_, result)| result.attempts > 0)
        {
            body.push(format!("attempt {number}: {}", summary(step, result)));
            let is_new =
                std::mem::replace(&mut last_command, result.command.clone()) != result.command;
            body.extend(
                Some(indent("  ", &attempt(result, is_new))).filter(|text| !text.is_empty()),
            );
        }
        Some((summary(step, latest), body.join("\n")))
    })
}
