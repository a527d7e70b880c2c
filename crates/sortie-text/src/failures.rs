//! Describes a run's failures: what failed, where in the plan, on which hosts, and what to try.

use std::collections::HashSet;
use std::sync::Arc;

use sortie_journal::event::{Failure, FailureKind, HostStatus, RunKind, TaskResult, TaskStatus};
use sortie_journal::report::RunReport;

use crate::format::{Style, clean, count, fit, indent, one_line};
use crate::grouping::{Grouped, HostList, without_names};
use crate::tasks::{self, StepView, TaskView};
use crate::wording;

const OUTPUT_LINES: usize = 12;
const COMMAND_LINES: usize = 20;
const SOURCE_LINES: usize = 12;
const HOST_COLUMNS: usize = 400;
/// A live run shows at most this many different failures, and refers to `sortie show` for the rest.
const MAX_BLOCKS: usize = 10;

/// One host's failure, ready to print.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Block {
    /// The words before the hosts.
    heading: String,
    body: String,
}

/// The failure that is shown for a group of similar failures.
struct Example {
    block: Block,
    host: Arc<str>,
    /// Whether some host's text differs from this example.
    varies: bool,
}

#[derive(Default)]
pub struct Failures {
    blocks: Grouped<Block, Example>,
    notes: Grouped<(String, String), String>,
}

impl Failures {
    pub fn of(run: &RunReport) -> Failures {
        let mut failures = Failures::default();
        let mut explained = HashSet::new();
        let mut allowed = Vec::new();
        let steps: Vec<StepView> = tasks::steps(run).collect();
        for step in &steps {
            for task in step.tasks().into_iter().filter(has_own_failure) {
                let result = &task.report.result;
                let killed = result
                    .failure
                    .as_ref()
                    .is_some_and(|failure| failure.kind == FailureKind::Killed);
                if task.host_status == HostStatus::Skipped {
                    explained.insert(task.host);
                    failures.note(
                        "Skipped unreachable".to_owned(),
                        task.host,
                        result.failure.as_deref(),
                        wording::cause(result),
                    );
                } else if step.allows_failure && result.status == TaskStatus::Failed && !killed {
                    allowed.push((step, task));
                } else {
                    explained.insert(task.host);
                    failures.add_task(run, step, &task);
                }
            }
        }
        for (name, host) in &run.hosts {
            match &host.failure {
                Some(failure) if host.status == HostStatus::Skipped && explained.insert(name) => {
                    failures.note(
                        "Skipped unreachable".to_owned(),
                        name,
                        Some(failure),
                        one_line(&failure.message),
                    );
                }
                Some(failure) if host.status != HostStatus::Skipped => {
                    explained.insert(name);
                    let heading = if failure.kind == FailureKind::Connection {
                        "Cannot reach"
                    } else {
                        "The plan failed on"
                    };
                    let body = [explanation(failure), help(failure)].concat().join("\n");
                    failures.add(Block { heading: heading.to_owned(), body }, name, Some(failure));
                }
                _ => {}
            }
        }
        for (step, task) in allowed {
            let result = &task.report.result;
            // `allow_failure` doesn't cover everything, and a failed host must have its reason shown.
            if task.host_status.is_failure() && !step.info.finally && !explained.contains(task.host)
            {
                failures.add_task(run, step, &task);
            } else {
                let label = wording::with_item(&step.label, &task.items, result);
                let heading = format!("{label} failed, as allowed, on");
                failures.note(
                    heading,
                    task.host,
                    result.failure.as_deref(),
                    wording::cause(result),
                );
            }
        }
        failures
    }

    fn note(&mut self, heading: String, host: &Arc<str>, failure: Option<&Failure>, cause: String) {
        self.notes.add((heading, without_host_details(&cause, host, failure)), host, cause);
    }

    fn add(&mut self, block: Block, host: &Arc<str>, failure: Option<&Failure>) {
        let key = Block {
            heading: block.heading.clone(),
            body: without_host_details(&block.body, host, failure),
        };
        let example = Example { block: block.clone(), host: host.clone(), varies: false };
        let example = self.blocks.add(key, host, example);
        example.varies |= example.block != block;
    }

