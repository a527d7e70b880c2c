//! Phrases that several displays share.

use miette::{GraphicalReportHandler, GraphicalTheme};
use serde_json::Value;
use sortie_journal::event::{FailureKind, HostStatus, Section, StepInfo, TaskResult};
use sortie_journal::state::StepState;
use sortie_syntax::{Diagnostic, Diagnostics};

use crate::format::{Style, clean, count, fit, one_line, seconds};

/// Names a step by its groups' titles and its own. `parent` is its group and that group's label.
pub fn label(step: &StepInfo, parent: Option<(&StepInfo, &str)>) -> String {
    let mut parts = Vec::new();
    if let Some((_, label)) = parent.filter(|(group, _)| !group.key.is_empty()) {
        // The root of an included file takes the label of the step that includes it.
        if step.key.ends_with('/') {
            return label.to_owned();
        }
        parts.push(label.to_owned());
    }
    match step.section {
        Section::OnFailure => parts.push("on_failure".to_owned()),
        Section::Always => parts.push("always".to_owned()),
        _ => {}
    }
    match &*step.key {
        "" => parts.push("the plan".to_owned()),
        key if key.ends_with('/') => {}
        // A step with `on_change` may stand in a group of the same title, which holds its handlers too.
        _ if parent.is_some_and(|(group, _)| group.title == step.title) && parts.len() == 1 => {}
        _ => parts.push(one_line(&step.title)),
    }
    parts.join(" › ")
}

/// A step's label, with the item of an iteration.
pub fn with_item(label: &str, items: &[u32], result: &TaskResult) -> String {
    if let Some(filled) = filled(label, result) {
        return filled;
    }
    match (&result.item, items) {
        (Some(item), _) => format!("{label} [{}]", fit(&one_line(&compact(item)), 40)),
        (None, []) => label.to_owned(),
        (None, _) => {
            let numbers: Vec<String> = items.iter().map(|index| (index + 1).to_string()).collect();
            format!("{label} [item {}]", numbers.join("."))
        }
    }
}

/// The label with the values of a task's items in it, if it reads any.
pub fn filled(label: &str, result: &TaskResult) -> Option<String> {
    let fill =
        |label: String, (tag, value): (&String, &String)| label.replace(tag, &one_line(value));
    Some(result.title_values.as_ref()?.iter().fold(label.to_owned(), fill)).filter(|it| it != label)
}

/// Formats a string as it is, and any other value as JSON on one line.
pub fn compact(value: &Value) -> String {
    match value {
        Value::String(text) => clean(text),
        other => other.to_string(),
    }
}

/// Like [`compact`], but a long list or map takes several lines.
pub fn expanded(value: &Value) -> String {
    match compact(value) {
        long if long.len() > 72 && !value.is_string() => format!("{value:#}"),
        short => short,
    }
}

pub fn retry(delay_s: f64, attempts_left: u32) -> String {
    let when = if delay_s > 0.0 { format!("in {}", seconds(delay_s)) } else { "now".to_owned() };
    format!("retry {when}, {} left", count(attempts_left as usize, "attempt"))
}

/// How a command ended, if not with exit code 0.
pub fn exit(result: &TaskResult) -> Option<String> {
    match (result.signal, result.exit_code) {
        (Some(signal), _) => Some(format!("signal {signal}")),
        (None, Some(code)) if code != 0 => Some(format!("exit code {code}")),
        _ => None,
    }
}

/// Why an attempt failed, in a few words and without its output.
pub fn brief_cause(result: &TaskResult) -> Option<String> {
    match result.failure.as_ref().map(|failure| failure.kind) {
        Some(FailureKind::Timeout) => Some("timed out".to_owned()),
        _ if result.is_unreachable() => Some("unreachable".to_owned()),
        _ => exit(result),
    }
}

/// Why a task failed, in a sentence.
pub fn cause(result: &TaskResult) -> String {
    let message = result.failure.as_ref().map(|failure| one_line(&failure.message));
    message
        .or_else(|| exit(result))
        .unwrap_or_else(|| "it had not ended when the run did".to_owned())
}

