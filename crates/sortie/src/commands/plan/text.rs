//! Formats a plan for a terminal.

use std::collections::HashSet;
use std::sync::Arc;

use sortie_review::{Field, Review, StepReview, TaskReview};
use sortie_syntax::printable;
use sortie_text::wording::compact;
use sortie_text::{Style, count, indent};

use super::wording::{self, UNDECIDED, line};

const INDENT: &str = "   ";
/// Batches beyond this number are only counted.
const LISTED_BATCHES: usize = 10;

pub fn review(review: &Review) -> String {
    let numbers = wording::numbers(review);
    let mut depths: Vec<usize> = Vec::new();
    // For each group, this holds the member that was shown last.
    let mut latest: Vec<Option<usize>> = vec![None; review.steps.len()];
    let mut blocks = Vec::new();
    for (index, step) in review.steps.iter().enumerate() {
        let depth = step.parent_index.map_or(0, |parent| depths[parent] + 1);
        depths.push(depth);
        let above = step.parent_index.and_then(|parent| latest[parent].replace(index));
        let above = above.filter(|&above| review.steps[above].section == step.section);
        let mut lines = Vec::new();
        if let (None, Some(handler)) = (above, step.section.handler()) {
            lines.push(Style::Yellow.paint(format!("{handler}:")));
        }
        lines.extend(
            wording::barrier(review, step)
                .map(|wait| Style::Yellow.paint(format!("── barrier: {wait} ──"))),
        );
        lines.push(heading(&numbers[index], step));
        let mut body = if index == 0 { header(review) } else { Vec::new() };
        body.extend(order(review, step, above));
        body.extend(details(step));
        lines.extend(body.iter().map(|text| indent(INDENT, text)));
        blocks.push(indent(&INDENT.repeat(depth.saturating_sub(1)), &lines.join("\n")));
    }
    blocks.push(summary(review));
    blocks.join("\n\n")
}

pub fn summary(review: &Review) -> String {
    let steps = review.steps.iter().filter(|step| !step.is_group && !step.hosts.is_empty());
    format!("{} on {}.", count(steps.count(), "step"), count(review.hosts.len(), "host"))
}

pub fn header(review: &Review) -> Vec<String> {
    let params =
        review.params.iter().map(|(name, value)| entry(&format!("params.{name}"), &compact(value)));
    let undecided = Some(&review.undecided_hosts).filter(|hosts| !hosts.is_empty());
    let undecided = undecided
        .map(|hosts| format!("{}  {}", entry("selected by facts", &wording::hosts(hosts)), mark()));
    review.description.iter().map(|text| line(text)).chain(params).chain(undecided).collect()
}

fn heading(number: &str, step: &StepReview) -> String {
    let number = if number.is_empty() { String::new() } else { format!("{number}. ") };
    let title = wording::title(step);
    let is_evident = step.action == "steps" || title.split(':').next() == Some(step.action);
    let action = if is_evident { String::new() } else { format!(" ({})", step.action) };
    let on = if step.excluded { "" } else { "on " };
    let hosts = Style::Cyan.paint(wording::host_summary(step, usize::MAX));
    format!("{}{action}  {on}{hosts}", Style::Bold.paint(number + &title))
}

/// Says what a step waits for, where that is not just the step above.
fn order(review: &Review, step: &StepReview, above: Option<usize>) -> Option<String> {
    let needed: Vec<usize> = step.waits.iter().map(|&(needed, _)| needed).collect();
    let titles: Vec<String> =
        needed.iter().map(|&needed| wording::title(&review.steps[needed])).collect();
    match needed[..] {
        _ if needed == Vec::from_iter(above) || step.excluded => None,
        [] => Some(entry("needs", "nothing")),
        _ => Some(entry("needs", &titles.join(", "))),
    }
}