    fn add_task(&mut self, run: &RunReport, step: &StepView, task: &TaskView) {
        let result = &task.report.result;
        let failure = result.failure.as_deref();
        let kind = failure.map(|failure| failure.kind);
        let is_plan = run.info.kind == RunKind::Plan;
        let subject = if is_plan {
            wording::with_item(&step.label, &task.items, result)
        } else {
            step.info.key.to_string()
        };
        let unreached = result.is_unreachable();
        let heading = match kind {
            _ if unreached => "Cannot reach".to_owned(),
            Some(FailureKind::Killed) => format!("{subject} was killed on"),
            _ if result.status == TaskStatus::Unknown => {
                format!("{subject} has an unknown outcome on")
            }
            _ => format!("{subject} failed on"),
        };
        let mut parts = failure.map_or_else(|| vec![wording::cause(result)], explanation);
        let has_location = failure.is_some_and(|failure| {
            failure.diagnostic.as_ref().is_some_and(|diagnostic| !diagnostic.labels.is_empty())
        });
        if is_plan && !has_location && !unreached {
            parts.push(source(step));
        }
        parts.extend(command_details(result, is_plan));
        parts.extend(failure.map(help).unwrap_or_default());
        self.add(Block { heading, body: parts.join("\n") }, task.host, failure);
    }

    /// Returns the text to show, if any. With `run`, the text is kept short and refers to `sortie show`.
    pub fn render(self, run: Option<&str>, notes: bool) -> Option<String> {
        let (limit, columns) =
            if run.is_some() { (MAX_BLOCKS, HOST_COLUMNS) } else { (usize::MAX, usize::MAX) };
        let mut sections = Vec::new();
        if notes && !self.notes.is_empty() {
            let lines = self.notes.into_groups().take(limit).map(|((heading, _), hosts, cause)| {
                format!("{} {heading} {}: {cause}", Style::Yellow.paint("!"), hosts.within(columns))
            });
            sections.push(lines.collect::<Vec<_>>().join("\n"));
        }
        let mut blocks = self.blocks.into_groups();
        for (_, hosts, Example { block, host, varies }) in blocks.by_ref().take(limit) {
            let heading = Style::Bold.paint(format!("{} {}", block.heading, hosts.within(columns)));
            let whose = if varies {
                Style::Dim.paint(format!(", as on {}:", one_line(&host)))
            } else {
                String::new()
            };
            sections.push(format!(
                "{} {heading}{whose}\n{}",
                Style::Red.paint("✗"),
                indent("  ", &block.body)
            ));
        }
        let rest: Vec<HostList> = blocks.map(|(_, hosts, _)| hosts).collect();
        if let Some(run) = run.filter(|_| !rest.is_empty()) {
            let failures = count(rest.len(), "other failure");
            let hosts =
                HostList(rest.into_iter().flat_map(|hosts| hosts.0).collect()).within(columns);
            sections.push(format!(
                "{} {failures} on {hosts}: see `sortie show {run}`",
                Style::Red.paint("✗")
            ));
        }
        (!sections.is_empty()).then(|| sections.join("\n\n"))
    }
}

fn has_own_failure(task: &TaskView) -> bool {
    let result = &task.report.result;
    matches!(result.status, TaskStatus::Failed | TaskStatus::Unknown)
        && result.failure.as_ref().is_none_or(|failure| failure.kind != FailureKind::Inner)
}

/// Removes the host's name and address from a failure's text, so that it compares equal across hosts.
pub fn without_host_details(text: &str, host: &str, failure: Option<&Failure>) -> String {
    let address = failure.and_then(|failure| failure.address.as_deref()).unwrap_or_default();
    let mut names = [host, address];
    names.sort_by_key(|name| std::cmp::Reverse(name.len()));
    let text = without_names(text, &names);
    if failure.is_none_or(|failure| failure.kind != FailureKind::Connection) {
        return text;
    }
    // A name may have resolved to any address, and each host has its own port and key.
    let is_own = |word: &str| {
        let word = word.trim_matches(|c: char| c.is_ascii_punctuation() && c != ':');
        let address = word.trim_end_matches(':');
        word.starts_with("SHA256:")
            || word.contains('\0')
            || address.parse::<std::net::IpAddr>().is_ok()
            || address.parse::<std::net::SocketAddr>().is_ok()
    };
    let mut words: Vec<&str> = text.split(' ').collect();
    for index in 0..words.len() {
        if is_own(words[index]) && !words[index].contains('\n')
            || (index > 0 && words[index - 1] == "port")
        {
            words[index] = "\0";
        }
    }
    words.join(" ")
}

