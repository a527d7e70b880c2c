//! Formats a plan, or its differences, for a pull request. Users' text appears only in code spans and fences, where it
//! can't become markup, a link or a mention.

use sortie_review::{Comparison, Review};
use sortie_text::clean;

use super::wording::{self, line};
use super::{changes, text};

const HOST_COLUMNS: usize = 80;

pub fn review(review: &Review) -> String {
    let mut blocks = vec![format!("## {}", code(&review.plan)), text::summary(review)];
    let header = text::header(review);
    if !header.is_empty() {
        blocks.push(fence("text", &header.join("\n")));
    }
    let numbers = wording::numbers(review);
    let mut table = vec![
        "| | Step | Hosts | Conditions and limits |".to_owned(),
        "|---|---|---|---|".to_owned(),
    ];
    let mut details = Vec::new();
    for (step, number) in review.steps.iter().zip(&numbers) {
        let handler = step.section.handler().map(str::to_owned);
        let barrier = wording::barrier(review, step).map(|wait| format!("barrier: {wait}"));
        let conditions: Vec<String> = handler
            .into_iter()
            .chain(barrier)
            .chain(wording::conditions(step))
            .map(|term| cell(&term))
            .collect();
        let (title, hosts) = (wording::title(step), wording::host_summary(step, HOST_COLUMNS));
        table.push(format!(
            "| {number} | {} | {} | {} |",
            cell(&title),
            cell(&hosts),
            conditions.join(" ")
        ));
        let lines = text::details(step);
        if !lines.is_empty() {
            let heading = [number.as_str(), &code(&title)].join(" ");
            details.push(format!(
                "### {}\n\n{}",
                heading.trim_start(),
                fence("text", &lines.join("\n"))
            ));
        }
    }
    blocks.push(table.join("\n"));
    blocks.extend(details);
    blocks.join("\n\n")
}

pub fn comparison(comparison: &Comparison) -> String {
    let heading =
        format!("## {} against {}", code(&comparison.plan), code(&changes::revision(comparison)));
    let mut blocks = vec![heading, changes::summary(comparison)];
    blocks.extend(comparison.notes.iter().map(|note| fence("text", &line(note))));
    blocks.extend(
        changes::host_lists(comparison).map(|(what, hosts)| format!("{what}: {}", code(&hosts))),
    );
    for (hosts, text) in changes::sections(comparison) {
        blocks.push(format!("### {}\n\n{}", code(&hosts), fence("diff", &text)));
    }
    blocks.join("\n\n")
}

/// Returns a run of backticks that is longer than any in the text.
fn backticks(text: &str, at_least: usize) -> String {
    let longest = text.split(|character| character != '`').map(str::len).max().unwrap_or(0);
    "`".repeat(at_least.max(longest + 1))
}

fn code(text: &str) -> String {
    let text = line(text);
    let (ticks, padding) =
        (backticks(&text, 1), if text.is_empty() || text.contains('`') { " " } else { "" });
    format!("{ticks}{padding}{text}{padding}{ticks}")
}

/// A `|` ends a cell even inside a code span. Parsers disagree about `\|`, so a space is put between those two.
fn cell(text: &str) -> String {
    code(&text.replace("\\|", "\\ |").replace('|', "\\|"))
}

fn fence(language: &str, text: &str) -> String {
    let text = clean(text);
    let ticks = backticks(&text, 3);
    format!("{ticks}{language}\n{text}\n{ticks}")
}