pub fn style(state: StepState) -> Style {
    match state {
        StepState::Ok | StepState::Changed => Style::Green,
        StepState::Undecided | StepState::WouldRun => Style::Cyan,
        StepState::WouldChange | StepState::Allowed => Style::Yellow,
        StepState::Unreachable | StepState::Failed | StepState::Unknown => Style::Red,
        _ => Style::Dim,
    }
}

pub fn mark(state: StepState) -> String {
    style(state).paint(match state {
        StepState::Ok | StepState::Changed => "✓",
        StepState::Undecided | StepState::WouldRun | StepState::WouldChange => "~",
        StepState::Allowed => "!",
        StepState::Unreachable | StepState::Failed | StepState::Unknown => "✗",
        _ => "-",
    })
}

/// `198 ok, 2 failed`.
pub fn host_counts<'a>(counts: impl IntoIterator<Item = (&'a HostStatus, &'a usize)>) -> String {
    let mut counts: Vec<_> = counts.into_iter().collect();
    counts.sort_by_key(|(status, _)| (**status != HostStatus::Ok, !status.is_failure()));
    let part = |(status, number): &(&HostStatus, &usize)| {
        let style = match status {
            HostStatus::Ok => Style::Green,
            HostStatus::Running => Style::Cyan,
            _ if status.is_failure() => Style::Red,
            _ => Style::Yellow,
        };
        style.paint(format!("{number} {status}"))
    };
    counts.iter().map(part).collect::<Vec<_>>().join(", ")
}

/// A unified diff, in colour.
pub fn diff(text: &str) -> String {
    let line = |line: &str| match line.as_bytes() {
        [b'-', b'-', b'-', b' ', ..] | [b'+', b'+', b'+', b' ', ..] => Style::Bold.paint(line),
        [b'-', ..] => Style::Red.paint(line),
        [b'+', ..] => Style::Green.paint(line),
        [b'@', ..] => Style::Cyan.paint(line),
        _ => line.to_owned(),
    };
    // A carriage return is shown, because it may be the only difference.
    clean(&text.replace('\r', "␍")).lines().map(line).collect::<Vec<_>>().join("\n")
}

/// Formats a command after a `$`, with any further lines indented.
pub fn command(text: &str) -> String {
    format!("{} {}", Style::Dim.paint("$"), clean(text).trim_end().replace('\n', "\n  "))
}

/// Indents lines, and puts a name in the margin beside the first.
pub fn field(name: &str, text: &str) -> String {
    let text = text.replace('\n', "\n         ");
    format!("{}{text}", Style::Dim.paint(format!("{name:<9}")))
}

/// The last `lines` lines of some output, cleaned.
pub fn tail(output: &str, lines: Option<usize>) -> String {
    const LONGEST_LINE: usize = 400;
    let output = clean(output);
    let output = output.trim_end().trim_start_matches('\n');
    let Some(lines) = lines else { return output.to_owned() };
    let dropped = output.lines().count().saturating_sub(lines);
    let notice =
        (dropped > 0).then(|| Style::Dim.paint(format!("… {}", count(dropped, "earlier line"))));
    let kept = output.lines().skip(dropped).map(|line| fit(line, LONGEST_LINE));
    notice.into_iter().chain(kept).collect::<Vec<_>>().join("\n")
}

/// Draws an error or a warning with its source.
pub fn diagnostic(diagnostic: &Diagnostic) -> String {
    // Lines are not wrapped, so that a message can be searched for and a command in the help can be pasted.
    let handler = GraphicalReportHandler::new_themed(GraphicalTheme::unicode())
        .with_links(false)
        .with_wrap_lines(false);
    let mut text = String::new();
    if handler.render_report(&mut text, diagnostic).is_err() {
        return Diagnostics::from(diagnostic.clone()).to_string();
    }
    text.trim_end().to_owned()
}