fn explanation(failure: &Failure) -> Vec<String> {
    if let Some(diagnostic) =
        failure.diagnostic.as_ref().filter(|diagnostic| !diagnostic.labels.is_empty())
    {
        return vec![wording::diagnostic(diagnostic)];
    }
    let stage = failure.stage.as_ref().map(|stage| wording::field("stage", &one_line(stage)));
    std::iter::once(clean(&failure.message)).chain(stage).collect()
}

fn help(failure: &Failure) -> Vec<String> {
    let shown = failure
        .diagnostic
        .as_ref()
        .filter(|diagnostic| !diagnostic.labels.is_empty())
        .and_then(|diagnostic| diagnostic.help.as_ref());
    let help = failure.help.iter().filter(|help| Some(*help) != shown);
    help.map(|help| wording::field("help", &clean(help))).collect()
}

/// Quotes the step's lines from the plan.
fn source(step: &StepView) -> String {
    let (location, step) = (step.location(), step.info);
    let text = clean(&step.source);
    let lines: Vec<&str> = text.trim_end().lines().collect();
    let digits = (step.line + lines.len().min(SOURCE_LINES).saturating_sub(1)).to_string().len();
    let margin = |number: &str, rule: &str| Style::Dim.paint(format!("{number:>digits$} {rule}"));
    let mut shown = vec![format!("{}{location}{}", margin("", "╭─["), Style::Dim.paint("]"))];
    for (number, line) in (step.line..).zip(&lines).take(SOURCE_LINES) {
        shown.push(format!("{} {}", margin(&number.to_string(), "│"), fit(line, 200)));
    }
    shown.push(match lines.len().saturating_sub(SOURCE_LINES) {
        0 => margin("", "╰─"),
        more => margin("", &format!("╰─ {}", count(more, "more line"))),
    });
    shown.join("\n")
}

/// Lists the command, how it ended and its output. `exec` leaves out stdout, which it shows as its result.
fn command_details(result: &TaskResult, with_stdout: bool) -> Vec<String> {
    let mut fields = Vec::new();
    let mut add =
        |name, text: String| fields.extend((!text.is_empty()).then(|| wording::field(name, &text)));
    add("ran on", result.delegate.as_deref().map(one_line).unwrap_or_default());
    let command = clean(result.command.as_deref().unwrap_or_default());
    let mut lines: Vec<String> =
        command.lines().take(COMMAND_LINES).map(|line| fit(line, 1000)).collect();
    if let Some(more) = command.lines().count().checked_sub(COMMAND_LINES).filter(|more| *more > 0)
    {
        lines.push(Style::Dim.paint(format!("… {}", count(more, "more line"))));
    }
    add("command", lines.join("\n"));
    let cause = wording::cause(result);
    // Exit code 0 without a command comes from an action's probe, and is not worth showing.
    let ending = result
        .signal
        .or(result.exit_code)
        .filter(|number| *number != 0 || !command.is_empty())
        .filter(|number| !cause.contains(&format!(" {number}")));
    add(
        "ended",
        ending
            .map(|code| wording::exit(result).unwrap_or(format!("exit code {code}")))
            .unwrap_or_default(),
    );
    // Many programs explain themselves on stdout.
    if with_stdout {
        let lines = if result.stderr.trim().is_empty() { OUTPUT_LINES } else { OUTPUT_LINES / 4 };
        add("stdout", wording::tail(&result.stdout, Some(lines)));
    }
    add("stderr", wording::tail(&result.stderr, Some(OUTPUT_LINES)));
    add("attempts", if result.attempts > 1 { result.attempts.to_string() } else { String::new() });
    fields
}
