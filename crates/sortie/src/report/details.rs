//! Shows, step by step, what a dry run would do or what a run did.

use sortie_engine::{RunReport, TaskResult, TaskStatus};
use sortie_journal::state::StepState;
use sortie_text::grouping::Grouped;
use sortie_text::tasks::{self, StepView, TaskView};
use sortie_text::{Style, clean, indent, one_line, seconds, wording};

use crate::console::Console;

/// A task's summary, which follows its hosts, and the lines below that.
type Entry = (String, String);

/// Shows each step, grouping the hosts for which `describe` returns the same text.
fn by_step(
    console: &Console,
    run: &RunReport,
    timed: bool,
    describe: impl Fn(&StepView, &TaskView) -> Option<Entry>,
) {
    for step in tasks::steps(run) {
        let mut groups = Grouped::default();

        for task in step.tasks() {
            let Some((summary, body)) = describe(&step, &task) else { continue };
            let result = &task.report.result;
            let item = match wording::filled(&step.label, result) {
                Some(label) => format!(" [{label}]"),
                None => wording::with_item("", &task.items, result),
            };
            let key = (task.items, item, summary, body);
            let longest: &mut f64 = groups.add(key, task.host, 0.0);
            *longest = longest.max(task.report.result.duration_s);
        }
        if groups.is_empty() {
            continue;
        }
        let mut lines =
            vec![format!("\n{}{}", Style::Bold.paint(&step.label), location(run, &step))];
        for ((_, item, summary, body), hosts, longest) in groups.into_groups() {
            let time = Some(longest).filter(|time| timed && *time > 0.0);
            let time = time
                .map(|time| Style::Dim.paint(format!("  {}", seconds(time))))
                .unwrap_or_default();

            lines.push(format!("  {}{item}: {summary}{time}", hosts.all()));
            lines.extend((!body.is_empty()).then(|| indent("    ", &body)));
        }
        console.result(&lines.join("\n"));
    }
}

fn location(run: &RunReport, step: &StepView) -> String {
    match run.plan {
        Some(_) => Style::Dim.paint(format!("  {}", step.location())),
        None => String::new(),
    }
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

/// Shows a dry run's diffs, and its commands as they would be sent.
pub fn preview(console: &Console, run: &RunReport) {
    by_step(console, run, false, |step, task| {
        let result = &task.report.result;
        let unreached =
            StepState::of(result, false) == StepState::Missed && result.message.is_none();
        if unreached || is_quiet_group(step, result) {
            return None;
        }
        Some((summary(step, result), command_and_diff(result, true).join("\n")))
    });
}

/// Shows every attempt at every step, with the last `lines` lines of its output, or all of it.
pub fn history(console: &Console, run: &RunReport, lines: Option<usize>) {
    let attempt = |result: &TaskResult, with_command: bool| {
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
    by_step(console, run, true, |step, task| {
        let (latest, earlier) = (&task.report.result, &task.report.earlier);
        let idle_handler = step.info.section != sortie_engine::Section::Steps
            && latest.status == TaskStatus::NotRun;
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
    });
}