/// Describes what a step does, with one paragraph for each key.
pub fn details(step: &StepReview) -> Vec<String> {
    if step.excluded {
        return Vec::new();
    }
    let mut lines = Vec::new();
    if let Some(selector) = &step.targets {
        let mark = if step.targets_read_facts { format!("  {}", mark()) } else { String::new() };
        lines.push(entry("targets", selector) + &mark);
    }
    let tasks: Vec<&TaskReview> = step.variants.iter().flat_map(|variant| &variant.tasks).collect();
    let shared = shared_fields(&tasks);
    for (name, written) in [("if", &step.condition), ("foreach", &step.foreach)] {
        lines.extend(
            written
                .iter()
                .filter(|_| shared.iter().all(|field| field.name != name))
                .map(|text| entry(name, text)),
        );
    }
    if !step.skipped.is_empty() {
        lines.push(entry("skipped on", &wording::hosts(&step.skipped)));
    }
    for (name, value) in &step.limits {
        lines.push(entry(name, value));
        if *name == "batches" {
            lines.extend(batches(step));
        }
    }
    lines.extend(shared.iter().map(|shared| field(shared)));

    let shared: HashSet<_> = shared.into_iter().collect();
    let texts =
        step.variants.iter().map(|variant| (variant.hosts.clone(), own(&variant.tasks, &shared)));
    let texts: Vec<_> = texts.filter(|(_, text)| !text.is_empty()).collect();
    match &texts[..] {
        [(hosts, text)] if hosts.len() == step.hosts.len() => lines.push(text.clone()),
        _ => {
            lines.extend(wording::with_host_headings(texts).iter().map(|(hosts, text)| {
                format!("{}:\n{}", Style::Cyan.paint(hosts), indent("  ", text))
            }))
        }
    }
    lines
}

fn batches(step: &StepReview) -> Vec<String> {
    let listed = (1..).zip(&step.batches).take(LISTED_BATCHES);
    let listed =
        listed.map(|(number, hosts)| format!("  batch {number}: {}", wording::hosts(hosts)));
    let more = step.batches.len().checked_sub(LISTED_BATCHES).filter(|&more| more > 0);
    listed.chain(more.map(|more| format!("  and {more} more"))).collect()
}

/// Finds the fields that are the same for every host and item, so that they are shown once.
fn shared_fields<'a>(tasks: &[&'a TaskReview]) -> Vec<&'a Arc<Field>> {
    let fields = tasks.first().into_iter().flat_map(|task| &task.fields);
    fields.filter(|field| tasks.iter().all(|task| task.fields.contains(field))).collect()
}

/// Formats the fields of a host's tasks that are not shared.
fn own(tasks: &[TaskReview], shared: &HashSet<&Arc<Field>>) -> String {
    let is_plain = |task: &TaskReview| {
        !task.items.is_empty() && task.fields.iter().all(|field| shared.contains(field))
    };
    if tasks.iter().all(is_plain) {
        let items: Vec<String> = tasks.iter().map(|task| task.items.join(", ")).collect();
        return Style::Dim.paint(format!("for {}", line(&items.join("; "))));
    }
    tasks.iter().flat_map(|own| task(own, shared)).collect::<Vec<_>>().join("\n")
}

fn task(task: &TaskReview, shared: &HashSet<&Arc<Field>>) -> Vec<String> {
    let own = task.fields.iter().filter(|field| !shared.contains(field)).map(|own| field(own));
    if task.items.is_empty() {
        return own.collect();
    }
    let items = Style::Dim.paint(format!("for {}", line(&task.items.join(", "))));
    [items].into_iter().chain(own.map(|text| indent("  ", &text))).collect()
}

fn field(field: &Field) -> String {
    let mut lines = vec![match &*field.name {
        "run" => format!(
            "{} {}",
            Style::Dim.paint("$"),
            printable(field.value.trim_end_matches('\n')).replace('\n', "\n  ")
        ),
        name => entry(name, &field.value),
    }];
    if field.decided_at_run_time {
        let separator = if lines[0].contains('\n') { "\n  " } else { "  " };
        lines[0] += &format!("{separator}{}", mark());
    }
    lines.extend(
        field
            .reads
            .iter()
            .map(|(name, value)| indent("  ", &entry(&format!("where {name}"), value))),
    );
    lines.extend(
        field
            .error
            .iter()
            .map(|error| Style::Red.paint(format!("  this would fail: {}", line(error)))),
    );
    lines.join("\n")
}

/// Formats `name: value`. A value of several lines gets a bar in the margin, so that no line looks like a key.
fn entry(name: &str, value: &str) -> String {
    let (name, value) =
        (Style::Dim.paint(format!("{}:", line(name))), printable(value.trim_end_matches('\n')));
    match value.contains('\n') {
        true => format!("{name}\n{}", indent(&format!("  {} ", Style::Dim.paint("│")), &value)),
        false => format!("{name} {value}"),
    }
}

fn mark() -> String {
    Style::Yellow.paint(format!("({UNDECIDED})"))
}
